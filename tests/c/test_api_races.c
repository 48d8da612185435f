/* Calls that race with each other. These check the counts; under TSan they check much more. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/recording.h"

enum { THREADS = 4, ROUNDS = 2000, NAMES = 200 };

static struct shared {
    opscope_domain *domain;
    opscope_task *task;
    opscope_counter *counter;
    atomic_int threads_running;
    atomic_int failures; /* cmocka's assertions are for the main thread only */
    pthread_mutex_t mailbox_lock;
    opscope_span mailbox;
} shared = {.mailbox_lock = PTHREAD_MUTEX_INITIALIZER};

static void note(int result)
{
    if (result != 0) {
        fprintf(stderr, "%s\n", opscope_last_error());
        shared.failures++;
    }
}

/* Leaves a span for whichever thread comes next, and ends the one that was there. */
static void swap_with_mailbox(opscope_span mine)
{
    pthread_mutex_lock(&shared.mailbox_lock);
    opscope_span theirs = shared.mailbox;
    shared.mailbox = mine;
    pthread_mutex_unlock(&shared.mailbox_lock);
    opscope_end(theirs);
}

static void record_one_of_everything(int round)
{
    OPSCOPE_API_CALL();
    char name[32];
    snprintf(name, sizeof name, "name %d", round % NAMES);
    opscope_span span = opscope_begin(opscope_intern("varied", name));
    opscope_arg_string(span, opscope_intern("", "text"), name);
    note(opscope_task_start(shared.task));
    note(opscope_counter_add(shared.counter, 1));
    note(opscope_task_stop(shared.task));
    opscope_name memory = opscope_intern_memory("gpu/0");
    opscope_allocated(memory, &name[round % 2], sizeof name, 0, false, 0);
    opscope_freed(memory, &name[1 - round % 2], round % 3);
    opscope_end(span);
    swap_with_mailbox(opscope_begin(opscope_intern("test", "handed")));
    if (round % 100 == 0) {
        note(opscope_set_thread_name(name));
        note(opscope_mark(shared.domain, name, OPSCOPE_MARK_THREAD));
        note(opscope_frame_destroy(opscope_frame_create(shared.domain, name)));
    }
}

static void *record(void *unused)
{
    for (int round = 0; round < ROUNDS; round++)
        record_one_of_everything(round);
    shared.threads_running--;
    return unused;
}

/* Calls `control` over and over while the threads record. */
static void race_with(void (*control)(unsigned turn))
{
    shared.domain = opscope_domain_create("test");
    shared.task = opscope_task_create(shared.domain, "task");
    shared.counter = opscope_counter_create(shared.domain, "counter");
    shared.threads_running = THREADS;
    shared.failures = 0;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, record, NULL), 0);
    for (unsigned turn = 0; shared.threads_running > 0 || turn < 30; turn++)
        control(turn);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    swap_with_mailbox((opscope_span){{0, 0}});
    assert_ok(opscope_task_destroy(shared.task));
    assert_ok(opscope_counter_destroy(shared.counter));
    assert_ok(opscope_domain_destroy(shared.domain));
    assert_int_equal(shared.failures, 0);
}

static void flush_and_reconfigure(unsigned turn)
{
    note(opscope_dump(turn % 2));
    note(opscope_set("dump_period", turn % 3 ? "0.001" : "1"));
    note(opscope_start());
    opscope_stats *stats = opscope_stats_take(false);
    note(stats == NULL);
    opscope_stats_destroy(stats);
}

