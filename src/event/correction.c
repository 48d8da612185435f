#include "event/correction.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"

int64_t correction_move(const struct correction *correction, int64_t time_ns)
{
    __int128 drift_ns = ((__int128)time_ns - correction->at_ns) * correction->drift_ppb / NS_PER_S;
    __int128 corrected_ns = drift_ns + time_ns + correction->offset_ns;
    return (int64_t)MAX(0, MIN(corrected_ns, EVENT_TIME_LIMIT_NS - 1));
}

struct correction correction_then(struct correction first, struct correction second)
{
    if (!correction_moves(&first) || !correction_moves(&second))
        return correction_moves(&first) ? first : second;
    /* The sum is anchored where `second` is, which is among the events, so that rounding the drift
     * costs least. */
    __int128 at_ns = first.at_ns + ((__int128)second.at_ns - first.at_ns - first.offset_ns) *
                                       NS_PER_S / (NS_PER_S + first.drift_ppb);
    struct correction both = {(int64_t)MAX(0, MIN(at_ns, EVENT_TIME_LIMIT_NS - 1)), 0, 0};
    both.offset_ns = correction_move(&second, correction_move(&first, both.at_ns)) - both.at_ns;
    int64_t drift_ppb =
        first.drift_ppb + second.drift_ppb + first.drift_ppb * second.drift_ppb / NS_PER_S;
    both.drift_ppb =
        MAX(1 - CORRECTION_DRIFT_LIMIT_PPB, MIN(drift_ppb, CORRECTION_DRIFT_LIMIT_PPB - 1));
    return both;
}

struct clock_name clock_name_of(const char *host, struct rank rank)
{
    struct clock_name name;
    if (*host || !rank.is_known)
        snprintf(name.text, sizeof name.text, "%s", host);
    else
        snprintf(name.text, sizeof name.text, "rank %" PRIu32, rank.number);
    return name;
}

static struct name_key key_of(const char *clock)
{
    return (struct name_key){text_of(""), text_of(clock), text_of(""), false};
}

void corrections_init(struct corrections *corrections)
{
    *corrections = (struct corrections){0};
    name_table_init(&corrections->clocks);
}

void corrections_free(struct corrections *corrections)
{
    name_table_free(&corrections->clocks);
    free(corrections->items);
}

uint32_t corrections_add(struct corrections *corrections, const char *clock)
{
    return ARRAY_RESERVE(corrections->items, corrections->capacity, corrections->clocks.count + 1)
               ? name_table_intern(&corrections->clocks, key_of(clock))
               : NO_NAME;
}

struct correction corrections_find(const struct corrections *corrections, const char *host,
                                   struct rank rank)
{
    struct clock_name name = clock_name_of(host, rank);
    uint32_t at = corrections ? name_table_find(&corrections->clocks, key_of(name.text)) : NO_NAME;
    return at == NO_NAME ? (struct correction){0} : corrections->items[at];
}
