#include "analysis/ranks/work.h"

#include <stdlib.h>

#include "analysis/ranks/progress.h"
#include "analysis/saturate.h"
#include "base/array.h"

enum {
    SORTED_IN_MEMORY = 16 * MIB,
    TRACK_BITS = 28,
    LEAST_PART = 64, /* a name with less than this part of a stretch's activity is left out */

    /* Past these, the oldest are forgotten, so that no file takes quadratic time. */
    MAX_UNDER_WAY = 64,
    MAX_CARRIED = 256,
};

struct piece {
    uint64_t owner; /* these two are the key */
    uint64_t order; /* twice its start, and one more unless it is PIECE_BLOCKED */
    int64_t to_ns;
    uint32_t name;
    uint32_t track : TRACK_BITS;
    uint32_t kind : 32 - TRACK_BITS;
};

void work_add(struct work_owner *owner, enum piece_kind kind, uint32_t track, uint32_t name,
              struct window time)
{
    struct work *work = owner->work;
    if (time.from_ns >= time.to_ns || work->out_of_memory)
        return;
    if (!work->pieces &&
        !(work->pieces = sorter_create(sizeof(struct piece), 2, SORTED_IN_MEMORY))) {
        work->out_of_memory = true;
        return;
    }
    struct piece piece = {owner->number, 2 * (uint64_t)time.from_ns + (kind != PIECE_BLOCKED),
                          time.to_ns,    name,
                          track,         kind};
    owner->track_count = MAX(owner->track_count, (uint32_t)piece.track + 1);
    owner->has_device |= kind == PIECE_DEVICE;
    sorter_add(work->pieces, &piece);
}

/* NULL when the owner has no more. Those of earlier owners are passed over. */
static const struct piece *take_piece(const struct work_owner *owner)
{
    struct work *work = owner->work;
    while (work->pieces && (work->next || (work->next = sorter_next(work->pieces)))) {
        const struct piece *piece = work->next;
        if (piece->owner > owner->number)
            break;
        work->next = NULL;
        if (piece->owner == owner->number)
            return piece;
    }
    return NULL;
}

void work_free(struct work *work)
{
    if (work->pieces)
        sorter_destroy(work->pieces);
    *work = (struct work){0};
}

/* Time in which some collective was under way. */
struct talk {
    struct window time;
    int64_t before_ns; /* the sum of those before it */
};

struct activity {
    struct window time;
    uint32_t name;
    bool is_compute; /* if not, it does not count while the rank communicates */
};

struct sweep {
    const struct rank_set *set;
    struct rank_process *process;
    struct window period;
    bool has_device;
    uint32_t no_span;
    struct talk *talks;
    size_t talk_count;
    int64_t *blocked_until_ns; /* by track */
    int64_t computed_until_ns;
    int64_t covered_until_ns;
    struct window blocked; /* the latest calls that blocked, with next to nothing between them */

    struct collective *under_way[MAX_UNDER_WAY];
    size_t under_way_count;
    size_t next_to_enter;

    size_t stretch;    /* the collective that ends it */
    int64_t *spent_ns; /* in that stretch, by name */
    uint32_t *spenders;
    size_t spender_count;
    struct activity carried[MAX_CARRIED]; /* what goes on past it */
    size_t carried_count;
};

static struct window clipped(struct window time, struct window limits)
{
    int64_t from_ns = MAX(time.from_ns, limits.from_ns), to_ns = MIN(time.to_ns, limits.to_ns);
    return (struct window){from_ns, MAX(from_ns, to_ns)};
}

static int64_t length_of(struct window time)
{
    return time.to_ns - time.from_ns;
}

/* ---- Communication ---- */

static void find_talks(struct sweep *sweep)
{
    const struct rank_process *process = sweep->process;
    struct talk *last = NULL;
    for (size_t i = 0; i < process->collective_count; i++) {
        const struct collective *each = &process->collectives[i];
        if (last && each->enter_ns <= last->time.to_ns) {
            last->time.to_ns = MAX(last->time.to_ns, each->exit_ns);
            continue;
        }
        int64_t before_ns = last ? last->before_ns + length_of(last->time) : 0;
        last = &sweep->talks[sweep->talk_count++];
        *last = (struct talk){{each->enter_ns, each->exit_ns}, before_ns};
    }
}

