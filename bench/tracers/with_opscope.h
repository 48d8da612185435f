/* What bench_spans.c needs of a tracer. The other files here give the same for the peers. */
#pragma once

#include <opscope/opscope.h>
#include <stdio.h>
#include <stdlib.h>

typedef opscope_name tracer_name;
typedef opscope_span tracer_span;

static inline void check_status(int status)
{
    if (status != 0) {
        fprintf(stderr, "bench_spans: %s\n", opscope_last_error());
        exit(1);
    }
}

/* `text` lasts for ever. */
static inline tracer_name tracer_intern(const char *text)
{
    return opscope_intern_operator(text, "cpu/0", OPSCOPE_IMPERATIVE);
}

static inline void tracer_start(const char *file)
{
    check_status(opscope_set("filename", file));
    check_status(opscope_start());
}

#define tracer_begin opscope_begin
#define tracer_end opscope_end

/* Returns once this process has no more to do for the spans so far. */
static inline void tracer_flush(void)
{
    check_status(opscope_dump(false));
}

static inline void tracer_stop(void)
{
    check_status(opscope_stop());
    check_status(opscope_set("filename", "/dev/null"));
}
