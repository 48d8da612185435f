/* Writes Chrome's JSON. Every append ends with a provisional tail that closes the document and
 * shows the spans still open, so the file is valid after each. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "format/chrome/chrome_arrows.h"
#include "format/chrome/chrome_events.h"
#include "format/timeline/places.h"
#include "format/writer.h"
#include "opscope/opscope.h"

enum {
    SPILL_BYTES = 256 * KIB,
    TAIL_RESERVE_BYTES = 384, /* what it takes to report a loss once the disk is full */
};

static const char journal_key[] = ",\"journal\":\"";

struct totals {
    int64_t from_ns;
    int64_t to_ns;
    uint64_t folded_names;
    bool is_damaged;
};

struct chrome_writer {
    struct writer base;
    struct buffer text;
    uint64_t text_worth;
    int64_t written_until_ns;

    uint64_t names_uid;
    struct chrome_name *names;
    size_t name_capacity;
    struct places places;
    struct buffer label;
    struct chrome_place last_place;

    /* Only a conversion needs these: a recording's times never tie. */
    struct slices slices;
    struct chrome_arrows arrows;
    const struct name_table *slice_names;

    bool has_announced;
    struct process announced;
    struct totals ended; /* over the streams that are over */
};

static struct chrome_writer *chrome_of(struct writer *writer)
{
    return CONTAINER_OF(writer, struct chrome_writer, base);
}

/* The journal's name is percent-encoded, so that it is found without a JSON parser. Blanking it
 * keeps the length, so the head can be rewritten in place. */
static void put_head(const struct writer *writer, struct buffer *out)
{
    buffer_printf(out,
                  "{\"displayTimeUnit\":\"ms\",\"baseTimeNanoseconds\":%" PRId64
                  ",\"otherData\":{\"writer\":\"opscope " OPSCOPE_VERSION "\"",
                  writer->state.origin_ns);
    size_t start = out->size;
    if (writer->journal[0]) {
        buffer_put_text(out, journal_key);
        for (const char *at = writer->journal; *at; at++) {
            bool is_plain = *at > ' ' && *at < 0x7f && !strchr("\"\\%", *at);
            buffer_printf(out, is_plain ? "%c" : "%%%02x", (uint8_t)*at);
        }
        buffer_put_char(out, '"');
    }
    if (!writer->names_journal && !out->failed)
        memset(out->data + start, ' ', out->size - start);
    buffer_put_text(out, "},\"traceEvents\":[");
}

