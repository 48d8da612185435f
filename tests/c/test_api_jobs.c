/* What jobs and waits leave in a trace, as docs/jobs.md says. */
#include <stdio.h>
#include <stdlib.h>

#include <opscope/adapter.h>

#include "support/recording.h"

static opscope_job submit(const char *name, opscope_name stream, const opscope_job *after,
                          size_t count)
{
    return opscope_job_submit(opscope_intern("work", name), stream, after, count);
}

static const struct json *args_of(const struct json *trace, const char *category, const char *name,
                                  size_t index)
{
    return json_get(nth_event(trace, "X", category, name, index), "args");
}

static void assert_lists(const struct json *args, const char *key, opscope_job job)
{
    assert_int_equal(strtoull(json_text(args, key), NULL, 10), opscope_adapter_job_id(job));
}

static void *run_job(void *job)
{
    opscope_end(opscope_job_begin(*(opscope_job *)job));
    return NULL;
}

static void a_job_links_its_submission_its_run_and_a_wait(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_job first = submit("first", opscope_intern_stream("pool", OPSCOPE_ANY_ORDER), NULL, 0);
    opscope_job second = submit("second", opscope_intern_stream("s", OPSCOPE_IN_ORDER), &first, 1);
    opscope_job_depend(second, (opscope_job){{0}});
    opscope_wait wait = opscope_wait_begin(opscope_intern("call", "result"), &second, 1);
    on_another_thread(run_job, &second);
    opscope_wait_end(wait);

    const struct json *trace = finish_trace(), *run = args_of(trace, "work", "second", 0);
    const struct json *submission = args_of(trace, "job", "submit", 1);
    assert_true(json_is(args_of(trace, "job", "submit", 0), "job_pool", "pool"));
    assert_true(json_is(submission, "job_name", "second") &&
                json_is(submission, "job_stream", "s"));
    assert_lists(submission, "job_id", second);
    assert_lists(submission, "job_after", first);
    assert_true(json_is(args_of(trace, "job", "depend", 0), "job_after", "0"));
    assert_lists(run, "job_id", second);
    assert_true(json_int(run, "queued_ns") > 0 && json_is(run, "job_stream", "s"));
    assert_lists(args_of(trace, "call", "result", 0), "waits_for", second);
    assert_int_equal(count_events(trace, "s", "job", "job"), 2);
    assert_int_equal(count_events(trace, "t", "job", "job"), 2);
}

static void a_long_list_is_whole(void **state)
{
    (void)state;
    enum { COUNT = 500 };
    static opscope_job jobs[COUNT];
    assert_ok(opscope_start());
    for (size_t i = 0; i < COUNT; i++)
        jobs[i] = submit("part", 0, NULL, 0);
    opscope_wait_end(opscope_wait_begin(opscope_intern("call", "all"), jobs, COUNT));

    const struct json *trace = finish_trace();
    size_t found = 0;
    for (size_t part = 0; part <= count_spans(trace, "job", "more"); part++) {
        const struct json *args =
            part ? args_of(trace, "job", "more", part - 1) : args_of(trace, "call", "all", 0);
        for (char *at = (char *)json_text(args, "waits_for"); *at; at += *at == ',')
            assert_int_equal(strtoull(at, &at, 10), opscope_adapter_job_id(jobs[found++]));
    }
    assert_int_equal(found, COUNT);
}

static void a_lists_spans_do_not_depend_on_the_digits_of_its_ids(void **state)
{
    (void)state;
    enum { COUNT = 1000 };
    static opscope_job jobs[COUNT];
    assert_ok(opscope_start());
    for (uint64_t first = 1; first < UINT64_C(1) << 53; first *= 1000) {
        for (size_t i = 0; i < COUNT; i++)
            jobs[i] = opscope_adapter_job(first + i, opscope_intern("work", "part"), 0, 0);
        opscope_wait_end(opscope_wait_begin(opscope_intern("call", "all"), jobs, COUNT));
    }
    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "job", "more"), 8 * count_spans(trace, "call", "all"));
}

static void reported_jobs_are_put_in_order_on_their_streams_track(void **state)
{
    (void)state;
    opscope_name stream = opscope_intern_stream("gpu/0 stream 7", OPSCOPE_IN_ORDER);
    assert_ok(opscope_set("dump_period", "100"));
    assert_ok(opscope_start());
    opscope_job a = submit("a", stream, NULL, 0), b = submit("b", stream, NULL, 0);
    opscope_job c = submit("c", stream, NULL, 0);
    int64_t now_ns = opscope_now_ns();
    opscope_wait_end(opscope_wait_begin_stream(opscope_intern("call", "finish"), stream));
    opscope_wait_end(opscope_wait_begin_all(opscope_intern("call", "finish")));
    opscope_job_report(b, now_ns + 1000, now_ns + 3000);
    opscope_job_report(a, now_ns, now_ns + 500);
    opscope_job_report(c, now_ns + 2000, now_ns + 4000);

    const struct json *trace = finish_trace();
    const struct json *first = only_span(trace, "work", "a"),
                      *second = only_span(trace, "work", "b");
    const struct json *overlapping = only_span(trace, "work", "c");
    assert_int_equal(json_ns(second, "ts") - json_ns(first, "ts"), 1000);
    assert_int_equal(json_ns(second, "dur"), 2000);
    assert_int_equal(json_int(first, "tid"), json_int(second, "tid"));
    assert_int_not_equal(json_int(first, "tid"), json_int(overlapping, "tid"));
    assert_string_equal(track_name(trace, first, "thread_name"), "gpu/0 stream 7");
    assert_lists(json_get(overlapping, "args"), "job_id", c);
    assert_true(json_int(json_get(second, "args"), "queued_ns") >= 1000);
    assert_true(json_is(args_of(trace, "call", "finish", 0), "waits_for_stream", "gpu/0 stream 7"));
    assert_true(json_is(args_of(trace, "call", "finish", 1), "waits_for_all", "true"));
}

static void a_job_from_before_the_recording_runs_with_no_arrow(void **state)
{
    (void)state;
    opscope_job early = submit("early", 0, NULL, 0), inert = {{0}};
    assert_ok(opscope_start());
    run_job(&early);
    run_job(&inert);
    opscope_job_report(inert, 1, 2);
    opscope_wait_end((opscope_wait){{0}});

    const struct json *trace = finish_trace();
    assert_lists(args_of(trace, "work", "early", 0), "job_id", early);
    assert_null(json_find(args_of(trace, "work", "early", 0), "queued_ns"));
    assert_int_equal(count_events(trace, "t", "job", "job"), 0);
    assert_int_equal(json_get(take_table(false), "spans")->count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(a_job_links_its_submission_its_run_and_a_wait),
        RECORDING_TEST(a_long_list_is_whole),
        RECORDING_TEST(a_lists_spans_do_not_depend_on_the_digits_of_its_ids),
        RECORDING_TEST(reported_jobs_are_put_in_order_on_their_streams_track),
        RECORDING_TEST(a_job_from_before_the_recording_runs_with_no_arrow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
