/* Random numbers that are the same on every run and machine (SplitMix64). */
#pragma once

#include <stdint.h>

static inline uint64_t seeded_next(uint64_t *state)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
}

static inline uint64_t seeded_below(uint64_t *state, uint64_t limit)
{
    return seeded_next(state) % limit;
}

/* Below 2^`max_bits`, with every length as likely as any other. */
static inline int64_t seeded_magnitude(uint64_t *state, unsigned max_bits)
{
    unsigned bits = 1 + (unsigned)seeded_below(state, max_bits);
    return (int64_t)(seeded_next(state) >> (64 - bits));
}
