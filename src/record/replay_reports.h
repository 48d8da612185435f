/* Spans that were told of once they were over, on tracks that are no threads. They never stay open,
 * so a checkpoint need not know of them. */
#pragma once

#include "record/snapshot.h"

/* One capture's. Set the first three, and zero the rest. */
struct reports {
    struct stream *stream;
    struct snapshot *snapshot;
    enum owner owner;

    struct reported_track *tracks; /* by name */
    size_t track_capacity;
    const struct record **jobs;
    size_t job_count;
    size_t job_capacity;
};

void reports_add_span(struct reports *reports, const struct record *record);

/* Many threads may report one stream's jobs, so they wait to be put in order. Flush before the
 * records' chunks are freed. */
void reports_add_job(struct reports *reports, const struct record *record);
void reports_flush(struct reports *reports);

void reports_free(struct reports *reports);
