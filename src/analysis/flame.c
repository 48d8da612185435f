#include "analysis/flame.h"

#include <stdlib.h>

#include "base/array.h"

struct call {
    struct stacked_span stacked;
    uint32_t node;
    bool is_folded; /* the node is an ancestor's */
};

static bool is_passed_over(struct span_name name)
{
    return !name.row || kind_is_period(name.kind) || name.kind == KIND_DEVICE_NOTE;
}

static uint32_t root_for(struct span_name name)
{
    return kind_is_device_work(name.kind) ? FLAME_DEVICE : FLAME_HOST;
}

/* `parent` itself if there is no room. */
static uint32_t child_of(struct flame *flame, uint32_t parent, const struct stats_row *row)
{
    uint64_t hash = hash_mix(hash_mix(0, parent), (uintptr_t)row);
    struct hash_search search = hash_search_for(hash);
    for (uint32_t at; hash_index_next(&flame->index, &search, &at);)
        if (flame->nodes[at].parent == parent && flame->nodes[at].row == row)
            return at;
    /* The last of the room is for the top level, where a missing name would mislead most. */
    uint32_t depth = flame->nodes[parent].depth + 1;
    size_t limit = depth == 1 ? FLAME_MAX_NODES : FLAME_MAX_NODES / 8 * 7;
    if (flame->count >= limit || depth > FLAME_MAX_DEPTH)
        return parent;
    if (!ARRAY_RESERVE(flame->nodes, flame->capacity, flame->count + 1) ||
        !hash_index_add(&flame->index, hash, (uint32_t)flame->count)) {
        flame->out_of_memory = true;
        return parent;
    }
    flame->nodes[flame->count] = (struct flame_node){.row = row, .parent = parent, .depth = depth};
    return (uint32_t)flame->count++;
}

static struct call call_within(struct flame *flame, const struct call *outer, struct span_name name)
{
    uint32_t parent = outer ? outer->node : root_for(name);
    uint32_t node = outer && outer->is_folded ? parent : child_of(flame, parent, name.row);
    return (struct call){.node = node, .is_folded = node == parent};
}

static void begin_call(struct flame *flame, const struct track *track, const struct event *event,
                       struct span_name name)
{
    struct call place = call_within(flame, span_stacks_top(&flame->stacks, track), name);
    struct call *call = span_stacks_push(&flame->stacks, track, event);
    flame->out_of_memory |= !call;
    if (call) {
        call->node = place.node;
        call->is_folded = place.is_folded;
    }
}

static void end_call(struct flame *flame, const struct track *track, const struct event *event,
                     struct span_name name)
{
    struct call *entry = span_stacks_find(&flame->stacks, track, event);
    if (event->kind == EVENT_SPAN) {
        /* One that does not nest is no part of the time of the span that it began in. */
        struct call call =
            entry && !(event->flags & SPAN_DETACHED) ? *entry : call_within(flame, NULL, name);
        struct flame_node *node = &flame->nodes[call.node];
        saturating_add(&node->self_ns, MAX(event->span.self_ns, 0));
        saturating_add(call.is_folded ? &flame->folded_spans : &node->count, 1);
    }
    if (entry)
        span_stacks_remove(&flame->stacks, track, entry);
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct flame *flame = CONTAINER_OF(sink, struct flame, sink);
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind != EVENT_BEGIN && event->kind != EVENT_SPAN && event->kind != EVENT_ABANDON)
            continue;
        struct span_name name = span_name_of(flame->names, stream->names, event->name);
        if (is_passed_over(name))
            continue;
        if (event->kind == EVENT_BEGIN)
            begin_call(flame, track, event, name);
        else
            end_call(flame, track, event, name);
    }
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    (void)stream;
    span_stacks_free(&CONTAINER_OF(sink, struct flame, sink)->stacks);
}

bool flame_init(struct flame *flame, struct span_names *names)
{
    *flame =
        (struct flame){.sink = {.write = write_events, .end = end_stream, .ignores_args = true},
                       .names = names,
                       .stacks.entry_size = sizeof(struct call)};
    if (!ARRAY_RESERVE(flame->nodes, flame->capacity, FLAME_ROOTS))
        return false;
    for (; flame->count < FLAME_ROOTS; flame->count++)
        flame->nodes[flame->count].parent = (uint32_t)flame->count;
    return true;
}

void flame_free(struct flame *flame)
{
    span_stacks_free(&flame->stacks);
    hash_index_free(&flame->index);
    free(flame->nodes);
}

void flame_finish(struct flame *flame)
{
    for (size_t i = flame->count; i-- > 0;) {
        struct flame_node *node = &flame->nodes[i];
        saturating_add(&node->total_ns, node->self_ns);
        if (node->row)
            saturating_add(&flame->nodes[node->parent].total_ns, node->total_ns);
    }
}

/* A parent is at least as wide as its child and comes earlier, so it sorts first. */
static int compare_widths(const void *left, const void *right, void *nodes)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct flame_node *all = nodes;
    int order = COMPARE(all[b].total_ns, all[a].total_ns);
    return order ? order : COMPARE(a, b);
}

uint32_t *flame_widest(const struct flame *flame, size_t *count)
{
    uint32_t *places = calloc(flame->count, sizeof *places);
    if (!places)
        return NULL;
    size_t found = 0;
    for (uint32_t i = 0; i < flame->count; i++)
        if (flame->nodes[i].total_ns)
            places[found++] = i;
    qsort_r(places, found, sizeof *places, compare_widths, flame->nodes);
    *count = MIN(*count, found);
    return places;
}
