/* A tiny asynchronous runtime, and a program that times it with a stopwatch and is misled.
 *
 *     opscope run -o demo.json -- build/examples/async_demo
 *     opscope why demo.json
 *
 * As on a GPU, a call only queues its work on a stream, which here is a thread. The runtime tells
 * opscope of each job and each wait: that is the four calls marked below. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <opscope/opscope.h>

enum { STEPS = 20, SIZE = 320 };

typedef float matrix[SIZE][SIZE];

/* ---- The runtime ---- */

struct task {
    void (*run)(void);
    const struct task *after;
    opscope_job job;
    bool is_done;
    struct task *next;
};

struct stream {
    const char *name;
    struct task *first, *last;
    pthread_t thread;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool is_closing;

static bool can_start(const struct task *task)
{
    return task && (!task->after || task->after->is_done);
}

static void *serve(void *argument)
{
    struct stream *stream = argument;
    opscope_set_thread_name(stream->name);
    pthread_mutex_lock(&lock);
    while (stream->first || !is_closing) {
        struct task *task = stream->first;
        if (!can_start(task)) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        pthread_mutex_unlock(&lock);
        opscope_span span = opscope_job_begin(task->job); /* 2: it runs */
        task->run();
        opscope_end(span);
        pthread_mutex_lock(&lock);
        task->is_done = true;
        stream->first = task->next;
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void enqueue(struct task *task, struct stream *stream, const char *name, void (*run)(void),
                    const struct task *after)
{
    /* 1: it is queued */
    opscope_job job = opscope_job_submit(opscope_intern_operator(name, NULL, OPSCOPE_IMPERATIVE),
                                         opscope_intern_stream(stream->name, OPSCOPE_IN_ORDER),
                                         after ? &after->job : NULL, after != NULL);
    *task = (struct task){run, after, job, false, NULL};
    pthread_mutex_lock(&lock);
    *(stream->first ? &stream->last->next : &stream->first) = task;
    stream->last = task;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static void finish(const char *call, const struct task *task)
{
    opscope_wait wait = opscope_wait_begin(opscope_intern("runtime", call), &task->job, 1); /* 3 */
    pthread_mutex_lock(&lock);
    while (!task->is_done)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    opscope_wait_end(wait); /* 4 */
}

/* ---- Its kernels ---- */

static matrix input, product, result;
static volatile unsigned checksum;

static void load_input(void)
{
    for (int pass = 0; pass < 4; pass++)
        for (int row = 0; row < SIZE; row++)
            for (int column = 0; column < SIZE; column++)
                input[row][column] = (float)((row * column + pass) % (7 + row)) / SIZE;
}

static void multiply(void)
{
    for (int row = 0; row < SIZE; row++) {
        for (int column = 0; column < SIZE; column++) {
            float sum = 0;
            for (int k = 0; k < SIZE; k++)
                sum += input[row][k] * input[k][column];
            product[row][column] = sum;
        }
    }
}

static void copy_result(void)
{
    memcpy(result, product, sizeof result);
}

/* Slow, and running all the while, but nothing waits for it. */
static void compress_logs(void)
{
    for (unsigned i = 0; i < 8000000; i++)
        checksum = checksum * 31 + i;
}

/* ---- The program ---- */

static struct stream copies = {.name = "copy stream"}, compute = {.name = "compute stream"},
                     background = {.name = "background"};

struct step {
    struct task copy_in, sgemm, copy_out, logs;
};

static void forward(struct step *step)
{
    OPSCOPE_FUNCTION("model");
    enqueue(&step->copy_in, &copies, "copy_in", load_input, NULL);
    enqueue(&step->sgemm, &compute, "sgemm", multiply, &step->copy_in);
}

static void read_result(struct step *step)
{
    enqueue(&step->copy_out, &copies, "copy_out", copy_result, &step->sgemm);
    finish("read_result", &step->copy_out);
}

static double stopwatch_ms(void (*call)(struct step *), struct step *step)
{
    struct timespec before, after;
    clock_gettime(CLOCK_MONOTONIC, &before);
    call(step);
    clock_gettime(CLOCK_MONOTONIC, &after);
    return (double)(after.tv_sec - before.tv_sec) * 1e3 +
           (double)(after.tv_nsec - before.tv_nsec) / 1e6;
}

int main(void)
{
    static struct step steps[STEPS];
    struct stream *streams[] = {&copies, &compute, &background};
    for (size_t i = 0; i < 3; i++)
        if (pthread_create(&streams[i]->thread, NULL, serve, streams[i]) != 0)
            return 1;

    opscope_frame *frame = opscope_frame_create(opscope_domain_create("model"), "step");
    double forward_ms = 0, read_ms = 0;
    for (struct step *step = steps; step < steps + STEPS; step++) {
        opscope_frame_start(frame);
        enqueue(&step->logs, &background, "compress_logs", compress_logs, NULL);
        forward_ms += stopwatch_ms(forward, step);
        read_ms += stopwatch_ms(read_result, step);
        opscope_frame_stop(frame);
    }

    pthread_mutex_lock(&lock);
    is_closing = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < 3; i++)
        pthread_join(streams[i]->thread, NULL);

    printf("A stopwatch around each call says, over %d steps:\n\n", STEPS);
    printf("  %8.1f ms  forward      multiplies two %d x %d matrices\n", forward_ms, SIZE, SIZE);
    printf("  %8.1f ms  read_result  copies the product, which starts with %.2f\n", read_ms,
           result[0][0]);
    printf("\nSo the copy looks slow. But forward only queued its work.\n");
    return 0;
}
