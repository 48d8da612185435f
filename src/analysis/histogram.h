/* A sparse log-linear histogram of durations. Values below 128 have a bucket each, and every later
 * octave has 64, so the middle of a bucket is within 0.79% of all that it holds.
 *
 * Only octaves that were touched take memory: 16 bits a bucket, and a page of carries once one
 * of those overflows. All zero is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analysis/saturate.h"
#include "base/compiler.h"

enum {
    HISTOGRAM_PAGE_BUCKETS = 64,
    HISTOGRAM_OCTAVES = 58, /* enough for INT64_MAX */
    HISTOGRAM_BUCKETS = HISTOGRAM_OCTAVES * HISTOGRAM_PAGE_BUCKETS,
};

struct histogram {
    uint16_t (*pages)[HISTOGRAM_PAGE_BUCKETS];
    uint8_t page_plus_one[HISTOGRAM_OCTAVES];
    uint8_t page_count;
    int64_t **carries; /* NULL, or for each octave NULL or what to add to its page */
};

void histogram_free(struct histogram *histogram);

/* `value` must not be negative. */
static inline unsigned histogram_bucket_of(int64_t value)
{
    unsigned shift = 57 - (unsigned)__builtin_clzll((uint64_t)value | HISTOGRAM_PAGE_BUCKETS);
    return shift * HISTOGRAM_PAGE_BUCKETS + (unsigned)(value >> shift);
}

/* These three return false if there is no memory. */
bool histogram_add_to_bucket(struct histogram *histogram, unsigned bucket, int64_t count);
bool histogram_merge(struct histogram *into, const struct histogram *from);

static ALWAYS_INLINE bool histogram_add(struct histogram *histogram, int64_t value)
{
    unsigned bucket = histogram_bucket_of(value);
    size_t page_plus_one = histogram->page_plus_one[bucket / HISTOGRAM_PAGE_BUCKETS];
    if (LIKELY(page_plus_one)) {
        uint16_t *count = &histogram->pages[page_plus_one - 1][bucket % HISTOGRAM_PAGE_BUCKETS];
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a numbered page exists */
        if (LIKELY(*count < UINT16_MAX)) {
            ++*count;
            return true;
        }
    }
    return histogram_add_to_bucket(histogram, bucket, 1);
}

/* Moves `*bucket` up to the first that is not empty, and returns its count: 0 if there is none. */
int64_t histogram_next(const struct histogram *histogram, unsigned *bucket);

/* The middle of the bucket that holds the `rank`th smallest value, from 1. INT64_MAX if the
 * histogram has fewer values. */
int64_t histogram_value_at_rank(const struct histogram *histogram, int64_t rank);
