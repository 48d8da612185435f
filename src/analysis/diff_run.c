#include "analysis/diff_run.h"

#include <stdlib.h>

#include "analysis/saturate.h"
#include "base/array.h"

static void diff_sum_add(struct diff_sum *into, struct diff_sum from)
{
    saturating_add(&into->calls, from.calls);
    for (size_t i = 0; i < DIFF_MEASURES; i++)
        saturating_add(&into->ns[i], from.ns[i]);
}

static struct diff_series *series_of(struct diff_run *run, const struct name_table *names,
                                     uint32_t name)
{
    if (!ARRAY_RESERVE(run->series_of_name, run->series_of_name_capacity, (size_t)name + 1))
        return NULL;
    if (!run->series_of_name[name]) {
        if (!ARRAY_RESERVE(run->series, run->series_capacity, run->names.count + 1))
            return NULL;
        const struct name *named = &names->names[name];
        const char *text = name_step_number(named) >= 0 ? PYTORCH_STEP : named->name;
        struct name_key key = {text_of(named->category), text_of(text), text_of(""), false};
        uint32_t place = name_table_intern(&run->names, key);
        if (place == NO_NAME)
            return NULL;
        run->series_of_name[name] = place + 1;
    }
    return &run->series[run->series_of_name[name] - 1];
}

static void join_pairs(struct diff_series *series)
{
    series->by_call_count /= 2;
    series->calls_a_batch *= 2;
    for (size_t i = 0; i < series->by_call_count; i++) {
        series->by_call[i] = series->by_call[2 * i];
        diff_sum_add(&series->by_call[i], series->by_call[2 * i + 1]);
    }
}

static bool add_by_call(struct diff_series *series, struct diff_sum call)
{
    size_t count = series->by_call_count;
    if (!count) {
        series->calls_a_batch = 1;
    } else if (series->by_call[count - 1].calls < series->calls_a_batch) {
        diff_sum_add(&series->by_call[count - 1], call);
        return true;
    } else if (count == DIFF_MAX_BATCHES) {
        join_pairs(series);
    }
    if (!ARRAY_RESERVE(series->by_call, series->by_call_capacity, series->by_call_count + 1))
        return false;
    series->by_call[series->by_call_count++] = call;
    return true;
}

static bool add_by_step(const struct diff_run *run, struct diff_series *series,
                        const struct step *step, struct diff_sum call)
{
    size_t batch = (size_t)(step - run->steps->items) * run->step_batch_count / run->steps->count;
    if (!series->in_steps.calls)
        series->first_step_batch = batch;
    if (!series->by_step && batch != series->first_step_batch) {
        series->by_step = calloc(run->step_batch_count, sizeof *series->by_step);
        if (!series->by_step)
            return false;
        series->by_step[series->first_step_batch] = series->in_steps;
    }
    if (series->by_step)
        diff_sum_add(&series->by_step[batch], call);
    diff_sum_add(&series->in_steps, call);
    return true;
}

static void add_span(struct diff_run *run, const struct stream *stream, const struct event *span,
                     int64_t self_ns)
{
    if (span->name >= stream->names->count) {
        run->losses->damaged = true;
        return;
    }
    int64_t total_ns = MAX(span->time_ns - span->span.start_ns, 0);
    struct diff_sum call = {1, {total_ns, MIN(MAX(self_ns, 0), total_ns)}};
    struct diff_series *series = series_of(run, stream->names, span->name);
    const struct step *step = step_cursor_find(&run->cursor, stream, span->span.start_ns);
    if (series && add_by_call(series, call) && (!step || add_by_step(run, series, step, call)))
        diff_sum_add(&series->whole, call);
    else
        run->out_of_memory = true;
}

/* A layer's self time is less only that of the layers within it: its operators are its own work. */
static void take_layer_event(struct diff_run *run, const struct stream *stream,
                             const struct track *track, const struct event *event)
{
    if (!role_is_layer(name_role_of(&run->roles, stream->names, event->name)))
        return;
    if (event->kind == EVENT_BEGIN) {
        run->out_of_memory |= !own_time_begin(&run->layers, track, event, false);
        return;
    }
    struct own_span ended;
    int64_t own_ns = own_time_end(&run->layers, track, event, &ended);
    if (event->kind == EVENT_SPAN)
        add_span(run, stream, event, own_ns);
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct diff_run *run = CONTAINER_OF(sink, struct diff_run, sink);
    struct sink *losses = stats_sink(run->losses);
    for (const struct event *event = events; event < events + count; event++) {
        bool is_of_span =
            event->kind == EVENT_BEGIN || event->kind == EVENT_SPAN || event->kind == EVENT_ABANDON;
        if (event->kind == EVENT_GAP)
            losses->write(losses, stream, track, event, 1);
        else if (run->is_by_layer && is_of_span)
            take_layer_event(run, stream, track, event);
        else if (event->kind == EVENT_SPAN)
            add_span(run, stream, event, event->span.self_ns);
    }
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct diff_run *run = CONTAINER_OF(sink, struct diff_run, sink);
    struct sink *losses = stats_sink(run->losses);
    losses->end(losses, stream);
    run->out_of_memory |= run->losses->out_of_memory;
    step_cursor_leave(&run->cursor, stream);
    span_stacks_free(&run->layers);
    free(run->series_of_name);
    run->series_of_name = NULL;
    run->series_of_name_capacity = 0;
}

bool diff_run_init(struct diff_run *run, const struct steps *steps, bool is_by_layer)
{
    *run = (struct diff_run){
        .sink = {.write = write_events, .end = end_stream, .ignores_args = true},
        .is_by_layer = is_by_layer,
        .losses = stats_create(),
        .steps = steps,
        .step_batch_count = MIN(steps->count, (size_t)DIFF_MAX_BATCHES),
        .cursor.steps = steps,
        .layers.entry_size = sizeof(struct own_span),
    };
    name_table_init(&run->names);
    return run->losses;
}

void diff_run_free(struct diff_run *run)
{
    for (size_t i = 0; i < run->names.count; i++) {
        free(run->series[i].by_step);
        free(run->series[i].by_call);
    }
    free(run->series);
    free(run->series_of_name);
    name_table_free(&run->names);
    name_roles_free(&run->roles);
    span_stacks_free(&run->layers);
    stats_destroy(run->losses);
}
