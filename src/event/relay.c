#include "event/relay.h"

#include <stdlib.h>

#include "base/array.h"

bool relay_follow_stream(struct relay *relay, const struct stream *in)
{
    if (!relay->out && !relay->out_of_memory) {
        relay->out = stream_create(relay->next, in->names);
        relay->out_of_memory = !relay->out;
        relay->shares_names = true;
    }
    struct stream *out = relay->out;
    if (!out)
        return false;
    out->process = in->process;
    out->process_track->tid = in->process_track->tid;
    out->from_ns = in->from_ns;
    out->to_ns = in->to_ns;
    out->folded_names = in->folded_names;
    out->damaged |= in->damaged;
    return true;
}

struct track *relay_follow_track(struct relay *relay, const struct stream *in,
                                 const struct track *track)
{
    if (!ARRAY_RESERVE(relay->twins, relay->twin_capacity, track->slot + 1)) {
        relay->out->out_of_memory = relay->out->damaged = true;
        return NULL;
    }
    struct track **twin = &relay->twins[track->slot];
    if (!*twin)
        *twin = track == in->process_track ? relay->out->process_track
                                           : stream_add_track(relay->out, track->id, track->tid);
    if (*twin && track->name && (!(*twin)->name || strcmp((*twin)->name, track->name) != 0))
        stream_name_track(relay->out, *twin, text_of(track->name));
    return *twin;
}

static void set_args(const struct relay *relay, struct track *twin, uint64_t key,
                     const struct args *args)
{
    for (uint32_t i = 0; args && !relay->next->ignores_args && i < args->count; i++)
        stream_set_arg(relay->out, twin, key, args->items[i]);
}

static struct args *copy_args(struct stream *out, const struct args *args)
{
    struct args *copy = NULL;
    for (uint32_t i = 0; args && i < args->count; i++)
        if (!args_set(&copy, args->items[i]))
            out->out_of_memory = out->damaged = true;
    return copy;
}

struct event *relay_span(struct relay *relay, struct track *twin, const struct event *span,
                         int64_t start_ns, int64_t end_ns)
{
    struct stream *out = relay->out;
    size_t open_before = out->open_count;
    if (!(span->flags & SPAN_REPORTED)) {
        set_args(relay, twin, span->span.id, span->span.args);
        if (span->flags & SPAN_DETACHED)
            stream_end_detached(out, twin, span->span.id, end_ns);
        else
            stream_end(out, twin, span->span.id, end_ns);
    }
    /* Besides a reported span, one whose begin was in a lost block was never open. */
    if (out->open_count == open_before)
        stream_report(out, twin, span->name, start_ns, end_ns, copy_args(out, span->span.args));
    struct event *passed = &out->batch[out->batch_count - 1];
    passed->flags |= span->flags & SPAN_OWN;
    return passed;
}

struct args *relay_marker_args(struct relay *relay, const struct event *marker)
{
    bool is_wanted = relay->shares_names && !relay->next->ignores_args;
    return is_wanted ? copy_args(relay->out, marker->instant_args) : NULL;
}

void relay_moment(struct relay *relay, struct track *twin, const struct event *event)
{
    struct stream *out = relay->out;
    if (event->kind == EVENT_BEGIN)
        stream_begin(out, twin, event->span.id, event->name, event->time_ns);
    else if (event->kind == EVENT_COUNTER && event->allocation)
        stream_allocation(out, twin, event->name, event->time_ns, event->counter.integer,
                          event->allocation);
    else if (event->kind == EVENT_COUNTER)
        stream_counter(out, twin, event->name, event->time_ns, event->counter);
    else if (event->kind == EVENT_INSTANT)
        stream_instant_with(out, twin, event->name, event->time_ns, event->scope,
                            relay_marker_args(relay, event));
    else if (event->kind == EVENT_FLOW)
        stream_flow(out, twin, event->name, event->time_ns, event->flow.id, event->flow.phase);
}

/* Gives the spans that are still open their arguments, and lets go of those whose ends were in a
 * lost block, which the source has forgotten. */
static void settle_open_spans(struct relay *relay, struct track *twin, const struct track *track)
{
    size_t left = track->open_count;
    for (size_t at = twin->open_count; at > 0; at = MIN(at - 1, twin->open_count)) {
        uint64_t id = twin->open[at - 1].key;
        while (left && track->open[left - 1].id > id)
            left--;
        const struct open_span *same = left ? &track->open[left - 1] : NULL;
        if (same && same->id == id && same->state != OPEN_ENDED)
            set_args(relay, twin, id, same->args);
        else
            stream_abandon(relay->out, twin, id);
    }
}

void relay_end_track(struct relay *relay, const struct track *track)
{
    struct track *twin = track->slot < relay->twin_capacity ? relay->twins[track->slot] : NULL;
    if (!twin)
        return;
    settle_open_spans(relay, twin, track);
    stream_end_track(relay->out, twin);
    relay->twins[track->slot] = NULL;
}

void relay_end_stream(struct relay *relay, const struct stream *in)
{
    for (size_t slot = 0; slot < MIN(in->track_count, relay->twin_capacity); slot++)
        if (relay->twins[slot] && in->tracks[slot])
            settle_open_spans(relay, relay->twins[slot], in->tracks[slot]);
    stream_finish(relay->out);
    relay->out_of_memory |= relay->out->out_of_memory;
    relay_free(relay);
}

void relay_free(struct relay *relay)
{
    stream_destroy(relay->out);
    free(relay->twins);
    relay->out = NULL;
    relay->twins = NULL;
    relay->twin_capacity = 0;
}
