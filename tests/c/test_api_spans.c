/* Spans, their arguments and names, through the public API. */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/recording.h"

static opscope_span begin(const char *name)
{
    return opscope_begin(opscope_intern("test", name));
}

static opscope_name key(const char *name)
{
    return opscope_intern("", name);
}

static int64_t self_ns(const char *name)
{
    return json_int(get_row(take_table(false), "spans", "test", name), "self_ns");
}

static void *end_span(void *span)
{
    opscope_end(*(opscope_span *)span);
    return NULL;
}

static void nested_spans_share_a_track_and_split_self_time(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span outer = begin("outer"), middle = begin("middle");
    record_span("test", "inner");
    opscope_end(middle);
    opscope_end(outer);

    const struct json *trace = finish_trace();
    const char *names[] = {"outer", "middle", "inner"};
    for (size_t i = 0; i < 2; i++) {
        const struct json *parent = only_span(trace, "test", names[i]);
        const struct json *child = only_span(trace, "test", names[i + 1]);
        assert_int_equal(json_int(child, "pid"), getpid());
        assert_int_equal(json_int(child, "tid"), gettid());
        assert_true(json_ns(parent, "ts") <= json_ns(child, "ts"));
        assert_true(span_end_ns(child) <= span_end_ns(parent));
        assert_int_equal(self_ns(names[i]), json_ns(parent, "dur") - json_ns(child, "dur"));
    }
}

static void overlapping_spans_get_separate_tracks(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span first = begin("first"), second = begin("second");
    opscope_end(first);
    opscope_end(second);

    const struct json *trace = finish_trace();
    const struct json *one = only_span(trace, "test", "first");
    const struct json *other = only_span(trace, "test", "second");
    assert_true(json_ns(other, "ts") <= span_end_ns(one) && span_end_ns(one) <= span_end_ns(other));
    assert_int_not_equal(json_int(one, "tid"), json_int(other, "tid"));
    assert_int_equal(self_ns("first"), json_ns(one, "dur"));
}

static void *begin_span(void *span)
{
    *(opscope_span *)span = begin("orphan");
    return NULL;
}

static void a_span_may_end_on_another_thread_and_outlive_its_own(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span handed = begin("handed"), orphan;
    on_another_thread(end_span, &handed);
    on_another_thread(begin_span, &orphan);
    assert_ok(opscope_dump(false));
    record_span("test", "between");
    opscope_end(orphan);

    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "test", "handed"), 1);
    assert_true(span_end_ns(only_span(trace, "test", "orphan")) >=
                span_end_ns(only_span(trace, "test", "between")));
}

static void an_open_span_is_unfinished_until_it_ends(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span open = begin("open");
    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "unfinished", "open"), 1);
    assert_null(find_row(take_table(false), "spans", "test", "open"));
    assert_non_null(find_row(take_table(false), "unfinished", "test", "open"));

    opscope_end(open);
    assert_ok(opscope_dump(false));
    trace = finish_trace();
    assert_int_equal(count_spans(trace, "unfinished", "open"), 0);
    assert_int_equal(count_spans(trace, "test", "open"), 1);
    assert_int_equal(json_get(take_table(false), "unfinished")->count, 0);
}

static void inert_names_and_spans_record_nothing(void **state)
{
    (void)state;
    opscope_span before_start = begin("before");
    assert_true(before_start.opaque[0] == 0 && before_start.opaque[1] == 0);
    assert_ok(opscope_start());
    assert_false(opscope_enabled(0));
    opscope_arg_int(before_start, key("ignored"), 1);
    opscope_end(before_start);
    opscope_end(opscope_begin(0));
    opscope_sample(0, 1);
    opscope_instant(0, OPSCOPE_MARK_THREAD);
    JSON_EACH (event, finish_trace()) {
        assert_string_equal(json_text(event, "ph"), "M");
    }
}

static void ending_twice_counts_once_and_ends_no_other_span(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span twice = begin("twice");
    opscope_end(twice);
    opscope_span later = begin("later");
    opscope_end(twice);
    on_another_thread(end_span, &twice);
    assert_non_null(find_row(take_table(false), "unfinished", "test", "later"));
    opscope_end(later);
    assert_int_equal(count_spans(finish_trace(), "test", "twice"), 1);
}