static int64_t talked_before(const struct sweep *sweep, int64_t time_ns)
{
    size_t low = 0, high = sweep->talk_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sweep->talks[middle].time.from_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return 0;
    const struct talk *talk = &sweep->talks[low - 1];
    return talk->before_ns + (MIN(time_ns, talk->time.to_ns) - talk->time.from_ns);
}

static int64_t talked_in(const struct sweep *sweep, struct window time)
{
    return talked_before(sweep, time.to_ns) - talked_before(sweep, time.from_ns);
}

/* ---- Idleness ---- */

static void offer_to(struct collective *collective, struct window idle)
{
    idle = clipped(idle, (struct window){collective->enter_ns, collective->exit_ns});
    if (length_of(idle) > length_of(collective->idle))
        collective->idle = idle;
}

static void offer_idleness(struct sweep *sweep, struct window idle)
{
    struct rank_process *process = sweep->process;
    size_t kept = 0;
    for (size_t i = 0; i < sweep->under_way_count; i++) {
        offer_to(sweep->under_way[i], idle);
        if (sweep->under_way[i]->exit_ns > sweep->computed_until_ns)
            sweep->under_way[kept++] = sweep->under_way[i];
    }
    for (; sweep->next_to_enter < process->collective_count; sweep->next_to_enter++) {
        struct collective *next = &process->collectives[sweep->next_to_enter];
        if (next->enter_ns >= idle.to_ns)
            break;
        if (next->flags & COLLECTIVE_BLOCKS)
            continue;
        offer_to(next, idle);
        if (kept == MAX_UNDER_WAY)
            memmove(sweep->under_way, sweep->under_way + 1, --kept * sizeof(struct collective *));
        sweep->under_way[kept++] = next;
    }
    sweep->under_way_count = kept;
}

/* A request's rank is idle in the calls that complete it. Elsewhere it may be at untraced work. */
static void offer_blocked_time(struct sweep *sweep, struct window time)
{
    struct window *blocked = &sweep->blocked;
    if (time.from_ns - blocked->to_ns > length_of(*blocked) / LEAST_PART)
        blocked->from_ns = time.from_ns;
    blocked->to_ns = MAX(blocked->to_ns, time.to_ns);
    offer_idleness(sweep, time);
    size_t kept = 0;
    for (size_t i = 0; i < sweep->under_way_count; i++) {
        struct collective *each = sweep->under_way[i];
        if (each->exit_ns >= time.from_ns && each->exit_ns <= time.to_ns &&
            collective_needs_attention(sweep->set, each))
            each->idle = clipped(*blocked, (struct window){each->enter_ns, each->exit_ns});
        else
            sweep->under_way[kept++] = each;
    }
    sweep->under_way_count = kept;
}

static void add_compute(struct sweep *sweep, struct window time)
{
    if (time.from_ns > sweep->computed_until_ns)
        offer_idleness(sweep, (struct window){sweep->computed_until_ns, time.from_ns});
    struct window fresh =
        clipped(clipped(time, sweep->period), (struct window){sweep->computed_until_ns, INT64_MAX});
    sweep->process->shares.compute_ns += length_of(fresh);
    sweep->process->shares.overlap_ns += talked_in(sweep, fresh);
    sweep->computed_until_ns = MAX(sweep->computed_until_ns, time.to_ns);
}

/* ---- Stretches ---- */

static void spend(struct sweep *sweep, struct activity activity)
{
    if (sweep->stretch == sweep->process->collective_count)
        return;
    int64_t end_ns = sweep->process->collectives[sweep->stretch].enter_ns;
    struct window part = clipped(activity.time, (struct window){0, end_ns});
    int64_t ns = length_of(part) - (activity.is_compute ? 0 : talked_in(sweep, part));
    if (ns && !sweep->spent_ns[activity.name])
        sweep->spenders[sweep->spender_count++] = activity.name;
    saturating_add(&sweep->spent_ns[activity.name], ns);
    activity.time.from_ns = part.to_ns;
    if (activity.time.to_ns > end_ns && sweep->carried_count < MAX_CARRIED)
        sweep->carried[sweep->carried_count++] = activity;
}

