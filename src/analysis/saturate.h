/* Sums that stop at INT64_MAX: a hostile file must not make one wrap. */
#pragma once

#include <stdint.h>

#include "base/compiler.h"

/* Neither may be negative, so the order of additions never changes the result. */
static inline void saturating_add(int64_t *sum, int64_t amount)
{
    if (UNLIKELY(__builtin_add_overflow(*sum, amount, sum)))
        *sum = INT64_MAX;
}

static inline int64_t saturated(uint64_t value)
{
    return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}