static void arguments_keep_their_types_and_last_values(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span outer = begin("outer"), inner = begin("inner");
    char text[] = "say \"hi\"\n";
    opscope_arg_string(outer, key("string"), text);
    text[0] = '!';
    opscope_arg_int(outer, key("int"), INT64_MIN);
    opscope_arg_double(outer, key("double"), 0.1);
    opscope_arg_bool(outer, key("bool"), false);
    opscope_arg_string(inner, key("changed"), "first");
    opscope_arg_int(inner, key("changed"), 2);
    opscope_end(inner);
    opscope_arg_int(inner, key("late"), 3);
    opscope_end(outer);

    const struct json *trace = finish_trace();
    const struct json *args = json_get(only_span(trace, "test", "outer"), "args");
    assert_int_equal(args->count, 4);
    assert_string_equal(json_text(args, "string"), "say \"hi\"\n");
    assert_true(json_int(args, "int") == INT64_MIN);
    assert_true(json_double(args, "double") == 0.1);
    assert_true(json_get(args, "bool")->kind == JSON_LITERAL && json_is(args, "bool", "false"));
    args = json_get(only_span(trace, "test", "inner"), "args");
    assert_int_equal(args->count, 1);
    assert_int_equal(json_int(args, "changed"), 2);
}

static void *annotate_and_end(void *span)
{
    opscope_arg_int(*(opscope_span *)span, key("there"), 2);
    return end_span(span);
}

static void arguments_may_come_from_another_thread(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span span = begin("shared");
    opscope_arg_int(span, key("here"), 1);
    on_another_thread(annotate_and_end, &span);
    const struct json *args = json_get(only_span(finish_trace(), "test", "shared"), "args");
    assert_int_equal(json_int(args, "here"), 1);
    assert_int_equal(json_int(args, "there"), 2);
}

static void arguments_are_cut_at_the_stated_limits(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    char text[3001] = "";
    for (size_t i = 0; i < 3000; i++)
        text[i] = "\xe2\x82\xac"[i % 3];
    opscope_span span = begin("full");
    opscope_arg_string(span, key("long"), text);
    for (int i = 0; i < 100; i++) {
        char name[16];
        snprintf(name, sizeof name, "key %d", i);
        opscope_arg_int(span, key(name), i);
    }
    opscope_end(span);

    const struct json *args = json_get(only_span(finish_trace(), "test", "full"), "args");
    assert_int_equal(args->count, 64);
    text[2048 - 2048 % 3] = '\0'; /* at the end of a character */
    assert_string_equal(json_text(args, "long"), text);
}

static void values_that_json_lacks_leave_the_file_valid(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span span = begin("odd");
    opscope_arg_double(span, key("nan"), NAN);
    opscope_arg_double(span, key("infinity"), -INFINITY);
    opscope_arg_string(span, key("null"), NULL);
    opscope_arg_int(span, 0, 1);
    opscope_end(span);
    opscope_name gauge = opscope_intern("test", "gauge");
    opscope_sample_double(gauge, NAN);
    opscope_sample_double(gauge, INFINITY);
    opscope_sample_double(gauge, 2.5);

    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "test", "odd"), 1);
    assert_int_equal(count_events(trace, "C", "test", "gauge"), 1);
}

static void an_operator_has_one_row_and_each_span_its_device(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_end(opscope_begin(opscope_intern_operator("dot", "cpu/0", OPSCOPE_IMPERATIVE)));
    opscope_end(opscope_begin(opscope_intern_operator("dot", "gpu/1", OPSCOPE_SYMBOLIC)));
    opscope_end(opscope_begin(opscope_intern_operator("dot", NULL, OPSCOPE_IMPERATIVE)));

    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "operator", "dot"), 3);
    const char *devices[] = {"cpu/0", "gpu/1"};
    for (size_t i = 0; i < LENGTH_OF(devices); i++) {
        const struct json *args = json_get(nth_event(trace, "X", "operator", "dot", i), "args");
        assert_string_equal(json_text(args, "device"), devices[i]);
    }
}

static int64_t api_sample(const struct json *trace, const char *name, size_t index)
{
    return json_int(json_get(nth_event(trace, "C", "MXNET_C_API", name, index), "args"), name);
}

static void api_calls_drive_the_call_and_concurrency_counters(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span outer = opscope_begin(opscope_intern_api(NULL, "MXOuter"));
    opscope_span inner = opscope_begin(opscope_intern_api(NULL, "MXInner"));
    on_another_thread(end_span, &outer);
    opscope_end(inner);

    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "MXNET_C_API", "MXOuter"), 1);
    assert_int_equal(count_events(trace, "C", "MXNET_C_API", "MXNet C API Calls"), 2);
    assert_int_equal(api_sample(trace, "MXNet C API Calls", 1),
                     api_sample(trace, "MXNet C API Calls", 0) + 1);
    const int64_t in_progress[] = {1, 2, 1, 0};
    for (size_t i = 0; i < LENGTH_OF(in_progress); i++)
        assert_int_equal(api_sample(trace, "MXNet C API Concurrency", i), in_progress[i]);
}

static int factorial(int number)
{
    OPSCOPE_FUNCTION("test");
    if (number < 2)
        return 1;
    OPSCOPE_SCOPE("test", "multiply");
    return number * factorial(number - 1);
}

