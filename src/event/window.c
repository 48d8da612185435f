#include "event/window.h"

#include <stdlib.h>

#include "base/array.h"
#include "event/stream.h"

/* Brings what the output says of itself up to date. False if there is no memory for it. */
static bool follow_stream(struct window_filter *filter, const struct stream *in)
{
    if (!filter->out && !filter->out_of_memory) {
        filter->window = filter->choose(filter->context, in);
        filter->out = stream_create(filter->next, in->names);
        filter->out_of_memory = !filter->out;
    }
    struct stream *out = filter->out;
    if (!out)
        return false;
    out->process = in->process;
    out->process_track->tid = in->process_track->tid;
    out->from_ns = MAX(in->from_ns, filter->window.from_ns);
    out->to_ns = MIN(in->to_ns, filter->window.to_ns);
    if (out->from_ns > out->to_ns) {
        out->from_ns = INT64_MAX;
        out->to_ns = 0;
    }
    out->folded_names = in->folded_names;
    out->damaged |= in->damaged;
    return true;
}

static struct track *follow_track(struct window_filter *filter, const struct stream *in,
                                  const struct track *track)
{
    if (!ARRAY_RESERVE(filter->tracks, filter->track_capacity, track->slot + 1)) {
        filter->out->out_of_memory = filter->out->damaged = true;
        return NULL;
    }
    struct track **twin = &filter->tracks[track->slot];
    if (!*twin)
        *twin = track == in->process_track ? filter->out->process_track
                                           : stream_add_track(filter->out, track->id, track->tid);
    if (*twin && track->name && (!(*twin)->name || strcmp((*twin)->name, track->name) != 0))
        stream_name_track(filter->out, *twin, text_of(track->name));
    return *twin;
}

static void set_args(struct stream *out, struct track *track, uint64_t key, const struct args *args)
{
    for (uint32_t i = 0; args && i < args->count; i++)
        stream_set_arg(out, track, key, args->items[i]);
}

static void report_span(struct stream *out, struct track *track, const struct event *event,
                        int64_t end_ns)
{
    struct args *copy = NULL;
    for (uint32_t i = 0; event->span.args && i < event->span.args->count; i++)
        if (!args_set(&copy, event->span.args->items[i]))
            out->out_of_memory = out->damaged = true;
    stream_report(out, track, event->name, event->span.start_ns, end_ns, copy);
}

static void pass_span(struct window_filter *filter, struct track *track, const struct event *event)
{
    struct stream *out = filter->out;
    int64_t end_ns = MIN(event->time_ns, filter->window.to_ns);
    size_t open_before = out->open_count;
    if (!(event->flags & SPAN_REPORTED)) {
        set_args(out, track, event->span.id, event->span.args);
        if (event->flags & SPAN_DETACHED)
            stream_end_detached(out, track, event->span.id, end_ns);
        else
            stream_end(out, track, event->span.id, end_ns);
    }
    /* Besides a reported span, one whose begin was in a lost block was never open. */
    if (out->open_count == open_before)
        report_span(out, track, event, end_ns);
    out->batch[out->batch_count - 1].flags |= event->flags & SPAN_OWN;
}

static void pass_moment(struct stream *out, struct track *track, const struct event *event)
{
    if (event->kind == EVENT_BEGIN)
        stream_begin(out, track, event->span.id, event->name, event->time_ns);
    else if (event->kind == EVENT_COUNTER && event->allocation)
        stream_allocation(out, track, event->name, event->time_ns, event->counter.integer,
                          event->allocation);
    else if (event->kind == EVENT_COUNTER)
        stream_counter(out, track, event->name, event->time_ns, event->counter);
    else if (event->kind == EVENT_INSTANT)
        stream_instant(out, track, event->name, event->time_ns, event->scope);
    else if (event->kind == EVENT_FLOW)
        stream_flow(out, track, event->name, event->time_ns, event->flow.id, event->flow.phase);
}

/* Gives the spans that are still open their arguments, and lets go of those whose ends were in a
 * lost block, which the source has forgotten. */
static void settle_open_spans(struct stream *out, struct track *twin, const struct track *track)
{
    size_t left = track->open_count;
    for (size_t at = twin->open_count; at > 0; at = MIN(at - 1, twin->open_count)) {
        uint64_t id = twin->open[at - 1].key;
        while (left && track->open[left - 1].id > id)
            left--;
        const struct open_span *same = left ? &track->open[left - 1] : NULL;
        if (same && same->id == id && same->state != OPEN_ENDED)
            set_args(out, twin, id, same->args);
        else
            stream_abandon(out, twin, id);
    }
}

static void write_events(struct sink *sink, const struct stream *in, const struct track *track,
                         const struct event *events, size_t count)
{
    struct window_filter *filter = CONTAINER_OF(sink, struct window_filter, sink);
    struct track *twin = follow_stream(filter, in) ? follow_track(filter, in, track) : NULL;
    struct window window = filter->window;
    for (const struct event *event = events; twin && event < events + count; event++) {
        switch (event->kind) {
        case EVENT_SPAN:
            if (window_holds(window, event->span.start_ns))
                pass_span(filter, twin, event);
            break;
        case EVENT_ABANDON:
            stream_abandon(filter->out, twin, event->span.id);
            break;
        case EVENT_GAP: /* there is no telling which of its events were in the interval */
            if (event->time_ns >= window.from_ns && event->gap.start_ns < window.to_ns)
                stream_gap(filter->out, MAX(event->gap.start_ns, window.from_ns),
                           MIN(event->time_ns, window.to_ns), event->gap.dropped);
            break;
        case EVENT_TRACK:
            break;
        case EVENT_TRACK_END:
            settle_open_spans(filter->out, twin, track);
            stream_end_track(filter->out, twin);
            twin = filter->tracks[track->slot] = NULL;
            break;
        default:
            if (window_holds(window, event->time_ns))
                pass_moment(filter->out, twin, event);
        }
    }
}

static void forget_stream(struct window_filter *filter)
{
    stream_destroy(filter->out);
    free(filter->tracks);
    filter->out = NULL;
    filter->tracks = NULL;
    filter->track_capacity = 0;
}

static void end_stream(struct sink *sink, const struct stream *in)
{
    struct window_filter *filter = CONTAINER_OF(sink, struct window_filter, sink);
    if (!follow_stream(filter, in))
        return;
    for (size_t slot = 0; slot < MIN(in->track_count, filter->track_capacity); slot++)
        if (filter->tracks[slot] && in->tracks[slot])
            settle_open_spans(filter->out, filter->tracks[slot], in->tracks[slot]);
    stream_finish(filter->out);
    filter->out_of_memory |= filter->out->out_of_memory;
    forget_stream(filter);
}

void window_filter_init(struct window_filter *filter, window_chooser *choose, void *context,
                        struct sink *next)
{
    *filter = (struct window_filter){.sink = {.write = write_events, .end = end_stream},
                                     .next = next,
                                     .choose = choose,
                                     .context = context};
}

void window_filter_free(struct window_filter *filter)
{
    forget_stream(filter);
}
