/* Writes Chrome's JSON. Every append ends with a provisional tail that closes the document and
 * shows the spans still open, so the file is valid after each. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "format/chrome/chrome_events.h"
#include "format/writer.h"
#include "opscope/opscope.h"

enum {
    NEAR_LANES = 64,
    SPILL_BYTES = 256 * KIB,
    TAIL_RESERVE_BYTES = 384, /* what it takes to report a loss once the disk is full */
    FIRST_LANE_TID = 1 << 22, /* above any tid that Linux gives */
};

static const char journal_key[] = ",\"journal\":\"";

/* A made-up thread for spans that cannot nest on their own. */
struct lane {
    int64_t tid;
    int64_t busy_until_ns;
};

struct chrome_track {
    uint64_t uid; /* of the track that has this slot, once its name is in the file */
    struct lane *lanes;
    size_t lane_count;
    size_t lane_capacity;
    size_t next_far_lane;
    int64_t unfinished_tid;
};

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
    struct chrome_track *tracks;
    size_t track_capacity;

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
    int64_t pid = chrome->announced.pid;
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
    for (size_t i = 0; i < chrome->track_capacity; i++)
        chrome->tracks[i].uid = 0;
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

static void announce_process(struct chrome_writer *chrome, const struct stream *stream)
{
    const struct process *process = &stream->process;
    if (chrome->has_announced && chrome->announced.pid == process->pid &&
        strcmp(chrome->announced.name, process->name) == 0)
        return;
    chrome_put_process_name(&chrome->text, process);
    chrome->announced = *process;
    chrome->has_announced = true;
}

static void announce_thread(struct chrome_writer *chrome, const struct track *track)
{
    if (track->name && track->id < TRACK_FIRST_REPORTED_ID)
        chrome_put_thread_name(&chrome->text, chrome->announced.pid, track->tid, track->name);
}

static struct chrome_track *track_state(struct chrome_writer *chrome, const struct track *track)
{
    if (!ARRAY_RESERVE(chrome->tracks, chrome->track_capacity, track->slot + 1)) {
        chrome->text.failed = true;
        return NULL;
    }
    struct chrome_track *state = &chrome->tracks[track->slot];
    if (state->uid != track->uid) {
        state->uid = track->uid;
        state->lane_count = 0;
        state->unfinished_tid = 0;
        announce_thread(chrome, track);
    }
    return state;
}

static int64_t add_lane(struct chrome_writer *chrome, const struct track *track, const char *what)
{
    int64_t tid = FIRST_LANE_TID + (int64_t)(chrome->base.state.next_number++ % (1 << 30));
    struct buffer name = {0};
    buffer_put_text(&name, track->name ? track->name : "thread");
    if (what)
        buffer_printf(&name, " (%s)", what);
    chrome_put_thread_name(&chrome->text, chrome->announced.pid, tid, buffer_text(&name));
    buffer_free(&name);
    return tid;
}

static int64_t lane_for(struct chrome_writer *chrome, const struct track *track,
                        struct chrome_track *state, const struct event *span)
{
    size_t at = 0, near = MIN(state->lane_count, NEAR_LANES);
    while (at < near && state->lanes[at].busy_until_ns >= span->span.start_ns)
        at++;
    /* Searching them all would be quadratic. Of the rest, the one used longest ago is likeliest. */
    if (at == NEAR_LANES && at < state->lane_count) {
        at += state->next_far_lane % (state->lane_count - NEAR_LANES);
        if (state->lanes[at].busy_until_ns < span->span.start_ns)
            state->next_far_lane++;
        else
            at = state->lane_count;
    }
    if (at == state->lane_count) {
        bool is_track_itself = !at && track->id >= TRACK_FIRST_REPORTED_ID;
        int64_t tid = add_lane(chrome, track, is_track_itself ? NULL : "overlapping");
        if (!ARRAY_RESERVE(state->lanes, state->lane_capacity, at + 1))
            return tid;
        state->lanes[state->lane_count++].tid = tid;
    }
    state->lanes[at].busy_until_ns = span->time_ns;
    return state->lanes[at].tid;
}

static void forget_names(struct chrome_writer *chrome)
{
    for (size_t i = 0; i < chrome->name_capacity; i++)
        chrome_name_free(&chrome->names[i]);
}

