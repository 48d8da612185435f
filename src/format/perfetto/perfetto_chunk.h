/* A run of packets that needs nothing before it: it describes the tracks and interns the strings
 * that it uses. So a failed write or a kill leaves no later packet without them, and a writer's
 * memory is that of one chunk. Its events are put in time order, to be stamped with differences. */
#pragma once

#include "base/hash.h"
#include "format/perfetto/perfetto_fields.h"

enum intern_kind { INTERN_CATEGORY, INTERN_NAME, INTERN_KEY, INTERN_STRING, INTERN_KINDS };

/* All zero is empty. */
struct perfetto_chunk {
    uint64_t serial;       /* changes whenever what was interned and described is forgotten */
    struct buffer prelude; /* whole packets */
    struct buffer bodies;  /* the TrackEvents, of which the last is being made */
    struct chunk_event *events;
    size_t event_count;
    size_t event_capacity;
    uint64_t default_track;

    struct chunk_entry *entries;
    size_t entry_count;
    size_t entry_capacity;
    struct hash_index index;
    uint32_t interned[INTERN_KINDS];

    struct buffer packets; /* on their way to be compressed */
};

/* The number that stands for the text in this chunk. */
uint32_t perfetto_chunk_intern(struct perfetto_chunk *chunk, enum intern_kind kind,
                               struct text text);

/* Adds packets that describe a track, unless they are the last that it was given. */
void perfetto_chunk_describe(struct perfetto_chunk *chunk, uint64_t track,
                             const struct buffer *packets);

/* Starts an event, whose other fields the caller then appends to `bodies`. */
void perfetto_chunk_add(struct perfetto_chunk *chunk, enum track_event_type type, uint64_t track,
                        int64_t time_ns);

size_t perfetto_chunk_size(const struct perfetto_chunk *chunk);

/* Appends it to `out`, compressed unless `zlib_level` is 0, and empties it. */
void perfetto_chunk_finish(struct perfetto_chunk *chunk, int zlib_level, struct buffer *out);
void perfetto_chunk_free(struct perfetto_chunk *chunk);

/* Starts a packet of our one sequence. End it with proto_close(). */
size_t perfetto_open_packet(struct buffer *out);
