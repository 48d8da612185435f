/* What allocators report, and the counters that come of it. */
#include <pthread.h>
#include <stdlib.h>

#include "support/recording.h"
#include "support/seeded.h"

#define CPU "Memory: cpu/0"

static char heap[1 << 16];

static void allocate(size_t at, size_t size)
{
    opscope_allocated(opscope_intern_memory("cpu/0"), heap + at, size, 0, false, 0);
}

static void release(size_t at)
{
    opscope_freed(opscope_intern_memory("cpu/0"), heap + at, false);
}

static const struct json *sample(const struct json *trace, size_t index)
{
    return nth_event(trace, "C", "Device Storage", CPU, index);
}

#define assert_totals(trace, ...)                            \
    assert_totals_are(trace, (const int64_t[]){__VA_ARGS__}, \
                      sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static void assert_totals_are(const struct json *trace, const int64_t *totals, size_t count)
{
    assert_int_equal(count_events(trace, "C", "Device Storage", CPU), count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(json_int(json_get(sample(trace, i), "args"), CPU), totals[i]);
}

static void a_counter_sums_requested_sizes_for_each_device(void **state)
{
    (void)state;
    opscope_name gpu = opscope_intern_memory("gpu/1");
    assert_ok(opscope_start());
    allocate(0, 4000);
    opscope_allocated(gpu, heap, 5000000000, 5000000512, true, opscope_intern("", "weights"));
    allocate(1, 2000);
    release(0);

    const struct json *trace = finish_trace();
    assert_totals(trace, 4000, 6000, 2000);
    assert_int_equal(json_int(json_get(sample(trace, 2), "block"), "freed"), 4000);
    const struct json *event = nth_event(trace, "C", "Device Storage", "Memory: gpu/1", 0);
    const struct json *block = json_get(event, "block");
    assert_int_equal(json_int(json_get(event, "args"), "Memory: gpu/1"), 5000000000);
    assert_int_equal(json_int(block, "actual"), 5000000512);
    assert_true(json_is(block, "label", "weights") && json_is(block, "reused", "true"));
}

static void frees_of_unknown_blocks_change_nothing(void **state)
{
    (void)state;
    allocate(0, 1000);
    assert_ok(opscope_start());
    allocate(1, 10);
    release(0);
    allocate(2, 0);
    release(2);
    opscope_freed(opscope_intern_memory("gpu/7"), heap + 1, false);
    opscope_allocated(0, heap + 3, 5, 0, false, 0);
    release(1);
    release(1);
    assert_totals(finish_trace(), 10, 0);
}

static void reusing_an_address_implies_its_free(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    allocate(0, 10);
    allocate(0, 30);
    assert_totals(finish_trace(), 10, 0, 30);
}

static void frees_during_a_pause_are_recorded_after_it(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    allocate(0, 100);
    assert_ok(opscope_pause());
    release(0);
    allocate(0, 7);
    assert_ok(opscope_resume());
    release(0);
    allocate(1, 20);
    assert_totals(finish_trace(), 100, 0, 20);
}

static void a_block_freed_during_a_pause_is_no_leak(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    allocate(0, 100);
    assert_ok(opscope_pause());
    release(0);
    assert_totals(finish_trace(), 100, 0);
}

static void a_new_recording_counts_from_zero(void **state)
{
    (void)state;
    assert_ok(opscope_set("filename", "first.json"));
    assert_ok(opscope_start());
    allocate(0, 100);
    assert_ok(opscope_stop());
    assert_ok(opscope_set("filename", "profile.json"));
    take_table(true);
    assert_ok(opscope_start());
    allocate(1, 20);
    release(0);
    assert_totals(finish_trace(), 20);
}

static void profile_memory_is_a_switch(void **state)
{
    (void)state;
    assert_ok(opscope_set("profile_memory", "false"));
    assert_ok(opscope_start());
    allocate(0, 100);
    assert_ok(opscope_set("profile_memory", "true"));
    allocate(1, 20);
    release(0);
    assert_totals(finish_trace(), 20);
}

static void *allocate_elsewhere(void *unused)
{
    allocate(1, 2);
    return unused;
}

static void a_scope_belongs_to_its_thread(void **state)
{
    (void)state;
    opscope_name scope = opscope_intern("", "encoder:");
    assert_ok(opscope_start());
    assert_int_equal(opscope_set_memory_scope(scope), 0);
    allocate(0, 1);
    on_another_thread(allocate_elsewhere, NULL);
    assert_int_equal(opscope_set_memory_scope(0), scope);
    allocate(2, 4);

    const struct json *trace = finish_trace();
    assert_true(json_is(json_get(sample(trace, 0), "block"), "scope", "encoder:"));
    assert_null(json_find(json_get(sample(trace, 1), "block"), "scope"));
    assert_null(json_find(json_get(sample(trace, 2), "block"), "scope"));
}

/* Enough blocks that the ledger grows, and that removals move their neighbours. */
static void random_traffic_keeps_an_exact_total(void **state)
{
    (void)state;
    static size_t sizes[sizeof heap];
    int64_t total = 0, peak = 0;
    uint64_t seed = 4;
    assert_ok(opscope_set("filename", "/dev/null"));
    assert_ok(opscope_start());
    for (int turn = 0; turn < 300000; turn++) {
        size_t at = seeded_below(&seed, sizeof heap);
        total -= (int64_t)sizes[at];
        sizes[at] = sizes[at] ? 0 : 1 + seeded_below(&seed, 1000);
        total += (int64_t)sizes[at];
        peak = total > peak ? total : peak;
        if (sizes[at])
            allocate(at, sizes[at]);
        else
            release(at);
    }
    const struct json *row = get_row(take_table(false), "counters", "Device Storage", CPU);
    assert_int_equal(json_int(row, "count"), 300000);
    assert_int_equal(json_int(row, "max"), peak);
    assert_int_equal(json_int(row, "last"), total);
}

enum { THREADS = 4, TURNS = 1000 };

static void *churn(void *first)
{
    for (size_t turn = 0; turn < TURNS; turn++) {
        size_t at = *(size_t *)first + turn % 8;
        allocate(at, 1 + at);
        release(at);
    }
    return NULL;
}

struct change {
    int64_t time_ns, total, bytes;
};

static int compare_times(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void samples_of_racing_threads_are_in_the_order_of_their_totals(void **state)
{
    (void)state;
    static struct change changes[2 * THREADS * TURNS];
    pthread_t threads[THREADS];
    size_t firsts[THREADS], count = 0;
    assert_ok(opscope_start());
    for (size_t i = 0; i < THREADS; i++) {
        firsts[i] = 100 * i;
        assert_int_equal(pthread_create(&threads[i], NULL, churn, &firsts[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);

    JSON_EACH (event, finish_trace()) {
        const struct json *block = json_find(event, "block");
        if (block)
            changes[count++] = (struct change){
                json_ns(event, "ts"), json_int(json_get(event, "args"), CPU),
                json_find(block, "freed") ? -json_int(block, "freed") : json_int(block, "bytes")};
    }
    assert_int_equal(count, 2 * THREADS * TURNS);
    qsort(changes, count, sizeof *changes, compare_times);
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        assert_int_equal(changes[i].total, total += changes[i].bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(a_counter_sums_requested_sizes_for_each_device),
        RECORDING_TEST(frees_of_unknown_blocks_change_nothing),
        RECORDING_TEST(reusing_an_address_implies_its_free),
        RECORDING_TEST(frees_during_a_pause_are_recorded_after_it),
        RECORDING_TEST(a_block_freed_during_a_pause_is_no_leak),
        RECORDING_TEST(a_new_recording_counts_from_zero),
        RECORDING_TEST(profile_memory_is_a_switch),
        RECORDING_TEST(a_scope_belongs_to_its_thread),
        RECORDING_TEST(random_traffic_keeps_an_exact_total),
        RECORDING_TEST(samples_of_racing_threads_are_in_the_order_of_their_totals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
