/* Turns the records of one stream's blocks back into events. It trusts none of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cursor.h"
#include "base/hash.h"
#include "event/resumption.h"

/* Corrected time is t + offset_ns + (t - at_ns) * drift_ppb / 1e9. All zero changes nothing. */
struct ops_clock {
    int64_t at_ns;
    int64_t offset_ns;
    int64_t drift_ppb;
};

/* What a block says of itself. */
struct ops_block_facts {
    int64_t stream_from_ns;
    int64_t from_ns;
    int64_t to_ns;
    bool is_whole;
};

struct ops_decoder {
    struct stream *stream;
    struct name_table *names;
    struct ops_clock clock;

    struct ops_known_track *tracks; /* all that the stream has had */
    size_t track_count;
    size_t track_capacity;
    struct hash_index track_index;

    /* From the block's own numbers to those of `names` and `tracks`. */
    struct ops_numbering {
        uint32_t *items;
        size_t count;
        size_t capacity;
    } block_names, block_tracks;
    uint64_t block;
    bool block_has_runs;
    struct resumption resumption;
};

/* False if the payload is malformed. Events before the fault have been delivered. */
bool ops_decode_block(struct ops_decoder *decoder, struct cursor payload,
                      struct ops_block_facts *facts);

/* Frees what the decoder made, but not its stream or names. */
void ops_decoder_free(struct ops_decoder *decoder);

int64_t ops_clock_correct(const struct ops_clock *clock, int64_t time_ns);

/* The body of a payload's first record of this type. */
bool ops_find_record(struct cursor payload, unsigned type, struct cursor *body);

/* That of a payload's process. */
struct rank ops_find_rank(struct cursor payload);

/* Takes the three times from the body of an OPS_INTERVAL. */
void ops_read_interval(struct cursor *body, const struct ops_clock *clock,
                       struct ops_block_facts *facts);
