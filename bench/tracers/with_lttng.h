/* LTTng-UST, with a span as two events. peer_session.py runs its daemons, which do the rest. */
#pragma once

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tracers/lttng_events.h"

typedef uint32_t tracer_name;
typedef uint32_t tracer_span;

static inline tracer_name tracer_intern(const char *text)
{
    static tracer_name count;
    (void)text;
    return count++;
}

static inline tracer_span tracer_begin(tracer_name name)
{
    lttng_ust_tracepoint(bench, begin, name);
    return name;
}

static inline void tracer_end(tracer_span span)
{
    (void)span;
    lttng_ust_tracepoint(bench, end);
}

#define tracer_start(file) ((void)(file))
#define tracer_flush() ((void)0)
#define tracer_stop() ((void)0)
