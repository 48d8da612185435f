/* Time and memory by layer. Each moment and each block goes to the innermost layer span that is
 * open on its thread, and the tree adds them up, so nothing is counted twice. A forward call within
 * a backward span, as activation checkpointing makes, is part of the backward pass. */
#pragma once

#include "analysis/layer_tree.h"
#include "analysis/own_time.h"
#include "analysis/steps.h"

struct layer_stats {
    struct sink sink;
    struct layer_tree tree;
    struct step_cursor cursor;
    struct name_roles roles;
    struct span_stacks stacks;
    bool has_memory; /* a block was allocated or freed in a layer */
    bool out_of_memory;
};

/* The steps must outlive it. After the last stream, call layer_tree_finish(). */
void layer_stats_init(struct layer_stats *stats, const struct steps *steps);
void layer_stats_free(struct layer_stats *stats);
