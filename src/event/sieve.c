#include "event/sieve.h"

#include <stdlib.h>

#include "base/array.h"

enum { MAX_WAITING = 1024 };

enum verdict { UNASKED, KEPT, LEFT_OUT };

/* A begin waits until its span is known to be long enough, and what follows it waits behind it. */
struct waiting {
    struct event event; /* a marker owns its arguments */
    struct allocation allocation;
    uint64_t owner_id; /* the span that a point of an arrow is in */
    bool is_cancelled;
};

struct sieve_track {
    enum verdict verdict;
    struct waiting *queue; /* a ring of MAX_WAITING, or NULL */
    uint64_t head;
    uint64_t tail;
};

struct sieved_span {
    struct stacked_span stacked;
    uint64_t place_plus_one; /* of its begin in the queue */
};

/* One batch's surroundings. */
struct passage {
    struct sieve *sieve;
    const struct track *track;
    struct track *twin;
    struct sieve_track *state;
};

static void note_no_memory(struct sieve *sieve)
{
    sieve->relay.out->out_of_memory = sieve->relay.out->damaged = true;
}

static bool keeps_name(struct sieve *sieve, uint32_t name)
{
    if (!sieve->rules.keeps_name)
        return true;
    if (!ARRAY_RESERVE(sieve->name_verdicts, sieve->name_capacity, (size_t)name + 1)) {
        note_no_memory(sieve);
        return false;
    }
    if (sieve->name_verdicts[name] == UNASKED) {
        const struct name *text = &sieve->relay.out->names->names[name];
        sieve->name_verdicts[name] =
            sieve->rules.keeps_name(sieve->rules.context, text) ? KEPT : LEFT_OUT;
    }
    return sieve->name_verdicts[name] == KEPT;
}

/* ---- Waiting ---- */

static void pass_moment(struct passage at, const struct event *event, uint64_t owner_id)
{
    if (event->kind != EVENT_FLOW ||
        (at.twin->open_count && at.twin->open[at.twin->open_count - 1].key == owner_id))
        relay_moment(&at.sieve->relay, at.twin, event);
}

static void drop_first(struct sieve_track *state)
{
    const struct event *first = &state->queue[state->head++ % MAX_WAITING].event;
    if (first->kind == EVENT_INSTANT)
        args_free(first->instant_args);
}

static void forget_track(struct sieve_track *state)
{
    while (state->head < state->tail)
        drop_first(state);
    free(state->queue);
    *state = (struct sieve_track){0};
}

static void pass_first(struct passage at)
{
    const struct waiting *first = &at.state->queue[at.state->head % MAX_WAITING];
    if (!first->is_cancelled)
        pass_moment(at, &first->event, first->owner_id);
    drop_first(at.state);
}

/* What is open on the track has lasted until `now_ns`. */
static void pass_settled(struct passage at, int64_t now_ns)
{
    while (at.state->head < at.state->tail) {
        const struct waiting *first = &at.state->queue[at.state->head % MAX_WAITING];
        if (first->event.kind == EVENT_BEGIN && !first->is_cancelled &&
            now_ns - first->event.time_ns < at.sieve->rules.min_duration_ns)
            return;
        pass_first(at);
    }
}

/* A begin that a full queue lets go is taken back if its span turns out short. */
static bool wait_in_turn(struct passage at, const struct event *event, uint64_t owner_id)
{
    struct sieve_track *state = at.state;
    if (!at.sieve->rules.min_duration_ns ||
        (event->kind != EVENT_BEGIN && state->head == state->tail) ||
        (!state->queue && !(state->queue = calloc(MAX_WAITING, sizeof *state->queue))))
        return false;
    if (state->tail - state->head == MAX_WAITING)
        pass_first(at);
    struct waiting *last = &state->queue[state->tail++ % MAX_WAITING];
    *last = (struct waiting){.event = *event, .owner_id = owner_id};
    if (event->kind == EVENT_COUNTER && event->allocation) {
        last->allocation = *event->allocation;
        last->event.allocation = &last->allocation;
    } else if (event->kind == EVENT_INSTANT) {
        last->event.instant_args = relay_marker_args(&at.sieve->relay, event);
    }
    return true;
}

static void take_back(struct passage at, uint64_t id, uint64_t place_plus_one)
{
    if (place_plus_one <= at.state->head)
        stream_abandon(at.sieve->relay.out, at.twin, id);
    else if (place_plus_one == at.state->tail)
        at.state->tail--;
    else
        at.state->queue[(place_plus_one - 1) % MAX_WAITING].is_cancelled = true;
}

/* ---- Events ---- */

