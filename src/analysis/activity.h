/* How busy something was over time, in a fixed number of slices. The interval need not be known
 * beforehand: slices double in length whenever a moment falls outside them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { ACTIVITY_SLICES = 1024 };

/* All zero is empty. */
struct activity {
    bool is_used;
    unsigned shift; /* a slice is 2 to this power of nanoseconds, and starts at a multiple */
    int64_t from_ns;
    int64_t to_ns;
    double busy_ns[ACTIVITY_SLICES]; /* a ring: see activity_busy_ns() */
};

/* Neither time may be negative. Intervals may come in any order. */
void activity_add(struct activity *activity, int64_t from_ns, int64_t to_ns);

/* For the slice that starts at `slice << shift`. */
static inline double activity_busy_ns(const struct activity *activity, int64_t slice)
{
    bool is_held = activity->is_used && slice >= activity->from_ns >> activity->shift &&
                   slice <= activity->to_ns >> activity->shift;
    return is_held ? activity->busy_ns[slice % ACTIVITY_SLICES] : 0;
}
