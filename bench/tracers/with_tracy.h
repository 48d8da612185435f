/* Tracy's shared library. peer_session.py connects to it, and discards what it sends. */
#pragma once

#define TRACY_ENABLE
#define TRACY_IMPORTS
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <tracy/TracyC.h>
#include <unistd.h>

typedef const struct ___tracy_source_location_data *tracer_name;
typedef char tracer_span;

/* In tracy_zones.hpp. */
tracer_span tracy_begin(tracer_name name, bool is_active);
void tracy_end(tracer_span span);

static bool is_active;

static inline tracer_name tracer_intern(const char *text)
{
    struct ___tracy_source_location_data *place = malloc(sizeof *place);
    if (!place)
        exit(1);
    *place = (struct ___tracy_source_location_data){text, "run", __FILE__, __LINE__, 0};
    return place;
}

static inline void tracer_start(const char *file)
{
    (void)file;
    while (!___tracy_connected())
        usleep(1000);
    is_active = true;
}

#define tracer_begin(name) tracy_begin(name, is_active)
#define tracer_end tracy_end

/* Tracy has no such call, so this waits for its thread to go quiet. */
static inline void tracer_flush(void)
{
    enum { NAP_US = 20000 };
    clock_t before;
    do {
        before = clock();
        usleep(NAP_US);
    } while (clock() - before > NAP_US / 10);
}

static inline void tracer_stop(void)
{
    tracer_flush();
}
