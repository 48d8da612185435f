/* Trains a make-believe model through the C API. usage: trainer STEPS optimizer|frame|none [FILLER]
 *
 * FILLER operators in each step spread the trace over many blocks. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <opscope/adapter.h>

enum { SLOW_MS = 20, HOG_BYTES = 1000000, ACTIVATION_BYTES = 4000, GRADIENT_BYTES = 300 };

static opscope_name cpu, gpu;
static char blocks[4];

static opscope_span enter(const char *path, opscope_pass pass)
{
    return opscope_begin(opscope_intern_layer(path, pass));
}

static void run_operator(const char *name, const char *shapes, long ms)
{
    opscope_span span = opscope_begin(opscope_intern_operator(name, "cpu/0", OPSCOPE_IMPERATIVE));
    if (shapes) {
        opscope_arg_string(span, opscope_intern("", "shapes"), shapes);
        opscope_arg_string(span, opscope_intern("", "dtypes"), "[Float, Float, -]");
    }
    if (ms)
        nanosleep(&(struct timespec){.tv_nsec = ms * 1000000}, NULL);
    opscope_end(span);
}

static void attention(const char *path, const char *shapes, long ms)
{
    opscope_span span = enter(path, OPSCOPE_FORWARD);
    run_operator("matmul", shapes, ms);
    opscope_end(span);
}

static void forward(long filler)
{
    opscope_span root = enter("Net", OPSCOPE_FORWARD);
    opscope_span encoder = enter("encoder", OPSCOPE_FORWARD);
    attention("encoder.layers.0.attn", "[[8, 16], [16, 16], []]", 0);
    attention("encoder.layers.1.attn", "[[8, 16], [16, 512], []]", SLOW_MS);
    opscope_end(encoder);

    opscope_span head = enter("heads.0", OPSCOPE_FORWARD);
    opscope_allocated(cpu, &blocks[0], HOG_BYTES, 0, false, 0);
    opscope_allocated(gpu, &blocks[1], ACTIVATION_BYTES, 0, false, 0);
    for (long i = 0; i < filler; i++)
        run_operator("filler", NULL, 0);
    opscope_freed(cpu, &blocks[0], false);
    opscope_end(head);
    opscope_end(root);
}

/* On a thread of its own, as on a GPU. The encoder's first layer is checkpointed. */
static void *backward(void *unused)
{
    opscope_set_thread_name("autograd");
    opscope_span span = enter("heads.0", OPSCOPE_BACKWARD);
    opscope_allocated(gpu, &blocks[2], GRADIENT_BYTES, 0, false, 0);
    opscope_freed(gpu, &blocks[1], false);
    opscope_end(span);

    span = enter("encoder", OPSCOPE_BACKWARD);
    attention("encoder.layers.0.attn", "[[8, 16], [16, 16], []]", 0);
    opscope_span inner = enter("encoder.layers.0.attn", OPSCOPE_BACKWARD);
    run_operator("matmul_backward", NULL, 1);
    opscope_end(inner);
    opscope_end(span);
    opscope_freed(gpu, &blocks[2], false);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc < 3 || opscope_start() != 0) {
        fprintf(stderr, "%s\n", opscope_last_error());
        return 1;
    }
    cpu = opscope_intern_memory("cpu/0");
    gpu = opscope_intern_memory("gpu/0");
    opscope_frame *frame = opscope_frame_create(opscope_domain_create("train"), "batch");
    bool has_frames = strcmp(argv[2], "frame") == 0;
    opscope_span epoch = opscope_begin(opscope_intern("user", "epoch"));
    for (long step = 0; step < strtol(argv[1], NULL, 10); step++) {
        if (has_frames)
            opscope_frame_start(frame);
        if (step == 0)
            run_operator("warm_up", NULL, 0);
        forward(argc > 3 ? strtol(argv[3], NULL, 10) : 0);
        pthread_t thread;
        if (pthread_create(&thread, NULL, backward, NULL) != 0 || pthread_join(thread, NULL) != 0)
            return 1;
        if (strcmp(argv[2], "none") != 0)
            opscope_adapter_optimizer_step();
        if (has_frames)
            opscope_frame_stop(frame);
    }
    opscope_end(epoch);
    return opscope_stop() != 0;
}
