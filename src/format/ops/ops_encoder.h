/* Turns events into the records of one block, which decodes without any other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "event/stream.h"
#include "format/ops/ops_layout.h"

/* All zero is a block with no spans open at its start. */
struct ops_encoder {
    uint32_t block; /* tells this block's entries in the two tables from stale ones */
    struct ops_encoded_name *names;
    size_t name_capacity;
    uint32_t name_count;
    struct ops_encoded_track *tracks;
    size_t track_capacity;
    uint32_t track_count;
    uint64_t worth; /* the sum of event_worth() */

    struct buffer definitions;
    struct buffer open_spans;
    struct buffer runs;
    struct buffer scratch;

    /* The run being built: begins and ends of one track, as columns that compress well. */
    uint64_t run_track_uid; /* 0 if there is none */
    uint32_t run_track;
    bool run_has_time;
    int64_t run_base_ns;
    int64_t run_time_ns;
    struct ops_previous previous;
    struct buffer codes;
    struct buffer deltas;
    struct buffer extras;
};

/* Starts a block. `stream` may be NULL if nothing is open. */
void ops_encoder_restart(struct ops_encoder *encoder, const struct stream *stream);

void ops_encoder_add(struct ops_encoder *encoder, const struct stream *stream,
                     const struct track *track, const struct event *events, size_t count);

/* Ends a block that may be the last. Arguments are otherwise written with a span's end, or at the
 * start of the next block, and a call that hangs has neither. */
void ops_encoder_add_open_args(struct ops_encoder *encoder, const struct stream *stream);

/* Of the events so far, before compression. */
size_t ops_encoder_size(const struct ops_encoder *encoder);

/* Appends the block's names, tracks, open spans and runs. */
void ops_encoder_finish(struct ops_encoder *encoder, struct buffer *payload);

void ops_encoder_free(struct ops_encoder *encoder);

/* Appends the records that open a block. `block_from_ns` may be 0 for the stream's own start. */
void ops_put_context(struct buffer *payload, const struct stream *stream, int64_t block_from_ns,
                     bool is_whole);
