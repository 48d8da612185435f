/* OpenMP programs that know nothing of opscope. Flags, not sleeps, decide the order of things.
 * Each construct that a test looks for is in a function of its own, which names it. */
#include <malloc.h>
#include <omp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART static __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

enum { LONG_US = 200000 };

static atomic_int started, finished, released;
static char cells[1 << 18];

static void until(atomic_int *counter, int value)
{
    while (*counter < value)
        usleep(500);
}

/* It lasts long, and at least until `counter` reaches `value`. */
static void toil(atomic_int *counter, int value)
{
    started++;
    usleep(LONG_US);
    until(counter, value);
    finished++;
}

APART void slow(int after_finished)
{
#pragma omp task depend(out : cells[0])
    toil(&finished, after_finished);
    NO_TAIL_CALL();
}

APART void bystander(int after_released)
{
#pragma omp task
    toil(&released, after_released);
    NO_TAIL_CALL();
}

APART void follower(void)
{
#pragma omp task depend(in : cells[0])
    cells[1]++;
    NO_TAIL_CALL();
}

APART void collect(void)
{
#pragma omp taskwait
    NO_TAIL_CALL();
}

static void plant(int bystander_outlasts)
{
#pragma omp parallel num_threads(4)
    if (omp_get_thread_num() == 1) {
        bystander(bystander_outlasts);
    } else if (omp_get_thread_num() == 0) {
        until(&started, 1);
        slow(!bystander_outlasts);
        follower();
        until(&started, 2);
        collect();
        released++;
    }
}

static void planted(void)
{
    plant(0);
}

static void outlasted(void)
{
    plant(1);
}

/* The waiting thread has nothing to run. */
APART void awaited(void)
{
#pragma omp parallel num_threads(2)
#pragma omp single
    {
        slow(0);
        until(&started, 1);
        collect();
    }
}

/* The waiting thread runs the task itself, as the other keeps out of the runtime. */
APART void helped(void)
{
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        slow(0);
        collect();
    } else {
        until(&finished, 1);
    }
}

APART void meet(void)
{
#pragma omp barrier
    NO_TAIL_CALL();
}

/* Thread 2 is late twice. The pool then idles. */
APART void late(void)
{
#pragma omp parallel num_threads(3)
    for (int round = 1; round <= 2; round++) {
        started++;
        if (omp_get_thread_num() == 2) {
            until(&started, 3 * round);
            usleep(LONG_US);
            printf("%d\n", gettid());
        }
        if (round == 1)
            meet();
    }
    usleep(LONG_US);
#pragma omp parallel num_threads(3)
    finished++;
    NO_TAIL_CALL();
}

/* The group waits for a grandchild, and not for a child from before it. */
APART void grouped(void)
{
#pragma omp parallel num_threads(4)
#pragma omp master
    {
        bystander(1);
        until(&started, 1);
#pragma omp taskgroup
        {
#pragma omp task
            slow(0);
            until(&started, 2); /* or this thread might run it, and not be blocked */
        }
        released++;
    }
}

APART void await_cell(void)
{
#pragma omp taskwait depend(in : cells[0])
    NO_TAIL_CALL();
}

/* Workers do this in the region's last barrier, and one such wait may come within another. */
APART void selective(void)
{
#pragma omp parallel num_threads(4)
#pragma omp master
    {
#pragma omp task
        {
            bystander(1);
            until(&started, 1);
            slow(0);
            until(&started, 2);
#pragma omp task depend(inout : cells[0])
            await_cell();
            await_cell();
            released++;
        }
        until(&released, 1);
    }
}

/* One reader, too far down to be listed, holds up a writer. */
APART void readers(void)
{
#pragma omp parallel num_threads(2)
#pragma omp single
    {
        for (int i = 0; i < 100; i++) {
#pragma omp task depend(in : cells[0])
            if (i == 70)
                toil(&released, 99);
            else
                released++;
        }
        slow(0);
        collect();
    }
}