static bool find_journal(struct text head, char journal[PATH_MAX])
{
    enum { KEY_WITHIN_BYTES = 160 };
    const char *end = head.data + head.size;
    const char *at =
        memmem(head.data, MIN(head.size, KEY_WITHIN_BYTES), journal_key, strlen(journal_key));
    if (!at || head.data[0] != '{')
        return false;
    size_t length = 0;
    for (at += strlen(journal_key); at < end && *at != '"' && length + 1 < PATH_MAX; at++) {
        journal[length++] = *at;
        if (*at == '%' && end - at > 2) {
            journal[length - 1] = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
    }
    journal[length] = '\0';
    return at < end && *at == '"';
}

static struct totals add_stream(struct totals totals, const struct stream *stream)
{
    return (struct totals){MIN(totals.from_ns, stream->from_ns), MAX(totals.to_ns, stream->to_ns),
                           totals.folded_names + stream->folded_names,
                           totals.is_damaged || stream->damaged};
}

static void put_loss(struct chrome_writer *chrome, struct buffer *out)
{
    const struct writer_state *state = &chrome->base.state;
    int64_t pid = chrome->places.pid;
    struct chrome_place place = chrome_place(pid, pid, state->origin_ns);
    if (state->loss.events)
        chrome_put_gap(out, &place, state->loss.from_ns, state->loss.to_ns, state->loss.events);
}

static void put_closing(struct buffer *out, struct totals totals)
{
    buffer_printf(out,
                  "\n],\"opscope\":{\"from_ns\":%" PRId64 ",\"to_ns\":%" PRId64
                  ",\"folded_names\":%" PRIu64 ",\"complete\":%s}}\n",
                  MIN(totals.from_ns, totals.to_ns), totals.to_ns, totals.folded_names,
                  totals.is_damaged ? "false" : "true");
}

/* Appends `text`, of which all from `tail_at` on is provisional. */
static bool append(struct chrome_writer *chrome, size_t tail_at)
{
    struct output *output = chrome->base.output;
    struct buffer *text = &chrome->text;
    if (text->size > tail_at) {
        uint64_t old_size = output->size_with_tail - output->size;
        size_t padded = MAX(tail_at + TAIL_RESERVE_BYTES, old_size);
        buffer_repeat(text, ' ', padded - MIN(padded, text->size));
    }
    if (text->failed) {
        output->failed = true;
        return error_no_memory(&output->error);
    }
    if (!chrome->base.state.has_events && text->size && text->data[0] == ',')
        text->data[0] = ' ';
    if (!output_append(output, text->data, text->size, text->size - tail_at))
        return false;
    chrome->base.state.has_events |= tail_at > 0;
    return true;
}

static bool write_head(struct chrome_writer *chrome)
{
    if (chrome->base.output->size)
        return true;
    struct buffer head = {0};
    put_head(&chrome->base, &head);
    size_t tail_at = head.size;
    put_closing(&head, (struct totals){.is_damaged = true});
    buffer_repeat(&head, ' ', TAIL_RESERVE_BYTES);
    bool ok = !head.failed &&
              output_append(chrome->base.output, head.data, head.size, head.size - tail_at);
    buffer_free(&head);
    return ok;
}

static void forget_announcements(struct chrome_writer *chrome)
{
    chrome->has_announced = false;
    places_forget_tracks(&chrome->places);
}

/* Writes the waiting events, then the tail that `text` holds from `tail_at` on. */
static void spill(struct chrome_writer *chrome, size_t tail_at, struct totals totals, bool is_last)
{
    struct writer_state *state = &chrome->base.state;
    struct buffer *text = &chrome->text;
    put_closing(text, totals);
    bool has_head = write_head(chrome);
    if (has_head && append(chrome, is_last ? text->size : tail_at)) {
        state->written += chrome->text_worth + state->loss.events;
        state->loss.events = 0;
    } else {
        writer_count_loss(state, chrome->text_worth, MAX(chrome->written_until_ns, totals.from_ns),
                          totals.to_ns);
        forget_announcements(chrome);
        buffer_clear(text);
        put_loss(chrome, text);
        put_closing(text, totals);
        if (has_head)
            append(chrome, 0);
        is_last = false;
    }
    if (is_last)
        output_truncate(chrome->base.output);
    chrome->written_until_ns = totals.to_ns;
    chrome->text_worth = 0;
    buffer_clear(text);
}

/* A loss becomes a gap event with the first events that can be written again. */
static size_t end_events(struct chrome_writer *chrome)
{
    put_loss(chrome, &chrome->text);
    return chrome->text.size;
}

static void announce_process(struct chrome_writer *chrome, const struct stream *stream,
                             const struct event *events, size_t count)
{
    const struct process *process = &stream->process;
    chrome->text.failed |= !places_enter(&chrome->places, stream, events, count);
    if (chrome->has_announced && chrome->announced.pid == chrome->places.pid &&
        strcmp(chrome->announced.name, process->name) == 0 &&
        rank_equal(chrome->announced.rank, process->rank))
        return;
    chrome_put_process_name(&chrome->text, process, chrome->places.pid,
                            places_process_name(&chrome->places, process, &chrome->label));
    chrome->announced = *process;
    chrome->announced.pid = chrome->places.pid;
    chrome->has_announced = true;
}

static void announce_thread(struct chrome_writer *chrome, const struct track_place *place,
                            const struct track *track)
{
    const char *name = places_thread_name(place, track, &chrome->label);
    if (name[0])
        chrome_put_thread_name(&chrome->text, chrome->places.pid, place->tid, name);
}

static void announce_lane(struct chrome_writer *chrome, const struct track_place *place,
                          const struct track *track, int64_t tid)
{
    chrome_put_thread_name(&chrome->text, chrome->places.pid, tid,
                           places_lane_name(place, track, tid, &chrome->label));
}

static struct track_place *enter_track(struct chrome_writer *chrome, const struct track *track,
                                       bool *is_new)
{
    struct track_place *place = places_track(&chrome->places, track, is_new);
    if (!place)
        chrome->text.failed = true;
    else if (*is_new)
        announce_thread(chrome, place, track);
    return place;
}

static int64_t lane_for(struct chrome_writer *chrome, struct track_place *place,
                        const struct track *track, const struct event *span)
{
    bool is_new;
    int64_t tid = places_lane(&chrome->places, place, span, &is_new);
    if (is_new)
        announce_lane(chrome, place, track, tid);
    return tid;
}

static const struct chrome_place *place_on(struct chrome_writer *chrome, int64_t tid)
{
    struct chrome_place *last = &chrome->last_place;
    if (!last->size || last->pid != chrome->places.pid || last->tid != tid)
        *last = chrome_place(chrome->places.pid, tid, 0);
    last->origin_ns = chrome->base.state.origin_ns;
    return last;
}

static void forget_names(struct chrome_writer *chrome)
{
    for (size_t i = 0; i < chrome->name_capacity; i++)
        chrome_name_free(&chrome->names[i]);
}

static ALWAYS_INLINE void write_span(struct chrome_writer *chrome, const struct name_table *names,
                                     const struct chrome_place *place, const struct event *event)
{
    if (ARRAY_RESERVE(chrome->names, chrome->name_capacity, event->name + 1) &&
        (chrome->names[event->name].opening ||
         chrome_name_init(&chrome->names[event->name], &names->names[event->name])))
        chrome_put_span(&chrome->text, place, &chrome->names[event->name], names, event);
    else
        chrome->text.failed = true;
}

static void keep_arrows(struct chrome_writer *chrome, const struct slice *slice)
{
    for (size_t i = 0; i < slice->point_count; i++)
        chrome_arrows_add(&chrome->arrows, chrome->slice_names, &slice->points[i],
                          chrome->places.pid, slice->tid, slice->span.span.start_ns);
}

static void write_slice(struct slices *slices, const struct slice *slice)
{
    struct chrome_writer *chrome = CONTAINER_OF(slices, struct chrome_writer, slices);
    write_span(chrome, chrome->slice_names, place_on(chrome, slice->tid), &slice->span);
    keep_arrows(chrome, slice);
}

/* False for an event that is still to be written as in a recording. */
static bool convert_event(struct chrome_writer *chrome, struct track_place *place,
                          const struct track *track, const struct event *event)
{
    struct slices *slices = &chrome->slices;
    switch (event->kind) {
    case EVENT_BEGIN:
        slices_open(slices, track, event);
        return true;
    case EVENT_SPAN:
    case EVENT_ABANDON:
        slices_close(slices, track, event,
                     event->kind == EVENT_SPAN && event->flags & SPAN_DETACHED
                         ? lane_for(chrome, place, track, event)
                         : place->tid);
        return true;
    case EVENT_FLOW:
        if (slices_add_point(slices, track, event) == POINT_REFUSED) {
            struct flow_point point = flow_point_of(event);
            keep_arrows(chrome, &(struct slice){.tid = place->tid, &point, 1});
        }
        return true;
    case EVENT_INSTANT:
        if (event->scope == SCOPE_THREAD)
            slices_note_child(slices, track);
        return false;
    case EVENT_TRACK_END:
        slices_end_track(slices, track);
        return true;
    default:
        return false;
    }
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct chrome_writer *chrome = CONTAINER_OF(sink, struct chrome_writer, base.sink);
    const struct name_table *names = chrome->slice_names = stream->names;
    if (chrome->names_uid != names->uid)
        forget_names(chrome);
    chrome->names_uid = names->uid;
    chrome->base.is_dirty = true;
    announce_process(chrome, stream, events, count);

    bool is_new = false, is_converting = !chrome->places.is_recording;
    struct track_place *state = enter_track(chrome, track, &is_new);
    struct chrome_place place = *place_on(chrome, state ? state->tid : 0);
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_BEGIN && !is_converting) {
            if (state)
                state->follows_child = false;
            continue;
        }
        chrome->text_worth += event_worth(event);
        if (!state || (is_converting && convert_event(chrome, state, track, event)))
            continue;
        if (event->kind == EVENT_SPAN && !(event->flags & SPAN_DETACHED)) {
            write_span(chrome, names, &place, event);
            state->follows_child = true;
        } else if (event->kind == EVENT_SPAN) {
            struct chrome_place lane = *place_on(chrome, lane_for(chrome, state, track, event));
            write_span(chrome, names, &lane, event);
        } else if (event->kind == EVENT_COUNTER) {
            chrome_put_counter(&chrome->text, &place, names, event);
        } else if (event->kind == EVENT_FLOW) {
            if (state->follows_child)
                chrome_put_wake(&chrome->text, &place, &names->names[event->name], event->time_ns);
            chrome_put_flow(&chrome->text, &place, &names->names[event->name], event);
        } else if (event->kind == EVENT_INSTANT) {
            chrome_put_instant(&chrome->text, &place, names, event);
            state->follows_child |= event->scope == SCOPE_THREAD;
        } else if (event->kind == EVENT_GAP) {
            chrome_put_gap(&chrome->text, &place, event->gap.start_ns, event->time_ns,
                           event->gap.dropped);
        } else if (event->kind == EVENT_TRACK && !is_new) {
            announce_thread(chrome, state, track);
        }
    }
    if (chrome->text.size >= SPILL_BYTES) {
        struct totals totals = add_stream(chrome->ended, stream);
        totals.is_damaged = true; /* a file that ends here was cut off */
        spill(chrome, end_events(chrome), totals, false);
    }
}

