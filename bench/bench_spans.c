/* The cost of a span through the shared library, with default settings, beside the floor: two
 * reads of the processor's counter and two stores. Each mode prints one JSON object for run.py.
 *
 *   burst FILE THREADS        spans in bursts that fit the journal
 *   off FILE                  spans while nothing records
 *   sustained FILE SPANS      the whole process's CPU time, the drain's included
 *   memory FILE SPANS THREADS the most memory added, with 4,096 names */
#include <opscope/opscope.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"

enum {
    BURST_SPANS = 40000,
    ROUNDS = 201,
    SUSTAINED_ROUNDS = 9,
    MAX_THREADS = 64,
    MODEL_NAMES = 200,
    MEMORY_NAMES = 4096,
    SPANS_A_LAYER = 4,
};

static opscope_name names[MEMORY_NAMES];
static pthread_barrier_t barrier;

static void require(bool condition)
{
    if (!condition) {
        fprintf(stderr, "bench_spans: %s\n", opscope_last_error());
        exit(1);
    }
}

static double now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

/* The stores stay in the first-level cache, which makes this as low as it can be. */
static NOINLINE double time_floor(void)
{
    volatile uint64_t stamps[512];
    double start_ns = now_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < BURST_SPANS; i++) {
        stamps[2 * i % COUNT_OF(stamps)] = cpu_counter();
        stamps[(2 * i + 1) % COUNT_OF(stamps)] = cpu_counter();
    }
    return (now_ns(CLOCK_MONOTONIC) - start_ns) / BURST_SPANS;
}

static NOINLINE double time_spans(opscope_name name)
{
    double start_ns = now_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < BURST_SPANS; i++)
        opscope_end(opscope_begin(name));
    return (now_ns(CLOCK_MONOTONIC) - start_ns) / BURST_SPANS;
}

struct rounds {
    double floor_ns[ROUNDS];
    double span_ns[ROUNDS];
};

static void *run_bursts(void *argument)
{
    struct rounds *rounds = argument;
    for (size_t round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&barrier);
        rounds->floor_ns[round] = time_floor();
        rounds->span_ns[round] = time_spans(names[0]);
        if (pthread_barrier_wait(&barrier) != 0) /* one of the threads */
            require(opscope_dump(false) == 0);
    }
    return NULL;
}

static void run_threads(size_t count, void *(*work)(void *), void *arguments, size_t argument_size)
{
    pthread_t threads[MAX_THREADS];
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (size_t i = 0; i < count; i++)
        require(pthread_create(&threads[i], NULL, work, (char *)arguments + i * argument_size) ==
                0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* Of the slowest thread. */
static void measure_bursts(size_t threads)
{
    static struct rounds rounds[MAX_THREADS];
    double floor_ns = 1, span_ns = 0;
    run_threads(threads, run_bursts, rounds, sizeof *rounds);
    for (size_t i = 0; i < threads; i++) {
        double own_floor_ns = median(rounds[i].floor_ns, ROUNDS);
        double own_span_ns = median(rounds[i].span_ns, ROUNDS);
        if (own_span_ns / own_floor_ns > span_ns / floor_ns) {
            floor_ns = own_floor_ns;
            span_ns = own_span_ns;
        }
    }
    printf("{\"floor_ns\": %.3f, \"span_ns\": %.3f, \"spans\": %zu}\n", floor_ns, span_ns,
           threads * ROUNDS * BURST_SPANS);
}

/* As a framework nests them: an operator, two inside it, and one inside the second. */
static void record_layer(const opscope_name *layer)
{
    opscope_span outer = opscope_begin(layer[0]);
    opscope_end(opscope_begin(layer[1]));
    opscope_span inner = opscope_begin(layer[2]);
    opscope_end(opscope_begin(layer[3]));
    opscope_end(inner);
    opscope_end(outer);
}

static size_t record_model(size_t name_count, size_t spans)
{
    size_t steps = spans / name_count;
    for (size_t step = 0; step < steps; step++)
        for (size_t first = 0; first < name_count; first += SPANS_A_LAYER)
            record_layer(&names[first]);
    return steps * name_count;
}

static void measure_sustained(size_t spans)
{
    double floors_ns[SUSTAINED_ROUNDS], costs_ns[SUSTAINED_ROUNDS], trials_ns[31];
    size_t total = 0;
    for (size_t round = 0; round < SUSTAINED_ROUNDS; round++) {
        for (size_t i = 0; i < COUNT_OF(trials_ns); i++)
            trials_ns[i] = time_floor();
        floors_ns[round] = median(trials_ns, COUNT_OF(trials_ns));
        double start_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID);
        size_t recorded = record_model(MODEL_NAMES, spans / SUSTAINED_ROUNDS);
        require(opscope_dump(false) == 0);
        costs_ns[round] = (now_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) / (double)recorded;
        total += recorded;
    }
    printf("{\"floor_ns\": %.3f, \"span_ns\": %.3f, \"spans\": %zu}\n",
           median(floors_ns, SUSTAINED_ROUNDS), median(costs_ns, SUSTAINED_ROUNDS), total);
}

static long status_kib(const char *field)
{
    char line[256];
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, field, strlen(field)) == 0)
            kib = strtol(line + strlen(field), NULL, 10);
    if (status)
        fclose(status);
    return kib;
}

static void *run_model(void *spans)
{
    *(size_t *)spans = record_model(MEMORY_NAMES, *(size_t *)spans);
    pthread_barrier_wait(&barrier); /* so that all are alive at once */
    return NULL;
}

/* The peak of resident memory, which counts the journal's shared pages. */
static void measure_memory(size_t spans, size_t threads, long before_kib)
{
    size_t shares[MAX_THREADS], total = 0;
    for (size_t i = 0; i < threads; i++)
        shares[i] = spans / threads + MEMORY_NAMES;
    run_threads(threads, run_model, shares, sizeof *shares);
    require(opscope_stop() == 0 && opscope_set("filename", "/dev/null") == 0);
    for (size_t i = 0; i < threads; i++)
        total += shares[i];
    printf("{\"added_kib\": %ld, \"spans\": %zu}\n", status_kib("VmHWM:") - before_kib, total);
}

int main(int argc, char **argv)
{
    long before_kib = status_kib("VmRSS:");
    size_t first = argc > 3 ? strtoull(argv[3], NULL, 10) : 1;
    size_t second = argc > 4 ? strtoull(argv[4], NULL, 10) : 1;
    if (argc < 3 || !first || !second || second > MAX_THREADS) {
        fputs("bench_spans: see the top of its source for its arguments\n", stderr);
        return 2;
    }
    for (size_t i = 0; i < MEMORY_NAMES; i++) {
        char name[32];
        snprintf(name, sizeof name, "aten::operator_%zu", i);
        names[i] = opscope_intern_operator(name, "cpu/0", OPSCOPE_IMPERATIVE);
    }
    if (strcmp(argv[1], "off") != 0)
        require(opscope_set("filename", argv[2]) == 0 && opscope_start() == 0);
    if (strcmp(argv[1], "sustained") == 0)
        measure_sustained(first);
    else if (strcmp(argv[1], "memory") == 0)
        measure_memory(first, second, before_kib);
    else
        measure_bursts(MIN(first, MAX_THREADS));
    return 0;
}
