/* Who kept the others waiting in a job of several ranks. docs/ranks.md defines the figures. */
#pragma once

#include "analysis/ranks/clocks.h"
#include "base/error.h"

enum {
    RANKS_MAX_CAUSES = 5,
    RANKS_MAX_DELAYS = 10,
    RANKS_MAX_STUCK = 64,
    RANKS_MAX_LISTED = 1 << 16, /* of the ranks that have no trace */
    RANKS_HEAT_ROWS = 64,
    RANKS_HEAT_COLUMNS = 120,
};

enum { NO_STEP = -1 };

/* A span that took a late rank longer than it took a typical one, in the same stretches. */
struct rank_cause {
    const struct name *name;
    int64_t own_ns;
    int64_t others_ns;
};

struct rank_causes {
    struct rank_cause items[RANKS_MAX_CAUSES]; /* the greatest difference first */
    size_t count;
    int64_t stretch_count;
};

struct rank_row {
    uint32_t rank;
    const char *host;
    int64_t collective_count;
    int64_t bytes;
    int64_t waited_ns;
    int64_t caused_ns; /* over all rows, these two have one sum */
    int64_t late_ns;   /* by how much its own work kept it behind the typical rank */
    int64_t last_count;
    struct time_shares shares;
    struct rank_causes causes;
    bool is_straggler;
    bool ran_again; /* one of its processes began to communicate after another had ended */
    bool is_damaged;
};

struct meeting_label {
    const char *name;
    const char *group;
    int64_t sequence; /* or NO_SEQUENCE */
    int64_t step;     /* or NO_STEP */
    int32_t tag;
};

/* One late arrival. */
struct rank_delay {
    uint32_t rank;
    struct meeting_label at;
    int64_t caused_ns;
    struct rank_causes causes;
};

struct absentee {
    uint32_t rank;
    bool has_trace;
    bool is_damaged;
    bool is_in_last_span;
    const struct name *last_span; /* may be NULL */
    int64_t outlasted_ns; /* how far its trace goes on past the first entry; may be negative */
};

/* A collective or a message that was never completed. */
struct rank_stuck {
    struct meeting_label at;
    int64_t entered_ns; /* by the first */
    int64_t waited_ns;  /* the longest that one stayed */
    bool is_unfinished; /* one was still in it when its trace ended */
    bool is_message;
    uint32_t *entered;
    size_t entered_count;
    struct absentee *absent;
    size_t absent_count;
};

/* Lateness, for ranks against steps. Each row and column may stand for several. */
struct rank_heat {
    size_t row_count;
    size_t column_count; /* 0 if nothing was matched */
    size_t ranks_a_row;
    bool has_steps; /* if not, columns are of nanoseconds from the first collective */
    int64_t first;
    int64_t last;
    int64_t column_width;
    int64_t period_ns; /* the mean step, or a column */

    /* The greatest among a row's ranks; with steps, for the column's mean step. */
    int64_t late_ns[RANKS_HEAT_ROWS][RANKS_HEAT_COLUMNS];
};

/* Its strings are the set's. */
struct ranks_report {
    struct rank_row *rows; /* by rank */
    size_t row_count;
    size_t straggler_count;
    size_t host_count;
    uint32_t world_size;
    int64_t matched_count; /* collectives and messages with two parts or more */
    int64_t waited_ns;

    struct rank_delay delays[RANKS_MAX_DELAYS]; /* the worst first */
    size_t delay_count;
    struct rank_stuck stuck[RANKS_MAX_STUCK]; /* those that lack a rank first, then by time */
    size_t stuck_count;
    struct rank_heat heat;
    struct clocks clocks; /* of no hosts, unless they were aligned */

    /* Why the answer may be partial. */
    uint32_t *missing;
    size_t missing_count;    /* listed; `world_size - row_count` are missing */
    int64_t unmatched_count; /* not in the trace of every rank that should have them */
    int64_t guessed_count;   /* matched without numbers */
    int64_t repeated_count;
    int64_t dropped;
    bool is_damaged;
};

struct ranks_options {
    bool is_excerpt; /* a selection has left something out */
    bool lacks_ends; /* more than the traces' starts, so their ends say nothing of a death */
    bool aligns_clocks;
};

/* It sorts the set and may move its times. The set must outlive the report. NULL on failure. */
struct ranks_report *ranks_analyse(struct rank_set *set, struct ranks_options options,
                                   struct error *error);
void ranks_report_destroy(struct ranks_report *report);

/* The straggler that caused most waiting, or else any rank that did. NULL if none waited. */
const struct rank_row *ranks_worst(const struct ranks_report *report);
