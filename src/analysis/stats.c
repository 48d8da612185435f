#include "analysis/stats.h"

#include <stdlib.h>

#include "base/array.h"
#include "event/stream.h"

struct stats_row *stats_row_for(struct stats *stats, const char *category, const char *name)
{
    uint64_t hash = hash_text(hash_text(0, text_of(category)), text_of(name));
    struct hash_search search = hash_search_for(hash);
    for (uint32_t at; hash_index_next(&stats->row_index, &search, &at);) {
        struct stats_row *row = stats->rows[at];
        if (strcmp(row->name, name) == 0 && strcmp(row->category, category) == 0)
            return row;
    }
    struct stats_row *row = stats_row_create(category, name);
    if (!row || !ARRAY_RESERVE(stats->rows, stats->row_capacity, stats->row_count + 1) ||
        !hash_index_add(&stats->row_index, hash, (uint32_t)stats->row_count)) {
        stats_row_destroy(row);
        stats->out_of_memory = true;
        return NULL;
    }
    stats->rows[stats->row_count++] = row;
    return row;
}

/* ---- Events ---- */

static void use_names(struct stats *stats, const struct name_table *names)
{
    if (stats->cached_names_uid == names->uid)
        return;
    free(stats->row_of_name);
    stats->row_of_name = NULL;
    stats->row_of_name_capacity = 0;
    stats->cached_names_uid = names->uid;
}

static NOINLINE struct stats_row *look_up_name(struct stats *stats, const struct name_table *names,
                                               uint32_t name)
{
    if (name >= names->count) {
        stats->damaged = true;
        return NULL;
    }
    struct stats_row *row =
        stats_row_for(stats, names->names[name].category, names->names[name].name);
    if (ARRAY_RESERVE(stats->row_of_name, stats->row_of_name_capacity, (size_t)name + 1))
        stats->row_of_name[name] = row;
    return row;
}

static ALWAYS_INLINE struct stats_row *row_of_name(struct stats *stats,
                                                   const struct name_table *names, uint32_t name)
{
    if (LIKELY(name < stats->row_of_name_capacity && stats->row_of_name[name]))
        return stats->row_of_name[name];
    return look_up_name(stats, names, name);
}

static NOINLINE void add_other_event(struct stats *stats, const struct name_table *names,
                                     const struct event *event)
{
    if (event->kind == EVENT_GAP) {
        saturating_add(&stats->dropped, saturated(event->gap.dropped));
        saturating_add(&stats->gap_count, 1);
    } else if (event->kind == EVENT_INSTANT) {
        struct stats_row *row = row_of_name(stats, names, event->name);
        if (row)
            saturating_add(&row->marker_count, 1);
    } else if (event->kind == EVENT_COUNTER) {
        struct stats_row *row = row_of_name(stats, names, event->name);
        if (row && !stats_row_add_sample(row, event->time_ns, event->counter))
            stats->out_of_memory = true;
    }
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    (void)track;
    struct stats *stats = CONTAINER_OF(sink, struct stats, sink);
    use_names(stats, stream->names);
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_SPAN) {
            struct stats_row *row = row_of_name(stats, stream->names, event->name);
            if (UNLIKELY(row && !span_stats_add(&row->spans, event->span.start_ns, event->time_ns,
                                                event->span.self_ns)))
                stats->out_of_memory = true;
            if (UNLIKELY(event->span.args && row))
                span_stats_add_queued(&row->spans, stream->names, event->span.args);
        } else if (event->kind != EVENT_BEGIN) {
            add_other_event(stats, stream->names, event);
        }
    }
}

/* ---- The end of a stream ---- */

static void free_thread(struct unfinished_thread *thread)
{
    free(thread->host);
    free(thread->process_name);
    free(thread->thread_name);
    free(thread->spans);
}

/* Copies who `like` is, with room for its spans but none in it. NULL if there is no memory. */
static struct unfinished_thread *add_thread(struct stats *stats,
                                            const struct unfinished_thread *like)
{
    struct unfinished_thread thread = {
        .host = text_duplicate(text_of(like->host)),
        .process_name = text_duplicate(text_of(like->process_name)),
        .thread_name = text_duplicate(text_of(like->thread_name)),
        .pid = like->pid,
        .tid = like->tid,
        .spans = calloc(like->span_count, sizeof *like->spans),
    };
    if (!thread.host || !thread.process_name || !thread.thread_name || !thread.spans ||
        !ARRAY_RESERVE(stats->unfinished, stats->unfinished_capacity,
                       stats->unfinished_count + 1)) {
        free_thread(&thread);
        stats->out_of_memory = true;
        return NULL;
    }
    stats->unfinished[stats->unfinished_count] = thread;
    return &stats->unfinished[stats->unfinished_count++];
}

