#include "event/window.h"

#include <stdlib.h>

#include "base/array.h"

/* The latest of a counter, up to the start of the interval. */
struct last_sample {
    bool exists;
    int64_t time_ns;
    struct number value;
};

static void note_no_memory(struct window_filter *filter)
{
    filter->relay.out->out_of_memory = filter->relay.out->damaged = true;
}

static bool follow_stream(struct window_filter *filter, const struct stream *in)
{
    if (!filter->relay.out && !filter->relay.out_of_memory)
        filter->window = filter->choose(filter->context, in);
    if (!relay_follow_stream(&filter->relay, in))
        return false;
    struct stream *out = filter->relay.out;
    out->from_ns = MAX(in->from_ns, filter->window.from_ns);
    out->to_ns = MIN(in->to_ns, filter->window.to_ns);
    if (out->from_ns > out->to_ns) {
        out->from_ns = INT64_MAX;
        out->to_ns = 0;
    }
    return true;
}

static bool is_empty(struct window window)
{
    return window.from_ns >= window.to_ns;
}

/* ---- Spans ---- */

/* The track has reached the interval, so what is open on it begins at the edge. */
static void open_earlier_spans(struct window_filter *filter, const struct track *track,
                               struct track *twin)
{
    struct stacked_span *spans = NULL;
    size_t count = 0, capacity = 0;
    for (struct stacked_span *top; (top = span_stacks_top(&filter->earlier, track));) {
        if (ARRAY_RESERVE(spans, capacity, count + 1))
            spans[count++] = *top;
        else
            note_no_memory(filter);
        span_stacks_remove(&filter->earlier, track, top);
    }
    while (count-- && !is_empty(filter->window))
        stream_begin(filter->relay.out, twin, spans[count].id, spans[count].name,
                     filter->window.from_ns);
    free(spans);
}

static void leave_out(struct window_filter *filter, const struct track *track, struct track *twin,
                      const struct event *end)
{
    if (end->kind == EVENT_SPAN && end->flags & SPAN_REPORTED)
        return;
    void *entry = span_stacks_find(&filter->earlier, track, end);
    if (entry)
        span_stacks_remove(&filter->earlier, track, entry);
    else
        stream_abandon(filter->relay.out, twin, end->span.id);
}

static void take_span(struct window_filter *filter, const struct track *track, struct track *twin,
                      const struct event *span)
{
    struct window window = filter->window;
    bool is_earlier = span->span.start_ns < window.from_ns;
    if (is_empty(window) || span->span.start_ns >= window.to_ns)
        return;
    if (is_earlier && span->time_ns < MAX(window.from_ns + 1, filter->earlier_must_reach_ns)) {
        leave_out(filter, track, twin, span);
        return;
    }
    if (is_earlier && !(span->flags & SPAN_REPORTED))
        open_earlier_spans(filter, track, twin);
    relay_span(&filter->relay, twin, span, MAX(span->span.start_ns, window.from_ns),
               MIN(span->time_ns, window.to_ns));
}

/* ---- Counters ---- */

static void note_sample(struct window_filter *filter, const struct event *sample)
{
    if (!ARRAY_RESERVE(filter->counters, filter->counter_capacity, (size_t)sample->name + 1))
        note_no_memory(filter);
    else if (sample->time_ns >= filter->counters[sample->name].time_ns)
        filter->counters[sample->name] =
            (struct last_sample){true, sample->time_ns, sample->counter};
}

/* Tracks come in any order, so the latest sample is known only at the stream's end. */
static void start_counters(struct window_filter *filter)
{
    struct stream *out = filter->relay.out;
    for (uint32_t name = 0; name < filter->counter_capacity; name++) {
        const struct last_sample *last = &filter->counters[name];
        if (last->exists && last->time_ns < filter->window.from_ns)
            stream_counter(out, out->process_track, name, filter->window.from_ns, last->value);
    }
}

/* ---- The sink ---- */

static void take_moment(struct window_filter *filter, const struct track *track, struct track *twin,
                        const struct event *event)
{
    if (event->kind == EVENT_COUNTER && event->time_ns <= filter->window.from_ns)
        note_sample(filter, event);
    if (window_holds(filter->window, event->time_ns)) {
        if (span_stacks_top(&filter->earlier, track))
            open_earlier_spans(filter, track, twin);
        relay_moment(&filter->relay, twin, event);
    } else if (event->kind == EVENT_BEGIN && event->time_ns < filter->window.from_ns &&
               !span_stacks_push(&filter->earlier, track, event)) {
        note_no_memory(filter);
    }
}

static void write_events(struct sink *sink, const struct stream *in, const struct track *track,
                         const struct event *events, size_t count)
{
    struct window_filter *filter = CONTAINER_OF(sink, struct window_filter, sink);
    struct track *twin =
        follow_stream(filter, in) ? relay_follow_track(&filter->relay, in, track) : NULL;
    struct window window = filter->window;
    for (const struct event *event = events; twin && event < events + count; event++) {
        switch (event->kind) {
        case EVENT_SPAN:
            take_span(filter, track, twin, event);
            break;
        case EVENT_ABANDON:
            leave_out(filter, track, twin, event);
            break;
        case EVENT_GAP: /* there is no telling which of its events were in the interval */
            if (!is_empty(window) && event->time_ns >= window.from_ns &&
                event->gap.start_ns < window.to_ns)
                stream_gap(filter->relay.out, MAX(event->gap.start_ns, window.from_ns),
                           MIN(event->time_ns, window.to_ns), event->gap.dropped);
            break;
        case EVENT_TRACK:
            break;
        case EVENT_TRACK_END:
            open_earlier_spans(filter, track, twin);
            relay_end_track(&filter->relay, track);
            return;
        default:
            take_moment(filter, track, twin, event);
        }
    }
}

static void end_stream(struct sink *sink, const struct stream *in)
{
    struct window_filter *filter = CONTAINER_OF(sink, struct window_filter, sink);
    struct relay *relay = &filter->relay;
    if (!follow_stream(filter, in))
        return;
    if (in->to_ns > filter->window.from_ns && !is_empty(filter->window)) {
        for (size_t slot = 0; slot < MIN(in->track_count, relay->twin_capacity); slot++)
            if (relay->twins[slot] && in->tracks[slot])
                open_earlier_spans(filter, in->tracks[slot], relay->twins[slot]);
        start_counters(filter);
    }
    relay_end_stream(relay, in);
    window_filter_free(filter);
}

void window_filter_init(struct window_filter *filter, window_chooser *choose, void *context,
                        struct sink *next)
{
    *filter = (struct window_filter){
        .sink = {.write = write_events, .end = end_stream, .ignores_args = next->ignores_args},
        .relay.next = next,
        .choose = choose,
        .context = context,
        .earlier.entry_size = sizeof(struct stacked_span)};
}

void window_filter_free(struct window_filter *filter)
{
    relay_free(&filter->relay);
    span_stacks_free(&filter->earlier);
    free(filter->counters);
    filter->counters = NULL;
    filter->counter_capacity = 0;
}
