/* How far the hosts' clocks are from one another, by the rule that nobody leaves a collective
 * before those that it needs have entered. docs/clocks.md defines the figures. */
#pragma once

#include "analysis/ranks/match.h"
#include "event/correction.h"

enum { UNKNOWN_UNCERTAINTY = -1 };

struct host_clock {
    uint32_t reference;     /* the host whose clock it is now on, which may be itself */
    bool is_alone;          /* it has no collective in common with another */
    int64_t uncertainty_ns; /* against the reference, at any time of its recording */
    int64_t greatest_move_ns;
    int64_t contradictions; /* entries and exits that are still out of order */
};

/* Hosts are numbered as their names are in `corrections`. */
struct clocks {
    struct corrections corrections;
    struct host_clock *hosts;
    size_t count;
};

void clocks_init(struct clocks *clocks);
void clocks_free(struct clocks *clocks);

/* Covers the set's hosts, and any that `corrections` was given beforehand. `is_excerpt` says that
 * spans may be clipped at the ends of a recording. False if there is no memory. */
bool clocks_fit(struct clocks *clocks, const struct matching *matching, bool is_excerpt);

void clocks_apply(const struct clocks *clocks, struct rank_set *set);

static inline const char *clocks_name(const struct clocks *clocks, size_t host)
{
    return clocks->corrections.clocks.names[host].name;
}
