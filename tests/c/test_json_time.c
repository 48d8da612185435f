/* The JSON writer's times against printf's. */
#include <inttypes.h>
#include <stdio.h>

#include "format/chrome/json_time.h"
#include "support/seeded.h"
#include "support/testing.h"

static void assert_written_as_by_printf(int64_t ns)
{
    char expected[JSON_TIME_MAX_BYTES], written[JSON_TIME_MAX_BYTES];
    uint64_t size = ns < 0 ? 0 - (uint64_t)ns : (uint64_t)ns;
    snprintf(expected, sizeof expected, "%s%" PRIu64 ".%03" PRIu64, ns < 0 ? "-" : "", size / 1000,
             size % 1000);
    *json_put_microseconds(written, ns) = '\0';
    assert_string_equal(written, expected);
}

static void every_group_of_four_digits_is_right_in_every_place(void **state)
{
    (void)state;
    for (int64_t group = 0; group < 10000; group++)
        for (int64_t scale = 1; scale <= INT64_MAX / 100000; scale *= 10)
            assert_written_as_by_printf(group * scale);
}

static void times_of_any_size_and_sign_are_right(void **state)
{
    (void)state;
    uint64_t seed = 1;
    assert_written_as_by_printf(INT64_MIN);
    assert_written_as_by_printf(INT64_MAX);
    for (int i = 0; i < 100000; i++)
        assert_written_as_by_printf(seeded_magnitude(&seed, 63) * (i % 2 ? -1 : 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_group_of_four_digits_is_right_in_every_place),
        cmocka_unit_test(times_of_any_size_and_sign_are_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
