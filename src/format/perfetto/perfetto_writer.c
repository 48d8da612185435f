/* Writes Perfetto's protobuf: a head that names the journal, then chunks. A recording's appends end
 * with a provisional chunk that shows the spans still open, as the JSON's do. */
#include <stdlib.h>

#include "base/codec.h"
#include "base/cursor.h"
#include "format/perfetto/perfetto_events.h"
#include "format/perfetto/protobuf.h"
#include "format/timeline/places.h"
#include "format/writer.h"
#include "opscope/opscope.h"

enum {
    CHUNK_BYTES = 1 * MIB,
    TAIL_RESERVE_BYTES = 1024, /* what it takes to report a loss once the disk is full */
    PADDING_STEP_BYTES = 64 * KIB,
    RECORDING_ZLIB_LEVEL = 1,
    CONVERTING_ZLIB_LEVEL = 4,
};

/* The fields of PACKET_OPSCOPE. */
enum { OWN_WRITER = 1, OWN_JOURNAL = 2, OWN_PADDING = 3 };

struct perfetto_writer {
    struct writer base;
    struct perfetto_events events;
    struct places places;
    struct slices slices;
    struct buffer name;
    struct buffer bytes; /* of the next append */
    uint64_t chunk_worth;
    int64_t written_until_ns;

    /* The track at hand. */
    const struct track *track;
    struct track_place *place;
    uint64_t thread_track; /* 0 until it is described */
};

static struct perfetto_writer *perfetto_of(struct writer *writer)
{
    return CONTAINER_OF(writer, struct perfetto_writer, base);
}

/* ---- The head ---- */

/* It has one size for the life of the file, and is rewritten in place. */
static void put_head(const struct writer *writer, struct buffer *out)
{
    struct text journal = text_of(writer->journal);
    size_t packet = perfetto_open_packet(out), own = proto_open(out, PACKET_OPSCOPE);
    proto_put_bytes(out, OWN_WRITER, text_of("opscope " OPSCOPE_VERSION));
    proto_put_bytes(out, writer->names_journal ? OWN_JOURNAL : OWN_PADDING, journal);
    if (!writer->names_journal && !out->failed)
        memset(out->data + out->size - journal.size, 0, journal.size);
    proto_close(out, own);
    proto_close(out, packet);
}

static struct cursor take_field(struct cursor *in, uint32_t field)
{
    if (cursor_varint(in) != ((uint64_t)field << 3 | WIRE_SIZED))
        cursor_fail(in);
    return cursor_nested(in);
}

static bool find_journal(struct text head, char journal[PATH_MAX])
{
    struct cursor in = cursor_over(head.data, head.size), packet = take_field(&in, TRACE_PACKET);
    cursor_varint(&packet); /* the sequence's tag, and its number */
    cursor_varint(&packet);
    struct cursor own = take_field(&packet, PACKET_OPSCOPE);
    take_field(&own, OWN_WRITER);
    struct cursor path = take_field(&own, OWN_JOURNAL);
    return cursor_left(&path) &&
           text_copy(journal, PATH_MAX, (struct text){(const char *)path.at, cursor_left(&path)});
}

static void update_head(struct writer *writer)
{
    struct buffer head = {0};
    put_head(writer, &head);
    if (writer->journal[0] && !head.failed)
        output_patch(writer->output, 0, head.data, head.size);
    buffer_free(&head);
}

/* ---- Appending ---- */

/* Lengths are spelled in four bytes, so that a packet of any size from the least can be made. */
static void put_padded_length(struct buffer *out, uint32_t field, size_t packet_end)
{
    buffer_put_varint(out, (uint64_t)field << 3 | WIRE_SIZED);
    size_t length = packet_end - out->size - 4;
    for (int i = 0; i < 4; i++)
        buffer_put_char(out, (char)((length >> 7 * i & 0x7f) | (i < 3 ? 0x80 : 0)));
}

/* Packets that mean nothing, to cover what is left of a longer tail. */
static void pad_to(struct buffer *out, size_t size)
{
    enum { LEAST_BYTES = 17 };
    while (out->size < size && !out->failed) {
        size_t left = size - out->size;
        size_t end = out->size + (left > (size_t)2 * PADDING_STEP_BYTES ? PADDING_STEP_BYTES
                                                                        : MAX(left, LEAST_BYTES));
        put_padded_length(out, TRACE_PACKET, end);
        put_padded_length(out, PACKET_OPSCOPE, end);
        put_padded_length(out, OWN_PADDING, end);
        buffer_repeat(out, 0, end - out->size);
    }
}

