/* MXNet's objects: Domain, Task, Frame, Event, Counter and Marker. */
#include <float.h>
#include <math.h>

#include "support/recording.h"

static opscope_domain *domain;

static int create_domain(void **state)
{
    (void)state;
    domain = opscope_domain_create("domain");
    return domain == NULL;
}

static int destroy_domain(void **state)
{
    (void)state;
    return opscope_domain_destroy(domain);
}

static const struct json *nth_task(const struct json *trace, size_t index)
{
    return nth_event(trace, "X", "domain", "task", index);
}

static const struct json *nth_sample(const struct json *trace, size_t index)
{
    return json_get(nth_event(trace, "C", "domain", "counter", index), "args");
}

/* A failure here shows as a missing span. */
static void *start_task(void *task)
{
    opscope_task_start(task);
    return NULL;
}

static void *stop_task(void *task)
{
    opscope_task_stop(task);
    return NULL;
}

static void *start_and_stop_task(void *task)
{
    start_task(task);
    return stop_task(task);
}

static void each_kind_has_mxnets_category_and_survives_destruction(void **state)
{
    (void)state;
    opscope_domain *brief = opscope_domain_create("brief");
    opscope_task *task = opscope_task_create(brief, "task");
    opscope_frame *frame = opscope_frame_create(brief, "frame");
    opscope_event *event = opscope_event_create("event");
    opscope_counter *counter = opscope_counter_create(brief, "counter");
    assert_ok(opscope_domain_destroy(brief));
    assert_ok(opscope_start());
    for (int round = 0; round < 2; round++) {
        assert_ok(opscope_task_start(task));
        assert_ok(opscope_frame_start(frame));
        assert_ok(opscope_event_start(event));
        assert_ok(opscope_counter_add(counter, 1));
        assert_ok(opscope_task_stop(task));
        assert_ok(opscope_frame_stop(frame));
        assert_ok(opscope_event_stop(event));
    }
    assert_ok(opscope_task_destroy(task));
    assert_ok(opscope_frame_destroy(frame));
    assert_ok(opscope_event_destroy(event));
    assert_ok(opscope_counter_destroy(counter));

    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "brief", "task"), 2);
    assert_int_equal(count_spans(trace, "brief,frame", "frame"), 2);
    assert_int_equal(count_spans(trace, "event", "event"), 2);
    assert_int_equal(count_events(trace, "C", "brief", "counter"), 2);
}

static void a_domain_and_its_task_may_have_empty_names(void **state)
{
    (void)state;
    opscope_domain *nameless = opscope_domain_create("");
    opscope_task *task = opscope_task_create(nameless, "");
    assert_ok(opscope_start());
    start_and_stop_task(task);
    assert_int_equal(count_spans(finish_trace(), "", ""), 1);
    assert_ok(opscope_task_destroy(task));
    assert_ok(opscope_domain_destroy(nameless));
}

static void a_task_recurses(void **state)
{
    (void)state;
    enum { DEPTH = 20 };
    opscope_task *task = opscope_task_create(domain, "task");
    assert_ok(opscope_start());
    for (int i = 0; i < DEPTH; i++)
        assert_ok(opscope_task_start(task));
    for (int i = 0; i < DEPTH; i++)
        assert_ok(opscope_task_stop(task));

    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "domain", "task"), DEPTH);
    assert_int_equal(json_int(get_row(take_table(false), "spans", "domain", "task"), "self_ns"),
                     json_ns(nth_task(trace, 0), "dur"));
    assert_ok(opscope_task_destroy(task));
}

static void a_stop_ends_its_own_threads_start(void **state)
{
    (void)state;
    opscope_task *task = opscope_task_create(domain, "task");
    assert_ok(opscope_start());
    assert_ok(opscope_task_start(task));
    on_another_thread(start_and_stop_task, task);
    assert_ok(opscope_task_stop(task));

    const struct json *trace = finish_trace();
    assert_true(span_end_ns(nth_task(trace, 0)) > span_end_ns(nth_task(trace, 1)));
    assert_ok(opscope_task_destroy(task));
}

