#include "analysis/histogram.h"

#include <stdlib.h>
#include <string.h>

void histogram_free(struct histogram *histogram)
{
    for (size_t octave = 0; histogram->carries && octave < HISTOGRAM_OCTAVES; octave++)
        free(histogram->carries[octave]);
    free(histogram->carries);
    free(histogram->pages);
    *histogram = (struct histogram){0};
}

/* Grows by exactly one page: it happens a few times a name, and there are thousands of names. */
static uint16_t *make_page(struct histogram *histogram, unsigned octave)
{
    if (!histogram->page_plus_one[octave]) {
        size_t page_bytes = sizeof *histogram->pages;
        void *pages = reallocarray(histogram->pages, histogram->page_count + 1U, page_bytes);
        if (!pages)
            return NULL;
        histogram->pages = pages;
        memset(histogram->pages[histogram->page_count], 0, page_bytes);
        histogram->page_plus_one[octave] = ++histogram->page_count;
    }
    return histogram->pages[histogram->page_plus_one[octave] - 1];
}

static int64_t *make_carries(struct histogram *histogram, unsigned octave)
{
    if (!histogram->carries)
        histogram->carries = calloc(HISTOGRAM_OCTAVES, sizeof *histogram->carries);
    if (!histogram->carries)
        return NULL;
    if (!histogram->carries[octave])
        histogram->carries[octave] = calloc(HISTOGRAM_PAGE_BUCKETS, sizeof(int64_t));
    return histogram->carries[octave];
}

bool histogram_add_to_bucket(struct histogram *histogram, unsigned bucket, int64_t count)
{
    unsigned octave = bucket / HISTOGRAM_PAGE_BUCKETS, at = bucket % HISTOGRAM_PAGE_BUCKETS;
    uint16_t *page = make_page(histogram, octave);
    if (!page)
        return false;
    saturating_add(&count, page[at]);
    if (count <= UINT16_MAX) {
        page[at] = (uint16_t)count;
        return true;
    }
    int64_t *carries = make_carries(histogram, octave);
    if (!carries)
        return false;
    saturating_add(&carries[at], count);
    page[at] = 0;
    return true;
}

int64_t histogram_next(const struct histogram *histogram, unsigned *bucket)
{
    while (*bucket < HISTOGRAM_BUCKETS) {
        unsigned octave = *bucket / HISTOGRAM_PAGE_BUCKETS, at = *bucket % HISTOGRAM_PAGE_BUCKETS;
        if (!histogram->page_plus_one[octave]) {
            *bucket = (octave + 1) * HISTOGRAM_PAGE_BUCKETS;
            continue;
        }
        int64_t count = histogram->pages[histogram->page_plus_one[octave] - 1][at];
        if (histogram->carries && histogram->carries[octave])
            saturating_add(&count, histogram->carries[octave][at]);
        if (count)
            return count;
        ++*bucket;
    }
    return 0;
}

bool histogram_merge(struct histogram *into, const struct histogram *from)
{
    int64_t count;
    for (unsigned bucket = 0; (count = histogram_next(from, &bucket)); bucket++)
        if (!histogram_add_to_bucket(into, bucket, count))
            return false;
    return true;
}

static int64_t middle_of(unsigned bucket)
{
    unsigned shift = MAX(bucket / HISTOGRAM_PAGE_BUCKETS, 1) - 1;
    int64_t lowest = (int64_t)(bucket - shift * HISTOGRAM_PAGE_BUCKETS) << shift;
    return lowest + ((int64_t)1 << shift) / 2;
}

int64_t histogram_value_at_rank(const struct histogram *histogram, int64_t rank)
{
    int64_t count;
    for (unsigned bucket = 0; (count = histogram_next(histogram, &bucket)); bucket++) {
        if (rank <= count)
            return middle_of(bucket);
        rank -= count;
    }
    return INT64_MAX;
}
