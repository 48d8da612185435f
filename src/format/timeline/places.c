#include "format/timeline/places.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"

enum {
    NEAR_LANES = 64,
    MOST_SHARING_A_PID = 1024,
    FIRST_MADE_UP = 1 << 22, /* above any pid or tid that Linux gives */
    MADE_UP_RANGE = 1 << 30,
};

/* One stream. Those that share a pid are linked from the first, whose place stands for them all. */
struct placed_process {
    int64_t pid;
    uint64_t host; /* a hash, or 0 if it names none */
    int64_t rank;  /* -1 if it has none */
    bool is_guest;
    int64_t from_ns;
    int64_t until_ns;
    uint32_t next; /* 1 + a place, or 0 */
};

int64_t places_make_up(struct places *places)
{
    return FIRST_MADE_UP + (int64_t)((*places->made_up)++ % MADE_UP_RANGE);
}

static bool is_real(int64_t number)
{
    return number > 0 && number < FIRST_MADE_UP;
}

/* After an exec, or in another file of one process, a stream rightly has an earlier one's pid, so
 * long as they do not overlap. A guest, whose tids are not real, has it at any time. They come in
 * any order. Returns until when it may have it. */
static int64_t may_share_until(const struct places *places, uint32_t holder,
                               const struct placed_process *image)
{
    int64_t until_ns = INT64_MAX;
    for (int count = 0; holder; holder = places->processes[holder - 1].next) {
        const struct placed_process *other = &places->processes[holder - 1];
        bool has_guest = other->is_guest || image->is_guest;
        if (other->pid != image->pid || !image->host || other->host != image->host ||
            (!has_guest && other->rank != image->rank) || ++count >= MOST_SHARING_A_PID)
            return INT64_MIN;
        if (!has_guest && other->until_ns > image->from_ns)
            until_ns = MIN(until_ns, other->from_ns);
    }
    return until_ns;
}

static bool place_process(struct places *places, const struct process *process, int64_t from_ns,
                          int64_t until_ns)
{
    /* The kernel backs only the pages that are touched. */
    if ((!places->holders && !(places->holders = calloc(FIRST_MADE_UP, sizeof *places->holders))) ||
        !ARRAY_RESERVE(places->processes, places->process_capacity, places->process_count + 1))
        return false;
    struct placed_process image = {
        .pid = process->pid,
        .host = process->host[0] ? hash_text(0, text_of(process->host)) | 1 : 0,
        .rank = process->rank.is_known ? (int64_t)process->rank.number : -1,
        .is_guest = process->is_guest,
        .from_ns = from_ns,
        .until_ns = until_ns};
    uint32_t own = (uint32_t)++places->process_count;
    uint32_t holder = is_real(process->pid) ? places->holders[process->pid] : 0;
    places->pid_until_ns = may_share_until(places, holder, &image);
    if (holder && until_ns <= places->pid_until_ns) {
        places->holder = holder;
        image.next = places->processes[holder - 1].next;
        places->processes[holder - 1].next = own;
    } else {
        places->holder = own;
        places->pid_until_ns = INT64_MAX;
        if (is_real(process->pid) && !holder)
            places->holders[process->pid] = own;
        else
            image.pid = places_make_up(places);
    }
    places->processes[own - 1] = image;
    places->pid = image.pid;
    return true;
}

/* It goes by the events, as a stream's interval may be that of its whole file. */
bool places_enter(struct places *places, const struct stream *stream, const struct event *events,
                  size_t count)
{
    if (places->is_recording) {
        places->pid = stream->process.pid;
        return places->has_process = true;
    }
    int64_t from_ns = INT64_MAX, until_ns = !count && stream->open_count ? stream->to_ns : 0;
    for (size_t i = 0; i < count && from_ns == INT64_MAX; i++)
        from_ns = events[i].time_ns ? events[i].time_ns : INT64_MAX;
    for (size_t i = count; i > 0 && !until_ns; i--)
        until_ns = events[i - 1].time_ns;
    if (from_ns == INT64_MAX) {
        from_ns = MIN(stream->from_ns, stream->to_ns);
        until_ns = places->has_process ? until_ns : MAX(until_ns, from_ns);
    }
    if (!places->has_process || until_ns > places->pid_until_ns) {
        if (places->has_process)
            places_forget_tracks(places);
        places->has_process = place_process(places, &stream->process, from_ns, until_ns);
    }
    if (places->has_process) {
        struct placed_process *image = &places->processes[places->process_count - 1];
        image->until_ns = MAX(image->until_ns, until_ns);
    }
    return places->has_process;
}

