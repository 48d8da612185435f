#include "analysis/column_rows.h"

#include <stdlib.h>

#include "analysis/stats_row.h"
#include "base/array.h"

struct open_row {
    struct stacked_span stacked;
    uint32_t row;
};

void column_rows_init(struct column_rows *rows)
{
    *rows = (struct column_rows){.open_spans.entry_size = sizeof(struct open_row),
                                 .open_layers.entry_size = sizeof(struct stacked_span)};
    name_table_init(&rows->inputs);
}

void column_rows_free(struct column_rows *rows)
{
    buffer_free(&rows->spans);
    buffer_free(&rows->samples);
    spool_free(&rows->args);
    name_table_free(&rows->inputs);
    for (size_t i = 0; i < rows->thread_count; i++)
        free(rows->threads[i].name);
    free(rows->threads);
    free(rows->thread_of_slot);
    span_stacks_free(&rows->open_spans);
    span_stacks_free(&rows->open_layers);
    name_roles_free(&rows->roles);
    buffer_free(&rows->json);
}

/* ---- Arguments ---- */

static void keep_args(struct column_rows *rows, const struct name_table *names,
                      const struct args *args, struct span_row *row)
{
    struct name_key inputs = {text_of(""), text_of(""), text_of(""), false};
    struct buffer *json = &rows->json;
    for (const struct arg *arg = args->items; arg < args->items + args->count; arg++) {
        const char *key = names->names[arg->key].name;
        if (arg->type == ARG_STRING && strcmp(key, "shapes") == 0) {
            inputs.name = arg->string;
        } else if (arg->type == ARG_STRING && strcmp(key, "dtypes") == 0) {
            inputs.category = arg->string;
        } else {
            buffer_put_char(json, json->size ? ',' : '{');
            buffer_put_json_string(json, key);
            buffer_put_char(json, ':');
            arg_put_json(arg, json);
        }
    }
    if (inputs.name.size || inputs.category.size) {
        row->inputs = name_table_intern(&rows->inputs, inputs);
        rows->out_of_memory |= row->inputs == NO_NAME;
    }
    if (json->size) {
        buffer_put_char(json, '}');
        row->args_place = spool_put(&rows->args, json->data, json->size);
    }
    rows->out_of_memory |= json->failed;
    buffer_clear(json);
}

/* ---- Events ---- */

/* What one batch's events share. */
struct batch {
    struct column_rows *rows;
    const struct name_table *names;
    const struct track *track;
    uint32_t thread;
};

static bool find_thread(struct column_rows *rows, const struct track *track, uint32_t *index)
{
    if (!ARRAY_RESERVE(rows->thread_of_slot, rows->slot_capacity, track->slot + 1) ||
        !ARRAY_RESERVE(rows->threads, rows->thread_capacity, rows->thread_count + 1))
        return false;
    *index = rows->thread_of_slot[track->slot];
    if (rows->threads[*index].track_uid != track->uid)
        *index = rows->thread_of_slot[track->slot] = (uint32_t)rows->thread_count++;
    struct row_thread *thread = &rows->threads[*index];
    thread->track_uid = track->uid;
    thread->tid = track->tid;
    if (!track->name || (thread->name && strcmp(thread->name, track->name) == 0))
        return true;
    free(thread->name);
    thread->name = strdup(track->name);
    return thread->name != NULL;
}

static bool is_layer(const struct batch *batch, const struct event *event)
{
    return role_is_layer(name_role_of(&batch->rows->roles, batch->names, event->name));
}

/* NO_ROW if there is no memory. */
static uint32_t add_row(const struct batch *batch, uint32_t name, uint32_t layer, uint32_t parent)
{
    struct column_rows *rows = batch->rows;
    size_t index = span_row_count(rows);
    struct span_row row = {
        .name = name, .layer = layer, .inputs = NO_NAME, .thread = batch->thread, .parent = parent};
    buffer_append(&rows->spans, &row, sizeof row);
    return rows->spans.failed || index >= NO_ROW ? NO_ROW : (uint32_t)index;
}

