/* Turns a snapshot's records into events, in each capture's stream. */
#pragma once

#include <stdbool.h>

#include "record/replay_reports.h"
#include "record/snapshot.h"

struct replay {
    struct snapshot *snapshot;
    struct stream *streams[OWNERS];
    uint64_t dropped_seen[OWNERS];

    struct foreign_record *foreign;
    size_t foreign_count;
    size_t foreign_capacity;

    struct args **inputs; /* by name, made when a RECORD_INPUTS first needs them */
    size_t inputs_capacity;

    struct reports reports[OWNERS];
};

/* Whether the snapshot has anything for this capture. */
bool replay_has_events(const struct replay *replay, enum owner owner);

/* Reads the whole snapshot, and flushes the streams. */
void replay_run(struct replay *replay);

/* The thread's track in a capture, made if need be. NULL if there is no memory. */
struct track *replay_track(struct replay *replay, struct journal_thread *thread, enum owner owner);

void replay_free(struct replay *replay);