/* Names are final even when the spans are provisional, so they are written first. */
static void announce_unfinished(struct chrome_writer *chrome, const struct stream *stream)
{
    announce_process(chrome, stream, NULL, 0);
    for (size_t slot = 0; slot < stream->track_count; slot++) {
        const struct track *track = stream->tracks[slot];
        bool is_new;
        struct track_place *place =
            track && track->open_count ? enter_track(chrome, track, &is_new) : NULL;
        for (size_t i = 0; place && !place->unfinished_tid && i < track->open_count; i++) {
            if (track->open[i].state != OPEN_DETACHED)
                continue;
            place->unfinished_tid = places_make_up(&chrome->places);
            announce_lane(chrome, place, track, place->unfinished_tid);
        }
    }
}

/* They all last to the end, so one lane holds a track's detached ones, nested. */
static void put_unfinished(struct chrome_writer *chrome, const struct stream *stream)
{
    for (size_t slot = 0; !chrome->text.failed && slot < stream->track_count; slot++) {
        const struct track *track = stream->tracks[slot];
        for (size_t i = 0; track && i < track->open_count; i++) {
            const struct open_span *span = &track->open[i];
            const struct track_place *own = &chrome->places.tracks[slot];
            if (span->state == OPEN_ENDED)
                continue;
            struct slice slice = {.span.span = {span->id, span->start_ns, 0, NULL},
                                  span->state == OPEN_NESTED ? own->tid : own->unfinished_tid};
            /* Perfetto may read a time 1 ns short, which must not put a child outside. */
            int64_t until_ns = stream->to_ns - 2 * (int64_t)i;
            struct chrome_place place = *place_on(chrome, slice.tid);
            chrome_put_unfinished(&chrome->text, &place, stream, own->tid, span, until_ns);
            slices_find_points(&chrome->slices, track, &slice);
            keep_arrows(chrome, &slice);
        }
        if (track)
            slices_release(&chrome->slices, track);
    }
}

