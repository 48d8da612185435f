/* Percentiles against sorted arrays, and what the histogram costs in memory. */
#include <stdlib.h>

#include "analysis/stats_row.h"
#include "support/seeded.h"
#include "support/testing.h"

static int compare_values(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static void assert_within_one_percent(int64_t estimate, int64_t exact)
{
    assert_in_range(llabs(estimate - exact), 0, exact / 100);
}

static void assert_estimated_well(int64_t value)
{
    struct histogram histogram = {0};
    assert_true(histogram_add(&histogram, value));
    assert_within_one_percent(histogram_value_at_rank(&histogram, 1), value);
    histogram_free(&histogram);
}

static void both_edges_of_every_bucket_are_within_one_percent(void **state)
{
    (void)state;
    unsigned expected = 0;
    for (uint64_t lowest = 0, width = 1; lowest <= INT64_MAX; lowest += width, expected++) {
        if (lowest == 128 * width)
            width *= 2;
        int64_t edges[] = {(int64_t)lowest, (int64_t)(lowest + width - 1)};
        for (size_t i = 0; i < LENGTH_OF(edges); i++) {
            assert_int_equal(histogram_bucket_of(edges[i]), expected);
            assert_estimated_well(edges[i]);
        }
    }
    assert_int_equal(expected, HISTOGRAM_BUCKETS);
}

static void percentiles_are_within_one_percent_of_the_nearest_rank(void **state)
{
    (void)state;
    static int64_t values[3000];
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint64_t random = seed;
        size_t count = 1 + seeded_below(&random, seed % 2 ? 10 : LENGTH_OF(values));
        unsigned bits = 1 + (unsigned)seeded_below(&random, 62);
        struct stats_row *row = stats_row_create("", "");
        for (size_t i = 0; i < count; i++) {
            values[i] = seeded_magnitude(&random, bits);
            assert_true(span_stats_add(&row->spans, 0, values[i], 0));
        }
        qsort(values, count, sizeof *values, compare_values);
        for (unsigned percent = 1; percent <= 100; percent++) {
            int64_t estimate = span_stats_percentile_ns(&row->spans, percent);
            assert_within_one_percent(estimate, values[(count * percent + 99) / 100 - 1]);
            assert_in_range(estimate, values[0], values[count - 1]);
        }
        stats_row_destroy(row);
    }
}

static void counts_past_sixteen_bits_are_exact(void **state)
{
    (void)state;
    struct histogram histogram = {0}, doubled = {0};
    for (int i = 0; i < 200000; i++)
        assert_true(histogram_add(&histogram, 100));
    assert_true(histogram_add(&histogram, 101));
    assert_int_equal(histogram_value_at_rank(&histogram, 200000), 100);
    assert_int_equal(histogram_value_at_rank(&histogram, 200001), 101);

    assert_true(histogram_merge(&doubled, &histogram));
    assert_true(histogram_merge(&doubled, &histogram));
    unsigned bucket = 0;
    assert_int_equal(histogram_next(&doubled, &bucket), 400000);
    assert_int_equal(bucket++, 100);
    assert_int_equal(histogram_next(&doubled, &bucket), 2);
    assert_int_equal(bucket++, 101);
    assert_int_equal(histogram_next(&doubled, &bucket), 0);
    histogram_free(&histogram);
    histogram_free(&doubled);
}

static void a_count_stops_at_the_largest_integer(void **state)
{
    (void)state;
    struct histogram histogram = {0};
    assert_true(histogram_add_to_bucket(&histogram, 7, INT64_MAX));
    assert_true(histogram_add_to_bucket(&histogram, 7, INT64_MAX));
    assert_true(histogram_add(&histogram, 7));
    unsigned bucket = 0;
    assert_int_equal(histogram_next(&histogram, &bucket), INT64_MAX);
    histogram_free(&histogram);
}

static void only_touched_octaves_take_memory(void **state)
{
    (void)state;
    struct histogram histogram = {0};
    for (int64_t value = 1024; value < 2048; value++)
        assert_true(histogram_add(&histogram, value));
    assert_true(histogram_add(&histogram, INT64_MAX));
    assert_int_equal(histogram.page_count, 2);
    assert_null(histogram.carries);
    histogram_free(&histogram);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_edges_of_every_bucket_are_within_one_percent),
        cmocka_unit_test(percentiles_are_within_one_percent_of_the_nearest_rank),
        cmocka_unit_test(counts_past_sixteen_bits_are_exact),
        cmocka_unit_test(a_count_stops_at_the_largest_integer),
        cmocka_unit_test(only_touched_octaves_take_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
