#include "event/stream.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/array.h"

struct stream *stream_create(struct sink *sink, const struct name_table *names)
{
    struct stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return NULL;
    stream->sink = sink;
    stream->names = names;
    stream->from_ns = INT64_MAX;
    stream->process_track = stream_add_track(stream, 0, 0);
    if (!stream->process_track) {
        stream_destroy(stream);
        return NULL;
    }
    return stream;
}

static void discard_batch(struct stream *stream)
{
    for (size_t i = 0; stream->batch_has_args && i < stream->batch_count; i++)
        if (stream->batch[i].kind == EVENT_SPAN)
            args_free(stream->batch[i].span.args);
        else if (stream->batch[i].kind == EVENT_INSTANT)
            args_free(stream->batch[i].instant_args);
    stream->batch_has_args = false;
    stream->batch_count = 0;
}

static void forget_open_spans(struct stream *stream, struct track *track)
{
    for (size_t i = 0; i < track->open_count; i++)
        args_free(track->open[i].args);
    stream->open_count -= track->open_count - track->ended_count;
    track->open_count = track->ended_count = 0;
}

static void free_track(struct stream *stream, struct track *track)
{
    forget_open_spans(stream, track);
    stream->tracks[track->slot] = NULL;
    stream->first_free_slot = MIN(stream->first_free_slot, track->slot);
    free(track->open);
    free(track->name);
    free(track);
}

void stream_destroy(struct stream *stream)
{
    if (!stream)
        return;
    discard_batch(stream);
    for (size_t i = 0; i < stream->track_count; i++)
        if (stream->tracks[i])
            free_track(stream, stream->tracks[i]);
    free(stream->tracks);
    free(stream);
}

static void copy_as_utf8(char *destination, size_t capacity, struct text text)
{
    text.size = utf8_prefix(text, capacity);
    char *valid = text_duplicate(text);
    text_copy(destination, capacity, text_of(valid));
    free(valid);
}

void process_set(struct process *process, int64_t pid, struct text host, struct text name)
{
    process->pid = pid;
    copy_as_utf8(process->host, sizeof process->host, host);
    copy_as_utf8(process->name, sizeof process->name, name);
}

void stream_set_process(struct stream *stream, int64_t pid, struct text host, struct text name)
{
    process_set(&stream->process, pid, host, name);
    stream->process_track->tid = pid;
}

void stream_cover(struct stream *stream, int64_t time_ns)
{
    stream->from_ns = MIN(stream->from_ns, time_ns);
    stream->to_ns = MAX(stream->to_ns, time_ns);
}

void stream_flush(struct stream *stream)
{
    size_t count = stream->batch_count;
    if (!count)
        return;
    stream->sink->write(stream->sink, stream, stream->batch_track, stream->batch, count);
    discard_batch(stream);
}

void stream_finish(struct stream *stream)
{
    stream_flush(stream);
    stream->sink->end(stream->sink, stream);
}

bool stream_send_empty(struct sink *sink, int64_t time_ns, bool is_damaged)
{
    struct name_table names;
    name_table_init(&names);
    struct stream *stream = stream_create(sink, &names);
    if (!stream)
        return false;
    if (time_ns)
        stream_cover(stream, time_ns);
    stream->damaged = is_damaged;
    stream_finish(stream);
    stream_destroy(stream);
    return true;
}

/* Call before changing any state: a sink must see the open spans as its last event left them. */
static void make_batch_room(struct stream *stream, struct track *track)
{
    if (!stream_batch_has_room(stream, track)) {
        stream_flush(stream);
        stream->batch_track = track;
    }
}

static struct event *add_event(struct stream *stream, struct track *track, struct event event)
{
    make_batch_room(stream, track);
    stream->batch[stream->batch_count] = event;
    return &stream->batch[stream->batch_count++];
}

