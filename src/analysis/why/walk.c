/* Walking back from each wait in turn is quadratic when many follow one long chain. So one sweep
 * goes back in time for all. At any moment each job or wait is explained or passes the blame on,
 * which makes a forest. A wait weighs 1, and each root is charged for the weight of its tree.
 * Blame that would close a loop is a cycle.
 *
 * A node is made when blame first reaches it, and sleeps if nothing weighs on it when it next
 * changes. A job has one for each way of being reached, so that each way gets its own time. */
#include "analysis/why/walk.h"

#include <stdlib.h>

#include "analysis/why/blame.h"
#include "analysis/why/forest.h"
#include "base/array.h"
#include "base/heap.h"

enum { NODES_WORTH_CLEARING = 1024 };

struct node {
    int64_t charged_from_ns; /* a root's: all that is later has been charged */
    uint32_t item;
    uint32_t other;
    uint32_t twin; /* the same item, reached another way */
    uint8_t how;
    uint8_t kind;
    uint8_t doubt;
    bool is_awake;
};

/* A node's blame expires, or a stretch starts. */
struct change {
    int64_t time_ns;
    uint32_t node;
    bool is_start;
};

struct walk {
    struct graph *graph;
    charge_taker *take;
    void *context;
    int64_t now_ns;
    size_t open_count;
    size_t changes_made; /* since the nodes were cleared */

    uint32_t *node_of; /* by item */
    GRAPH_ARRAY(struct node, node);
    struct forest_node *forest;
    size_t forest_count;
    size_t forest_capacity;
    GRAPH_ARRAY(struct change, change); /* a heap, with the latest first */
    GRAPH_ARRAY(uint32_t, loose_node);  /* cut at this moment, and yet to be settled */
};

/* ---- The heap ---- */

static bool is_later(struct change a, struct change b)
{
    return a.time_ns > b.time_ns;
}

static void schedule(struct walk *walk, struct change change)
{
    if (!ARRAY_RESERVE(walk->changes, walk->change_capacity, walk->change_count + 1)) {
        walk->graph->out_of_memory = true;
        return;
    }
    HEAP_ADD(walk->changes, walk->change_count++, change, is_later);
}

static struct change take_change(struct walk *walk)
{
    struct change first = walk->changes[0], last = walk->changes[--walk->change_count];
    HEAP_REPLACE_FIRST(walk->changes, walk->change_count, last, is_later);
    return first;
}

/* ---- Nodes ---- */

static uint32_t add_node(struct walk *walk)
{
    struct graph *graph = walk->graph;
    GRAPH_ADD(graph, walk->forest, walk->forest_count, walk->forest_capacity);
    return graph->out_of_memory
               ? 0
               : GRAPH_ADD(graph, walk->nodes, walk->node_count, walk->node_capacity);
}

/* 0 if there is no memory. */
static uint32_t find_node(struct walk *walk, uint32_t item, enum why_how how)
{
    how = walk->graph->items[item].flags & ITEM_WAIT ? HOW_AWAITED : how;
    for (uint32_t at = walk->node_of[item]; at; at = walk->nodes[at].twin)
        if (walk->nodes[at].how == how)
            return at;
    uint32_t at = add_node(walk);
    if (at) {
        walk->nodes[at] =
            (struct node){.item = item, .twin = walk->node_of[item], .how = (uint8_t)how};
        walk->node_of[item] = at;
    }
    return at;
}

static void clear_nodes(struct walk *walk)
{
    for (size_t i = 1; i < walk->node_count; i++)
        walk->node_of[walk->nodes[i].item] = 0;
    walk->node_count = walk->forest_count = 1;
    walk->change_count = walk->changes_made = 0;
}

/* Brings the root of a node's tree up to date, before the tree changes. Returns the root. */
static uint32_t charge_root(struct walk *walk, uint32_t below)
{
    uint32_t at = forest_root(walk->forest, below);
    struct node *root = &walk->nodes[at];
    if (root->is_awake && root->charged_from_ns > walk->now_ns) {
        struct charge charge = {root->kind,
                                root->doubt,
                                root->item,
                                root->how,
                                root->other,
                                {walk->now_ns, root->charged_from_ns},
                                forest_weight(walk->forest, at)};
        if (charge.weight)
            walk->take(walk->context, &charge);
    }
    root->charged_from_ns = walk->now_ns;
    return at;
}

/* Wakes a root, and whatever sleeps along the line that it passes the blame to. A node that is
 * awake may hang from one that sleeps, so each step is to the root of the tree that it joins. */