static bool begin_span(const struct batch *batch, const struct event *event)
{
    struct column_rows *rows = batch->rows;
    if (is_layer(batch, event) && !span_stacks_push(&rows->open_layers, batch->track, event))
        return false;
    const struct stacked_span *layer = span_stacks_top(&rows->open_layers, batch->track);
    const struct open_row *outer = span_stacks_top(&rows->open_spans, batch->track);
    uint32_t row =
        add_row(batch, event->name, layer ? layer->name : NO_NAME, outer ? outer->row : NO_ROW);
    struct open_row *open = span_stacks_push(&rows->open_spans, batch->track, event);
    if (open)
        open->row = row;
    return open && row != NO_ROW;
}

/* Returns the span's row, or NO_ROW if its begin was not seen. */
static uint32_t leave_span(const struct batch *batch, const struct event *event)
{
    struct column_rows *rows = batch->rows;
    struct open_row *open = span_stacks_find(&rows->open_spans, batch->track, event);
    if (!open)
        return NO_ROW;
    uint32_t row = open->row;
    span_stacks_remove(&rows->open_spans, batch->track, open);
    void *layer = span_stacks_find(&rows->open_layers, batch->track, event);
    if (layer)
        span_stacks_remove(&rows->open_layers, batch->track, layer);
    return row;
}

static bool end_span(const struct batch *batch, const struct event *event)
{
    struct column_rows *rows = batch->rows;
    uint32_t index = leave_span(batch, event);
    if (index == NO_ROW)
        index = add_row(batch, event->name, is_layer(batch, event) ? event->name : NO_NAME, NO_ROW);
    if (index == NO_ROW)
        return false;
    struct span_row *row = span_row_at(rows, index);
    row->name = event->name;
    row->start_ns = event->span.start_ns;
    row->duration_ns = event->time_ns - event->span.start_ns;
    row->self_ns = event->span.self_ns;
    row->rows_at_end = (uint32_t)span_row_count(rows);
    row->state = event->flags & SPAN_DETACHED ? ROW_DETACHED : ROW_NESTED;
    if (event->span.args)
        keep_args(rows, batch->names, event->span.args, row);
    return true;
}

static bool add_event(const struct batch *batch, const struct event *event)
{
    if (event->kind == EVENT_BEGIN)
        return begin_span(batch, event);
    if (event->kind == EVENT_SPAN)
        return end_span(batch, event);
    if (event->kind == EVENT_ABANDON)
        leave_span(batch, event);
    if (event->kind == EVENT_COUNTER) {
        struct sample_row sample = {event->time_ns, (double)number_value(event->counter),
                                    event->name, batch->thread};
        buffer_append(&batch->rows->samples, &sample, sizeof sample);
    }
    return !batch->rows->samples.failed;
}

void column_rows_add(struct column_rows *rows, const struct stream *stream,
                     const struct track *track, const struct event *events, size_t count)
{
    struct batch batch = {rows, stream->names, track, 0};
    bool ok = !rows->out_of_memory && find_thread(rows, track, &batch.thread);
    for (size_t i = 0; ok && i < count; i++)
        ok = add_event(&batch, &events[i]);
    rows->out_of_memory |= !ok;
}

/* ---- Parents ---- */

/* The innermost span, from `outer` outwards, that nests and was still open when `child` began. */
static uint32_t find_parent(const struct column_rows *rows, uint32_t outer, size_t child)
{
    uint32_t found = outer;
    while (found != NO_ROW && (span_row_at(rows, found)->state != ROW_NESTED ||
                               span_row_at(rows, found)->rows_at_end <= child))
        found = span_row_at(rows, found)->parent;
    /* Those passed over are no later span's parent either, and need not be walked again. */
    while (outer != found) {
        struct span_row *passed = span_row_at(rows, outer);
        outer = passed->parent;
        if (passed->state != ROW_NESTED)
            passed->parent = found;
    }
    return found;
}

void column_rows_settle(struct column_rows *rows)
{
    size_t count = span_row_count(rows);
    uint32_t finished = 0;
    for (size_t i = 0; i < count; i++) {
        struct span_row *row = span_row_at(rows, i);
        row->parent = find_parent(rows, row->parent, i);
        row->number = finished;
        finished += row->state != ROW_UNFINISHED;
        if (row->state == ROW_NESTED && row->parent != NO_ROW)
            row->depth = span_row_at(rows, row->parent)->depth + 1;
    }
    for (size_t i = 0; i < count; i++)
        if (span_row_at(rows, i)->state != ROW_NESTED)
            span_row_at(rows, i)->parent = NO_ROW;
}