static void a_stop_with_no_start_of_its_own_ends_the_oldest(void **state)
{
    (void)state;
    opscope_task *task = opscope_task_create(domain, "task");
    assert_ok(opscope_start());
    assert_ok(opscope_task_start(task));
    assert_ok(opscope_dump(false)); /* so that the two starts differ in time */
    assert_ok(opscope_task_start(task));
    on_another_thread(stop_task, task);
    assert_ok(opscope_task_stop(task));

    const struct json *trace = finish_trace();
    assert_true(span_end_ns(nth_task(trace, 0)) < span_end_ns(nth_task(trace, 1)));
    assert_ok(opscope_task_destroy(task));
}

static void a_task_outlives_the_thread_that_started_it(void **state)
{
    (void)state;
    opscope_task *task = opscope_task_create(domain, "task");
    assert_ok(opscope_start());
    on_another_thread(start_task, task);
    assert_ok(opscope_task_stop(task));
    assert_int_equal(count_spans(finish_trace(), "domain", "task"), 1);
    assert_ok(opscope_task_destroy(task));
}

static void a_task_started_while_off_stops_without_error_or_span(void **state)
{
    (void)state;
    opscope_task *task = opscope_task_create(domain, "task");
    assert_ok(opscope_task_start(task));
    assert_ok(opscope_start());
    assert_ok(opscope_task_stop(task));
    assert_int_equal(count_spans(finish_trace(), "domain", "task"), 0);
    assert_ok(opscope_task_destroy(task));
}

static void frames_are_numbered_whether_recorded_or_not(void **state)
{
    (void)state;
    opscope_frame *frame = opscope_frame_create(domain, "frame");
    uint64_t count = 1;
    double per_second = 1;
    assert_ok(opscope_frame_rate(frame, &count, &per_second));
    assert_true(count == 0 && per_second == 0);
    for (int number = 0; number < 5; number++) {
        if (number == 2)
            assert_ok(opscope_start());
        assert_ok(opscope_frame_start(frame));
        assert_ok(opscope_frame_stop(frame));
    }

    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "domain,frame", "frame"), 3);
    for (size_t i = 0; i < 3; i++) {
        const struct json *span = nth_event(trace, "X", "domain,frame", "frame", i);
        assert_int_equal(json_int(json_get(span, "args"), "frame"), i + 2);
    }
    assert_ok(opscope_frame_rate(frame, &count, NULL));
    assert_ok(opscope_frame_rate(frame, NULL, &per_second));
    assert_int_equal(count, 5);
    assert_true(per_second > 0 && isfinite(per_second));
    assert_ok(opscope_frame_destroy(frame));
}

static void a_counter_is_signed_64_bit_and_counts_while_off(void **state)
{
    (void)state;
    opscope_counter *counter = opscope_counter_create(domain, "counter");
    assert_ok(opscope_counter_add(counter, 2));
    assert_ok(opscope_start());
    assert_ok(opscope_counter_add(counter, -3));
    assert_ok(opscope_counter_set(counter, 5000000000));
    assert_ok(opscope_counter_set(counter, INT64_MAX));
    assert_ok(opscope_counter_set(counter, INT64_MIN));

    const struct json *trace = finish_trace();
    const int64_t values[] = {-1, 5000000000, INT64_MAX, INT64_MIN};
    assert_int_equal(count_events(trace, "C", "domain", "counter"), LENGTH_OF(values));
    for (size_t i = 0; i < LENGTH_OF(values); i++)
        assert_true(json_int(nth_sample(trace, i), "counter") == values[i]);
    const struct json *row = get_row(take_table(false), "counters", "domain", "counter");
    assert_true(json_int(row, "min") == INT64_MIN && json_int(row, "max") == INT64_MAX);
    assert_ok(opscope_counter_destroy(counter));
}

