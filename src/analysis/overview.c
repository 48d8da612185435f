#include "analysis/overview.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/heap.h"

enum { IGNORED = OVERVIEW_MAX_TRACKS };

/* Where one of the stream's tracks is in `tracks`. */
struct overview_slot {
    uint64_t track_uid;
    uint32_t place;
    bool is_used;
};

/* ---- Tracks ---- */

static struct overview_slot *known_slot(const struct overview *overview, const struct track *track)
{
    struct overview_slot *slot =
        track->slot < overview->slot_capacity ? &overview->slots[track->slot] : NULL;
    return slot && slot->is_used && slot->track_uid == track->uid ? slot : NULL;
}

static void take_name(struct overview_track *kept, const struct track *track)
{
    const char *name = track->name ? track->name : "";
    text_copy(kept->name, sizeof kept->name, (struct text){name, strnlen(name, sizeof kept->name)});
}

static uint32_t add_track(struct overview *overview, const struct track *track)
{
    overview->stream_has_spans = true;
    if (overview->track_count == OVERVIEW_MAX_TRACKS) {
        overview->ignored_tracks++;
        return IGNORED;
    }
    struct overview_track *kept = calloc(1, sizeof *kept);
    overview->out_of_memory |= !kept;
    if (!kept)
        return IGNORED;
    kept->tid = track->tid;
    take_name(kept, track);
    overview->tracks[overview->track_count] = kept;
    return (uint32_t)overview->track_count++;
}

static uint32_t place_of(struct overview *overview, const struct track *track)
{
    const struct overview_slot *slot = known_slot(overview, track);
    if (slot)
        return slot->place;
    if (!ARRAY_RESERVE(overview->slots, overview->slot_capacity, track->slot + 1)) {
        overview->out_of_memory = true;
        return IGNORED;
    }
    uint32_t place = add_track(overview, track);
    overview->slots[track->slot] = (struct overview_slot){track->uid, place, true};
    return place;
}

/* ---- The longest spans ---- */

static bool is_shorter(struct overview_span a, struct overview_span b)
{
    return a.duration_ns < b.duration_ns;
}

static void offer_span(struct overview *overview, struct overview_span span)
{
    span.number = overview->offered_count++;
    overview->from_ns = MIN(overview->from_ns, span.start_ns);
    overview->to_ns = MAX(overview->to_ns, span.start_ns + span.duration_ns);
    if (overview->span_count == OVERVIEW_MAX_SPANS) {
        int64_t shortest_ns = overview->spans[0].duration_ns;
        int64_t omitted_ns = MIN(shortest_ns, span.duration_ns);
        overview->longest_omitted_ns = MAX(overview->longest_omitted_ns, omitted_ns);
        if (span.duration_ns > shortest_ns)
            HEAP_REPLACE_FIRST(overview->spans, overview->span_count, span, is_shorter);
    } else if (ARRAY_RESERVE(overview->spans, overview->span_capacity, overview->span_count + 1)) {
        HEAP_ADD(overview->spans, overview->span_count++, span, is_shorter);
    } else {
        overview->out_of_memory = true;
    }
}

/* ---- Busy time ---- */

static bool is_work(enum span_kind kind)
{
    return kind != KIND_ANNOTATION && kind != KIND_DEVICE_NOTE && !kind_is_period(kind);
}

static void add_busy(struct overview_track *track, int64_t from_ns, int64_t to_ns)
{
    from_ns = MAX(from_ns, 0);
    if (from_ns >= to_ns)
        return;
    saturating_add(&track->busy_ns, to_ns - from_ns);
    activity_add(&track->activity, from_ns, to_ns);
}

static void take_work(struct overview_track *track, const struct event *event)
{
    int64_t counted_ns = track->counted_until_ns;
    if (event->kind == EVENT_SPAN && event->flags & SPAN_REPORTED) {
        /* These come in any order, so only an overlap with the latest can be seen. */
        bool is_latest = event->time_ns >= counted_ns;
        add_busy(track, MAX(event->span.start_ns, is_latest ? counted_ns : 0), event->time_ns);
    } else {
        if (track->open_count)
            add_busy(track, counted_ns, event->time_ns);
        if (event->kind == EVENT_BEGIN)
            track->open_count++;
        else if (track->open_count)
            track->open_count--;
    }
    track->counted_until_ns = MAX(counted_ns, event->time_ns);
}

