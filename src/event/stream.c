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

void stream_set_process(struct stream *stream, int64_t pid, struct text host, struct text name)
{
    stream->process.pid = stream->process_track->tid = pid;
    copy_as_utf8(stream->process.host, sizeof stream->process.host, host);
    copy_as_utf8(stream->process.name, sizeof stream->process.name, name);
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

static struct open_span *find_open(struct track *track, uint64_t key)
{
    size_t low = 0, high = track->open_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (track->open[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == track->open_count || track->open[low].key != key)
        return NULL;
    return track->open[low].state == OPEN_ENDED ? NULL : &track->open[low];
}

/* Leaves a hole and sweeps holes in bulk, so that ending spans oldest first is not quadratic. */
static void remove_open(struct stream *stream, struct track *track, struct open_span *span)
{
    span->state = OPEN_ENDED;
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
        for (struct open_span *later = span + 1; later < end; later++)
            if (later->state == OPEN_NESTED)
                later->state = OPEN_DETACHED;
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

void stream_end_detached(struct stream *stream, struct track *track, uint64_t key, int64_t time_ns)
{
    struct open_span *span = find_open(track, key);
    if (!span)
        return;
    make_batch_room(stream, track);
    span->state = OPEN_DETACHED;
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

/* Gives up the older half of the fullest track: its spans are the likeliest to have leaked. */
static void abandon_oldest(struct stream *stream, int64_t time_ns)
{
    struct track *fullest = stream->process_track;
    for (size_t i = 0; i < stream->track_count; i++)
        if (stream->tracks[i] && stream->tracks[i]->open_count > fullest->open_count)
            fullest = stream->tracks[i];
    size_t count = (fullest->open_count - fullest->ended_count + 1) / 2;
    size_t oldest = 0;
    for (size_t done = 0; done < count; done++) {
        if (!fullest->ended_count) /* swept */
            oldest = 0;
        while (fullest->open[oldest].state == OPEN_ENDED)
            oldest++;
        stream_abandon(stream, fullest, fullest->open[oldest].key);
    }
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

void stream_counter(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                    struct number value)
{
    add_event(stream, track,
              (struct event){EVENT_COUNTER, .name = name, .time_ns = time_ns, .counter = value});
}

void stream_instant(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                    enum instant_scope scope)
{
    add_event(stream, track,
              (struct event){EVENT_INSTANT, .name = name, .time_ns = time_ns, .scope = scope});
}

void stream_gap(struct stream *stream, int64_t start_ns, int64_t end_ns, uint64_t dropped)
{
    add_event(
        stream, stream->process_track,
        (struct event){EVENT_GAP, .time_ns = end_ns, .gap = {MIN(start_ns, end_ns), dropped}});
}

void stream_forget_open_spans(struct stream *stream)
{
    stream_flush(stream);
    for (size_t i = 0; stream->open_count && i < stream->track_count; i++)
        if (stream->tracks[i])
            forget_open_spans(stream, stream->tracks[i]);
}

bool stream_restore_open_span(struct stream *stream, struct track *track, struct open_span span)
{
    if ((track->open_count && span.key <= track->open[track->open_count - 1].key) ||
        stream->open_count >= STREAM_MAX_OPEN ||
        !ARRAY_RESERVE(track->open, track->open_capacity, track->open_count + 1)) {
        args_free(span.args);
        return false;
    }
    track->open[track->open_count++] = span;
    stream->open_count++;
    return true;
}