static void flushing_while_threads_record_loses_nothing(void **state)
{
    (void)state;
    const int64_t total = (int64_t)THREADS * ROUNDS;
    assert_ok(opscope_start());
    race_with(flush_and_reconfigure);

    const struct json *trace = finish_trace(), *table = take_table(false);
    assert_int_equal(count_spans(trace, "test", "task"), total);
    assert_int_equal(count_spans(trace, "test", "handed"), total);
    assert_int_equal(count_spans(trace, "varied", "name 7"), total / NAMES);
    assert_int_equal(json_get(table, "unfinished")->count, 0);
    const struct json *counter = get_row(table, "counters", "test", "counter");
    assert_int_equal(json_int(counter, "count"), total);
    assert_int_equal(json_int(counter, "max"), total);
    assert_int_equal(json_int(counter, "last"), total);
    const struct json *calls = get_row(table, "counters", "MXNET_C_API", "MXNet C API Concurrency");
    assert_in_range(json_int(calls, "max"), 1, THREADS);
    assert_int_equal(json_int(calls, "last"), 0);
}

static void change_state(unsigned turn)
{
    int (*const calls[])(void) = {opscope_pause, opscope_resume, opscope_stop, opscope_start};
    note(calls[turn % LENGTH_OF(calls)]());
    note(opscope_set("profile_api", turn % 3 ? "true" : "false"));
}

static void changing_state_while_threads_record_keeps_spans_whole(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    race_with(change_state);
    assert_ok(opscope_start());
    record_span("test", "afterwards");
    assert_int_equal(count_spans(finish_trace(), "test", "afterwards"), 1);
    assert_int_equal(json_get(take_table(false), "unfinished")->count, 0);
}

static unsigned files_named;

static void change_file(unsigned turn)
{
    char name[32];
    if (turn >= 200) /* on a slow machine, do not fill the disk with files */
        return;
    snprintf(name, sizeof name, "%u.json", files_named++);
    note(opscope_set("filename", name));
}

static void changing_files_while_threads_record_puts_each_span_in_one(void **state)
{
    (void)state;
    change_file(0);
    assert_ok(opscope_start());
    race_with(change_file);
    assert_ok(opscope_stop());

    size_t tasks = 0, handed = 0;
    for (unsigned i = 0; i < files_named; i++) {
        char name[32];
        snprintf(name, sizeof name, "%u.json", i);
        const struct json *trace = load_trace(name);
        tasks += count_spans(trace, "test", "task");
        handed += count_spans(trace, "test", "handed");
    }
    assert_int_equal(tasks, (size_t)THREADS * ROUNDS);
    assert_int_equal(handed, (size_t)THREADS * ROUNDS);
}

static void *control_and_record(void *unused)
{
    for (unsigned turn = 0; turn < 50; turn++) {
        change_state(turn);
        record_span("test", "between");
        flush_and_reconfigure(turn);
    }
    return unused;
}

static void threads_may_all_control_at_once(void **state)
{
    (void)state;
    shared.failures = 0;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, control_and_record, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_int_equal(shared.failures, 0);
    assert_int_equal(opscope_get_state(), OPSCOPE_RUNNING);
    record_span("test", "afterwards");
    assert_int_equal(count_spans(finish_trace(), "test", "afterwards"), 1);
}

static void *use_until_destroyed(void *counter)
{
    while (opscope_counter_add(counter, 1) == 0)
        continue;
    shared.failures += !last_error_mentions("destroyed");
    return NULL;
}

static void destroying_an_object_in_use_gives_its_users_an_error(void **state)
{
    (void)state;
    shared.failures = 0;
    opscope_domain *domain = opscope_domain_create("test");
    for (int round = 0; round < 50; round++) {
        opscope_counter *counter = opscope_counter_create(domain, "counter");
        pthread_t user;
        assert_int_equal(pthread_create(&user, NULL, use_until_destroyed, counter), 0);
        sched_yield();
        assert_ok(opscope_counter_destroy(counter));
        assert_int_equal(pthread_join(user, NULL), 0);
    }
    assert_int_equal(shared.failures, 0);
    assert_ok(opscope_domain_destroy(domain));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(flushing_while_threads_record_loses_nothing),
        RECORDING_TEST(changing_state_while_threads_record_keeps_spans_whole),
        RECORDING_TEST(changing_files_while_threads_record_puts_each_span_in_one),
        RECORDING_TEST(threads_may_all_control_at_once),
        RECORDING_TEST(destroying_an_object_in_use_gives_its_users_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
