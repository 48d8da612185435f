/* What the preloaded hooks share with the tracer, which they load once a process uses ggml. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))

struct ggml_backend_sched;
struct ggml_cgraph;
struct ggml_tensor;

/* Asked before each node whether to stop after it; if so, called again once it is computed. */
typedef bool eval_callback(struct ggml_tensor *node, bool is_asking, void *data);

typedef int compute_function(struct ggml_backend_sched *sched, struct ggml_cgraph *graph);
typedef void set_callback_function(struct ggml_backend_sched *sched, eval_callback *callback,
                                   void *data);
typedef void free_function(struct ggml_backend_sched *sched);

/* One of the program's schedulers. ggml lets one thread at a time use it. */
struct scheduler {
    struct ggml_backend_sched *sched;
    void *library; /* the copy of ggml that made it, from dlopen() */
    compute_function *compute;
    compute_function *compute_async;
    set_callback_function *set_callback;
    free_function *free;

    eval_callback *callback; /* the program's own, which ggml has no way to give back */
    void *callback_data;

    struct tracer *tracer; /* NULL if it is not traced; released with free() */
    bool is_being_traced;  /* ggml holds the tracer's callback in place of the program's */
};

/* NULL, after saying why, if this ggml is not understood. */
EXPORTED struct tracer *opscope_ggml_tracer_create(struct scheduler *scheduler);

/* Calls `compute`, and records each node if that is wanted. */
EXPORTED int opscope_ggml_trace(struct tracer *tracer, compute_function *compute,
                                struct ggml_cgraph *graph);
