/* The tree of a model's layers. Paths give most of it. The root is not in its descendants' paths,
 * so the parent of a path's first part is learnt from the calls that enclosed it. */
#pragma once

#include <stdbool.h>

#include "analysis/stats_row.h"
#include "base/hash.h"

enum layer_measure {
    LAYER_FORWARD_NS,
    LAYER_BACKWARD_NS,
    LAYER_ALLOCATED_BYTES, /* in either pass */
    LAYER_TAKEN_BYTES,     /* these two in forward only: what is kept is their difference */
    LAYER_FREED_BYTES,
    LAYER_GPU_ALLOCATED_BYTES, /* the part of those three that is on GPUs */
    LAYER_GPU_TAKEN_BYTES,
    LAYER_GPU_FREED_BYTES,
    LAYER_MEASURES
};

struct layer_figures {
    int64_t calls;
    int64_t own[LAYER_MEASURES];
    int64_t total[LAYER_MEASURES]; /* with its descendants, once the tree is finished */
};

enum layer_basis { IN_WHOLE_TRACE, IN_STEPS, LAYER_BASES };

struct layer {
    struct stats_row *row; /* its path, and the durations of its forward calls */
    struct layer_figures figures[LAYER_BASES];
    struct layer *parent;
    struct layer *top; /* that of its path's first part, which may be itself */
    size_t index;      /* its place in the tree's list */

    /* Only for a top. */
    struct layer *outermost_caller;
    bool is_in_several_models;

    /* Only while the tree is being finished. */
    size_t walk;
    size_t waiting_children;
};

/* All zero is empty. */
struct layer_tree {
    struct layer **layers;
    size_t count;
    size_t capacity;
    struct hash_index index;

    /* Once it is finished, the list has those that are selected, their ancestors, and the rest. */
    size_t selected_count;
    size_t shown_count; /* of the first two */
};

/* Finds or adds a layer, and the containers on its path. NULL if there is no memory. */
struct layer *layer_tree_find(struct layer_tree *tree, const char *path);

/* A forward call began directly within one of `caller`, and all within one of `outermost`. */
void layer_note_caller(struct layer *layer, struct layer *caller, struct layer *outermost);

/* Fills in the totals. Call it once, after the last change. */
void layer_tree_finish(struct layer_tree *tree);

/* Selects some of a finished tree, which has all selected. Their figures stay as they are, and
 * nothing can be found or added afterwards. */
void layer_tree_select(struct layer_tree *tree, bool (*keeps)(void *context, const struct layer *),
                       void *context);

void layer_tree_free(struct layer_tree *tree);

/* A layer's two passes together. `measures` is its `own` or its `total`. */
int64_t layer_time_ns(const int64_t *measures);
