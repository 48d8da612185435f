/* One clock's correction, as a straight line that must pass above some points and below others. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* All is in nanoseconds, and `at` counts from the start of the host's recording. */
struct clock_line {
    double offset;
    double drift;
};

static inline double line_at(struct clock_line line, double at)
{
    return line.offset + line.drift * at;
}

static inline bool line_moves(struct clock_line line)
{
    return line.offset != 0 || line.drift != 0;
}

/* Two lines with the true one between them. An offset is infinite where nothing is known. */
struct clock_band {
    struct clock_line low;
    struct clock_line high;
};

struct limit {
    double at;
    double ns;
    bool is_mutual; /* of a collective in which each side needs the other */
};

struct limits {
    struct limit *items;
    size_t count;
};

/* The functions below may reorder these. */
struct evidence {
    struct limits floors;   /* the host cannot have left before another entered */
    struct limits ceilings; /* nor have entered after another left */

    /* How much longer its shortest stay in a mutual collective was than the others'. A host that is
     * always early has ceilings that are too high by as much, and a late one floors too low. */
    double earliness;
};

struct violations {
    size_t count;
    double sum;
    double worst;
};

/* By number, as a false match swamps the sum; or by sum, as a clock that wanders breaks many. */
static inline bool violations_are_far_fewer(struct violations these, struct violations those)
{
    return 2 * these.count < those.count || 2 * these.sum < those.sum;
}

struct violations line_violations(struct clock_line line, const struct evidence *evidence);

/* No offset if none is needed, and no drift if an offset will do. */
struct clock_line line_fit(const struct evidence *evidence);

/* The line that runs closest along the side with more limits, which must have some. */
struct clock_line line_along(const struct evidence *evidence);

/* Holds every line that the evidence allows, from `from` to `to`, which must span the evidence.
 * Limits that `line` violates are first eased until it does not. */
struct clock_band line_band(struct clock_line line, const struct evidence *evidence, double from,
                            double to);
