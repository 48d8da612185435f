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

/* All zero is empty. */
struct work {
    struct sorter *pieces;
    uint32_t track_count;
    bool has_device;
    bool out_of_memory;
};

void work_add(struct work *work, enum piece_kind kind, uint32_t track, uint32_t name,
              struct window time);

/* Sets the process's shares, for `period`, and its activities, and the idle part of each collective
 * that does not block. It leaves `work` empty. */
bool work_summarise(struct work *work, struct rank_set *set, struct rank_process *process,
                    struct window period, struct error *error);

void work_free(struct work *work);
