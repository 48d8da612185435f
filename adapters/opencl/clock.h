/* Turns a device's times into the host's, knowing nothing of its clock but that it counts
 * nanoseconds at nearly our rate.
 *
 * A command is stamped as queued after its call began, and ends before we see that it has. So each
 * gives a lower and an upper bound of the offset between the clocks. We keep the best lower bound,
 * which is short by the least time that the runtime takes to stamp a command. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* At this time of the device's, the host's was at least that. */
struct clock_point {
    uint64_t device_ns;
    int64_t host_ns;
};

/* All zero knows nothing. */
struct device_clock {
    struct clock_point best;
    struct clock_point anchor; /* an older one, to measure the drift from */
    int64_t anchor_doubt_ns;
    double drift; /* what the host's clock gains in a nanosecond of the device's */
};

struct command_times {
    uint64_t queued_ns, start_ns, end_ns;    /* the device's */
    int64_t called_ns, returned_ns, seen_ns; /* the host's */
};

struct interval {
    int64_t start_ns, end_ns;
};

/* A queue's last few commands by the device's clock, which may be learnt of in any order. */
struct placed_commands {
    struct placed_command {
        uint64_t start_ns, end_ns; /* the device's */
        struct interval run;
    } items[32];
};

/* Learns from a command, and says when it ran: always between `called_ns` and `seen_ns`. */
struct interval clock_place(struct device_clock *clock, const struct command_times *times);

/* What did not overlap on the device must not overlap because the offset was corrected since. */
struct interval clock_keep_apart(struct placed_commands *placed, const struct command_times *times,
                                 struct interval run);