void places_leave(struct places *places)
{
    places->has_process = false;
}

bool places_is_shown(const struct places *places, const struct stream *stream)
{
    return places->has_process || stream->open_count ||
           (stream->process.pid && stream->from_ns <= stream->to_ns);
}

static bool is_thread(const struct track *track)
{
    return track->id && track->id < TRACK_FIRST_REPORTED_ID;
}

static int64_t choose_tid(struct places *places, const struct track *track)
{
    if (!is_thread(track))
        return places->pid;
    if (places->is_recording)
        return track->tid;
    if (!is_real(track->tid))
        return places_make_up(places);
    uint32_t *holder = &places->holders[track->tid];
    if (!*holder)
        *holder = places->holder;
    return *holder == places->holder ? track->tid : places_make_up(places);
}

struct track_place *places_track(struct places *places, const struct track *track, bool *is_new)
{
    if (!places->has_process ||
        !ARRAY_RESERVE(places->tracks, places->track_capacity, track->slot + 1))
        return NULL;
    struct track_place *place = &places->tracks[track->slot];
    if (is_new)
        *is_new = place->uid != track->uid;
    if (place->uid != track->uid) {
        place->uid = track->uid;
        place->tid = choose_tid(places, track);
        place->lane_count = 0;
        place->unfinished_tid = 0;
        place->follows_child = false;
    }
    return place;
}

int64_t places_lane(struct places *places, struct track_place *place, const struct event *span,
                    bool *is_new)
{
    size_t at = 0, near = MIN(place->lane_count, NEAR_LANES);
    while (at < near && place->lanes[at].busy_until_ns >= span->span.start_ns)
        at++;
    /* Searching them all would be quadratic. Of the rest, the one used longest ago is likeliest. */
    if (at == NEAR_LANES && at < place->lane_count) {
        at += place->next_far_lane % (place->lane_count - NEAR_LANES);
        if (place->lanes[at].busy_until_ns < span->span.start_ns)
            place->next_far_lane++;
        else
            at = place->lane_count;
    }
    if (is_new)
        *is_new = at == place->lane_count;
    if (at == place->lane_count) {
        int64_t tid = places_make_up(places);
        if (!ARRAY_RESERVE(place->lanes, place->lane_capacity, at + 1))
            return tid;
        place->lanes[place->lane_count++].tid = tid;
    }
    place->lanes[at].busy_until_ns = span->time_ns;
    return place->lanes[at].tid;
}

void places_forget_tracks(struct places *places)
{
    for (size_t i = 0; i < places->track_capacity; i++)
        places->tracks[i].uid = 0;
}

void places_free(struct places *places)
{
    for (size_t i = 0; i < places->track_capacity; i++)
        free(places->tracks[i].lanes);
    free(places->tracks);
    free(places->holders);
    free(places->processes);
}

/* ---- Names ---- */

const char *places_process_name(const struct places *places, const struct process *process,
                                struct buffer *name)
{
    buffer_clear(name);
    if (process->rank.is_known)
        buffer_printf(name, "rank %" PRIu32 ": ", process->rank.number);
    if (strncmp(process->name, buffer_text(name), name->size) == 0) /* it was converted before */
        buffer_clear(name);
    buffer_put_text(name, process->name[0] ? process->name : "process");
    /* A number that was made up before, or is a hash, would tell the user nothing. */
    if (places->pid != process->pid && is_real(process->pid))
        buffer_printf(name, " (pid %" PRId64 "%s%s)", process->pid, process->host[0] ? " on " : "",
                      process->host);
    else if (places->pid != process->pid && !process->name[0])
        buffer_printf(name, " %" PRId64, process->pid);
    return buffer_text(name);
}

const char *places_thread_name(const struct track_place *place, const struct track *track,
                               struct buffer *name)
{
    buffer_clear(name);
    if (is_thread(track) && track->name)
        buffer_put_text(name, track->name);
    else if (is_thread(track) && place->tid != track->tid)
        buffer_printf(name, "thread %" PRId64, track->tid);
    return buffer_text(name);
}

const char *places_lane_name(const struct track_place *place, const struct track *track,
                             int64_t tid, struct buffer *name)
{
    buffer_clear(name);
    buffer_put_text(name, track->name ? track->name : "thread");
    bool is_track_itself =
        track->id >= TRACK_FIRST_REPORTED_ID && place->lane_count && tid == place->lanes[0].tid;
    if (!is_track_itself)
        buffer_put_text(name, tid == place->unfinished_tid ? " (overlapping, unfinished)"
                                                           : " (overlapping)");
    return buffer_text(name);
}
