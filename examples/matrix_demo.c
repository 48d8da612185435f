/* Trains a two-layer network on several threads, each with its own share of the batch.
 *
 *     opscope run -o demo.json -- build/examples/matrix_demo
 *
 * The program only marks its work. `opscope run` decides whether, and where, it is recorded. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <opscope/opscope.h>

enum { WORKERS = 2, STEPS = 100, BATCH = 64, INPUTS = 128, HIDDEN = 256, CLASSES = 10 };

#define OPERATOR(name) OPSCOPE_OPERATOR(name, "cpu/0", OPSCOPE_IMPERATIVE)

struct matrix {
    size_t rows, columns;
    float *cells;
};

struct worker {
    pthread_t thread;
    int number;
    uint32_t seed;
    int labels[BATCH];
    struct matrix input, hidden, output, hidden_error, scratch, gradients[2];
    float loss;
};

static struct matrix weights[2], class_centres;
static pthread_barrier_t barrier;

static void require(bool condition, const char *problem)
{
    if (!condition) {
        fprintf(stderr, "matrix_demo: %s\n", problem);
        exit(1);
    }
}

/* Uniform in [-1, 1). */
static float next_random(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return (float)(*seed >> 8) / (1 << 23) - 1;
}

static struct matrix matrix_create(size_t rows, size_t columns)
{
    struct matrix matrix = {rows, columns, calloc(rows * columns, sizeof(float))};
    require(matrix.cells, "out of memory");
    return matrix;
}

static struct matrix matrix_create_random(size_t rows, size_t columns, float scale, uint32_t seed)
{
    struct matrix matrix = matrix_create(rows, columns);
    for (size_t i = 0; i < rows * columns; i++)
        matrix.cells[i] = scale * next_random(&seed);
    return matrix;
}

/* The longer form of a span, which can carry arguments. */
static void matmul(struct matrix out, struct matrix left, struct matrix right)
{
    opscope_span span =
        opscope_begin(opscope_intern_operator("matmul", "cpu/0", OPSCOPE_IMPERATIVE));
    opscope_arg_int(span, opscope_intern("", "flops"),
                    (int64_t)(2 * out.rows * out.columns * left.columns));
    memset(out.cells, 0, out.rows * out.columns * sizeof(float));
    for (size_t row = 0; row < out.rows; row++) {
        for (size_t k = 0; k < left.columns; k++) {
            float factor = left.cells[row * left.columns + k];
            for (size_t column = 0; column < out.columns; column++)
                out.cells[row * out.columns + column] +=
                    factor * right.cells[k * right.columns + column];
        }
    }
    opscope_end(span);
}

/* The result lives in `scratch`. */
static struct matrix transpose(struct matrix in, struct matrix scratch)
{
    OPERATOR("transpose");
    for (size_t row = 0; row < in.rows; row++)
        for (size_t column = 0; column < in.columns; column++)
            scratch.cells[column * in.rows + row] = in.cells[row * in.columns + column];
    return (struct matrix){in.columns, in.rows, scratch.cells};
}

static void relu(struct matrix values)
{
    OPERATOR("relu");
    for (size_t i = 0; i < values.rows * values.columns; i++)
        values.cells[i] = values.cells[i] > 0 ? values.cells[i] : 0;
}

static void relu_backward(struct matrix error, struct matrix values)
{
    OPERATOR("relu_backward");
    for (size_t i = 0; i < values.rows * values.columns; i++)
        error.cells[i] = values.cells[i] > 0 ? error.cells[i] : 0;
}

/* Returns the mean loss, and replaces the scores by its gradient. */
static float softmax_loss(struct matrix scores, const int *labels)
{
    OPERATOR("softmax_loss");
    float loss = 0;
    for (size_t row = 0; row < scores.rows; row++) {
        float *cells = scores.cells + row * scores.columns, sum = 0;
        for (size_t i = 0; i < scores.columns; i++)
            sum += cells[i] = expf(cells[i]);
        for (size_t i = 0; i < scores.columns; i++)
            cells[i] /= sum;
        loss -= logf(cells[labels[row]]);
        cells[labels[row]] -= 1;
    }
    return loss / (float)scores.rows;
}