/* Appends `bytes`, of which all from `tail_at` on is provisional, and empties it. */
static bool append(struct perfetto_writer *perfetto, size_t tail_at)
{
    struct output *output = perfetto->base.output;
    struct buffer *bytes = &perfetto->bytes;
    if (perfetto->places.is_recording)
        pad_to(bytes, MAX(tail_at + TAIL_RESERVE_BYTES, output->size_with_tail - output->size));
    bool ok = !bytes->failed && (!bytes->size || output_append(output, bytes->data, bytes->size,
                                                               bytes->size - tail_at));
    if (bytes->failed) {
        output->failed = true;
        error_no_memory(&output->error);
    }
    buffer_clear(bytes);
    return ok;
}

static bool write_head(struct perfetto_writer *perfetto)
{
    if (perfetto->base.output->size)
        return true;
    put_head(&perfetto->base, &perfetto->bytes);
    return append(perfetto, perfetto->bytes.size);
}

/* The drain must not wait for the loader's lock, so a recording uses zlib only if it is there. */
static void finish_chunk(struct perfetto_writer *perfetto)
{
    int level = perfetto->places.is_recording ? (zlib_is_loaded() ? RECORDING_ZLIB_LEVEL : 0)
                                              : (zlib_load() ? CONVERTING_ZLIB_LEVEL : 0);
    perfetto_chunk_finish(&perfetto->events.chunk, level, &perfetto->bytes);
}

/* ---- Tracks ---- */

static void enter_process(struct perfetto_writer *perfetto, const struct stream *stream,
                          const struct event *events, size_t count)
{
    struct places *places = &perfetto->places;
    perfetto->events.chunk.bodies.failed |= !places_enter(places, stream, events, count);
    perfetto_put_process(&perfetto->events, stream->names, places->pid,
                         places_process_name(places, &stream->process, &perfetto->name));
}

static bool enter_track(struct perfetto_writer *perfetto, const struct track *track)
{
    perfetto->track = track;
    perfetto->place = places_track(&perfetto->places, track, NULL);
    perfetto->thread_track = 0;
    perfetto->events.chunk.bodies.failed |= !perfetto->place;
    return perfetto->place != NULL;
}

/* Lanes are numbered within one writer's part of the file, and gathering may add another. */
static uint64_t track_for(struct perfetto_writer *perfetto, int64_t tid)
{
    const struct track_place *place = perfetto->place;
    if (tid != place->tid)
        return perfetto_put_lane(&perfetto->events, perfetto->base.state.stream_id + (uint64_t)tid,
                                 places_lane_name(place, perfetto->track, tid, &perfetto->name));
    if (!perfetto->thread_track)
        perfetto->thread_track = perfetto_put_thread(
            &perfetto->events, tid, places_thread_name(place, perfetto->track, &perfetto->name));
    return perfetto->thread_track;
}

static uint64_t own_track(struct perfetto_writer *perfetto)
{
    return track_for(perfetto, perfetto->place->tid);
}

static void begin_slice(struct slices *slices, const struct slice *slice)
{
    struct perfetto_writer *perfetto = CONTAINER_OF(slices, struct perfetto_writer, slices);
    perfetto_put_begin(&perfetto->events, track_for(perfetto, slice->tid), slice);
}

static void end_slice(struct slices *slices, const struct slice *slice)
{
    struct perfetto_writer *perfetto = CONTAINER_OF(slices, struct perfetto_writer, slices);
    perfetto_put_end(&perfetto->events, track_for(perfetto, slice->tid), slice);
}

/* ---- What is still open ---- */

