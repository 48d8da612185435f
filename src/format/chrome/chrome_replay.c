/* Plays the ordered items into streams as begins and ends, as the recorder would have, so that
 * nesting and self time are worked out by the same code. */
#include <stdlib.h>

#include "base/array.h"
#include "base/heap.h"
#include "base/progress.h"
#include "event/correction.h"
#include "format/chrome/chrome_lanes.h"
#include "format/chrome/chrome_trace.h"
#include "format/chrome/parsed_event.h"

enum {
    MAX_OPEN_ARGS_BYTES = 64 * MIB, /* of all the spans that are open at once */
    MAX_OPEN_ROOM = 4 * STREAM_MAX_OPEN,
    MAX_WAITING_FLOWS = 64,
};

struct ending {
    int64_t time_ns;
    uint64_t key;
    uint32_t args_bytes;
    uint32_t lane; /* CHROME_MAX_LANES for the thread's own track */
};

struct replay {
    struct chrome_trace *trace;
    struct stream *stream;
    struct correction clock;
    const struct chrome_thread *thread;
    struct track *track;
    uint64_t next_key;
    size_t open_args_bytes;
    size_t open_room; /* for spans, in all tracks: one that was deep once keeps its room */

    /* A heap, because spans in a file may overlap without nesting. */
    struct ending *endings;
    size_t ending_count;
    size_t ending_capacity;

    size_t waiting_count;
    struct chrome_item waiting_flows[MAX_WAITING_FLOWS];
    struct chrome_lanes lanes;
};

/* ---- Spans ---- */

static ALWAYS_INLINE bool comes_before(struct ending a, struct ending b)
{
    return a.time_ns != b.time_ns ? a.time_ns < b.time_ns : a.key > b.key;
}

static void push_ending(struct replay *replay, struct ending ending)
{
    if (!ARRAY_RESERVE(replay->endings, replay->ending_capacity, replay->ending_count + 1)) {
        replay->trace->out_of_memory = true;
        return;
    }
    HEAP_ADD(replay->endings, replay->ending_count++, ending, comes_before);
}

static struct ending pop_ending(struct replay *replay)
{
    struct ending first = replay->endings[0], last = replay->endings[--replay->ending_count];
    HEAP_REPLACE_FIRST(replay->endings, replay->ending_count, last, comes_before);
    return first;
}

static struct track *track_of(const struct replay *replay, size_t lane)
{
    return lane < CHROME_MAX_LANES ? replay->lanes.lanes[lane].track : replay->track;
}

static void end_spans_until(struct replay *replay, int64_t time_ns)
{
    while (replay->ending_count && replay->endings[0].time_ns <= time_ns) {
        struct ending ending = pop_ending(replay);
        struct track *track = track_of(replay, ending.lane);
        bool was_busy = track->open_count;
        stream_end(replay->stream, track, ending.key, ending.time_ns);
        replay->open_args_bytes -= ending.args_bytes;
        if (ending.lane < CHROME_MAX_LANES && was_busy && !track->open_count)
            chrome_lanes_release(&replay->lanes, ending.lane);
    }
}

/* Returns how many bytes they hold. */
static size_t replay_args(struct replay *replay, struct track *track, uint64_t key, uint64_t place)
{
    struct cursor run = spool_get(&replay->trace->spool, place);
    size_t size = cursor_left(&run);
    if (replay->open_args_bytes + size > MAX_OPEN_ARGS_BYTES) {
        replay->trace->skipped[SKIPPED_ARGS]++;
        return 0;
    }
    while (cursor_left(&run)) {
        struct arg arg = {.key = (uint32_t)cursor_varint(&run)};
        if (arg_decode_value(&arg, &run))
            stream_set_arg(replay->stream, track, key, arg);
    }
    replay->open_args_bytes += size;
    return size;
}

