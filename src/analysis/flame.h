/* Self time by the spans that it was within: the tree behind a flame graph. All threads share one
 * root, and all accelerators another. Steps are passed over, so that each adds to the same nodes.
 *
 * The tree is bounded. Time that would need a node past a bound goes to its nearest ancestor. */
#pragma once

#include "analysis/span_kinds.h"
#include "event/span_stacks.h"

enum { FLAME_MAX_NODES = 1 << 18, FLAME_MAX_DEPTH = 64 };
enum flame_root { FLAME_HOST, FLAME_DEVICE, FLAME_ROOTS };

struct flame_node {
    const struct stats_row *row; /* NULL for a root */
    uint32_t parent;             /* it comes earlier. A root is its own */
    uint32_t depth;
    int64_t count;
    int64_t self_ns;
    int64_t total_ns; /* with its descendants, once the tree is finished */
};

struct flame {
    struct sink sink;
    struct span_names *names;
    struct span_stacks stacks;
    struct flame_node *nodes; /* the roots come first */
    size_t count;
    size_t capacity;
    struct hash_index index;
    int64_t folded_spans; /* those that had no node of their own */
    bool out_of_memory;
};

/* The names must outlive it. False if there is no memory. */
bool flame_init(struct flame *flame, struct span_names *names);
void flame_free(struct flame *flame);

/* Fills in the totals. Call it once, after the last stream. */
void flame_finish(struct flame *flame);

/* The places of the `*count` widest nodes that took any time, each after its parent, for the
 * caller to free. Lowers `*count` if there are fewer. NULL if there is no memory. */
uint32_t *flame_widest(const struct flame *flame, size_t *count);