/* ---- The sink ---- */

static void take_span_event(struct overview *overview, const struct stream *stream,
                            const struct track *track, const struct event *event)
{
    struct span_name name = span_name_of(overview->names, stream->names, event->name);
    uint32_t place = name.row && name.kind != KIND_SUMMARY ? place_of(overview, track) : IGNORED;
    if (place == IGNORED)
        return;
    struct overview_track *kept = overview->tracks[place];
    if (is_work(name.kind))
        take_work(kept, event);
    if (event->kind != EVENT_SPAN)
        return;
    kept->span_count++;
    kept->is_device |= kind_is_device_work(name.kind) || name.kind == KIND_DEVICE_NOTE;
    kept->has_steps |= name.kind == KIND_STEP;
    int64_t start_ns = MAX(event->span.start_ns, 0);
    offer_span(overview, (struct overview_span){start_ns, MAX(event->time_ns, start_ns) - start_ns,
                                                name.row, place, .is_unfinished = false});
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct overview *overview = CONTAINER_OF(sink, struct overview, sink);
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_BEGIN || event->kind == EVENT_SPAN ||
            event->kind == EVENT_ABANDON) {
            take_span_event(overview, stream, track, event);
        } else if (event->kind == EVENT_TRACK) {
            const struct overview_slot *slot = known_slot(overview, track);
            if (slot && slot->place != IGNORED)
                take_name(overview->tracks[slot->place], track);
        }
    }
}

static void take_unfinished(struct overview *overview, const struct stream *stream,
                            const struct track *track)
{
    const struct overview_slot *slot = known_slot(overview, track);
    for (size_t i = track->open_count; slot && slot->place != IGNORED && i-- > 0;) {
        const struct open_span *open = &track->open[i];
        const struct stats_row *row = span_name_of(overview->names, stream->names, open->name).row;
        int64_t start_ns = MAX(open->start_ns, 0);
        if (row && open->state != OPEN_ENDED)
            offer_span(overview,
                       (struct overview_span){start_ns, MAX(stream->to_ns, start_ns) - start_ns,
                                              row, slot->place, .is_unfinished = true});
    }
}

/* An earlier stream's place, if one of the two is the other's guest, or else a new one. */
static size_t process_place(const struct overview *overview, const struct process *process)
{
    char host[OVERVIEW_LABEL_BYTES];
    text_copy(host, sizeof host, text_of(process->host));
    for (size_t i = 0; i < overview->stream_first_track; i++) {
        const struct overview_track *track = overview->tracks[i];
        if ((track->is_guest || process->is_guest) && track->pid == process->pid &&
            strcmp(track->host, host) == 0)
            return track->process;
    }
    return overview->stream_count;
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct overview *overview = CONTAINER_OF(sink, struct overview, sink);
    for (size_t i = 0; i < stream->track_count; i++)
        if (stream->tracks[i])
            take_unfinished(overview, stream, stream->tracks[i]);
    size_t place = process_place(overview, &stream->process);
    bool is_new = overview->stream_has_spans && place == overview->stream_count;
    bool is_device = overview->stream_first_track < overview->track_count;
    for (; overview->stream_first_track < overview->track_count; overview->stream_first_track++) {
        struct overview_track *kept = overview->tracks[overview->stream_first_track];
        text_copy(kept->process_name, sizeof kept->process_name, text_of(stream->process.name));
        text_copy(kept->host, sizeof kept->host, text_of(stream->process.host));
        kept->pid = stream->process.pid;
        kept->rank = stream->process.rank;
        kept->process = place;
        kept->is_guest = stream->process.is_guest;
        is_device &= kept->is_device;
    }
    overview->stream_count += is_new;
    overview->process_count += is_new && !is_device;
    overview->stream_has_spans = false;
}

void overview_init(struct overview *overview, struct span_names *names)
{
    *overview =
        (struct overview){.sink = {.write = write_events, .end = end_stream, .ignores_args = true},
                          .names = names,
                          .from_ns = INT64_MAX,
                          .longest_omitted_ns = -1};
}

void overview_free(struct overview *overview)
{
    for (size_t i = 0; i < overview->track_count; i++)
        free(overview->tracks[i]);
    free(overview->spans);
    free(overview->slots);
}
