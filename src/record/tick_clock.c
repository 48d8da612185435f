#include "record/tick_clock.h"

#include "base/clock.h"
#include "event/event.h"

enum { ANCHOR_TRIES = 4 };

struct anchor anchor_take(bool use_cpu_counter, int64_t epoch_offset_ns)
{
    if (!use_cpu_counter) {
        int64_t now_ns = monotonic_ns();
        return (struct anchor){(uint64_t)now_ns, now_ns + epoch_offset_ns};
    }
    /* The narrowest bracket is the one that no interrupt fell into. */
    struct anchor best = {0};
    uint64_t best_width = UINT64_MAX;
    for (int i = 0; i < ANCHOR_TRIES; i++) {
        uint64_t before = ordered_ticks(true);
        int64_t now_ns = monotonic_ns();
        uint64_t width = ordered_ticks(true) - before;
        if (width < best_width)
            best = (struct anchor){before + width / 2, now_ns + epoch_offset_ns};
        best_width = MIN(best_width, width);
    }
    return best;
}

int64_t tick_clock_clamp(__int128 ns)
{
    return (int64_t)MAX(0, MIN(ns, EVENT_TIME_LIMIT_NS - ((int64_t)1 << 40)));
}

static bool is_later(struct anchor later, struct anchor earlier)
{
    return later.ticks > earlier.ticks && later.ns >= earlier.ns;
}

static uint64_t scale_between(struct anchor earlier, struct anchor later)
{
    __uint128_t scale =
        ((__uint128_t)(later.ns - earlier.ns) << 32) / (later.ticks - earlier.ticks);
    return (uint64_t)MIN(scale, UINT64_MAX);
}

void tick_clock_init(struct tick_clock *clock, struct anchor first, struct anchor latest)
{
    first.ns = tick_clock_clamp(first.ns);
    *clock = (struct tick_clock){first, first, first, .overall_scale = (uint64_t)1 << 32};
    tick_clock_advance(clock, latest);
}

void tick_clock_advance(struct tick_clock *clock, struct anchor now)
{
    now.ns = tick_clock_clamp(now.ns);
    clock->previous = clock->latest;
    clock->latest = now;
    if (!is_later(now, clock->previous)) { /* the counter was reset, as a suspend may do */
        clock->first = clock->previous = now;
        return;
    }
    clock->recent_scale = scale_between(clock->previous, now);
    clock->overall_scale = scale_between(clock->first, now);
}

struct tick_line tick_clock_line(const struct tick_clock *clock, uint64_t limit_ticks)
{
    uint64_t end_ticks = MIN(limit_ticks, clock->latest.ticks);
    uint64_t length_ticks = end_ticks - MIN(end_ticks, clock->previous.ticks);
    bool fits = !(length_ticks >> (64 - TICK_LINE_SHIFT)) &&
                !(clock->recent_scale >> (32 + TICK_LINE_SHIFT));
    return (struct tick_line){clock->previous, fits ? length_ticks : 0,
                              clock->recent_scale << (32 - TICK_LINE_SHIFT)};
}

int64_t tick_clock_ns(const struct tick_clock *clock, uint64_t ticks)
{
    if (ticks >= clock->previous.ticks && ticks < clock->latest.ticks)
        return clock->previous.ns +
               (int64_t)(((__uint128_t)(ticks - clock->previous.ticks) * clock->recent_scale) >>
                         32);
    if (ticks < clock->previous.ticks) {
        __uint128_t back =
            ((__uint128_t)(clock->previous.ticks - ticks) * clock->overall_scale) >> 32;
        return MAX(tick_clock_clamp(clock->previous.ns - (__int128)back), clock->first.ns);
    }
    if (!clock->is_stopped)
        return clock->latest.ns;
    __uint128_t ahead = ((__uint128_t)(ticks - clock->latest.ticks) * clock->overall_scale) >> 32;
    return tick_clock_clamp(clock->latest.ns + (__int128)ahead);
}
