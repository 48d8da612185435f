/* What one process did around its collectives. Tracks come in any order, so the pieces of their
 * time are sorted, on disk if need be, and gone through once the collectives are known. */
#pragma once

#include "analysis/ranks/collectives.h"
#include "base/sorter.h"

#define NAME_NO_SPAN "(outside any span)"

enum piece_kind {
    PIECE_BLOCKED, /* a whole wait or blocking collective: its track's other pieces are no work */
    PIECE_HOST,    /* a part of a span's self time. It is computing, unless a device does that */
    PIECE_LABEL,   /* the same for a span that may be around a wait which was not recorded */
    PIECE_DRIVER,  /* the same for a call that may only be waiting for a device */
    PIECE_DEVICE,
};

/* The pieces of some processes. All zero is empty. */
struct work {
    struct sorter *pieces;
    const struct piece *next; /* taken from the sorter, and not yet used */
    bool out_of_memory;
};

/* One process of those. Set the first two, and zero the rest. */
struct work_owner {
    struct work *work;
    uint32_t number;
    uint32_t track_count;
    bool has_device;
};

void work_add(struct work_owner *owner, enum piece_kind kind, uint32_t track, uint32_t name,
              struct window time);

/* Sets the process's shares, for `period`, and its activities, and the idle part of each collective
 * that does not block. Call it once all pieces are added, and for owners in their order. */
bool work_summarise(const struct work_owner *owner, struct rank_set *set,
                    struct rank_process *process, struct window period, struct error *error);

void work_free(struct work *work);
