#include "clock.h"

#include <stdlib.h>
#include <sys/param.h>

#define MAX_DRIFT 1e-3       /* NTP slews by half of this at most, and crystals differ by less */
#define MAX_ERROR_NS 1000000 /* of a command's place */
#define DRIFT_PRECISION 2e-5 /* a measurement that may be further out is not used */

/* Any stamps are safe: a difference wraps, and is cut to 36 years. */
static int64_t between(uint64_t from_ns, uint64_t to_ns)
{
    const int64_t limit_ns = INT64_C(1) << 60;
    return MAX(MIN((int64_t)(to_ns - from_ns), limit_ns), -limit_ns);
}

static int64_t host_time(struct clock_point from, double drift, uint64_t device_ns)
{
    int64_t passed_ns = between(from.device_ns, device_ns);
    return from.host_ns + passed_ns + (int64_t)((double)passed_ns * drift);
}

static void measure_drift(struct device_clock *clock, int64_t doubt_ns)
{
    const struct clock_point now = clock->best;
    if (clock->anchor.host_ns) {
        double passed_ns = (double)between(clock->anchor.device_ns, now.device_ns);
        if (passed_ns * DRIFT_PRECISION > (double)(doubt_ns + clock->anchor_doubt_ns)) {
            double drift = (double)(now.host_ns - clock->anchor.host_ns) / passed_ns - 1;
            if (drift > -MAX_DRIFT && drift < MAX_DRIFT) /* or else a clock jumped */
                clock->drift = drift;
        } else if (doubt_ns * 2 >= clock->anchor_doubt_ns) {
            return;
        }
    }
    clock->anchor = now;
    clock->anchor_doubt_ns = doubt_ns;
}

static void learn(struct device_clock *clock, const struct command_times *times)
{
    bool has_stamp = times->queued_ns && between(times->queued_ns, times->start_ns) >= 0;
    struct clock_point point = {has_stamp ? times->queued_ns : times->start_ns, times->called_ns};
    if (clock->best.host_ns) {
        /* An old bound is worth less, by as much as the clocks can have parted since. */
        int64_t age_ns = llabs(between(clock->best.device_ns, point.device_ns));
        struct clock_point carried = {point.device_ns,
                                      host_time(clock->best, clock->drift, point.device_ns) -
                                          (int64_t)((double)age_ns * MAX_DRIFT)};
        if (host_time(carried, -MAX_DRIFT, times->end_ns) > times->seen_ns)
            clock->anchor.host_ns = 0; /* the device's clock jumped ahead */
        else if (carried.host_ns > point.host_ns)
            point = carried;
    }
    clock->best = point;
    if (has_stamp && times->returned_ns >= point.host_ns)
        measure_drift(clock, times->returned_ns - point.host_ns);
}

struct interval clock_place(struct device_clock *clock, const struct command_times *times)
{
    learn(clock, times);
    int64_t start_ns = host_time(clock->best, clock->drift, times->start_ns);
    int64_t end_ns = host_time(clock->best, clock->drift, times->end_ns);
    int64_t late_ns = MAX(end_ns - times->seen_ns, 0);
    start_ns = MIN(MAX(start_ns - late_ns, times->called_ns), times->seen_ns);
    return (struct interval){start_ns, MAX(end_ns - late_ns, start_ns)};
}

struct interval clock_keep_apart(struct placed_commands *placed, const struct command_times *times,
                                 struct interval run)
{
    struct placed_command *earliest = placed->items;
    int64_t latest_ns = INT64_MAX;
    for (size_t i = 0; i < sizeof placed->items / sizeof *placed->items; i++) {
        struct placed_command *other = &placed->items[i];
        /* It cannot come after a command that was called long after it ended: the clock jumped. */
        if (other->end_ns > times->start_ns && other->run.end_ns < times->called_ns - MAX_ERROR_NS)
            *other = (struct placed_command){0};
        if (other->end_ns <= times->start_ns)
            run.start_ns = MAX(run.start_ns, other->run.end_ns);
        else if (other->start_ns >= times->end_ns)
            latest_ns = MIN(latest_ns, other->run.start_ns);
        earliest = other->end_ns < earliest->end_ns ? other : earliest;
    }
    run.end_ns = MIN(MAX(run.end_ns, run.start_ns), latest_ns);
    run.start_ns = MIN(run.start_ns, run.end_ns);
    *earliest = (struct placed_command){times->start_ns, times->end_ns, run};
    return run;
}
