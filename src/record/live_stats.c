#include "record/live_stats.h"

#include "event/stream.h"

void live_stats_encode(const struct stats *stats, struct buffer *out)
{
    struct buffer summary = {0};
    stats_encode(stats, &summary);
    buffer_put_nested(out, &summary);
    buffer_free(&summary);
    buffer_put_varint(out, (uint64_t)MIN(stats->from_ns, stats->to_ns));
    buffer_put_varint(out, (uint64_t)stats->to_ns);
    buffer_put_varint(out, (uint64_t)stats->folded_names);
    for (size_t i = 0; i < stats->unfinished_count; i++) {
        const struct unfinished_thread *thread = &stats->unfinished[i];
        buffer_put_signed(out, thread->pid);
        buffer_put_string(out, thread->host);
        buffer_put_string(out, thread->process_name);
        buffer_put_signed(out, thread->tid);
        buffer_put_string(out, thread->thread_name);
        buffer_put_varint(out, thread->span_count);
        for (size_t j = 0; j < thread->span_count; j++) {
            buffer_put_string(out, thread->spans[j].row->category);
            buffer_put_string(out, thread->spans[j].row->name);
            buffer_put_varint(out, (uint64_t)thread->spans[j].start_ns);
        }
    }
}

static int64_t get_time(struct cursor *in)
{
    return (int64_t)cursor_varint_below(in, EVENT_TIME_LIMIT_NS);
}

static void get_thread(struct stream *stream, struct name_table *names, struct cursor *in)
{
    int64_t pid = cursor_signed(in);
    struct text host = cursor_string(in), process_name = cursor_string(in);
    stream_set_process(stream, pid, host, process_name);
    struct track *track = stream_add_track(stream, stream->track_count, cursor_signed(in));
    if (!track) {
        cursor_fail(in);
        return;
    }
    stream_name_track(stream, track, cursor_string(in));
    for (uint64_t key = 0, count = cursor_varint(in); key < count && !in->failed; key++) {
        struct name_key name = {.category = cursor_string(in), .device = text_of("")};
        name.name = cursor_string(in);
        struct open_span span = {key, key, get_time(in), .name = name_table_intern(names, name)};
        if (span.name == NO_NAME || !stream_restore_open_span(stream, track, span))
            cursor_fail(in);
    }
}

bool live_stats_decode(struct stats *stats, struct cursor encoded)
{
    struct name_table names;
    name_table_init(&names);
    struct stream *stream = stream_create(stats_sink(stats), &names);
    bool ok = stream && stats_decode(stats, cursor_nested(&encoded));
    if (ok) {
        int64_t from_ns = get_time(&encoded), to_ns = get_time(&encoded);
        if (from_ns < to_ns) {
            stream_cover(stream, from_ns);
            stream_cover(stream, to_ns);
        }
        stream->folded_names = cursor_varint(&encoded);
        while (cursor_left(&encoded))
            get_thread(stream, &names, &encoded);
        stream_finish(stream);
    }
    stream_destroy(stream);
    name_table_free(&names);
    return ok && !encoded.failed;
}
