/* Plays collected records into a stream as begins and ends in time order, as the recorder would
 * have, so that nesting and self time are worked out by the same code. */
#include <stdlib.h>

#include "base/array.h"
#include "event/stream.h"
#include "format/chrome/chrome_trace.h"

/* ---- Pairing B with E ---- */

static int compare_moments(const void *left, const void *right)
{
    const struct span_record *a = left, *b = right;
    int order = COMPARE(a->start_ns, b->start_ns);
    return order ? order : COMPARE(a->order, b->order);
}

static struct cursor args_of(const struct chrome_trace *trace, const struct span_record *span)
{
    struct cursor rest =
        cursor_over(trace->args.data + span->args_at, trace->args.size - span->args_at);
    return cursor_nested(&rest);
}

static void join(struct chrome_trace *trace, struct span_record *begin,
                 const struct span_record *end)
{
    begin->form = FORM_WHOLE;
    begin->end_ns = end->start_ns;
    begin->order = end->order; /* as if it had been written whole, when it ended */
    if (!end->args_at)
        return;
    const struct cursor runs[] = {args_of(trace, begin), args_of(trace, end)};
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        buffer_append(&trace->scratch, runs[i].at, cursor_left(&runs[i]));
    begin->args_at = trace->args.size;
    buffer_put_nested(&trace->args, &trace->scratch);
}

/* An E closes the innermost B, whatever their names. */
static bool pair_begins_with_ends(struct chrome_trace *trace, struct thread_record *thread)
{
    size_t *open = calloc(thread->span_count + 1, sizeof *open);
    if (!open)
        return false;
    qsort(thread->spans, thread->span_count, sizeof *thread->spans, compare_moments);
    size_t depth = 0, kept = 0;
    for (size_t i = 0; i < thread->span_count && !trace->args.failed; i++) {
        struct span_record record = thread->spans[i];
        if (record.form == FORM_BEGIN) {
            record.form = FORM_UNFINISHED;
            open[depth++] = kept;
        }
        if (record.form != FORM_END)
            thread->spans[kept++] = record;
        else if (depth)
            join(trace, &thread->spans[open[--depth]], &record);
        else
            trace->skipped_ends++;
    }
    thread->span_count = kept;
    free(open);
    return !trace->args.failed;
}

/* ---- Spans waiting to end: a heap, because spans in a file may overlap without nesting ---- */

struct ending {
    int64_t time_ns;
    uint64_t key;
};

struct endings {
    struct ending *heap;
    size_t count;
    size_t capacity;
};

static bool comes_before(struct ending a, struct ending b)
{
    return a.time_ns != b.time_ns ? a.time_ns < b.time_ns : a.key > b.key;
}

static bool endings_push(struct endings *endings, struct ending ending)
{
    if (!ARRAY_RESERVE(endings->heap, endings->capacity, endings->count + 1))
        return false;
    size_t at = endings->count++;
    for (; at > 0 && comes_before(ending, endings->heap[(at - 1) / 2]); at = (at - 1) / 2)
        endings->heap[at] = endings->heap[(at - 1) / 2];
    endings->heap[at] = ending;
    return true;
}

static struct ending endings_pop(struct endings *endings)
{
    struct ending *heap = endings->heap, first = heap[0], moved = heap[--endings->count];
    size_t at = 0;
    for (size_t child = 1; child < endings->count; at = child, child = 2 * at + 1) {
        child += child + 1 < endings->count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], moved))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return first;
}

/* ---- Replaying ---- */

/* Outermost first. Of two finished spans with the same times the later in the file is the parent,
 * since a span is written when it ends. Unfinished ones are written outermost first. */
static int compare_spans(const void *left, const void *right)
{
    const struct span_record *a = left, *b = right;
    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    if (a->form != b->form)
        return a->form == FORM_UNFINISHED ? -1 : 1;
    if (a->form == FORM_UNFINISHED)
        return COMPARE(a->order, b->order);
    return a->end_ns != b->end_ns ? COMPARE(b->end_ns, a->end_ns) : COMPARE(b->order, a->order);
}

/* Adds the base to an event's times and widens the stream to hold them. False, and counted, if
 * they are out of range. */
static bool place(struct chrome_trace *trace, struct stream *stream, int64_t *start_ns,
                  int64_t *end_ns)
{
    if (*start_ns < -trace->base_ns || *end_ns >= EVENT_TIME_LIMIT_NS - trace->base_ns) {
        trace->skipped_for_time++;
        return false;
    }
    stream_cover(stream, *start_ns += trace->base_ns);
    stream_cover(stream, *end_ns += trace->base_ns);
    return true;
}

static void end_spans_until(struct stream *stream, struct track *track, struct endings *endings,
                            int64_t time_ns)
{
    while (endings->count && endings->heap[0].time_ns <= time_ns) {
        struct ending ending = endings_pop(endings);
        stream_end(stream, track, ending.key, ending.time_ns);
    }
}

static void replay_args(struct stream *stream, struct track *track, uint64_t key, struct cursor run)
{
    while (cursor_left(&run)) {
        struct arg arg = {.key = (uint32_t)cursor_varint(&run)};
        if (arg_decode_value(&arg, &run))
            stream_set_arg(stream, track, key, arg);
    }
}

static int compare_inners(const void *left, const void *right)
{
    const struct inner_record *a = left, *b = right;
    int order = COMPARE(a->event.time_ns, b->event.time_ns);
    return order ? order : COMPARE(a->order, b->order);
}