static void a_counter_holds_doubles_too_and_averages_its_samples(void **state)
{
    (void)state;
    opscope_counter *counter = opscope_counter_create(domain, "counter");
    assert_ok(opscope_start());
    assert_ok(opscope_counter_set(counter, 4));
    assert_ok(opscope_counter_add_double(counter, 0.5));
    assert_ok(opscope_counter_add(counter, 1));
    assert_ok(opscope_counter_set_double(counter, -2));

    const struct json *trace = finish_trace();
    const double values[] = {4, 4.5, 5.5, -2};
    for (size_t i = 0; i < LENGTH_OF(values); i++)
        assert_true(json_double(nth_sample(trace, i), "counter") == values[i]);
    const struct json *row = get_row(take_table(false), "counters", "domain", "counter");
    assert_true(json_double(row, "mean") == 3 && json_double(row, "last") == -2);
    assert_ok(opscope_counter_destroy(counter));
}

static void a_refused_change_leaves_a_counter_as_it_was(void **state)
{
    (void)state;
    opscope_counter *counter = opscope_counter_create(domain, "counter");
    assert_ok(opscope_counter_set_double(counter, DBL_MAX));
    assert_refused(opscope_counter_add_double(counter, DBL_MAX), "counter");
    assert_ok(opscope_counter_set(counter, INT64_MAX));
    assert_ok(opscope_start());
    assert_refused(opscope_counter_add(counter, 1), "overflow");
    assert_refused(opscope_counter_set_double(counter, NAN), "counter");
    assert_refused(opscope_counter_add_double(counter, INFINITY), "counter");
    assert_ok(opscope_counter_add(counter, -1));

    const struct json *trace = finish_trace();
    assert_int_equal(count_events(trace, "C", "domain", "counter"), 1);
    assert_true(json_int(nth_sample(trace, 0), "counter") == INT64_MAX - 1);
    assert_ok(opscope_counter_destroy(counter));
}

static void markers_have_five_scopes(void **state)
{
    (void)state;
    const struct {
        opscope_mark_scope scope;
        const char *name, *letter;
    } markers[] = {
        {OPSCOPE_MARK_GLOBAL, "global", "g"}, {OPSCOPE_MARK_PROCESS, "process", "p"},
        {OPSCOPE_MARK_THREAD, "thread", "t"}, {OPSCOPE_MARK_TASK, "task", "p"},
        {OPSCOPE_MARK_MARKER, "marker", "p"},
    };
    assert_ok(opscope_start());
    for (size_t i = 0; i < LENGTH_OF(markers); i++)
        assert_ok(opscope_mark(domain, markers[i].name, markers[i].scope));
    assert_refused(opscope_mark(domain, "sixth", (opscope_mark_scope)5), "scope");

    const struct json *trace = finish_trace();
    for (size_t i = 0; i < LENGTH_OF(markers); i++) {
        const struct json *event =
            nth_event(trace, "i", "domain,instant_marker", markers[i].name, 0);
        assert_string_equal(json_text(event, "s"), markers[i].letter);
    }
    assert_int_equal(count_events(trace, "i", "domain,instant_marker", "sixth"), 0);
}

static void a_stop_without_a_start_is_refused(void **state)
{
    (void)state;
    opscope_task *task = opscope_task_create(domain, "task");
    opscope_frame *frame = opscope_frame_create(domain, "frame");
    opscope_event *event = opscope_event_create("event");
    assert_ok(opscope_start());
    start_and_stop_task(task);
    assert_refused(opscope_task_stop(task), "start");
    assert_refused(opscope_frame_stop(frame), "start");
    assert_refused(opscope_event_stop(event), "start");

    assert_int_equal(count_spans(finish_trace(), "domain", "task"), 1);
    assert_int_equal(json_get(take_table(false), "spans")->count, 1);
    assert_ok(opscope_task_destroy(task));
    assert_ok(opscope_frame_destroy(frame));
    assert_ok(opscope_event_destroy(event));
}

