/* A run of plainly nested begins and ends on one track, with the stream's state held in local
 * variables. It does what stream_begin() and stream_end() do, in a third of the time, and gives
 * up on anything unusual. Between entering and leaving, nothing else may touch the stream. */
#pragma once

#include "event/stream.h"

struct nesting {
    struct event *event;
    struct event *events_end;
    struct open_span *top; /* one past the latest open span */
    struct open_span *bottom;
    struct open_span *ceiling;
    uint64_t next_span_id;
    int64_t covered_ns;
};

/* False if the track is in no state for it, until after another event the ordinary way. */
static ALWAYS_INLINE bool nesting_enter(struct nesting *nesting, struct stream *stream,
                                        struct track *track)
{
    if (stream->batch_track != track || track->ended_count || !track->open)
        return false;
    size_t room = MIN(track->open_capacity - track->open_count,
                      STREAM_MAX_OPEN - MIN(stream->open_count, STREAM_MAX_OPEN));
    *nesting = (struct nesting){.event = stream->batch + stream->batch_count,
                                .events_end = stream->batch + STREAM_BATCH,
                                .top = track->open + track->open_count,
                                .bottom = track->open,
                                .ceiling = track->open + track->open_count + room,
                                .next_span_id = track->next_span_id,
                                .covered_ns = track->covered_ns};
    return true;
}

static ALWAYS_INLINE void nesting_leave(const struct nesting *nesting, struct stream *stream,
                                        struct track *track)
{
    size_t open_count = (size_t)(nesting->top - track->open);
    stream->batch_count = (size_t)(nesting->event - stream->batch);
    stream->open_count += open_count - track->open_count;
    track->open_count = open_count;
    track->next_span_id = nesting->next_span_id;
    track->covered_ns = nesting->covered_ns;
}

/* How many more begins and ends the caller may give. */
static ALWAYS_INLINE size_t nesting_room(const struct nesting *nesting)
{
    return (size_t)(nesting->events_end - nesting->event);
}

/* Both return false, having done nothing, if the event must go the ordinary way. */

static ALWAYS_INLINE bool nesting_begin(struct nesting *nesting, uint64_t key, uint32_t name,
                                        int64_t time_ns)
{
    if (UNLIKELY(nesting->top == nesting->ceiling))
        return false;
    uint64_t id = nesting->next_span_id++;
    *nesting->top++ =
        (struct open_span){key, id, time_ns, nesting->covered_ns, NULL, name, OPEN_NESTED};
    event_set_begin(nesting->event++, id, name, time_ns);
    return true;
}

/* A begin and its end, with nothing between them: two events. */
static ALWAYS_INLINE void nesting_leaf(struct nesting *nesting, uint32_t name, int64_t start_ns,
                                       int64_t end_ns)
{
    struct open_span span = {.id = nesting->next_span_id++,
                             .start_ns = start_ns,
                             .covered_ns = nesting->covered_ns,
                             .name = name};
    event_set_begin(nesting->event++, span.id, name, start_ns);
    nesting->covered_ns = event_set_nested_span(nesting->event++, &span, end_ns, span.covered_ns);
}

static ALWAYS_INLINE bool nesting_end(struct nesting *nesting, uint64_t key, int64_t time_ns)
{
    if (UNLIKELY(nesting->top == nesting->bottom))
        return false;
    const struct open_span *span = nesting->top - 1;
    if (UNLIKELY(span->key != key || span->state != OPEN_NESTED || span->args ||
                 time_ns < span->start_ns))
        return false;
    nesting->covered_ns =
        event_set_nested_span(nesting->event++, span, time_ns, nesting->covered_ns);
    nesting->top--;
    return true;
}