/* They all last to the end, so one lane holds a track's detached ones, nested. */
static struct slice unfinished_slice(struct perfetto_writer *perfetto, const struct stream *stream,
                                     const struct open_span *span)
{
    struct track_place *place = perfetto->place;
    if (span->state == OPEN_DETACHED && !place->unfinished_tid)
        place->unfinished_tid = places_make_up(&perfetto->places);
    return (struct slice){.span = {EVENT_SPAN, .name = span->name,
                                   .time_ns = MAX(stream->to_ns, span->start_ns),
                                   .span = {span->id, span->start_ns, 0, span->args}},
                          .tid = span->state == OPEN_DETACHED ? place->unfinished_tid : place->tid};
}

static void put_unfinished_of_track(struct perfetto_writer *perfetto, const struct stream *stream)
{
    const struct track *track = perfetto->track;
    struct slices *slices = &perfetto->slices;
    for (size_t i = 0; i < track->open_count; i++) {
        if (track->open[i].state == OPEN_ENDED)
            continue;
        struct slice slice = unfinished_slice(perfetto, stream, &track->open[i]);
        slices_find_points(slices, track, &slice);
        perfetto_put_unfinished(&perfetto->events, track_for(perfetto, slice.tid), &slice,
                                perfetto->place->tid);
    }
    slices_release(slices, track);
    for (size_t i = track->open_count; i-- > 0;) {
        if (track->open[i].state == OPEN_ENDED)
            continue;
        struct slice slice = unfinished_slice(perfetto, stream, &track->open[i]);
        slices_find_points(slices, track, &slice);
        end_slice(slices, &slice);
    }
}

static void put_unfinished(struct perfetto_writer *perfetto, const struct stream *stream)
{
    enter_process(perfetto, stream, NULL, 0);
    for (size_t slot = 0; slot < stream->track_count; slot++)
        if (stream->tracks[slot] && enter_track(perfetto, stream->tracks[slot]))
            put_unfinished_of_track(perfetto, stream);
}

/* A checkpoint does not hold them, so they would be lost to a kill. */
static void put_waiting_points(struct perfetto_writer *perfetto, const struct stream *stream)
{
    for (size_t slot = 0; slot < stream->track_count; slot++) {
        const struct track *track = stream->tracks[slot];
        const struct flow_point *points;
        size_t count = track ? slices_take_points(&perfetto->slices, track, &points) : 0;
        if (count && enter_track(perfetto, track))
            for (size_t i = 0; i < count; i++)
                perfetto_put_point(&perfetto->events, own_track(perfetto), &points[i]);
    }
}

/* ---- Writing ---- */

static void put_loss(struct perfetto_writer *perfetto, const struct stream *stream)
{
    const struct write_loss *loss = &perfetto->base.state.loss;
    if (!loss->events)
        return;
    enter_process(perfetto, stream, NULL, 0);
    perfetto_put_gap(&perfetto->events, loss->from_ns, loss->to_ns, loss->events);
}

/* Writes the chunk. A loss becomes a gap with the first that can be written again. */
static bool spill(struct perfetto_writer *perfetto, const struct stream *stream, bool shows_open)
{
    struct writer_state *state = &perfetto->base.state;
    bool has_head = write_head(perfetto);
    put_loss(perfetto, stream);
    finish_chunk(perfetto);
    size_t tail_at = perfetto->bytes.size;
    if (shows_open && stream->open_count) {
        put_unfinished(perfetto, stream);
        finish_chunk(perfetto);
    }
    bool ok = has_head && append(perfetto, tail_at);
    if (ok) {
        state->written += perfetto->chunk_worth + state->loss.events;
        state->loss.events = 0;
    } else {
        writer_count_loss(state, perfetto->chunk_worth,
                          MAX(perfetto->written_until_ns, stream->from_ns), stream->to_ns);
        buffer_clear(&perfetto->bytes);
        if (has_head) {
            put_loss(perfetto, stream);
            finish_chunk(perfetto);
            append(perfetto, 0);
        }
    }
    perfetto->written_until_ns = stream->to_ns;
    perfetto->chunk_worth = 0;
    return ok;
}

static void write_flow(struct perfetto_writer *perfetto, const struct event *flow)
{
    struct flow_point point = flow_point_of(flow);
    enum point_fate fate = slices_add_point(&perfetto->slices, perfetto->track, flow);
    /* A recording may have been joined, or recovered, within the span. */
    if (fate == POINT_REFUSED || (fate == POINT_IN_NO_SPAN && perfetto->places.is_recording))
        perfetto_put_point(&perfetto->events, own_track(perfetto), &point);
}

