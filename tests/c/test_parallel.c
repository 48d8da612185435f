/* Work on more threads than this machine may have cores. */
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/file.h"
#include "base/parallel.h"
#include "support/testing.h"

enum { ITEMS = 300, THREADS = 8, MOST_WAITING = 5 * THREADS };

struct tally {
    size_t last; /* to be collected */
    atomic_size_t made;
    size_t collected;
    size_t discarded;
    size_t most_waiting;
    bool is_out_of_order;
};

static void *work(void *context, size_t item)
{
    size_t *result = malloc(sizeof *result);
    if (result)
        *result = item;
    warn("%zu begins", item);
    for (size_t i = 0; i < item * 7 % 5; i++)
        sched_yield();
    warn("%zu ends", item);
    ((struct tally *)context)->made++;
    return result;
}

static bool collect(void *context, size_t item, void *result)
{
    struct tally *tally = context;
    size_t waiting = tally->made - tally->collected;
    tally->most_waiting = MAX(tally->most_waiting, waiting);
    tally->is_out_of_order |= *(size_t *)result != item || item != tally->collected++;
    free(result);
    return item != tally->last;
}

static void discard(void *context, void *result)
{
    ((struct tally *)context)->discarded++;
    free(result);
}

static void check(size_t last, unsigned threads)
{
    struct tally tally = {.last = last};
    int log = open("warnings", O_RDWR | O_CREAT | O_TRUNC, 0600), before = dup(STDERR_FILENO);
    assert_int_equal(dup2(log, STDERR_FILENO), STDERR_FILENO);
    bool ok = parallel_run(&(struct parallel_work){ITEMS, &tally, work, collect, discard}, threads);
    dup2(before, STDERR_FILENO);

    assert_int_equal(ok, last >= ITEMS);
    assert_false(tally.is_out_of_order);
    assert_int_equal(tally.collected, MIN(last + 1, ITEMS));
    assert_int_equal(tally.made, tally.collected + tally.discarded);
    assert_in_range(tally.most_waiting, 1, MOST_WAITING);
    struct buffer expected = {0}, found = {0};
    for (size_t i = 0; i < tally.collected; i++)
        buffer_printf(&expected, "opscope: %zu begins\nopscope: %zu ends\n", i, i);
    assert_int_equal(lseek(log, 0, SEEK_END), expected.size);
    assert_true(file_read_at(log, 0, buffer_reserve(&found, expected.size), expected.size));
    assert_memory_equal(found.data, expected.data, expected.size);
    buffer_free(&expected);
    buffer_free(&found);
    close(log);
    close(before);
}

static void results_and_warnings_come_in_order(void **state)
{
    (void)state;
    check(ITEMS, 1);
    check(ITEMS, THREADS);
}

static void nothing_is_heard_of_the_work_after_a_failure(void **state)
{
    (void)state;
    check(0, THREADS);
    check(ITEMS / 2, 1);
    check(ITEMS / 2, THREADS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_and_warnings_come_in_order),
        cmocka_unit_test(nothing_is_heard_of_the_work_after_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