/* Replays those from `*next` on that are before `until_ns`, a time of the file's own. */
static void replay_inners(struct chrome_trace *trace, const struct thread_record *thread,
                          struct stream *stream, struct track *track, struct endings *endings,
                          size_t *next, int64_t until_ns)
{
    for (; *next < thread->inner_count && thread->inners[*next].event.time_ns < until_ns; ++*next) {
        const struct inner_record *inner = &thread->inners[*next];
        struct event event = inner->event;
        if (!place(trace, stream, &(int64_t){event.time_ns}, &event.time_ns))
            continue;
        end_spans_until(stream, track, endings, event.time_ns - 1);
        if (event.kind == EVENT_FLOW)
            stream_flow(stream, track, event.name, event.time_ns, event.flow.id, event.flow.phase);
        else
            stream_allocation(stream, track, event.name, event.time_ns, event.counter.integer,
                              &inner->block);
    }
}

static bool replay_spans(struct chrome_trace *trace, struct thread_record *thread,
                         struct stream *stream, struct track *track)
{
    if (thread->has_begins_or_ends && !pair_begins_with_ends(trace, thread))
        return false;
    if (thread->span_count)
        qsort(thread->spans, thread->span_count, sizeof *thread->spans, compare_spans);
    if (thread->inner_count)
        qsort(thread->inners, thread->inner_count, sizeof *thread->inners, compare_inners);
    struct endings endings = {0};
    size_t next_inner = 0;
    bool has_memory = true;
    for (size_t key = 0; key < thread->span_count && has_memory; key++) {
        struct span_record span = thread->spans[key];
        replay_inners(trace, thread, stream, track, &endings, &next_inner, span.start_ns);
        if (!place(trace, stream, &span.start_ns, &span.end_ns))
            continue;
        end_spans_until(stream, track, &endings, span.start_ns);
        stream_begin(stream, track, key, span.name, span.start_ns);
        if (span.args_at)
            replay_args(stream, track, key, args_of(trace, &span));
        if (span.form == FORM_WHOLE)
            has_memory = endings_push(&endings, (struct ending){span.end_ns, key});
    }
    replay_inners(trace, thread, stream, track, &endings, &next_inner, INT64_MAX);
    end_spans_until(stream, track, &endings, INT64_MAX);
    free(endings.heap);
    free(thread->spans);
    thread->spans = NULL;
    return has_memory;
}

static void replay_point(struct chrome_trace *trace, struct stream *stream, struct track *track,
                         struct event point)
{
    int64_t start_ns = point.time_ns;
    if (point.kind == EVENT_GAP) /* a doubtful start must not hide what was dropped */
        start_ns = MIN(MAX(point.gap.start_ns, -trace->base_ns), point.time_ns);
    if (!place(trace, stream, &start_ns, &point.time_ns))
        return;
    if (point.kind == EVENT_GAP)
        stream_gap(stream, start_ns, point.time_ns, point.gap.dropped);
    else if (point.kind == EVENT_COUNTER)
        stream_counter(stream, track, point.name, point.time_ns, point.counter);
    else
        stream_instant(stream, track, point.name, point.time_ns, point.scope);
}

static bool replay_events(struct chrome_trace *trace, struct process_record *process,
                          struct stream *stream)
{
    struct track **tracks = calloc(process->thread_count + 1, sizeof(struct track *));
    bool has_memory = tracks != NULL;
    for (size_t i = 0; has_memory && i < process->thread_count; i++) {
        struct thread_record *thread = &process->threads[i];
        tracks[i] = stream_add_track(stream, i + 1, thread->tid);
        if (tracks[i])
            stream_name_track(stream, tracks[i], text_of(thread->name));
        has_memory = tracks[i] && replay_spans(trace, thread, stream, tracks[i]);
    }
    for (size_t i = 0; has_memory && i < process->point_count; i++)
        replay_point(trace, stream, tracks[process->points[i].thread], process->points[i].event);
    free(tracks);
    return has_memory && !stream->out_of_memory;
}

static bool replay_process(struct chrome_trace *trace, struct process_record *process,
                           bool speaks_for_file, struct sink *sink)
{
    struct stream *stream = stream_create(sink, &trace->names);
    if (!stream)
        return false;
    stream_set_process(stream, process->pid, text_of(process->host), text_of(process->name));
    if (speaks_for_file) {
        stream->folded_names = trace->folded_names;
        if (trace->from_ns >= 0 && trace->from_ns <= trace->to_ns) {
            stream_cover(stream, trace->from_ns);
            stream_cover(stream, trace->to_ns);
        }
    }
    bool has_memory = replay_events(trace, process, stream);
    /* A span that began before the file did counts here, but does not lengthen what was recorded.
     */
    if (trace->from_ns >= 0 && trace->from_ns <= trace->to_ns)
        stream->from_ns = MAX(stream->from_ns, MIN(trace->from_ns, stream->to_ns));
    stream->damaged |= trace->damaged || trace->skipped_for_time || !has_memory;
    stream_finish(stream);
    stream_destroy(stream);
    return has_memory;
}

/* One stream carries the whole file's interval. That would lengthen the unfinished spans of a
 * process that died early, so it is one that has none, or else the last to end. */
static bool speaks_better(const struct process_record *a, const struct process_record *b)
{
    if (a->has_unfinished != b->has_unfinished)
        return !a->has_unfinished;
    return a->latest_ns > b->latest_ns;
}

bool chrome_trace_replay(struct chrome_trace *trace, struct sink *sink)
{
    if (!trace->process_count)
        return replay_process(trace, &(struct process_record){0}, true, sink);
    size_t speaker = 0;
    for (size_t i = 1; i < trace->process_count; i++)
        if (speaks_better(&trace->processes[i], &trace->processes[speaker]))
            speaker = i;
    for (size_t i = 0; i < trace->process_count; i++)
        if (!replay_process(trace, &trace->processes[i], i == speaker, sink))
            return false;
    return true;
}