static void scope_macros_end_on_every_way_out(void **state)
{
    (void)state;
    assert_int_equal(factorial(3), 6); /* the names that it keeps while off must work later */
    assert_ok(opscope_start());
    assert_int_equal(factorial(5), 120);
    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "test", "factorial"), 5);
    assert_int_equal(count_spans(trace, "test", "multiply"), 4);
}

static void *record_as_named_thread(void *name)
{
    pthread_setname_np(pthread_self(), "kernel name");
    if (name)
        opscope_set_thread_name(name);
    record_span("test", name ? "named" : "unnamed");
    return NULL;
}

static void threads_and_the_process_have_names(void **state)
{
    (void)state;
    char name[] = "a \"name\" longer than the kernel's fifteen bytes";
    assert_ok(opscope_set_thread_name("named before start"));
    assert_ok(opscope_start());
    assert_ok(opscope_set_process_name("trainer"));
    record_span("test", "main");
    on_another_thread(record_as_named_thread, name);
    on_another_thread(record_as_named_thread, NULL);

    const struct json *trace = finish_trace(), *span = only_span(trace, "test", "main");
    assert_string_equal(track_name(trace, span, "process_name"), "trainer");
    assert_string_equal(track_name(trace, span, "thread_name"), "named before start");
    assert_string_equal(track_name(trace, only_span(trace, "test", "named"), "thread_name"), name);
    assert_string_equal(track_name(trace, only_span(trace, "test", "unnamed"), "thread_name"),
                        "kernel name");
}

static void any_name_works(void **state)
{
    (void)state;
    char long_name[1001] = "";
    memset(long_name, 'n', sizeof long_name - 1);
    const char *names[] = {"", "\"\\", "\x01\t\n\x1b\x7f", "%s%n", "名前 😀", long_name};
    assert_ok(opscope_start());
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        record_span(names[i], names[i]);
    record_span("test", "broken \xff byte");

    enum { HUGE_BYTES = 1 << 20 };
    char *huge = calloc(HUGE_BYTES + 1, 1);
    assert_non_null(huge);
    record_span("huge", memset(huge, 'h', HUGE_BYTES));
    free(huge);

    const struct json *trace = finish_trace();
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        assert_int_equal(count_spans(trace, names[i], names[i]), 1);
    assert_int_equal(count_spans(trace, "test", "broken \xef\xbf\xbd byte"), 1);
    assert_int_equal(json_get(take_table(false), "spans")->count, LENGTH_OF(names) + 2);
}

static void equal_strings_intern_to_equal_names(void **state)
{
    (void)state;
    char copy[] = "bc";
    assert_int_equal(opscope_intern("a", "bc"), opscope_intern("a", copy));
    assert_int_not_equal(opscope_intern("a", "bc"), opscope_intern("ab", "c"));
    assert_int_not_equal(opscope_intern(NULL, NULL), 0);
}

static void *record_with_errno(void *kept)
{
    opscope_name name = opscope_intern("test", "errno");
    errno = EDOM;
    for (int i = 0; i < 20000; i++) { /* enough to need more chunks */
        opscope_span span = opscope_begin(name);
        opscope_sample(name, i);
        opscope_end(span);
    }
    *(bool *)kept = errno == EDOM;
    return NULL;
}

static void recording_keeps_errno(void **state)
{
    (void)state;
    bool kept = false;
    assert_ok(opscope_set("filename", "/dev/null"));
    assert_ok(opscope_start());
    on_another_thread(record_with_errno, &kept);
    assert_true(kept);
    assert_int_equal(json_int(get_row(take_table(false), "spans", "test", "errno"), "count"),
                     20000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(nested_spans_share_a_track_and_split_self_time),
        RECORDING_TEST(overlapping_spans_get_separate_tracks),
        RECORDING_TEST(a_span_may_end_on_another_thread_and_outlive_its_own),
        RECORDING_TEST(an_open_span_is_unfinished_until_it_ends),
        RECORDING_TEST(inert_names_and_spans_record_nothing),
        RECORDING_TEST(ending_twice_counts_once_and_ends_no_other_span),
        RECORDING_TEST(arguments_keep_their_types_and_last_values),
        RECORDING_TEST(arguments_may_come_from_another_thread),
        RECORDING_TEST(arguments_are_cut_at_the_stated_limits),
        RECORDING_TEST(values_that_json_lacks_leave_the_file_valid),
        RECORDING_TEST(an_operator_has_one_row_and_each_span_its_device),
        RECORDING_TEST(api_calls_drive_the_call_and_concurrency_counters),
        RECORDING_TEST(scope_macros_end_on_every_way_out),
        RECORDING_TEST(threads_and_the_process_have_names),
        RECORDING_TEST(any_name_works),
        RECORDING_TEST(equal_strings_intern_to_equal_names),
        RECORDING_TEST(recording_keeps_errno),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
