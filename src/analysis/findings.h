/* The facts that a report leads with, picked out of finished analyses. */
#pragma once

#include "analysis/layer_tree.h"
#include "analysis/memory.h"
#include "analysis/overview.h"
#include "analysis/why/why.h"

enum { LEADER_COUNT = 3 };

/* The names with the most self time, among some kinds of span. */
struct leaders {
    const struct stats_row *rows[LEADER_COUNT]; /* most first. The last may be NULL */
    size_t name_count;
    int64_t self_ns; /* of all of them */
};

struct time_use {
    struct leaders host;      /* operators, calls and the like */
    struct leaders operators; /* a part of those */
    struct leaders labels;    /* layers and annotations: time in them that is in nothing else */
    struct leaders waits;     /* blocked on work that is counted elsewhere */
    struct leaders device;
    int64_t copy_ns; /* the part of the devices' time that is no kernel */
    int64_t span_count;
};

/* `why` may be NULL. */
struct time_use find_time_use(const struct stats *stats, const struct why_report *why);

struct slow_layer {
    const struct layer *layer; /* that with the most time of its own, or NULL if none has any */
    int64_t own_ns;
    int64_t all_ns; /* in every layer */
};

struct slow_layer find_slow_layer(const struct layer_tree *tree);

/* How busy some tracks were, over an interval. */
struct track_use {
    const struct overview_track *busiest; /* NULL if none ever was */
    size_t count;
    size_t idle_count; /* those busy for under a tenth of the interval */
    int64_t busy_ns;   /* their sum */
    int64_t interval_ns;
};

/* The device streams of the process that has the busiest, from their first work to their last. */
struct track_use find_device_use(const struct overview *overview);

/* Every thread, from the first span to the last. */
struct track_use find_thread_use(const struct overview *overview);

/* The grouping that says most about who held a peak, or MEMORY_GROUPINGS if none names anyone. */
enum memory_grouping find_telling_grouping(const struct memory_device *device);

struct unfinished_work {
    int64_t span_count;
    size_t thread_count;
    const struct unfinished_span *longest; /* of the threads' innermost, or NULL */
};

struct unfinished_work find_unfinished_work(const struct stats *stats);
