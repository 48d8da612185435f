/* Chooses a bounded run of blocks from every stream, all from the same stretch of time. */
#pragma once

#include "format/ops/ops_decoder.h"
#include "format/ops/ops_index.h"

/* Some of one stream's events and summary blocks, in order. */
struct ops_range {
    const struct ops_block *first;
    const struct ops_block *end;
    struct correction clock;
    int64_t cut_ns; /* if not 0, later blocks are left out, and only what precedes this is whole */
};

/* All zero if the block cannot be read. */
struct ops_block_facts ops_block_interval(struct ops_index *index, const struct ops_block *block,
                                          const struct correction *clock);

/* Narrows the ranges to what follows `from_ns`, and to about `max_bytes` in all, uncompressed.
 * False if there is no memory. */
bool ops_excerpt_choose(struct ops_index *index, struct ops_range *ranges, size_t count,
                        int64_t from_ns, uint64_t max_bytes);
