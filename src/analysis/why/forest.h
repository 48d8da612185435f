/* Rooted trees that can be joined and cut in O(log n) amortised time, however deep they are:
 * Sleator and Tarjan's link-cut trees. Each node has a weight and an expiry.
 *
 * Nodes are places in the caller's array, where 0 is none and stays zero. A zeroed node is a tree.
 */
#pragma once

#include <stdint.h>

struct forest_node {
    uint32_t sides[2]; /* in the splay tree of its path: towards the root, and away from it */
    uint32_t up;
    uint32_t hanging; /* its own weight, and that of the paths which branch off at it */
    uint32_t total;
    int64_t expiry;
    int64_t latest_expiry;
};

uint32_t forest_root(struct forest_node *nodes, uint32_t node);

/* Of the node and all below it. */
uint32_t forest_weight(struct forest_node *nodes, uint32_t node);
void forest_add_weight(struct forest_node *nodes, uint32_t node, int change);

/* `root` must be one, and not of `parent`. */
void forest_link(struct forest_node *nodes, uint32_t root, uint32_t parent);
void forest_cut(struct forest_node *nodes, uint32_t node);

void forest_set_expiry(struct forest_node *nodes, uint32_t node, int64_t expiry);

/* On the way from the node to its root. */
int64_t forest_latest_expiry(struct forest_node *nodes, uint32_t node);
