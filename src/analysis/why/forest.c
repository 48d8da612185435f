#include "analysis/why/forest.h"

#include <stdbool.h>

#include "base/compiler.h"

enum { ROOTWARD, LEAFWARD };

static void refresh(struct forest_node *nodes, uint32_t at)
{
    struct forest_node *node = &nodes[at];
    const struct forest_node *a = &nodes[node->sides[ROOTWARD]], *b = &nodes[node->sides[LEAFWARD]];
    node->total = node->hanging + a->total + b->total;
    node->latest_expiry = MAX(node->expiry, MAX(a->latest_expiry, b->latest_expiry));
}

static bool is_top(const struct forest_node *nodes, uint32_t at)
{
    const struct forest_node *up = &nodes[nodes[at].up];
    return up->sides[ROOTWARD] != at && up->sides[LEAFWARD] != at;
}

static bool side_of(const struct forest_node *nodes, uint32_t at)
{
    return nodes[nodes[at].up].sides[LEAFWARD] == at;
}

static void rotate(struct forest_node *nodes, uint32_t at)
{
    uint32_t up = nodes[at].up;
    bool side = side_of(nodes, at);
    uint32_t moved = nodes[at].sides[!side];
    if (!is_top(nodes, up))
        nodes[nodes[up].up].sides[side_of(nodes, up)] = at;
    nodes[at].up = nodes[up].up;
    nodes[at].sides[!side] = up;
    nodes[up].up = at;
    nodes[up].sides[side] = moved;
    if (moved)
        nodes[moved].up = up;
    refresh(nodes, up);
    refresh(nodes, at);
}

static void splay(struct forest_node *nodes, uint32_t at)
{
    while (!is_top(nodes, at)) {
        uint32_t up = nodes[at].up;
        if (!is_top(nodes, up))
            rotate(nodes, side_of(nodes, at) == side_of(nodes, up) ? up : at);
        rotate(nodes, at);
    }
}

/* Makes one path of the way from the root to the node, with the node at its top. */
static void expose(struct forest_node *nodes, uint32_t node)
{
    for (uint32_t at = node, below = 0; at; below = at, at = nodes[at].up) {
        splay(nodes, at);
        nodes[at].hanging += nodes[nodes[at].sides[LEAFWARD]].total - nodes[below].total;
        nodes[at].sides[LEAFWARD] = below;
        refresh(nodes, at);
    }
    splay(nodes, node);
}

uint32_t forest_root(struct forest_node *nodes, uint32_t node)
{
    expose(nodes, node);
    while (nodes[node].sides[ROOTWARD])
        node = nodes[node].sides[ROOTWARD];
    splay(nodes, node);
    return node;
}

uint32_t forest_weight(struct forest_node *nodes, uint32_t node)
{
    expose(nodes, node);
    return nodes[node].hanging;
}

void forest_add_weight(struct forest_node *nodes, uint32_t node, int change)
{
    expose(nodes, node);
    nodes[node].hanging += (uint32_t)change;
    refresh(nodes, node);
}

void forest_link(struct forest_node *nodes, uint32_t root, uint32_t parent)
{
    expose(nodes, root);
    expose(nodes, parent);
    nodes[root].up = parent;
    nodes[parent].hanging += nodes[root].total;
    refresh(nodes, parent);
}

void forest_cut(struct forest_node *nodes, uint32_t node)
{
    expose(nodes, node);
    uint32_t above = nodes[node].sides[ROOTWARD];
    if (!above)
        return;
    nodes[above].up = 0;
    nodes[node].sides[ROOTWARD] = 0;
    refresh(nodes, node);
}

void forest_set_expiry(struct forest_node *nodes, uint32_t node, int64_t expiry)
{
    expose(nodes, node);
    nodes[node].expiry = expiry;
    refresh(nodes, node);
}

int64_t forest_latest_expiry(struct forest_node *nodes, uint32_t node)
{
    expose(nodes, node);
    return nodes[node].latest_expiry;
}
