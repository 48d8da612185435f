/* A sum of integers and doubles that never rounds, so it is the same in whatever order samples
 * arrive: live, from a file, or merged. All zero is zero. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "event/event.h"

/* Doubles run from 2^-1074 to 2^1024, and there may be 2^63 of them. */
enum { EXACT_SUM_FRACTION_WORDS = 17, EXACT_SUM_WORDS = 34 };

/* Fixed point in two's complement, least significant word first. */
struct exact_sum {
    uint64_t words[EXACT_SUM_WORDS];
};

void exact_sum_add(struct exact_sum *sum, struct number value);
void exact_sum_merge(struct exact_sum *into, const struct exact_sum *from);

/* An integer if the quotient is one that fits, else the nearest double. `count` is positive. */
struct number exact_sum_divide(const struct exact_sum *sum, int64_t count);

void exact_sum_encode(const struct exact_sum *sum, struct buffer *out);
void exact_sum_decode(struct exact_sum *sum, struct cursor *in);
