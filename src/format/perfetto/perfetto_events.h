/* Single tracks and events in Perfetto's protobuf, added to a chunk. */
#pragma once

#include "format/perfetto/perfetto_chunk.h"
#include "format/timeline/slices.h"

/* All zero is ready. */
struct perfetto_events {
    struct perfetto_chunk chunk;
    const struct name_table *names;
    int64_t pid;
    uint64_t process_track;

    uint64_t names_uid;
    struct interned_name *interned; /* by name */
    size_t interned_capacity;
    struct buffer description;
};

void perfetto_events_free(struct perfetto_events *out);

/* Comes first, in each chunk: all that follows is this process's, with these names. */
void perfetto_put_process(struct perfetto_events *out, const struct name_table *names, int64_t pid,
                          const char *name);

/* Each describes a track, and returns its number. A lane's `key` tells it from all others. */
uint64_t perfetto_put_thread(struct perfetto_events *out, int64_t tid, const char *name);
uint64_t perfetto_put_lane(struct perfetto_events *out, uint64_t key, const char *name);

void perfetto_put_begin(struct perfetto_events *out, uint64_t track, const struct slice *slice);
void perfetto_put_end(struct perfetto_events *out, uint64_t track, const struct slice *slice);

/* Its end is perfetto_put_end()'s. `tid` is that of the thread that began it. */
void perfetto_put_unfinished(struct perfetto_events *out, uint64_t track, const struct slice *slice,
                             int64_t tid);

/* A point of an arrow that cannot wait for its span, on a marker of its own. */
void perfetto_put_point(struct perfetto_events *out, uint64_t track,
                        const struct flow_point *point);

void perfetto_put_instant(struct perfetto_events *out, uint64_t track, const struct event *event);
void perfetto_put_counter(struct perfetto_events *out, const struct event *event);
void perfetto_put_gap(struct perfetto_events *out, int64_t from_ns, int64_t to_ns,
                      uint64_t dropped);