/* Other writers number the flows of each name from 1, in each file. Ours must never meet. */
static void replay_flow(struct replay *replay, const struct chrome_item *flow, int64_t time_ns)
{
    const struct chrome_trace *trace = replay->trace;
    uint64_t salt = trace->is_ours ? 0 : hash_mix(trace->fingerprint, flow->name) >> 2;
    enum flow_phase phase = (enum flow_phase)MIN(flow->kind - CHROME_FLOW_START, FLOW_END);
    stream_flow(replay->stream, replay->track, flow->name, time_ns, flow->value + salt, phase);
}

static bool can_follow(const struct replay *replay, const struct track *track)
{
    return replay->ending_count < STREAM_MAX_OPEN / 2 &&
           (track->open_count < track->open_capacity || replay->open_room < MAX_OPEN_ROOM);
}

static void replay_span(struct replay *replay, const struct chrome_item *span)
{
    struct stream *stream = replay->stream;
    int64_t end_ns = span->time_ns + span->duration_ns;
    end_spans_until(replay, span->time_ns);
    size_t lane = CHROME_MAX_LANES;
    if (UNLIKELY(replay->thread->is_async))
        lane = chrome_lanes_choose(&replay->lanes, stream, replay->thread->name, span->group);
    struct track *track = track_of(replay, lane);
    /* With no room to follow it, it still counts, though not as anything's child. */
    if (UNLIKELY(span->kind == CHROME_SPAN &&
                 (!can_follow(replay, track) ||
                  (replay->thread->is_async && lane == CHROME_MAX_LANES)))) {
        if (lane < CHROME_MAX_LANES && !track->open_count)
            chrome_lanes_release(&replay->lanes, lane);
        replay->trace->skipped[SKIPPED_ARGS] += span->value != 0;
        stream_report(stream, replay->track, span->name, span->time_ns, end_ns, NULL);
        return;
    }
    uint64_t key = replay->next_key++;
    size_t room = track->open_capacity;
    stream_begin(stream, track, key, span->name, span->time_ns);
    replay->open_room += track->open_capacity - room;
    size_t args_bytes = span->value ? replay_args(replay, track, key, span->value) : 0;
    if (span->kind == CHROME_SPAN)
        push_ending(replay, (struct ending){end_ns, key, (uint32_t)args_bytes, (uint32_t)lane});
    for (size_t i = 0; i < replay->waiting_count; i++)
        replay_flow(replay, &replay->waiting_flows[i], span->time_ns);
    replay->waiting_count = 0;
}

/* ---- Everything else ---- */

static void fetch(struct replay *replay, uint64_t place, void *value, size_t size)
{
    struct cursor stored = spool_get(&replay->trace->spool, place);
    memcpy(value, stored.at, MIN(size, cursor_left(&stored)));
}

static void replay_marker(struct replay *replay, const struct chrome_item *marker)
{
    uint64_t place = marker->value / SCOPES;
    struct cursor run = place ? spool_get(&replay->trace->spool, place) : cursor_over("", 0);
    struct args *args = NULL;
    while (cursor_left(&run)) {
        struct arg arg = {.key = (uint32_t)cursor_varint(&run)};
        replay->trace->out_of_memory |= arg_decode_value(&arg, &run) && !args_set(&args, arg);
    }
    stream_instant_with(replay->stream, replay->track, marker->name, marker->time_ns,
                        (enum instant_scope)(marker->value % SCOPES), args);
}

