/* Summary blocks that stand for a whole stream, and the seals that show a reduced file to be whole.
 * "Reduced files" in docs/ops-format.md specifies them. */
#pragma once

#include "event/stream.h"
#include "format/ops/ops_index.h"

/* A seal's sequence. A reduction's is higher by one, and by the blocks that it stands for. */
#define OPS_SEAL_SEQUENCE ((uint64_t)1 << 62)

static inline bool ops_block_is_reduced(const struct ops_block_header *header)
{
    return header->sequence >= OPS_SEAL_SEQUENCE &&
           (header->type == OPS_BLOCK_SUMMARY || header->type == OPS_BLOCK_HEAD);
}

/* How many of its stream's events and summary blocks there are up to this one, or behind it. */
static inline uint64_t ops_block_reach(const struct ops_block_header *header)
{
    return header->sequence >= OPS_SEAL_SEQUENCE ? header->sequence - OPS_SEAL_SEQUENCE - 1
                                                 : header->sequence + 1;
}

/* ---- Writing ---- */

/* A reduction in the making. All zero is empty. */
struct ops_reduction {
    struct ops_block_header header;
    struct buffer payload;
};

/* Starts with what the end of a stream says, and its encoded statistics, which it empties. A stream
 * that is from no .ops file gets an id made from those and from `origin`, which is to tell it from
 * others that are alike. */
void ops_reduction_start(struct ops_reduction *reduction, const struct stream *stream,
                         struct buffer *statistics, uint64_t origin);

/* Adds what rank_set_encode() wrote, and empties that. */
void ops_reduction_add_ranks(struct ops_reduction *reduction, struct buffer *ranks);

/* Appends the block, and frees the reduction. `compressor` may be NULL. */
void ops_reduction_finish(struct ops_reduction *reduction, struct zstd_compressor *compressor,
                          struct buffer *out);

/* A trace that has the promise of a seal, and not the seal, is incomplete. */
void ops_put_promise(struct buffer *out, uint64_t id);
void ops_put_seal(struct buffer *out, uint64_t id);

/* ---- Reading ---- */

bool ops_file_is_reduced(const char *path);

/* Gives the sink what it takes of a reduction. Fails if it needs events. */
bool ops_reduction_read(struct ops_index *index, const struct ops_block *block,
                        struct name_table *names, struct sink *sink, struct error *error);
