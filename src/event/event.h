/* The event model: what every source produces and every sink consumes.
 *
 * Times are nanoseconds since the Unix epoch, or since a foreign file's own origin, and are never
 * negative. Begins and ends are in time order within a track, and its samples, markers and flows
 * come among them in their turn, unless a source learnt of them late. Nothing else is ordered. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "event/args.h"

/* Readers refuse later times (the year 2116), so that sums of two cannot overflow. */
#define EVENT_TIME_LIMIT_NS ((int64_t)1 << 62)

/* Categories and names that carry a meaning. Those that MXNet has are spelled as it does. */
#define CATEGORY_OPERATOR "operator"
#define CATEGORY_CUSTOM_OPERATOR "Custom Operator"
#define CATEGORY_API "MXNET_C_API"
#define CATEGORY_MEMORY "Device Storage"
#define CATEGORY_LAYER "layer"
#define CATEGORY_LAYER_BACKWARD "layer,backward"
#define CATEGORY_EVENT "event"
#define CATEGORY_PUSHED "NVTX" /* of opscope_range_push() */
#define CATEGORY_FRAME_SUFFIX ",frame"
#define CATEGORY_MARKER_SUFFIX ",instant_marker"
#define CATEGORY_UNFINISHED "unfinished"
#define CATEGORY_PROFILER "opscope"
#define CATEGORY_OPTIMIZER_STEP "Optimizer" CATEGORY_FRAME_SUFFIX
#define NAME_OPTIMIZER_STEP "step"
#define NAME_MEMORY_PREFIX "Memory: " /* then the device */
#define NAME_FOLDED "(other)"
#define NAME_GAP "gap"
#define NAME_WAKE "wake"

enum event_kind {
    EVENT_BEGIN,     /* a span began. Most sinks wait for its EVENT_SPAN */
    EVENT_SPAN,      /* a span ended: the whole of it */
    EVENT_ABANDON,   /* a span was given up, as too many were open. A gap counts it */
    EVENT_COUNTER,   /* one sample */
    EVENT_INSTANT,   /* a marker */
    EVENT_FLOW,      /* a point of an arrow, in the innermost span that is open on its track */
    EVENT_GAP,       /* events were dropped */
    EVENT_TRACK,     /* the track has a new name */
    EVENT_TRACK_END, /* the track's last event */
};

enum span_flag {
    /* It ended on another thread, or outlived a span that began before it. It cannot nest on its
     * track, so it belongs on a lane, and has no part in any other span's self time. */
    SPAN_DETACHED = 1 << 0,
    SPAN_LATEST = 1 << 1, /* no span that began after it on this track is open */
    SPAN_OWN = 1 << 2,    /* the profiler's, so no loss to the program if it cannot be written */

    /* It was told of once it was over, so it has no EVENT_BEGIN and no id. It is also detached. */
    SPAN_REPORTED = 1 << 3,
};

enum flow_phase { FLOW_START, FLOW_STEP, FLOW_END, FLOW_PHASES };

enum instant_scope { SCOPE_GLOBAL, SCOPE_PROCESS, SCOPE_THREAD, SCOPE_TASK, SCOPE_MARKER, SCOPES };

/* As the argument "scope" spells it in a file for viewers. */
static inline const char *instant_scope_name(enum instant_scope scope)
{
    static const char *const names[SCOPES] = {"global", "process", "thread", "task", "marker"};
    return names[scope];
}

struct number {
    bool is_double; /* if so, finite */
    union {
        int64_t integer;
        double real;
    };
};

/* The block behind a sample of a memory counter, whose value is the total after it. */
struct allocation {
    uint64_t address;
    int64_t bytes;        /* as requested, and as the counter changes. Never negative */
    int64_t actual_bytes; /* no less. A free has no more than `bytes`, and no names */
    uint32_t scope;       /* names, or NO_NAME */
    uint32_t label;
    bool is_reused;
    bool is_free;
};

struct event {
    uint8_t kind;
    uint8_t flags;
    uint32_t name;   /* in the stream's name table. Gaps and track events have none */
    int64_t time_ns; /* for a span or a gap, its end */
    union {
        struct {
            uint64_t id; /* how many spans began before it on its track */
            int64_t start_ns;
            int64_t self_ns;
            struct args *args; /* may be NULL */
        } span;                /* BEGIN and ABANDON set only `id` */
        struct {
            struct number counter;
            const struct allocation *allocation; /* may be NULL; if not, the value is an integer */
        };
        struct {
            uint64_t id; /* the same at each point of an arrow, even in another stream */
            enum flow_phase phase;
        } flow;
        struct {
            enum instant_scope scope;
            struct args *instant_args; /* may be NULL */
        };
        struct {
            int64_t start_ns;
            uint64_t dropped;
        } gap;
    };
};

/* How many of the program's events are lost if this one is. */
static inline uint64_t event_worth(const struct event *event)
{
    if (event->kind == EVENT_GAP)
        return event->gap.dropped;
    return (event->kind == EVENT_SPAN && !(event->flags & SPAN_OWN)) ||
           event->kind == EVENT_COUNTER || event->kind == EVENT_INSTANT ||
           event->kind == EVENT_FLOW;
}