/* A task a line: how many addresses it names as in, out and mutexinoutset, and then those. */
APART void graph(void)
{
#pragma omp parallel num_threads(3)
#pragma omp single
    for (int in, out, exclusive;
         scanf("%d %d %d", &in, &out, &exclusive) == 3;) { // NOLINT(cert-err34-c)
        int at[16];
        for (int i = 0; i < in + out + exclusive; i++)
            if (scanf("%d", &at[i]) != 1) // NOLINT(cert-err34-c): the test wrote it
                abort();
                // clang-format off
#pragma omp task depend(iterator(i = 0 : in), in : cells[at[i]]) \
                 depend(iterator(j = 0 : out), out : cells[at[in + j]]) \
                 depend(iterator(k = 0 : exclusive), mutexinoutset : cells[at[in + out + k]])
        // clang-format on
        usleep(50);
    }
}

/* If only one of the two were untied, libomp would often hang, with or without a tool. */
APART long fibonacci(int n)
{
    long a, b;
    if (n < 2)
        return n;
#pragma omp task shared(a)
    a = fibonacci(n - 1);
#pragma omp task shared(b) if (n > 5)
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

APART void loop(void)
{
#pragma omp taskloop num_tasks(300)
    for (int i = 0; i < 300; i++)
        finished++;
    NO_TAIL_CALL();
}

APART void wander(void)
{
#pragma omp task untied
    for (int i = 0; i < 20; i++) {
#pragma omp task
        finished++;
#pragma omp taskyield
    }
    NO_TAIL_CALL();
}

APART void cancel(void)
{
#pragma omp taskgroup
    for (int i = 0; i < 20; i++) {
#pragma omp task
        {
#pragma omp cancel taskgroup
        }
    }
    NO_TAIL_CALL();
}

static void detach(void)
{
#ifdef __clang__ /* LLVM's runtime does not do this for gcc's programs */
    omp_event_handle_t event = 0;
#pragma omp task detach(event)
    started++;
    until(&started, 1);
    usleep(1000);
    omp_fulfill_event(event);
    collect();
#endif
}

APART void medley(void)
{
    long sum = fibonacci(3);
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(3) reduction(+ : sum)
    {
#pragma omp single
        {
            sum += fibonacci(12);
            loop();
            wander();
            cancel();
            detach();
        }
#pragma omp for ordered(1) schedule(dynamic)
        for (int i = 1; i < 8; i++) {
#pragma omp ordered depend(sink : i - 1)
            cells[i] = (char)(cells[i - 1] + 1);
#pragma omp ordered depend(source)
        }
        for (int i = 0; i < 5; i++) {
#pragma omp parallel num_threads(2)
            meet();
        }
    }
    printf("%ld %d %d\n", sum, finished, cells[7]);
}

APART void forking(void)
{
    for (int generation = 0; generation < 2; generation++) {
#pragma omp parallel num_threads(2)
        follower();
        int status;
        if (generation == 0 && fork() != 0)
            exit(wait(&status) < 0 || status);
    }
}

APART void hung(void)
{
#pragma omp parallel num_threads(4)
    if (omp_get_thread_num() == 0) {
        slow(1);
        until(&started, 1);
        released++;
        collect();
    } else if (omp_get_thread_num() == 1) {
        until(&released, 1);
        usleep(LONG_US);
#pragma omp task if (0) /* an event, for the trace to last until now */
        raise(SIGKILL);
    }
}

/* Prints the heap's size after many regions, and then many tasks with no taskwait. */
APART void endless(void)
{
    for (int i = 0; i < 20000; i++) {
#pragma omp parallel num_threads(1)
        follower();
    }
#pragma omp parallel num_threads(1)
    {
        for (size_t i = 1; i < sizeof cells; i++) {
#pragma omp task depend(in : cells[0]) depend(out : cells[i])
            cells[i]++;
        }
        struct mallinfo2 heap = mallinfo2();
        printf("%zu\n", heap.uordblks + heap.hblkhd);
    }
}

int main(int argc, char **argv)
{
#define SCENE(name)                         \
    if (strcmp(argv[argc - 1], #name) == 0) \
    name()
    SCENE(planted);
    SCENE(outlasted);
    SCENE(awaited);
    SCENE(helped);
    SCENE(late);
    SCENE(grouped);
    SCENE(selective);
    SCENE(readers);
    SCENE(graph);
    SCENE(medley);
    SCENE(forking);
    SCENE(hung);
    SCENE(endless);
    return 0;
}
