/* Writes nanoseconds as microseconds with three decimals. By hand and three digits at a time, as
 * printf would be most of the writer's time. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/compiler.h"

enum { JSON_TIME_MAX_BYTES = 32 }; /* that may be overwritten */

/* "000.001.002." and so on, up to "999.". */
extern const char json_triples[];

/* It leaves a point after the digits, which is outside the result. */
static ALWAYS_INLINE char *json_put_triple(char *at, uint64_t value)
{
    memcpy(at, json_triples + 4 * value, 4);
    return at + 3;
}

static ALWAYS_INLINE char *json_put_first_triple(char *at, uint64_t value)
{
    size_t zeros = (size_t)(value < 10) + (value < 100);
    memcpy(at, json_triples + 4 * value + zeros, 4);
    return at + 3 - zeros;
}

char *json_put_thousands(char *at, uint64_t value);

static ALWAYS_INLINE char *json_put_microseconds(char *at, int64_t signed_ns)
{
    uint64_t ns = signed_ns < 0 ? 0 - (uint64_t)signed_ns : (uint64_t)signed_ns;
    uint64_t us = ns / 1000, ms = ns / 1000000;
    if (UNLIKELY(signed_ns < 0))
        *at++ = '-';
    if (ms) {
        at = ms < 1000 ? json_put_first_triple(at, ms) : json_put_thousands(at, ms);
        at = json_put_triple(at, us - 1000 * ms);
    } else {
        at = json_put_first_triple(at, us);
    }
    return json_put_triple(at + 1, ns - 1000 * us);
}