static void settle(struct walk *walk, uint32_t at)
{
    while (at && !walk->nodes[at].is_awake) {
        struct blame blame = blame_at(walk->graph, walk->nodes[at].item, walk->now_ns);
        uint32_t next = blame.next ? find_node(walk, blame.next, blame.how) : 0;
        uint32_t root = next ? charge_root(walk, next) : 0;
        if (root == at) {
            /* It lasts until any part of the loop changes. */
            forest_set_expiry(walk->forest, at, blame.since_ns);
            blame = (struct blame){forest_latest_expiry(walk->forest, next), .kind = WHY_UNKNOWN,
                                   .doubt = DOUBT_CYCLE};
            next = root = 0;
        }
        struct node *node = &walk->nodes[at];
        node->is_awake = true;
        node->charged_from_ns = walk->now_ns;
        node->kind = blame.kind;
        node->doubt = blame.doubt;
        forest_set_expiry(walk->forest, at, blame.since_ns);
        if (blame.since_ns >= 0)
            schedule(walk, (struct change){blame.since_ns, at, false});
        if (next) {
            walk->nodes[next].other = node->item;
            forest_link(walk->forest, at, next);
        }
        at = root;
    }
}

/* ---- The sweep ---- */

/* All that expires is cut before anything is linked, or a loop could seem to close. */
static void make_changes(struct walk *walk)
{
    struct graph *graph = walk->graph;
    walk->loose_node_count = 0;
    while (walk->change_count && walk->changes[0].time_ns == walk->now_ns) {
        struct change change = take_change(walk);
        charge_root(walk, change.node);
        walk->changes_made++;
        if (change.is_start) {
            forest_add_weight(walk->forest, change.node, -1);
            walk->open_count--;
            continue;
        }
        forest_cut(walk->forest, change.node);
        walk->nodes[change.node].is_awake = false;
        uint32_t at =
            GRAPH_ADD(graph, walk->loose_nodes, walk->loose_node_count, walk->loose_node_capacity);
        if (!graph->out_of_memory)
            walk->loose_nodes[at] = change.node;
    }
    for (size_t i = 0; i < walk->loose_node_count && !graph->out_of_memory; i++)
        if (forest_weight(walk->forest, walk->loose_nodes[i]))
            settle(walk, walk->loose_nodes[i]);
}

static void open_stretch(struct walk *walk, const struct stretch *stretch)
{
    /* Making the nodes again must cost no more than the changes that have been made. */
    if (!walk->open_count && walk->node_count > NODES_WORTH_CLEARING &&
        walk->changes_made > walk->node_count / 4)
        clear_nodes(walk);
    uint32_t at = find_node(walk, stretch->wait, HOW_AWAITED);
    if (!at || stretch->window.from_ns >= stretch->window.to_ns)
        return;
    uint32_t root = charge_root(walk, at);
    forest_add_weight(walk->forest, at, 1);
    walk->open_count++;
    schedule(walk, (struct change){stretch->window.from_ns, at, true});
    settle(walk, root);
}

static int compare_ends(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    int order = COMPARE(a->window.to_ns, b->window.to_ns);
    return order ? order : COMPARE(a->wait, b->wait);
}

void walk_back(struct walk *walk, struct stretch *stretches, size_t count, charge_taker *take,
               void *context)
{
    walk->take = take;
    walk->context = context;
    if (count)
        qsort(stretches, count, sizeof *stretches, compare_ends);
    while ((count || walk->open_count) && !walk->graph->out_of_memory) {
        walk->now_ns = MAX(count ? stretches[count - 1].window.to_ns : LONG_AGO,
                           walk->change_count ? walk->changes[0].time_ns : LONG_AGO);
        make_changes(walk);
        for (; count && stretches[count - 1].window.to_ns == walk->now_ns; count--)
            open_stretch(walk, &stretches[count - 1]);
    }
    clear_nodes(walk);
}

struct walk *walk_create(struct graph *graph)
{
    struct walk *walk = calloc(1, sizeof *walk);
    if (!walk)
        return NULL;
    walk->graph = graph;
    walk->node_of = calloc(graph->item_count, sizeof *walk->node_of);
    add_node(walk);
    if (walk->node_of && !graph->out_of_memory)
        return walk;
    walk_destroy(walk);
    return NULL;
}

void walk_destroy(struct walk *walk)
{
    if (!walk)
        return;
    free(walk->node_of);
    free(walk->nodes);
    free(walk->forest);
    free(walk->changes);
    free(walk->loose_nodes);
    free(walk);
}