/* A span holds a point at its own last moment. */
static void replay_point(struct replay *replay, const struct chrome_item *point)
{
    struct stream *stream = replay->stream;
    int64_t time_ns = point->time_ns, base_ns = replay->trace->base_ns;
    end_spans_until(replay, time_ns - 1);
    if (point->kind == CHROME_ALLOCATION) {
        struct chrome_allocation change = {.block = {.scope = NO_NAME, .label = NO_NAME}};
        fetch(replay, point->value, &change, sizeof change);
        stream_allocation(stream, replay->track, point->name, time_ns, change.total_bytes,
                          &change.block);
    } else if (point->kind == CHROME_GAP) {
        struct chrome_gap gap = {0};
        fetch(replay, point->value, &gap, sizeof gap);
        /* A doubtful start must not hide what was dropped. */
        int64_t start_ns = MAX(gap.start_ns, -base_ns) + base_ns;
        start_ns = MIN(correction_apply(&replay->clock, start_ns), time_ns);
        stream_cover(stream, start_ns);
        stream_gap(stream, start_ns, time_ns, gap.dropped);
    } else if (point->kind == CHROME_INSTANT) {
        replay_marker(replay, point);
    } else if (point->kind < CHROME_FLOW_START) {
        struct number value = {point->kind == CHROME_DOUBLE_SAMPLE,
                               .integer = (int64_t)point->value};
        stream_counter(stream, replay->track, point->name, time_ns, value);
    } else if (point->kind == CHROME_FLOW_END_AT_NEXT &&
               replay->waiting_count < MAX_WAITING_FLOWS &&
               (!replay->track->open_count ||
                replay->track->open[replay->track->open_count - 1].start_ns < time_ns)) {
        replay->waiting_flows[replay->waiting_count++] = *point;
    } else {
        replay_flow(replay, point, time_ns);
    }
}

static void replay_item(struct replay *replay, struct chrome_item *item)
{
    struct chrome_trace *trace = replay->trace;
    if (UNLIKELY(item->time_ns + item->duration_ns >= EVENT_TIME_LIMIT_NS - trace->base_ns)) {
        trace->skipped[SKIPPED_FOR_TIME]++;
        return;
    }
    item->time_ns += trace->base_ns;
    if (UNLIKELY(correction_moves(&replay->clock))) {
        int64_t end_ns = correction_move(&replay->clock, item->time_ns + item->duration_ns);
        item->time_ns = correction_move(&replay->clock, item->time_ns);
        item->duration_ns = end_ns - item->time_ns;
    }
    struct stream *stream = replay->stream;
    stream->from_ns = MIN(stream->from_ns, item->time_ns);
    stream->to_ns = MAX(stream->to_ns, item->time_ns + item->duration_ns);
    if (item->kind <= CHROME_UNFINISHED)
        replay_span(replay, item);
    else
        replay_point(replay, item);
}

/* ---- Threads and processes ---- */

/* The same in every file, far from real ids, and below those of lanes. */
static int64_t small_id(int64_t id)
{
    enum { COUNT = 800000000 };
    return parsed_id_is_small(id)
               ? id
               : FIRST_STAND_IN_ID + (int64_t)(hash_mix(0, (uint64_t)id) % COUNT);
}

static void start_thread(struct replay *replay, uint32_t number)
{
    const struct chrome_thread *thread = replay->thread = &replay->trace->threads[number];
    replay->track =
        thread->is_async
            ? stream_add_track(replay->stream, TRACK_FIRST_REPORTED_ID + number, 0)
            : stream_add_track(replay->stream, (uint64_t)number + 1, small_id(thread->tid));
    if (replay->track)
        stream_name_track(replay->stream, replay->track, text_of(thread->name));
}

static void finish_thread(struct replay *replay)
{
    if (!replay->track)
        return;
    end_spans_until(replay, INT64_MAX);
    replay->open_room -= chrome_lanes_finish(&replay->lanes, replay->stream);
    if (!replay->track->open_count) {
        replay->open_room -= replay->track->open_capacity;
        stream_end_track(replay->stream, replay->track);
    }
    replay->track = NULL;
    replay->trace->skipped[SKIPPED_FLOW_END] += replay->waiting_count;
    replay->waiting_count = 0;
}

static void describe_process(const struct chrome_trace *trace, const struct chrome_process *process,
                             struct stream *stream)
{
    struct buffer name = {0};
    buffer_put_text(&name, process->name ? process->name : "");
    if (process->label)
        buffer_printf(&name, process->name ? " (%s)" : "%s", process->label);
    stream_set_process(stream, small_id(process->pid),
                       text_of(process->host ? process->host : trace->host),
                       text_of(buffer_text(&name)));
    stream->process.rank = process->rank.is_known ? process->rank : trace->rank;
    buffer_free(&name);
}