static void assert_no_call_accepts(void *handle)
{
    assert_refused(opscope_domain_destroy(handle), "domain");
    assert_refused(opscope_mark(handle, "marker", OPSCOPE_MARK_THREAD), "domain");
    assert_refused_null(opscope_task_create(handle, "task"), "domain");
    assert_refused_null(opscope_frame_create(handle, "frame"), "domain");
    assert_refused_null(opscope_counter_create(handle, "counter"), "domain");
    assert_refused(opscope_task_start(handle), "task");
    assert_refused(opscope_task_stop(handle), "task");
    assert_refused(opscope_task_destroy(handle), "task");
    assert_refused(opscope_frame_start(handle), "frame");
    assert_refused(opscope_frame_stop(handle), "frame");
    assert_refused(opscope_frame_rate(handle, NULL, NULL), "frame");
    assert_refused(opscope_frame_destroy(handle), "frame");
    assert_refused(opscope_event_start(handle), "event");
    assert_refused(opscope_event_stop(handle), "event");
    assert_refused(opscope_event_destroy(handle), "event");
    assert_refused(opscope_counter_set(handle, 1), "counter");
    assert_refused(opscope_counter_add(handle, 1), "counter");
    assert_refused(opscope_counter_set_double(handle, 1), "counter");
    assert_refused(opscope_counter_add_double(handle, 1), "counter");
    assert_refused(opscope_counter_destroy(handle), "counter");
}

static void null_destroyed_and_foreign_handles_cost_no_data(void **state)
{
    (void)state;
    opscope_task *destroyed = opscope_task_create(domain, "destroyed");
    assert_ok(opscope_task_destroy(destroyed));
    opscope_task *task = opscope_task_create(domain, "task"); /* likely in the same place */
    assert_ok(opscope_start());
    assert_ok(opscope_task_start(task));

    int foreign = 0;
    assert_no_call_accepts(NULL);
    assert_no_call_accepts(destroyed);
    assert_no_call_accepts(&foreign);

    assert_ok(opscope_task_stop(task));
    assert_int_equal(count_spans(finish_trace(), "domain", "task"), 1);
    assert_ok(opscope_task_destroy(task));
}

static void a_handle_of_another_kind_is_refused_and_unharmed(void **state)
{
    (void)state;
    void *task = opscope_task_create(domain, "task");
    assert_refused(opscope_frame_start(task), "frame");
    assert_refused(opscope_event_destroy(task), "event");
    assert_refused(opscope_counter_add(task, 1), "counter");
    assert_refused_null(opscope_task_create(task, "child"), "domain");
    assert_refused(opscope_task_destroy((opscope_task *)domain), "task");
    assert_ok(opscope_task_destroy(task));
}

static void a_null_name_is_refused(void **state)
{
    (void)state;
    assert_refused_null(opscope_domain_create(NULL), "name");
    assert_refused_null(opscope_task_create(domain, NULL), "name");
    assert_refused_null(opscope_frame_create(domain, NULL), "name");
    assert_refused_null(opscope_event_create(NULL), "name");
    assert_refused_null(opscope_counter_create(domain, NULL), "name");
    assert_refused(opscope_mark(domain, NULL, OPSCOPE_MARK_THREAD), "name");
    assert_refused(opscope_set_thread_name(NULL), "name");
    assert_refused(opscope_set_process_name(NULL), "name");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(each_kind_has_mxnets_category_and_survives_destruction),
        RECORDING_TEST(a_domain_and_its_task_may_have_empty_names),
        RECORDING_TEST(a_task_recurses),
        RECORDING_TEST(a_stop_ends_its_own_threads_start),
        RECORDING_TEST(a_stop_with_no_start_of_its_own_ends_the_oldest),
        RECORDING_TEST(a_task_outlives_the_thread_that_started_it),
        RECORDING_TEST(a_task_started_while_off_stops_without_error_or_span),
        RECORDING_TEST(frames_are_numbered_whether_recorded_or_not),
        RECORDING_TEST(a_counter_is_signed_64_bit_and_counts_while_off),
        RECORDING_TEST(a_counter_holds_doubles_too_and_averages_its_samples),
        RECORDING_TEST(a_refused_change_leaves_a_counter_as_it_was),
        RECORDING_TEST(markers_have_five_scopes),
        RECORDING_TEST(a_stop_without_a_start_is_refused),
        RECORDING_TEST(null_destroyed_and_foreign_handles_cost_no_data),
        RECORDING_TEST(a_handle_of_another_kind_is_refused_and_unharmed),
        RECORDING_TEST(a_null_name_is_refused),
    };
    return cmocka_run_group_tests(tests, create_domain, destroy_domain);
}