static void write_event(struct perfetto_writer *perfetto, const struct event *event)
{
    const struct track *track = perfetto->track;
    struct perfetto_events *out = &perfetto->events;
    switch (event->kind) {
    case EVENT_BEGIN:
        slices_open(&perfetto->slices, track, event);
        break;
    case EVENT_SPAN:
    case EVENT_ABANDON:
        slices_close(&perfetto->slices, track, event,
                     event->kind == EVENT_SPAN && event->flags & SPAN_DETACHED
                         ? places_lane(&perfetto->places, perfetto->place, event, NULL)
                         : perfetto->place->tid);
        break;
    case EVENT_COUNTER:
        perfetto_put_counter(out, event);
        break;
    case EVENT_INSTANT:
        perfetto_put_instant(
            out, event->scope == SCOPE_THREAD ? own_track(perfetto) : out->process_track, event);
        break;
    case EVENT_FLOW:
        write_flow(perfetto, event);
        break;
    case EVENT_GAP:
        perfetto_put_gap(out, event->gap.start_ns, event->time_ns, event->gap.dropped);
        break;
    case EVENT_TRACK:
        if (track->id < TRACK_FIRST_REPORTED_ID)
            own_track(perfetto);
        break;
    default:
        slices_end_track(&perfetto->slices, track);
    }
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct perfetto_writer *perfetto = CONTAINER_OF(sink, struct perfetto_writer, base.sink);
    perfetto->base.is_dirty = true;
    enter_process(perfetto, stream, events, count);
    bool has_place = enter_track(perfetto, track);
    for (const struct event *event = events; event < events + count; event++) {
        perfetto->chunk_worth += event_worth(event);
        if (has_place)
            write_event(perfetto, event);
    }
    if (perfetto_chunk_size(&perfetto->events.chunk) >= CHUNK_BYTES)
        spill(perfetto, stream, false);
}

static void commit(struct writer *writer, const struct stream *stream, bool is_whole)
{
    (void)is_whole; /* the format has no place for it */
    struct perfetto_writer *perfetto = perfetto_of(writer);
    enter_process(perfetto, stream, NULL, 0);
    put_waiting_points(perfetto, stream);
    spill(perfetto, stream, true);
    writer->is_dirty = false;
}

/* An end that a kill parted from its begin would close the wrong slice, so nothing is held. */
static void attach(struct writer *writer, const struct stream *stream)
{
    struct perfetto_writer *perfetto = perfetto_of(writer);
    perfetto->places.is_recording = perfetto->slices.never_holds = true;
    commit(writer, stream, false);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct perfetto_writer *perfetto = CONTAINER_OF(sink, struct perfetto_writer, base.sink);
    if (places_is_shown(&perfetto->places, stream)) {
        put_unfinished(perfetto, stream);
        if (spill(perfetto, stream, false))
            output_truncate(perfetto->base.output);
    }
    places_leave(&perfetto->places);
    slices_free(&perfetto->slices);
}

static void finish(struct writer *writer)
{
    writer->names_journal = false;
    write_head(perfetto_of(writer));
    update_head(writer);
}

static struct writer *create(void)
{
    static const struct slice_writer slice_writer = {begin_slice, end_slice, false};
    struct perfetto_writer *perfetto = calloc(1, sizeof *perfetto);
    if (!perfetto)
        return NULL;
    perfetto->base.sink = (struct sink){.write = write_events, .end = end_stream};
    perfetto->places.made_up = &perfetto->base.state.next_number;
    slices_init(&perfetto->slices, &slice_writer);
    return &perfetto->base;
}

static void destroy(struct writer *writer)
{
    struct perfetto_writer *perfetto = perfetto_of(writer);
    perfetto_events_free(&perfetto->events);
    places_free(&perfetto->places);
    slices_free(&perfetto->slices);
    buffer_free(&perfetto->name);
    buffer_free(&perfetto->bytes);
    free(perfetto);
}

const struct format perfetto_format = {
    .extension = ".pftrace",
    .create = create,
    .attach = attach,
    .commit = commit,
    .update_head = update_head,
    .finish = finish,
    .destroy = destroy,
    .find_journal = find_journal,
};