static void write_span(struct chrome_writer *chrome, const struct name_table *names,
                       const struct chrome_place *place, const struct event *event)
{
    if (ARRAY_RESERVE(chrome->names, chrome->name_capacity, event->name + 1) &&
        (chrome->names[event->name].opening ||
         chrome_name_init(&chrome->names[event->name], &names->names[event->name])))
        chrome_put_span(&chrome->text, place, &chrome->names[event->name], names, event);
    else
        chrome->text.failed = true;
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct chrome_writer *chrome = CONTAINER_OF(sink, struct chrome_writer, base.sink);
    const struct name_table *names = stream->names;
    if (chrome->names_uid != names->uid)
        forget_names(chrome);
    chrome->names_uid = names->uid;
    chrome->base.is_dirty = true;
    announce_process(chrome, stream);

    bool is_new =
        track->slot >= chrome->track_capacity || chrome->tracks[track->slot].uid != track->uid;
    struct chrome_track *state = track_state(chrome, track);
    int64_t pid = stream->process.pid, origin_ns = chrome->base.state.origin_ns;
    struct chrome_place place = chrome_place(pid, track->tid, origin_ns);
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_BEGIN)
            continue;
        chrome->text_worth += event_worth(event);
        if (!state)
            continue;
        if (event->kind == EVENT_SPAN && !(event->flags & SPAN_DETACHED)) {
            write_span(chrome, names, &place, event);
        } else if (event->kind == EVENT_SPAN) {
            struct chrome_place lane =
                chrome_place(pid, lane_for(chrome, track, state, event), origin_ns);
            write_span(chrome, names, &lane, event);
        } else if (event->kind == EVENT_COUNTER) {
            chrome_put_counter(&chrome->text, &place, names, event);
        } else if (event->kind == EVENT_FLOW) {
            chrome_put_flow(&chrome->text, &place, &names->names[event->name], event);
        } else if (event->kind == EVENT_INSTANT) {
            chrome_put_instant(&chrome->text, &place, &names->names[event->name], event);
        } else if (event->kind == EVENT_GAP) {
            chrome_put_gap(&chrome->text, &place, event->gap.start_ns, event->time_ns,
                           event->gap.dropped);
        } else if (event->kind == EVENT_TRACK && !is_new) {
            announce_thread(chrome, track);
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
    announce_process(chrome, stream);
    for (size_t slot = 0; slot < stream->track_count; slot++) {
        const struct track *track = stream->tracks[slot];
        struct chrome_track *state = track && track->open_count ? track_state(chrome, track) : NULL;
        for (size_t i = 0; state && !state->unfinished_tid && i < track->open_count; i++)
            if (track->open[i].state == OPEN_DETACHED)
                state->unfinished_tid = add_lane(chrome, track, "overlapping, unfinished");
    }
}

/* They all last to the end, so one lane holds a track's detached ones, nested. */
static void put_unfinished(struct chrome_writer *chrome, const struct stream *stream)
{
    for (size_t slot = 0; !chrome->text.failed && slot < stream->track_count; slot++) {
        const struct track *track = stream->tracks[slot];
        for (size_t i = 0; track && i < track->open_count; i++) {
            const struct open_span *span = &track->open[i];
            if (span->state == OPEN_ENDED)
                continue;
            int64_t tid =
                span->state == OPEN_NESTED ? track->tid : chrome->tracks[slot].unfinished_tid;
            /* Perfetto may read a time 1 ns short, which must not put a child outside. */
            int64_t until_ns = stream->to_ns - 2 * (int64_t)i;
            struct chrome_place place =
                chrome_place(stream->process.pid, tid, chrome->base.state.origin_ns);
            chrome_put_unfinished(&chrome->text, &place, stream, track, span, until_ns);
        }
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
    commit(writer, stream, false);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct chrome_writer *chrome = CONTAINER_OF(sink, struct chrome_writer, base.sink);
    if (stream->process.pid || stream->open_count)
        announce_unfinished(chrome, stream);
    put_unfinished(chrome, stream);
    chrome->ended = add_stream(chrome->ended, stream);
    chrome->has_announced = false; /* after exec, the next stream has the same pid */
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
    spill(chrome, end_events(chrome), chrome->ended, true);
    writer->names_journal = false;
    update_head(writer);
}

static struct writer *create(void)
{
    struct chrome_writer *chrome = calloc(1, sizeof *chrome);
    if (!chrome)
        return NULL;
    chrome->base.sink = (struct sink){.write = write_events, .end = end_stream};
    chrome->ended.from_ns = INT64_MAX;
    return &chrome->base;
}

static void destroy(struct writer *writer)
{
    struct chrome_writer *chrome = chrome_of(writer);
    forget_names(chrome);
    for (size_t i = 0; i < chrome->track_capacity; i++)
        free(chrome->tracks[i].lanes);
    free(chrome->tracks);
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