static bool has_interval(const struct chrome_trace *trace)
{
    return trace->from_ns >= 0 && trace->from_ns <= trace->to_ns;
}

static void finish_stream(struct replay *replay)
{
    struct chrome_trace *trace = replay->trace;
    struct stream *stream = replay->stream;
    finish_thread(replay);
    /* A span that began before the file did counts here, but does not lengthen the recording. */
    if (has_interval(trace))
        stream->from_ns = MAX(stream->from_ns,
                              MIN(correction_apply(&replay->clock, trace->from_ns), stream->to_ns));
    trace->out_of_memory |= stream->out_of_memory;
    stream->damaged |= trace->damaged || trace->skipped[SKIPPED_FOR_TIME] ||
                       trace->skipped[SKIPPED_PAST_LIMIT] || !chrome_trace_check(trace, NULL);
    stream_finish(stream);
    stream_destroy(stream);
    replay->open_args_bytes = replay->open_room = 0;
}

/* One stream carries the whole file's interval. That would lengthen the unfinished spans of a
 * process that died early, so it is one that has none, or else the last to end. */
static const struct chrome_process *choose_speaker(const struct chrome_trace *trace)
{
    const struct chrome_process *best = NULL;
    for (size_t i = 0; i < trace->process_count; i++) {
        const struct chrome_process *process = &trace->processes[i];
        if (!process->is_merged && (!best || (process->has_unfinished != best->has_unfinished
                                                  ? !process->has_unfinished
                                                  : process->latest_ns > best->latest_ns)))
            best = process;
    }
    return best;
}

static void replay_processes(struct replay *replay, struct sink *sink, const char *path)
{
    struct chrome_trace *trace = replay->trace;
    const struct chrome_process *speaker = choose_speaker(trace);
    struct chrome_item item;
    bool has_item = chrome_take_ordered(trace, &item);
    for (uint64_t at = 0, done = 0; at < trace->process_count && !trace->out_of_memory; at++) {
        const struct chrome_process *process = &trace->processes[at];
        if (process->is_merged)
            continue;
        if (!(replay->stream = stream_create(sink, &trace->names))) {
            trace->out_of_memory = true;
            return;
        }
        describe_process(trace, process, replay->stream);
        replay->clock = corrections_find(trace->corrections, replay->stream->process.host,
                                         replay->stream->process.rank);
        replay->stream->folded_names = process == speaker ? trace->folded_names : 0;
        if (process == speaker && has_interval(trace)) {
            stream_cover(replay->stream, correction_apply(&replay->clock, trace->from_ns));
            stream_cover(replay->stream, correction_apply(&replay->clock, trace->to_ns));
        }
        for (; has_item && trace->threads[item.thread].process == at;
             has_item = chrome_take_ordered(trace, &item)) {
            if (replay->thread != &trace->threads[item.thread]) {
                finish_thread(replay);
                start_thread(replay, item.thread);
            }
            if (replay->track)
                replay_item(replay, &item);
            if (++done % CHROME_ITEMS_A_REPORT == 0)
                progress_show("going through", path, done, trace->ordered_count);
        }
        finish_stream(replay);
    }
}

void chrome_replay(struct chrome_trace *trace, struct sink *sink, const char *path)
{
    if (!trace->process_count)
        chrome_trace_process(trace, 0);
    /* Our times are never negative, so such a file is counted from its first. */
    trace->base_ns = MAX(trace->base_ns, -trace->earliest_ns);
    struct replay *replay = calloc(1, sizeof *replay);
    if (!replay) {
        trace->out_of_memory = true;
        return;
    }
    replay->trace = trace;
    replay_processes(replay, sink, path);
    free(replay->endings);
    free(replay);
}
