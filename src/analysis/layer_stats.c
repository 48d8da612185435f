#include "analysis/layer_stats.h"

/* Its figures reach the layer when it ends, since an unfinished span is in no total. */
struct call {
    struct own_span span;
    struct layer *layer;
    struct layer *outermost;
    int64_t own[LAYER_MEASURES];
};

static struct layer *layer_of(struct layer_stats *stats, const struct stream *stream, uint32_t name)
{
    struct layer *layer =
        layer_tree_find(&stats->tree, layer_path_of(stream->names->names[name].name));
    stats->out_of_memory |= !layer;
    return layer;
}

static void begin_call(struct layer_stats *stats, const struct stream *stream,
                       const struct track *track, const struct event *event, bool is_backward)
{
    struct layer *layer = layer_of(stats, stream, event->name);
    if (!layer)
        return;
    const struct call *outer = span_stacks_top(&stats->stacks, track);
    struct layer *outermost = outer ? outer->outermost : layer;
    if (outer && !outer->span.is_backward && !is_backward)
        layer_note_caller(layer, outer->layer, outermost);
    struct call *call = own_time_begin(&stats->stacks, track, event, is_backward);
    stats->out_of_memory |= !call;
    if (call) {
        call->layer = layer;
        call->outermost = outermost;
    }
}

static void add_call(struct layer_figures *figures, const struct call *call)
{
    figures->calls += !call->span.is_backward;
    for (size_t i = 0; i < LAYER_MEASURES; i++)
        saturating_add(&figures->own[i], call->own[i]);
}

static void end_call(struct layer_stats *stats, const struct stream *stream,
                     const struct track *track, const struct event *event, bool is_backward)
{
    struct call call = {.span.is_backward = is_backward};
    int64_t own_ns = own_time_end(&stats->stacks, track, event, &call);
    if (event->kind != EVENT_SPAN)
        return;
    struct layer *layer = call.layer ? call.layer : layer_of(stats, stream, event->name);
    if (!layer)
        return;
    call.own[call.span.is_backward ? LAYER_BACKWARD_NS : LAYER_FORWARD_NS] = own_ns;
    add_call(&layer->figures[IN_WHOLE_TRACE], &call);
    if (step_cursor_find(&stats->cursor, stream, event->span.start_ns))
        add_call(&layer->figures[IN_STEPS], &call);
    if (!call.span.is_backward)
        stats->out_of_memory |=
            !span_stats_add(&layer->row->spans, event->span.start_ns, event->time_ns, own_ns);
}

static void charge(struct call *call, enum layer_measure measure, int64_t bytes, bool is_gpu)
{
    saturating_add(&call->own[measure], bytes);
    if (is_gpu)
        saturating_add(&call->own[measure - LAYER_ALLOCATED_BYTES + LAYER_GPU_ALLOCATED_BYTES],
                       bytes);
}

static void take_block(struct layer_stats *stats, const struct stream *stream,
                       const struct track *track, const struct event *event)
{
    struct call *call = span_stacks_top(&stats->stacks, track);
    if (!call || event->time_ns < call->span.stacked.start_ns)
        return;
    const struct allocation *block = event->allocation;
    bool is_gpu = name_role_of(&stats->roles, stream->names, event->name) == ROLE_GPU_MEMORY;
    stats->has_memory = true;
    if (!block->is_free)
        charge(call, LAYER_ALLOCATED_BYTES, block->bytes, is_gpu);
    if (!call->span.is_backward)
        charge(call, block->is_free ? LAYER_FREED_BYTES : LAYER_TAKEN_BYTES, block->bytes, is_gpu);
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct layer_stats *stats = CONTAINER_OF(sink, struct layer_stats, sink);
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_COUNTER && event->allocation)
            take_block(stats, stream, track, event);
        if (event->kind != EVENT_BEGIN && event->kind != EVENT_SPAN && event->kind != EVENT_ABANDON)
            continue;
        enum name_role role = name_role_of(&stats->roles, stream->names, event->name);
        if (role_is_layer(role) && event->kind == EVENT_BEGIN)
            begin_call(stats, stream, track, event, role == ROLE_LAYER_BACKWARD);
        else if (role_is_layer(role))
            end_call(stats, stream, track, event, role == ROLE_LAYER_BACKWARD);
    }
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct layer_stats *stats = CONTAINER_OF(sink, struct layer_stats, sink);
    step_cursor_leave(&stats->cursor, stream);
    span_stacks_free(&stats->stacks);
}

void layer_stats_init(struct layer_stats *stats, const struct steps *steps)
{
    *stats = (struct layer_stats){.sink = {.write = write_events, .end = end_stream},
                                  .cursor.steps = steps,
                                  .stacks.entry_size = sizeof(struct call)};
}

void layer_stats_free(struct layer_stats *stats)
{
    layer_tree_free(&stats->tree);
    name_roles_free(&stats->roles);
    span_stacks_free(&stats->stacks);
}