static void add_unfinished(struct unfinished_thread *thread, struct unfinished_span span)
{
    if (span.row)
        thread->spans[thread->span_count++] = span;
}

static void take_open_spans(struct stats *stats, const struct stream *stream,
                            const struct track *track)
{
    struct process process = stream->process;
    struct unfinished_thread *thread =
        add_thread(stats, &(struct unfinished_thread){.host = process.host,
                                                      .process_name = process.name,
                                                      .thread_name = track->name,
                                                      .pid = process.pid,
                                                      .tid = track->tid,
                                                      .span_count = track->open_count});
    for (size_t i = 0; thread && i < track->open_count; i++) {
        const struct open_span *open = &track->open[i];
        if (open->state == OPEN_ENDED)
            continue;
        int64_t start_ns = MAX(open->start_ns, 0);
        add_unfinished(thread,
                       (struct unfinished_span){row_of_name(stats, stream->names, open->name),
                                                start_ns, MAX(stream->to_ns, start_ns) - start_ns});
    }
}

static void cover(struct stats *stats, int64_t from_ns, int64_t to_ns)
{
    if (from_ns > to_ns)
        return;
    stats->from_ns = MIN(stats->from_ns, MAX(from_ns, 0));
    stats->to_ns = MAX(stats->to_ns, to_ns);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct stats *stats = CONTAINER_OF(sink, struct stats, sink);
    use_names(stats, stream->names);
    for (size_t i = 0; i < stream->track_count; i++)
        if (stream->tracks[i] && stream->tracks[i]->open_count)
            take_open_spans(stats, stream, stream->tracks[i]);
    cover(stats, stream->from_ns, stream->to_ns);
    stats->kept_from_ns = MAX(stats->kept_from_ns, stream->kept_from_ns);
    saturating_add(&stats->folded_names, saturated(stream->folded_names));
    stats->damaged |= stream->damaged;
}

/* ---- The whole ---- */

static bool take_summary(struct sink *sink, struct cursor encoded)
{
    return stats_decode(CONTAINER_OF(sink, struct stats, sink), encoded);
}

struct stats *stats_create(void)
{
    struct stats *stats = calloc(1, sizeof *stats);
    if (!stats)
        return NULL;
    stats->sink = (struct sink){
        .write = write_events, .end = end_stream, .summary = take_summary, .ignores_args = true};
    stats->from_ns = INT64_MAX;
    return stats;
}

void stats_destroy(struct stats *stats)
{
    if (!stats)
        return;
    for (size_t i = 0; i < stats->row_count; i++)
        stats_row_destroy(stats->rows[i]);
    for (size_t i = 0; i < stats->unfinished_count; i++)
        free_thread(&stats->unfinished[i]);
    free(stats->rows);
    free(stats->row_of_name);
    free(stats->unfinished);
    hash_index_free(&stats->row_index);
    free(stats);
}

struct sink *stats_sink(struct stats *stats)
{
    return &stats->sink;
}

static bool merge_row(struct stats *into, const struct stats_row *from)
{
    struct stats_row *row = stats_row_for(into, from->category, from->name);
    if (!row)
        return false;
    saturating_add(&row->marker_count, from->marker_count);
    return span_stats_merge(&row->spans, &from->spans) &&
           (!from->counter || stats_row_merge_counter(row, from->counter));
}

static bool merge_thread(struct stats *into, const struct unfinished_thread *from)
{
    if (!from->span_count)
        return true;
    struct unfinished_thread *thread = add_thread(into, from);
    for (size_t i = 0; thread && i < from->span_count; i++) {
        struct unfinished_span span = from->spans[i];
        span.row = stats_row_for(into, span.row->category, span.row->name);
        add_unfinished(thread, span);
    }
    return thread && thread->span_count == from->span_count;
}

bool stats_merge(struct stats *into, const struct stats *from)
{
    bool merged = true;
    for (size_t i = 0; i < from->row_count; i++)
        merged &= merge_row(into, from->rows[i]);
    for (size_t i = 0; i < from->unfinished_count; i++)
        merged &= merge_thread(into, &from->unfinished[i]);
    cover(into, from->from_ns, from->to_ns);
    into->kept_from_ns = MAX(into->kept_from_ns, from->kept_from_ns);
    saturating_add(&into->dropped, from->dropped);
    saturating_add(&into->gap_count, from->gap_count);
    saturating_add(&into->folded_names, from->folded_names);
    into->damaged |= from->damaged;
    into->out_of_memory |= from->out_of_memory || !merged;
    return merged;
}
