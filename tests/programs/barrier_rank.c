/* One rank of a job that computes, and then meets the others in a shared file.
 *
 * Usage: barrier_rank FILE STEPS [none|slow|hang], with RANK and WORLD_SIZE set. Before each
 * meeting it prints the step. */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <opscope/opscope.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { WORK_NS = 2000 * 1000, SLOWNESS_US = 100 * 1000 };

static int64_t cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void meet(atomic_int *arrivals, int step, int size)
{
    opscope_span span = opscope_begin(opscope_intern("collective", "meet"));
    opscope_arg_string(span, opscope_intern("", "collective"), "barrier");
    opscope_arg_string(span, opscope_intern("", "group"), "world");
    opscope_arg_int(span, opscope_intern("", "sequence"), step);
    printf("%d\n", step);
    fflush(stdout);
    int seen = atomic_fetch_add(arrivals, 1) + 1;
    if (seen == (step + 1) * size)
        syscall(SYS_futex, arrivals, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    for (; seen < (step + 1) * size; seen = atomic_load(arrivals))
        syscall(SYS_futex, arrivals, FUTEX_WAIT, seen, NULL, NULL, 0);
    opscope_end(span);
}

int main(int argc, char **argv)
{
    const char *size = getenv("WORLD_SIZE"), *fault = argc > 3 ? argv[3] : "";
    if (argc < 3 || !size)
        return 2;
    int fd = open(argv[1], O_RDWR | O_CREAT, 0600), steps = (int)strtol(argv[2], NULL, 10);
    atomic_int *arrivals = mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (arrivals == MAP_FAILED || ftruncate(fd, sizeof *arrivals) != 0)
        return 1;
    for (int step = 0; step < steps; step++) {
        opscope_span span = opscope_begin(opscope_intern("operator", "multiply"));
        for (int64_t until_ns = cpu_ns() + WORK_NS; cpu_ns() < until_ns;)
            continue;
        opscope_end(span);
        span = opscope_begin(opscope_intern("operator", "load"));
        if (strcmp(fault, "slow") == 0)
            usleep(SLOWNESS_US);
        if (strcmp(fault, "hang") == 0 && step == steps - 1) {
            printf("%d\n", step);
            fflush(stdout);
            pause();
        }
        opscope_end(span);
        meet(arrivals, step, (int)strtol(size, NULL, 10));
    }
    return 0;
}
