/* The cost of a span through a tracer's shared library, with default settings, beside the floor:
 * two reads of the processor's counter and two stores. Each mode prints one JSON object.
 *
 *   burst FILE THREADS        spans in bursts that fit the journal
 *   off FILE                  spans while nothing records
 *   sustained FILE SPANS      the whole process's CPU time, the drain's included
 *   memory FILE SPANS THREADS the most memory added, with 4,096 names */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"

#ifndef TRACER
#define TRACER "tracers/with_opscope.h"
#endif
#include TRACER

enum {
    BURST_SPANS = 40000,
    ROUNDS = 201,
    SUSTAINED_ROUNDS = 9,
    MAX_THREADS = 64,
    MODEL_NAMES = 200,
    MEMORY_NAMES = 4096,
    SPANS_A_LAYER = 4,
};

static tracer_name names[MEMORY_NAMES];
static pthread_barrier_t barrier;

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

static NOINLINE double time_spans(tracer_name name)
{
    double start_ns = now_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < BURST_SPANS; i++)
        tracer_end(tracer_begin(name));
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
            tracer_flush();
    }
    return NULL;
}

static void run_threads(size_t count, void *(*work)(void *), void *arguments, size_t argument_size)
{
    pthread_t threads[MAX_THREADS];
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, (char *)arguments + i * argument_size) != 0)
            exit(1);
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
static void record_layer(const tracer_name *layer)
{
    tracer_span outer = tracer_begin(layer[0]);
    tracer_end(tracer_begin(layer[1]));
    tracer_span inner = tracer_begin(layer[2]);
    tracer_end(tracer_begin(layer[3]));
    tracer_end(inner);
    tracer_end(outer);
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
        tracer_flush();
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
    tracer_stop();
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
        static char texts[MEMORY_NAMES][32];
        snprintf(texts[i], sizeof texts[i], "aten::operator_%zu", i);
        names[i] = tracer_intern(texts[i]);
    }
    if (strcmp(argv[1], "off") != 0)
        tracer_start(argv[2]);
    if (strcmp(argv[1], "sustained") == 0)
        measure_sustained(first);
    else if (strcmp(argv[1], "memory") == 0)
        measure_memory(first, second, before_kib);
    else
        measure_bursts(MIN(first, MAX_THREADS));
    return 0;
}
