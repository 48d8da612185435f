/* What puts one host's times on another's clock. */
#pragma once

#include "base/compiler.h"
#include "event/stream.h"

/* Corrected time is t + offset_ns + (t - at_ns) * drift_ppb / 1e9. All zero changes nothing. */
struct correction {
    int64_t at_ns;
    int64_t offset_ns;
    int64_t drift_ppb; /* smaller in size than CORRECTION_DRIFT_LIMIT_PPB */
};

enum { CORRECTION_DRIFT_LIMIT_PPB = 500 * 1000 * 1000 };

static inline bool correction_moves(const struct correction *correction)
{
    return correction->offset_ns || correction->drift_ppb;
}

int64_t correction_move(const struct correction *correction, int64_t time_ns);

/* Times keep their order, and stay from 0 to EVENT_TIME_LIMIT_NS. */
static inline int64_t correction_apply(const struct correction *correction, int64_t time_ns)
{
    return UNLIKELY(correction_moves(correction)) ? correction_move(correction, time_ns) : time_ns;
}

/* One that does both in turn. */
struct correction correction_then(struct correction first, struct correction second);

/* Processes of one host share a clock. If a trace names no host, each rank may have its own, which
 * is called "rank 3". With no rank either, the name is empty. */
struct clock_name {
    char text[256];
};

struct clock_name clock_name_of(const char *host, struct rank rank);

struct corrections {
    struct name_table clocks;
    struct correction *items; /* by the number of the clock's name */
    size_t capacity;
};

void corrections_init(struct corrections *corrections);
void corrections_free(struct corrections *corrections);

/* The number of a clock, whose correction is zero if it is new. NO_NAME if there is no memory. */
uint32_t corrections_add(struct corrections *corrections, const char *clock);

/* `corrections` may be NULL. */
struct correction corrections_find(const struct corrections *corrections, const char *host,
                                   struct rank rank);