struct track *stream_add_track(struct stream *stream, uint64_t id, int64_t tid)
{
    static _Atomic uint64_t tracks_made;
    size_t slot = stream->first_free_slot;
    while (slot < stream->track_count && stream->tracks[slot])
        slot++;
    struct track *track = calloc(1, sizeof *track);
    if (!track || !ARRAY_RESERVE(stream->tracks, stream->track_capacity, slot + 1)) {
        free(track);
        stream->out_of_memory = stream->damaged = true;
        return NULL;
    }
    *track = (struct track){.uid = ++tracks_made, .slot = slot, .id = id, .tid = tid};
    stream->tracks[slot] = track;
    stream->track_count = MAX(stream->track_count, slot + 1);
    stream->first_free_slot = slot + 1;
    return track;
}

void stream_name_track(struct stream *stream, struct track *track, struct text name)
{
    char *valid = text_duplicate(name);
    if (!valid || !name.size || (track->name && strcmp(track->name, valid) == 0)) {
        free(valid);
        return;
    }
    add_event(stream, track, (struct event){.kind = EVENT_TRACK});
    free(track->name);
    track->name = valid;
}

void stream_end_track(struct stream *stream, struct track *track)
{
    add_event(stream, track, (struct event){.kind = EVENT_TRACK_END});
    stream_flush(stream);
    stream->batch_track = NULL;
    free_track(stream, track);
}

