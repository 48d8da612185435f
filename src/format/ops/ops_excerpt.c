#include "format/ops/ops_excerpt.h"

#include <stdlib.h>

/* However small a block is, it takes a system call or two. */
enum { LEAST_BLOCK_BYTES = 4 * KIB };

#define NO_BLOCK INT64_MAX

/* A range's first block that is not yet chosen. */
struct frontier {
    const struct ops_block *block;
    int64_t from_ns;
};

struct ops_block_facts ops_block_interval(struct ops_index *index, const struct ops_block *block,
                                          const struct correction *clock)
{
    struct ops_block_facts facts = {0};
    struct cursor payload, body;
    if (ops_index_read_payload(index, block, &payload) &&
        ops_find_record(payload, OPS_INTERVAL, &body))
        ops_read_interval(&body, clock, &facts);
    return facts;
}

static void skip_to(struct ops_index *index, struct ops_range *range, int64_t from_ns)
{
    for (const struct ops_block *high = range->end; range->first < high;) {
        const struct ops_block *middle = range->first + (high - range->first) / 2;
        if (ops_block_interval(index, middle, &range->clock).to_ns < from_ns)
            range->first = middle + 1;
        else
            high = middle;
    }
}

/* A block's start is only the latest moment of those before it. So one that adds no time, as when
 * a pass of the drain fills several, has events from as early as the last that did. */
static struct frontier frontier_at(struct ops_index *index, const struct ops_range *range,
                                   const struct ops_block *block, int64_t earlier_ns)
{
    if (block == range->end)
        return (struct frontier){block, NO_BLOCK};
    struct ops_block_facts facts = ops_block_interval(index, block, &range->clock);
    bool adds_time = facts.to_ns > facts.from_ns || block == range->first;
    return (struct frontier){block, adds_time ? facts.from_ns : earlier_ns};
}

/* Takes the earliest blocks, and returns the start of the next. */
static int64_t advance(struct ops_index *index, const struct ops_range *ranges,
                       struct frontier *frontiers, size_t count, uint64_t bytes)
{
    for (uint64_t taken = 0;;) {
        size_t earliest = 0;
        for (size_t i = 1; i < count; i++)
            earliest = frontiers[i].from_ns < frontiers[earliest].from_ns ? i : earliest;
        struct frontier *next = &frontiers[earliest];
        if (next->from_ns == NO_BLOCK || taken >= bytes)
            return next->from_ns;
        taken += MAX(next->block->header.raw_size, LEAST_BLOCK_BYTES);
        *next = frontier_at(index, &ranges[earliest], next->block + 1, next->from_ns);
    }
}

/* Events are written late: a device reports its jobs in batches, and the drain takes one thread
 * after another. So the second half of the bytes is read only for what it adds to the first. */
bool ops_excerpt_choose(struct ops_index *index, struct ops_range *ranges, size_t count,
                        int64_t from_ns, uint64_t max_bytes)
{
    struct frontier *frontiers = count ? calloc(count, sizeof *frontiers) : NULL;
    if (!frontiers)
        return !count;
    for (size_t i = 0; i < count; i++) {
        skip_to(index, &ranges[i], from_ns);
        frontiers[i] = frontier_at(index, &ranges[i], ranges[i].first, 0);
    }
    int64_t cut_ns = advance(index, ranges, frontiers, count, max_bytes / 2);
    advance(index, ranges, frontiers, count, max_bytes / 2);
    for (size_t i = 0; i < count; i++) {
        ranges[i].cut_ns = frontiers[i].block < ranges[i].end ? MAX(cut_ns, 1) : 0;
        ranges[i].end = frontiers[i].block;
    }
    free(frontiers);
    return true;
}
