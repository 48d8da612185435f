#include "analysis/stats_snapshot.h"

#include <stdlib.h>

#include "base/array.h"

static void put_thread(const struct unfinished_thread *thread, struct buffer *out)
{
    buffer_put_string(out, thread->host);
    buffer_put_string(out, thread->process_name);
    buffer_put_string(out, thread->thread_name);
    buffer_put_signed(out, thread->pid);
    buffer_put_signed(out, thread->tid);
    buffer_put_varint(out, thread->span_count);
    for (size_t i = 0; i < thread->span_count; i++) {
        const struct unfinished_span *span = &thread->spans[i];
        buffer_put_string(out, span->row->category);
        buffer_put_string(out, span->row->name);
        buffer_put_signed(out, span->start_ns);
        buffer_put_signed(out, span->open_ns);
    }
}

void stats_snapshot_encode(const struct stats *stats, struct buffer *out)
{
    struct buffer summary = {0};
    stats_encode(stats, &summary);
    buffer_put_nested(out, &summary);
    buffer_free(&summary);
    buffer_put_signed(out, stats->from_ns);
    buffer_put_signed(out, stats->to_ns);
    buffer_put_signed(out, stats->kept_from_ns);
    buffer_put_signed(out, stats->folded_names);
    buffer_put_varint(out, stats->damaged);
    for (size_t i = 0; i < stats->unfinished_count; i++)
        put_thread(&stats->unfinished[i], out);
}

static bool take_span(struct stats *stats, struct unfinished_span *span, struct cursor *in)
{
    char *category = text_duplicate(cursor_string(in));
    char *name = text_duplicate(cursor_string(in));
    span->row = category && name ? stats_row_for(stats, category, name) : NULL;
    free(category);
    free(name);
    span->start_ns = cursor_signed(in);
    span->open_ns = cursor_signed(in);
    return span->row != NULL;
}

static bool take_thread(struct stats *stats, struct cursor *in)
{
    if (!ARRAY_RESERVE(stats->unfinished, stats->unfinished_capacity, stats->unfinished_count + 1))
        return false;
    struct unfinished_thread *thread = &stats->unfinished[stats->unfinished_count++];
    thread->host = text_duplicate(cursor_string(in));
    thread->process_name = text_duplicate(cursor_string(in));
    thread->thread_name = text_duplicate(cursor_string(in));
    thread->pid = cursor_signed(in);
    thread->tid = cursor_signed(in);
    thread->span_count = cursor_varint_below(in, cursor_left(in));
    thread->spans = calloc(thread->span_count + 1, sizeof *thread->spans);
    bool ok = thread->host && thread->process_name && thread->thread_name && thread->spans;
    for (size_t i = 0; ok && i < thread->span_count; i++)
        ok = take_span(stats, &thread->spans[i], in);
    return ok;
}

struct stats *stats_snapshot_decode(struct cursor in)
{
    struct stats *stats = stats_create();
    if (!stats)
        return NULL;
    bool ok = stats_decode(stats, cursor_nested(&in));
    stats->from_ns = cursor_signed(&in);
    stats->to_ns = cursor_signed(&in);
    stats->kept_from_ns = cursor_signed(&in);
    stats->folded_names = cursor_signed(&in);
    stats->damaged = cursor_varint(&in);
    while (ok && cursor_left(&in))
        ok = take_thread(stats, &in);
    if (ok && !in.failed)
        return stats;
    stats_destroy(stats);
    return NULL;
}
