/* Finds the ranks' parts in each collective and message, whether or not their clocks agree.
 *
 * Those with a sequence number are matched by it. The rest are matched by their order and their
 * times (numbering.h), which can be mistaken. */
#pragma once

#include "analysis/ranks/collectives.h"

/* What is counted together: a group's collectives, or the messages from one rank to another with
 * one tag. Those without numbers have a series for each kind. */
struct series {
    uint32_t group;
    int32_t sender; /* both are NO_PEER unless it is of messages */
    int32_t receiver;
    int32_t tag;
    int32_t unnumbered_kind; /* COLLECTIVE_KINDS if they have numbers */
};

struct part {
    uint32_t process;
    uint32_t collective;
};

/* One collective or message, of which only one part may have been recorded. */
struct meeting {
    uint32_t series;
    uint32_t part_count;
    const struct part *parts; /* by rank, and one for each unless the series is solitary */
};

struct matching {
    const struct rank_set *set;
    struct series *series;
    size_t series_count;
    struct meeting *meetings; /* by series, then by sequence */
    size_t meeting_count;
    struct part *parts;
    size_t part_count;
    size_t repeated_count; /* left out, as their rank already had a part with that number */
};

/* Sorts the set, which must then keep its processes. False if there is no memory; free it anyway.
 */
bool matching_make(struct matching *matching, struct rank_set *set);
void matching_free(struct matching *matching);

static inline const struct collective *part_collective(const struct rank_set *set, struct part part)
{
    return &set->processes[part.process].collectives[part.collective];
}

static inline uint32_t part_rank(const struct rank_set *set, struct part part)
{
    return set->processes[part.process].rank.number;
}

/* NULL if the rank has no part in it. */
const struct part *meeting_part_of(const struct rank_set *set, const struct meeting *meeting,
                                   uint32_t rank);

/* The part that `own` waited for, given the last to arrive. NULL if none. */
const struct part *meeting_awaited_by(const struct rank_set *set, const struct meeting *meeting,
                                      const struct part *last, const struct collective *own);

static inline bool series_is_numbered(const struct series *series)
{
    return series->unnumbered_kind == COLLECTIVE_KINDS;
}

/* Of the messages that a rank sends to itself. */
static inline bool series_is_solitary(const struct series *series)
{
    return series->sender != NO_PEER && series->sender == series->receiver;
}

static inline bool meeting_joins_ranks(const struct matching *matching,
                                       const struct meeting *meeting)
{
    return meeting->part_count > 1 && !series_is_solitary(&matching->series[meeting->series]);
}
