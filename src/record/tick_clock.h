/* From raw ticks to nanoseconds: a line through each pair of anchors, so that no calibration
 * delays the start and the kernel's adjustments are followed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"

/* The counter and the clock at one moment. */
struct anchor {
    uint64_t ticks;
    int64_t ns;
};

struct tick_clock {
    struct anchor first;
    struct anchor previous;
    struct anchor latest;
    uint64_t recent_scale;  /* nanoseconds a tick from previous to latest, times 2^32 */
    uint64_t overall_scale; /* the same from first to latest */
    bool is_stopped;        /* no more anchors will come, so later ticks are extrapolated */
};

/* Safe in a signal handler. */
struct anchor anchor_take(bool use_cpu_counter, int64_t epoch_offset_ns);

void tick_clock_init(struct tick_clock *clock, struct anchor first, struct anchor latest);
void tick_clock_advance(struct tick_clock *clock, struct anchor now);

/* Always a valid event time. */
int64_t tick_clock_ns(const struct tick_clock *clock, uint64_t ticks);

/* The same for nearly all ticks, in one multiplication. */
struct tick_line {
    struct anchor start;
    uint64_t length_ticks;
    uint64_t scale; /* shifted so that the result is the product's upper word */
};

enum { TICK_LINE_SHIFT = 12 };

/* Ends at `limit_ticks`, or sooner. */
struct tick_line tick_clock_line(const struct tick_clock *clock, uint64_t limit_ticks);

static ALWAYS_INLINE bool tick_line_ns(const struct tick_line *line, uint64_t ticks, int64_t *ns)
{
    uint64_t elapsed = ticks - line->start.ticks;
    if (UNLIKELY(elapsed >= line->length_ticks))
        return false;
    *ns =
        line->start.ns + (int64_t)(((__uint128_t)(elapsed << TICK_LINE_SHIFT) * line->scale) >> 64);
    return true;
}

/* Clamps to the times that a tick clock gives, which leave room for a nanosecond a record. */
int64_t tick_clock_clamp(__int128 ns);