static void close_stretch(struct sweep *sweep)
{
    struct buffer *out = &sweep->process->activities;
    int64_t total_ns = 0;
    for (size_t i = 0; i < sweep->spender_count; i++)
        saturating_add(&total_ns, sweep->spent_ns[sweep->spenders[i]]);
    out->failed |= out->size > UINT32_MAX;
    sweep->process->collectives[sweep->stretch++].activities_at = (uint32_t)out->size;
    for (size_t i = 0; i < sweep->spender_count; i++) {
        uint32_t name = sweep->spenders[i];
        if (sweep->spent_ns[name] >= total_ns / LEAST_PART) {
            buffer_put_varint(out, (uint64_t)name + 1);
            buffer_put_varint(out, (uint64_t)sweep->spent_ns[name]);
        }
        sweep->spent_ns[name] = 0;
    }
    buffer_put_varint(out, 0);
    size_t count = sweep->carried_count;
    sweep->spender_count = sweep->carried_count = 0;
    for (size_t i = 0; i < count; i++)
        spend(sweep, sweep->carried[i]);
}

static void advance_to(struct sweep *sweep, int64_t time_ns)
{
    const struct rank_process *process = sweep->process;
    if (time_ns > sweep->covered_until_ns)
        spend(sweep, (struct activity){{sweep->covered_until_ns, time_ns}, sweep->no_span, false});
    sweep->covered_until_ns = MAX(sweep->covered_until_ns, time_ns);
    while (sweep->stretch < process->collective_count &&
           process->collectives[sweep->stretch].enter_ns <= time_ns)
        close_stretch(sweep);
}

static void add_piece(struct sweep *sweep, const struct piece *piece)
{
    struct window time = {(int64_t)(piece->order / 2), piece->to_ns};
    int64_t *blocked_until_ns = &sweep->blocked_until_ns[piece->track];
    if (piece->kind == PIECE_BLOCKED) {
        *blocked_until_ns = MAX(*blocked_until_ns, time.to_ns);
        if (!sweep->has_device) /* or it may be waiting for the device to compute */
            offer_blocked_time(sweep, time);
        return;
    }
    bool is_compute = sweep->has_device
                          ? piece->kind == PIECE_DEVICE
                          : piece->kind != PIECE_LABEL && time.from_ns >= *blocked_until_ns;
    if (is_compute)
        add_compute(sweep, time);
    advance_to(sweep, time.from_ns);
    if (piece->kind != PIECE_DRIVER || !sweep->has_device)
        spend(sweep, (struct activity){time, piece->name, is_compute});
    sweep->covered_until_ns = MAX(sweep->covered_until_ns, time.to_ns);
}

bool work_summarise(const struct work_owner *owner, struct rank_set *set,
                    struct rank_process *process, struct window period, struct error *error)
{
    const struct work *work = owner->work;
    uint32_t no_span = rank_set_name(set, text_of(""), text_of(NAME_NO_SPAN));
    struct sweep sweep = {
        .set = set,
        .process = process,
        .period = period,
        .has_device = owner->has_device,
        .no_span = no_span,
        .talks = calloc(process->collective_count + 1, sizeof *sweep.talks),
        .blocked_until_ns = calloc((size_t)owner->track_count + 1, sizeof *sweep.blocked_until_ns),
        .covered_until_ns = process->recorded.from_ns,
        .spent_ns = calloc(set->names.count + 1, sizeof *sweep.spent_ns),
        .spenders = calloc(set->names.count + 1, sizeof *sweep.spenders)};
    bool ok = sweep.talks && sweep.blocked_until_ns && sweep.spent_ns && sweep.spenders &&
              !work->out_of_memory && !set->out_of_memory;
    if (ok) {
        find_talks(&sweep);
        process->shares = (struct time_shares){.total_ns = length_of(period),
                                               .communication_ns = talked_in(&sweep, period)};
        for (const struct piece *piece; (piece = take_piece(owner));)
            add_piece(&sweep, piece);
        offer_idleness(&sweep, (struct window){sweep.computed_until_ns, INT64_MAX});
        advance_to(&sweep, INT64_MAX);
    }
    ok = ok ? !work->pieces || sorter_check(work->pieces, error) : error_no_memory(error);
    free(sweep.talks);
    free(sweep.blocked_until_ns);
    free(sweep.spent_ns);
    free(sweep.spenders);
    return ok;
}