/* The place of the first span whose key is not below `key`. */
static size_t place_of(const struct track *track, uint64_t key)
{
    size_t low = 0, high = track->open_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (track->open[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct open_span *find_open(struct track *track, uint64_t key)
{
    size_t at = place_of(track, key);
    if (at == track->open_count || track->open[at].key != key)
        return NULL;
    return track->open[at].state == OPEN_ENDED ? NULL : &track->open[at];
}

/* A span that no longer nests has no use for covered_ns. It holds a key there instead: no span
 * from this one to that one nests. */
static uint64_t unnested_until(const struct open_span *span)
{
    return (uint64_t)span->covered_ns;
}

static void set_unnested_until(struct open_span *span, uint64_t key)
{
    span->covered_ns = (int64_t)key;
}

static void unnest(struct open_span *span, enum open_state state)
{
    if (span->state == OPEN_NESTED)
        set_unnested_until(span, span->key);
    span->state = state;
}

/* Jumps over what it has detached before, or each of many outer spans would walk them all. */
static void detach_later_spans(struct track *track, const struct open_span *span)
{
    size_t first = (size_t)(span - track->open) + 1;
    for (size_t at = first; at < track->open_count; at++) {
        struct open_span *later = &track->open[at];
        if (later->state == OPEN_NESTED)
            unnest(later, OPEN_DETACHED);
        else if (unnested_until(later) > later->key)
            at = place_of(track, unnested_until(later) + 1) - 1;
    }
    if (first < track->open_count)
        set_unnested_until(&track->open[first], track->open[track->open_count - 1].key);
}

/* Leaves a hole and sweeps holes in bulk, so that ending spans oldest first is not quadratic. */
static void remove_open(struct stream *stream, struct track *track, struct open_span *span)
{
    unnest(span, OPEN_ENDED);
    span->args = NULL;
    track->ended_count++;
    stream->open_count--;
    while (track->open_count && track->open[track->open_count - 1].state == OPEN_ENDED) {
        track->open_count--;
        track->ended_count--;
    }
    if (track->ended_count * 8 < track->open_count)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < track->open_count; i++)
        if (track->open[i].state != OPEN_ENDED)
            track->open[kept++] = track->open[i];
    track->open_count = kept;
    track->ended_count = 0;
}

static void close_span(struct stream *stream, struct track *track, struct open_span *span,
                       int64_t time_ns)
{
    time_ns = MAX(time_ns, span->start_ns);
    struct event *event = add_event(stream, track, (struct event){EVENT_SPAN, .time_ns = time_ns});
    struct open_span *end = track->open + track->open_count;
    if (span->state == OPEN_NESTED) {
        track_close_nested(track, span, time_ns, event);
        detach_later_spans(track, span);
    } else {
        event->name = span->name;
        event->span.id = span->id;
        event->span.start_ns = span->start_ns;
        event->span.self_ns = time_ns - span->start_ns;
        event->span.args = span->args;
    }
    event->flags = (uint8_t)((span->state == OPEN_DETACHED ? SPAN_DETACHED : 0) |
                             (span + 1 == end ? SPAN_LATEST : 0));
    stream->batch_has_args |= span->args != NULL;
    remove_open(stream, track, span);
}

void stream_end_slow(struct stream *stream, struct track *track, uint64_t key, int64_t time_ns)
{
    struct open_span *span = find_open(track, key);
    if (span)
        close_span(stream, track, span, time_ns);
}

void stream_end_own(struct stream *stream, struct track *track, uint64_t key, int64_t time_ns)
{
    struct open_span *span = find_open(track, key);
    if (!span)
        return;
    close_span(stream, track, span, time_ns);
    stream->batch[stream->batch_count - 1].flags |= SPAN_OWN;
}

void stream_end_detached(struct stream *stream, struct track *track, uint64_t key, int64_t time_ns)
{
    struct open_span *span = find_open(track, key);
    if (!span)
        return;
    make_batch_room(stream, track);
    unnest(span, OPEN_DETACHED);
    close_span(stream, track, span, time_ns);
}

void stream_abandon(struct stream *stream, struct track *track, uint64_t key)
{
    struct open_span *span = find_open(track, key);
    if (!span)
        return;
    add_event(stream, track,
              (struct event){EVENT_ABANDON, .name = span->name, .span.id = span->id});
    args_free(span->args);
    remove_open(stream, track, span);
}

static size_t abandon_older_half(struct stream *stream, struct track *track)
{
    size_t count = (track->open_count - track->ended_count + 1) / 2;
    size_t oldest = 0;
    for (size_t done = 0; done < count; done++) {
        if (!track->ended_count) /* swept */
            oldest = 0;
        while (track->open[oldest].state == OPEN_ENDED)
            oldest++;
        stream_abandon(stream, track, track->open[oldest].key);
    }
    return count;
}

/* The fullest tracks first: their spans are the likeliest to have leaked. It frees many at once,
 * or a leak that is spread over many tracks would have them all searched at each begin. */
static void abandon_oldest(struct stream *stream, int64_t time_ns)
{
    enum { ENOUGH = STREAM_MAX_OPEN / 8 };
    size_t count = 0;
    for (size_t least = STREAM_MAX_OPEN / 2; least && count < ENOUGH; least /= 2)
        for (size_t i = 0; i < stream->track_count && count < ENOUGH; i++)
            if (stream->tracks[i] && stream->tracks[i]->open_count >= least)
                count += abandon_older_half(stream, stream->tracks[i]);
    stream_gap(stream, time_ns, time_ns, count);
}

bool stream_prepare_begin(struct stream *stream, struct track *track, int64_t time_ns)
{
    if (stream->open_count >= STREAM_MAX_OPEN)
        abandon_oldest(stream, time_ns);
    if (!ARRAY_RESERVE(track->open, track->open_capacity, track->open_count + 1)) {
        stream->out_of_memory = true;
        stream_gap(stream, time_ns, time_ns, 1);
        return false;
    }
    make_batch_room(stream, track);
    return true;
}

void stream_set_arg(struct stream *stream, struct track *track, uint64_t key, struct arg arg)
{
    struct open_span *span = find_open(track, key);
    if (span && !args_set(&span->args, arg) && (!span->args || span->args->count < ARGS_MAX))
        stream->out_of_memory = stream->damaged = true;
}

void stream_share_args(struct stream *stream, struct track *track, uint64_t key, struct args *args)
{
    struct open_span *span = find_open(track, key);
    if (span && !span->args)
        span->args = args;
    else
        for (uint32_t i = 0; i < args->count; i++)
            stream_set_arg(stream, track, key, args->items[i]);
}

void stream_counter(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                    struct number value)
{
    add_event(stream, track,
              (struct event){EVENT_COUNTER, .name = name, .time_ns = time_ns, .counter = value});
}

void stream_allocation(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                       int64_t total_bytes, const struct allocation *allocation)
{
    stream_counter(stream, track, name, time_ns, (struct number){.integer = total_bytes});
    size_t at = stream->batch_count - 1;
    stream->batch_allocations[at] = *allocation;
    stream->batch[at].allocation = &stream->batch_allocations[at];
}

void stream_flow(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                 uint64_t id, enum flow_phase phase)
{
    add_event(stream, track,
              (struct event){EVENT_FLOW, .name = name, .time_ns = time_ns, .flow = {id, phase}});
}

void stream_report(struct stream *stream, struct track *track, uint32_t name, int64_t start_ns,
                   int64_t end_ns, struct args *args)
{
    start_ns = MIN(start_ns, end_ns);
    add_event(stream, track,
              (struct event){EVENT_SPAN, SPAN_DETACHED | SPAN_REPORTED, name, end_ns,
                             .span = {0, start_ns, end_ns - start_ns, args}});
    stream->batch_has_args |= args != NULL;
}

void stream_instant(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                    enum instant_scope scope)
{
    stream_instant_with(stream, track, name, time_ns, scope, NULL);
}

void stream_instant_with(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                         enum instant_scope scope, struct args *args)
{
    add_event(stream, track,
              (struct event){EVENT_INSTANT, .name = name, .time_ns = time_ns, .scope = scope,
                             .instant_args = args});
    stream->batch_has_args |= args != NULL;
}

void stream_gap(struct stream *stream, int64_t start_ns, int64_t end_ns, uint64_t dropped)
{
    add_event(
        stream, stream->process_track,
        (struct event){EVENT_GAP, .time_ns = end_ns, .gap = {MIN(start_ns, end_ns), dropped}});
}

void stream_announce(struct stream *stream, struct track *track, enum event_kind kind,
                     const struct open_span *span)
{
    add_event(
        stream, track,
        (struct event){kind, .name = span->name, .time_ns = span->start_ns, .span.id = span->id});
}

void stream_forget_open_spans(struct stream *stream)
{
    stream_flush(stream);
    for (size_t i = 0; stream->open_count && i < stream->track_count; i++)
        if (stream->tracks[i])
            forget_open_spans(stream, stream->tracks[i]);
}

/* Makes a span from a file agree with those around it, so that every self time lies between 0 and
 * the duration: it starts after them, and its children are among its parent's. */
static void fit_within_earlier_spans(const struct track *track, struct open_span *span)
{
    size_t at = track->open_count;
    int64_t busy_until_ns = span->start_ns + (track->covered_ns - span->covered_ns);
    if (at)
        span->start_ns = MAX(span->start_ns, track->open[at - 1].start_ns);
    if (span->state != OPEN_NESTED) {
        set_unnested_until(span, span->key);
        return;
    }
    int64_t children_ns = MAX(busy_until_ns - span->start_ns, 0);
    while (at && track->open[at - 1].state != OPEN_NESTED)
        at--;
    if (at) {
        const struct open_span *parent = &track->open[at - 1];
        int64_t most_ns = track->covered_ns - parent->covered_ns;
        int64_t least_ns = most_ns - (span->start_ns - parent->start_ns);
        children_ns = MAX(least_ns, MIN(children_ns, most_ns));
    }
    span->covered_ns = track->covered_ns - children_ns;
}

bool stream_restore_open_span(struct stream *stream, struct track *track, struct open_span span)
{
    if ((track->open_count && span.key <= track->open[track->open_count - 1].key) ||
        stream->open_count >= STREAM_MAX_OPEN ||
        !ARRAY_RESERVE(track->open, track->open_capacity, track->open_count + 1)) {
        args_free(span.args);
        return false;
    }
    fit_within_earlier_spans(track, &span);
    track->open[track->open_count++] = span;
    stream->open_count++;
    return true;
}
