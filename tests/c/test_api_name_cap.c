/* max_names. Names are never freed, so this needs a process of its own. */
#include <stdio.h>
#include <string.h>

#include "support/recording.h"

static void names_past_the_cap_fold_into_one_counted_row(void **state)
{
    (void)state;
    enum { CAP = 100, NAMES = 1000 };
    assert_ok(opscope_set("max_names", "100"));
    assert_ok(opscope_start());
    for (int i = 0; i < NAMES; i++) {
        char name[32];
        snprintf(name, sizeof name, "request %d", i);
        record_span("test", name);
    }
    record_span("test", "request 0");

    const struct json *trace = finish_trace(), *table = take_table(false);
    assert_int_equal(count_spans(trace, "test", "request 0"), 2);
    int64_t kept = 0, folded = 0, folded_rows = 0;
    JSON_EACH (row, json_get(table, "spans")) {
        if (json_is(row, "name", "(other)")) {
            folded += json_int(row, "count");
            folded_rows++;
        } else {
            kept++;
        }
    }
    assert_in_range(kept, CAP - 10, CAP); /* the profiler has a few names of its own */
    assert_int_equal(folded_rows, 1);
    assert_int_equal(folded, NAMES - kept);
    assert_int_equal(json_int(table, "folded_names"), folded);

    assert_ok(opscope_set("profile_imperative", "false"));
    assert_ok(opscope_start());
    assert_false(opscope_enabled(opscope_intern_operator("folded", NULL, OPSCOPE_IMPERATIVE)));
    assert_true(opscope_enabled(opscope_intern_operator("folded", NULL, OPSCOPE_SYMBOLIC)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(names_past_the_cap_fold_into_one_counted_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
