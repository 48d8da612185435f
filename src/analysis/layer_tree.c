#include "analysis/layer_tree.h"

#include <stdlib.h>

#include "base/array.h"

/* Each container holds its own path, so a path that was all dots would cost its length squared. */
enum { MAX_CONTAINERS = 32, MAX_CONTAINER_BYTES = 1024 };

static struct layer *find(const struct layer_tree *tree, struct text path)
{
    struct hash_search search = hash_search_for(hash_text(0, path));
    for (uint32_t at; hash_index_next(&tree->index, &search, &at);)
        if (text_equal(text_of(tree->layers[at]->row->name), path))
            return tree->layers[at];
    return NULL;
}

static struct layer *find_or_add(struct layer_tree *tree, struct text path, struct layer *parent)
{
    struct layer *layer = find(tree, path);
    if (layer)
        return layer;
    char *name = strndup(path.data, path.size);
    struct stats_row *row = name ? stats_row_create(CATEGORY_LAYER, name) : NULL;
    free(name);
    layer = calloc(1, sizeof *layer);
    if (!row || !layer || !ARRAY_RESERVE(tree->layers, tree->capacity, tree->count + 1) ||
        !hash_index_add(&tree->index, hash_text(0, path), (uint32_t)tree->count)) {
        stats_row_destroy(row);
        free(layer);
        return NULL;
    }
    *layer = (struct layer){
        .row = row, .parent = parent, .top = parent ? parent->top : layer, .index = tree->count};
    return tree->layers[tree->count++] = layer;
}

struct layer *layer_tree_find(struct layer_tree *tree, const char *path)
{
    struct text whole = text_of(path);
    struct layer *parent = NULL, *known = find(tree, whole);
    if (known)
        return known;
    size_t limit = MIN(whole.size, MAX_CONTAINER_BYTES);
    for (size_t at = 1, containers = 0; at < limit && containers < MAX_CONTAINERS; at++) {
        if (path[at] != '.')
            continue;
        parent = find_or_add(tree, (struct text){path, at}, parent);
        if (!parent)
            return NULL;
        containers++;
    }
    return find_or_add(tree, whole, parent);
}

void layer_note_caller(struct layer *layer, struct layer *caller, struct layer *outermost)
{
    struct layer *top = layer->top;
    if (caller->top == top || outermost->top == top || top->is_in_several_models)
        return;
    if (!top->parent) {
        top->parent = caller;
        top->outermost_caller = outermost;
    } else if (top->parent == caller) {
        return;
    } else if (top->outermost_caller == outermost) {
        top->parent = outermost; /* several of a model's layers share it */
    } else if (top->outermost_caller->top->parent == outermost) {
        top->parent = top->outermost_caller = outermost; /* a part had been called on its own */
    } else if (outermost->top->parent == top->outermost_caller) {
        top->parent = top->outermost_caller;
    } else {
        top->parent = NULL;
        top->is_in_several_models = true;
    }
}

/* Layers may have called each other. Each walk up marks its way, so none is walked twice. */
static void break_cycles(struct layer_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        struct layer *layer = tree->layers[i];
        for (; !layer->walk && layer->parent; layer = layer->parent)
            layer->walk = i + 1;
        if (layer->walk == i + 1)
            layer->top->parent = NULL;
    }
}

static void add_totals(struct layer *into, const struct layer *from)
{
    for (size_t basis = 0; basis < LAYER_BASES; basis++)
        for (size_t i = 0; i < LAYER_MEASURES; i++)
            saturating_add(&into->figures[basis].total[i], from->figures[basis].total[i]);
}

void layer_tree_finish(struct layer_tree *tree)
{
    tree->selected_count = tree->shown_count = tree->count;
    break_cycles(tree);
    for (size_t i = 0; i < tree->count; i++) {
        struct layer *layer = tree->layers[i];
        for (struct layer_figures *figures = layer->figures; figures < layer->figures + LAYER_BASES;
             figures++)
            memcpy(figures->total, figures->own, sizeof figures->total);
        layer->waiting_children++; /* for its own turn below */
        if (layer->parent)
            layer->parent->waiting_children++;
    }
    for (size_t i = 0; i < tree->count; i++)
        for (struct layer *layer = tree->layers[i]; !--layer->waiting_children && layer->parent;
             layer = layer->parent)
            add_totals(layer->parent, layer);
}

static void show(struct layer_tree *tree, struct layer *layer)
{
    struct layer *displaced = tree->layers[tree->shown_count];
    tree->layers[displaced->index = layer->index] = displaced;
    tree->layers[layer->index = tree->shown_count++] = layer;
}

void layer_tree_select(struct layer_tree *tree, bool (*keeps)(void *context, const struct layer *),
                       void *context)
{
    tree->shown_count = 0;
    for (size_t i = 0; i < tree->count; i++)
        if (keeps(context, tree->layers[i]))
            show(tree, tree->layers[i]);
    tree->selected_count = tree->shown_count;
    for (size_t i = 0; i < tree->shown_count; i++)
        if (tree->layers[i]->parent && tree->layers[i]->parent->index >= tree->shown_count)
            show(tree, tree->layers[i]->parent);
}

void layer_tree_free(struct layer_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        stats_row_destroy(tree->layers[i]->row);
        free(tree->layers[i]);
    }
    free(tree->layers);
    hash_index_free(&tree->index);
}

int64_t layer_time_ns(const int64_t *measures)
{
    int64_t time_ns = measures[LAYER_FORWARD_NS];
    saturating_add(&time_ns, measures[LAYER_BACKWARD_NS]);
    return time_ns;
}