static void take_begin(struct passage at, const struct event *begin)
{
    pass_settled(at, begin->time_ns);
    struct sieved_span *span = span_stacks_push(&at.sieve->open, at.track, begin);
    if (!span)
        note_no_memory(at.sieve);
    if (!span || !keeps_name(at.sieve, begin->name))
        return;
    if (wait_in_turn(at, begin, 0))
        span->place_plus_one = at.state->tail;
    else
        pass_moment(at, begin, 0);
}

static void take_end(struct passage at, const struct event *end)
{
    struct sieve *sieve = at.sieve;
    bool is_kept = end->kind == EVENT_SPAN && keeps_name(sieve, end->name) &&
                   end->time_ns - end->span.start_ns >= sieve->rules.min_duration_ns;
    struct sieved_span *span = span_stacks_find(&sieve->open, at.track, end);
    if (span) {
        if (!is_kept)
            take_back(at, end->span.id, span->place_plus_one);
        span_stacks_remove(&sieve->open, at.track, span);
        pass_settled(at, end->kind == EVENT_SPAN ? end->time_ns : 0);
    }
    if (is_kept)
        relay_span(&sieve->relay, at.twin, end, end->span.start_ns, end->time_ns)->span.self_ns =
            end->span.self_ns;
}

static void take_point(struct passage at, const struct event *point)
{
    const struct stacked_span *owner = span_stacks_top(&at.sieve->open, at.track);
    uint64_t owner_id = owner ? owner->id : UINT64_MAX;
    if ((point->kind == EVENT_FLOW || keeps_name(at.sieve, point->name)) &&
        !wait_in_turn(at, point, owner_id))
        pass_moment(at, point, owner_id);
}

static struct sieve_track *state_of(struct sieve *sieve, const struct stream *in,
                                    const struct track *track)
{
    if (!ARRAY_RESERVE(sieve->tracks, sieve->track_capacity, track->slot + 1)) {
        note_no_memory(sieve);
        return NULL;
    }
    struct sieve_track *state = &sieve->tracks[track->slot];
    const struct sieve_rules *rules = &sieve->rules;
    if (state->verdict == UNASKED)
        state->verdict = !rules->keeps_track ||
                                 rules->keeps_track(rules->context, sieve->stream_number, in, track)
                             ? KEPT
                             : LEFT_OUT;
    return state;
}

static void write_events(struct sink *sink, const struct stream *in, const struct track *track,
                         const struct event *events, size_t count)
{
    struct sieve *sieve = CONTAINER_OF(sink, struct sieve, sink);
    struct relay *relay = &sieve->relay;
    struct sieve_track *state = relay_follow_stream(relay, in) ? state_of(sieve, in, track) : NULL;
    if (!state)
        return;
    struct track *twin = state->verdict == KEPT ? relay_follow_track(relay, in, track) : NULL;
    struct passage at = {sieve, track, twin, state};
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_GAP) {
            stream_gap(relay->out, event->gap.start_ns, event->time_ns, event->gap.dropped);
        } else if (event->kind == EVENT_TRACK_END) {
            if (twin)
                pass_settled(at, INT64_MAX);
            relay_end_track(relay, track);
            forget_track(state);
            return;
        } else if (!twin || event->kind == EVENT_TRACK) {
            continue;
        } else if (event->kind == EVENT_BEGIN) {
            take_begin(at, event);
        } else if (event->kind == EVENT_SPAN || event->kind == EVENT_ABANDON) {
            take_end(at, event);
        } else {
            take_point(at, event);
        }
    }
}

/* There is no telling how long an unfinished span is, so it is kept. */
static void end_stream(struct sink *sink, const struct stream *in)
{
    struct sieve *sieve = CONTAINER_OF(sink, struct sieve, sink);
    struct relay *relay = &sieve->relay;
    if (!relay_follow_stream(relay, in))
        return;
    for (size_t slot = 0; slot < MIN(sieve->track_capacity, relay->twin_capacity); slot++)
        if (relay->twins[slot])
            pass_settled((struct passage){sieve, NULL, relay->twins[slot], &sieve->tracks[slot]},
                         INT64_MAX);
    relay_end_stream(relay, in);
    sieve_free(sieve);
    sieve->stream_number++;
}

void sieve_init(struct sieve *sieve, struct sieve_rules rules, struct sink *next)
{
    *sieve = (struct sieve){
        .sink = {.write = write_events, .end = end_stream, .ignores_args = next->ignores_args},
        .relay.next = next,
        .rules = rules,
        .open.entry_size = sizeof(struct sieved_span)};
}

void sieve_free(struct sieve *sieve)
{
    relay_free(&sieve->relay);
    span_stacks_free(&sieve->open);
    for (size_t i = 0; i < sieve->track_capacity; i++)
        forget_track(&sieve->tracks[i]);
    free(sieve->tracks);
    free(sieve->name_verdicts);
    sieve->tracks = NULL;
    sieve->name_verdicts = NULL;
    sieve->track_capacity = sieve->name_capacity = 0;
}