static void commit(struct writer *writer, const struct stream *stream, bool is_whole)
{
    struct chrome_writer *chrome = chrome_of(writer);
    struct totals totals = add_stream(chrome->ended, stream);
    totals.is_damaged |= !is_whole;
    announce_unfinished(chrome, stream);
    size_t tail_at = end_events(chrome);
    put_unfinished(chrome, stream);
    spill(chrome, tail_at, totals, false);
    writer->is_dirty = false;
}

static void attach(struct writer *writer, const struct stream *stream)
{
    chrome_of(writer)->places.is_recording = true;
    commit(writer, stream, false);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct chrome_writer *chrome = CONTAINER_OF(sink, struct chrome_writer, base.sink);
    if (places_is_shown(&chrome->places, stream))
        announce_unfinished(chrome, stream);
    put_unfinished(chrome, stream);
    chrome->ended = add_stream(chrome->ended, stream);
    chrome->has_announced = false; /* after exec, the next stream has the same pid */
    places_leave(&chrome->places);
    slices_free(&chrome->slices);
}

static void update_head(struct writer *writer)
{
    struct buffer head = {0};
    put_head(writer, &head);
    if (writer->journal[0] && !head.failed)
        output_patch(writer->output, 0, head.data, head.size);
    buffer_free(&head);
}

static void finish(struct writer *writer)
{
    struct chrome_writer *chrome = chrome_of(writer);
    while (chrome_arrows_put_next(&chrome->arrows, &chrome->text, writer->state.origin_ns))
        if (chrome->text.size >= SPILL_BYTES)
            spill(chrome, end_events(chrome), chrome->ended, false);
    writer->output->failed |= !chrome_arrows_check(&chrome->arrows, &writer->output->error);
    spill(chrome, end_events(chrome), chrome->ended, true);
    writer->names_journal = false;
    update_head(writer);
}

static struct writer *create(void)
{
    /* The reader takes the later of two equal spans of ours for the parent. */
    static const struct slice_writer slice_writer = {write_slice, NULL, .wants_inner_first = true};
    struct chrome_writer *chrome = calloc(1, sizeof *chrome);
    if (!chrome)
        return NULL;
    chrome->base.sink = (struct sink){.write = write_events, .end = end_stream};
    chrome->ended.from_ns = INT64_MAX;
    chrome->places.made_up = &chrome->base.state.next_number;
    slices_init(&chrome->slices, &slice_writer);
    return &chrome->base;
}

static void destroy(struct writer *writer)
{
    struct chrome_writer *chrome = chrome_of(writer);
    forget_names(chrome);
    places_free(&chrome->places);
    slices_free(&chrome->slices);
    chrome_arrows_free(&chrome->arrows);
    buffer_free(&chrome->label);
    free(chrome->names);
    buffer_free(&chrome->text);
    free(chrome);
}

const struct format chrome_format = {
    .extension = ".json",
    .create = create,
    .attach = attach,
    .commit = commit,
    .update_head = update_head,
    .finish = finish,
    .destroy = destroy,
    .find_journal = find_journal,
};