static void sgd_update(struct matrix values, struct matrix gradient)
{
    OPERATOR("sgd_update");
    for (size_t i = 0; i < values.rows * values.columns; i++)
        values.cells[i] -= 0.1f / (WORKERS * BATCH) * gradient.cells[i];
}

/* Noisy points around their class's centre. */
static void load_batch(struct worker *worker)
{
    OPSCOPE_FUNCTION("training");
    for (size_t row = 0; row < BATCH; row++) {
        worker->labels[row] = (int)((next_random(&worker->seed) + 1) / 2 * CLASSES) % CLASSES;
        const float *centre = class_centres.cells + (size_t)worker->labels[row] * INPUTS;
        for (size_t i = 0; i < INPUTS; i++)
            worker->input.cells[row * INPUTS + i] = centre[i] + 2 * next_random(&worker->seed);
    }
}

static void forward(struct worker *worker)
{
    OPSCOPE_FUNCTION("training");
    matmul(worker->hidden, worker->input, weights[0]);
    relu(worker->hidden);
    matmul(worker->output, worker->hidden, weights[1]);
    worker->loss = softmax_loss(worker->output, worker->labels);
}

static void backward(struct worker *worker)
{
    OPSCOPE_FUNCTION("training");
    matmul(worker->gradients[1], transpose(worker->hidden, worker->scratch), worker->output);
    matmul(worker->hidden_error, worker->output, transpose(weights[1], worker->scratch));
    relu_backward(worker->hidden_error, worker->hidden);
    matmul(worker->gradients[0], transpose(worker->input, worker->scratch), worker->hidden_error);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    char name[32];
    snprintf(name, sizeof name, "worker %d", worker->number);
    opscope_set_thread_name(name);

    worker->input = matrix_create(BATCH, INPUTS);
    worker->hidden = matrix_create(BATCH, HIDDEN);
    worker->output = matrix_create(BATCH, CLASSES);
    worker->hidden_error = matrix_create(BATCH, HIDDEN);
    worker->scratch = matrix_create(BATCH, HIDDEN);
    worker->gradients[0] = matrix_create(INPUTS, HIDDEN);
    worker->gradients[1] = matrix_create(HIDDEN, CLASSES);
    for (int step = 0; step < STEPS; step++) {
        pthread_barrier_wait(&barrier); /* for the weights */
        load_batch(worker);
        forward(worker);
        backward(worker);
        pthread_barrier_wait(&barrier); /* the gradients are ready */
    }
    return NULL;
}

/* Returns the step's loss. */
static float train_one_step(const struct worker *workers)
{
    {
        OPSCOPE_SCOPE("training", "wait_for_workers");
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
    }
    float loss = 0;
    for (int i = 0; i < WORKERS; i++) {
        sgd_update(weights[0], workers[i].gradients[0]);
        sgd_update(weights[1], workers[i].gradients[1]);
        loss += workers[i].loss / WORKERS;
    }
    return loss;
}

int main(void)
{
    opscope_domain *domain = opscope_domain_create("training");
    opscope_frame *step_frame = opscope_frame_create(domain, "step");
    opscope_counter *loss_counter = opscope_counter_create(domain, "loss");
    require(step_frame && loss_counter, opscope_last_error());

    class_centres = matrix_create_random(CLASSES, INPUTS, 0.6f, 1);
    weights[0] = matrix_create_random(INPUTS, HIDDEN, 0.1f, 2);
    weights[1] = matrix_create_random(HIDDEN, CLASSES, 0.1f, 3);

    static struct worker workers[WORKERS];
    pthread_barrier_init(&barrier, NULL, WORKERS + 1);
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = (struct worker){.number = i, .seed = 4 + (uint32_t)i};
        require(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "no thread");
    }

    float losses[STEPS];
    for (int step = 0; step < STEPS; step++) {
        opscope_frame_start(step_frame);
        losses[step] = train_one_step(workers);
        opscope_counter_set_double(loss_counter, losses[step]);
        opscope_frame_stop(step_frame);
    }
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i].thread, NULL);
    opscope_mark(domain, "trained", OPSCOPE_MARK_PROCESS);

    printf("%d steps on %d threads: the loss fell from %.3f to %.3f\n", STEPS, WORKERS, losses[0],
           losses[STEPS - 1]);
    opscope_counter_destroy(loss_counter);
    opscope_frame_destroy(step_frame);
    opscope_domain_destroy(domain);
    return 0;
}
