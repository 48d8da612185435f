#include "analysis/step_work.h"

#include <stdlib.h>

#include "analysis/saturate.h"

static struct step_figures *figures_at(struct step_work *work, const struct stream *stream,
                                       int64_t time_ns)
{
    const struct step *step = step_cursor_find(&work->cursor, stream, time_ns);
    return step ? &work->figures[step - work->cursor.steps->items] : NULL;
}

static void take_span_event(struct step_work *work, const struct stream *stream,
                            const struct track *track, const struct event *event)
{
    enum name_role role = name_role_of(&work->roles, stream->names, event->name);
    if (role != ROLE_OPERATOR && !role_is_layer(role))
        return;
    struct span_stacks *stacks = role == ROLE_OPERATOR ? &work->operators : &work->layers;
    struct own_span span = {.is_backward = role == ROLE_LAYER_BACKWARD};
    if (event->kind == EVENT_BEGIN) {
        work->out_of_memory |= !own_time_begin(stacks, track, event, span.is_backward);
        return;
    }
    int64_t own_ns = own_time_end(stacks, track, event, &span);
    struct step_figures *figures =
        event->kind == EVENT_SPAN ? figures_at(work, stream, event->span.start_ns) : NULL;
    if (!figures)
        return;
    if (role == ROLE_OPERATOR) {
        saturating_add(&figures->operator_ns, own_ns);
        figures->operator_count++;
    } else {
        saturating_add(span.is_backward ? &figures->backward_ns : &figures->forward_ns, own_ns);
    }
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct step_work *work = CONTAINER_OF(sink, struct step_work, sink);
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_BEGIN || event->kind == EVENT_SPAN ||
            event->kind == EVENT_ABANDON) {
            take_span_event(work, stream, track, event);
        } else if (event->kind == EVENT_COUNTER && event->allocation &&
                   !event->allocation->is_free) {
            struct step_figures *figures = figures_at(work, stream, event->time_ns);
            if (figures)
                saturating_add(&figures->allocated_bytes, event->allocation->bytes);
        }
    }
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct step_work *work = CONTAINER_OF(sink, struct step_work, sink);
    step_cursor_leave(&work->cursor, stream);
    span_stacks_free(&work->layers);
    span_stacks_free(&work->operators);
}

bool step_work_init(struct step_work *work, const struct steps *steps)
{
    *work = (struct step_work){.sink = {.write = write_events, .end = end_stream},
                               .cursor.steps = steps,
                               .figures = calloc(steps->count + 1, sizeof *work->figures),
                               .layers.entry_size = sizeof(struct own_span),
                               .operators.entry_size = sizeof(struct own_span)};
    return work->figures != NULL;
}

void step_work_free(struct step_work *work)
{
    free(work->figures);
    name_roles_free(&work->roles);
    span_stacks_free(&work->layers);
    span_stacks_free(&work->operators);
}
