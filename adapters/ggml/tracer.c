/* A span for each node of a graph. The scheduler's eval callback makes ggml compute one node and
 * wait for it, so the time between its two calls is that node's, on any backend. */
#include <opscope/opscope.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ggml_api.h"
#include "layers.h"
#include "scheduler.h"
#include "shapes.h"

enum { DEVICE_TYPE_GPU = 1 };

struct tracer {
    struct scheduler *scheduler;
    struct ggml_api api;
    opscope_name any_operator, any_layer; /* to ask whether they are wanted */
    opscope_name graph, tensor_key, shape_key, shapes_key, dtypes_key;

    opscope_span graph_span, node_span;
    struct layers layers;
    bool is_node_the_programs; /* its callback asked to see it */
    struct ggml_backend *backend;
    char device[16]; /* that backend's */
    struct shapes shapes;
};

/* GPUs are named like "CUDA0" and "Vulkan1". The enum's other values have moved over time. */
static void name_device(struct tracer *tracer, struct ggml_backend *backend)
{
    static atomic_bool has_warned;
    const struct ggml_api *api = &tracer->api;
    const char *name = backend ? api->backend_name(backend) : "";
    const char *number = name + strcspn(name, "0123456789");
    struct ggml_backend_device *device = backend && api->device_of ? api->device_of(backend) : NULL;
    bool is_gpu =
        *number || (device && api->device_type && api->device_type(device) == DEVICE_TYPE_GPU);
    snprintf(tracer->device, sizeof tracer->device, "%s/%d", is_gpu ? "gpu" : "cpu",
             (int)strtol(number, NULL, 10));
    tracer->backend = backend;
    if (is_gpu && !atomic_exchange(&has_warned, true))
        dprintf(STDERR_FILENO,
                "opscope: timing ggml's nodes waits for %s after each, and fuses none, which slows "
                "it: `opscope ctl PID pause` or profile_symbolic=false gives the speed back\n",
                name);
}

/* These only describe memory, so ggml need not stop for them. */
static bool computes_nothing(const char *op)
{
    static const char *const views[] = {"VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE", "NONE"};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        if (strcmp(op, views[i]) == 0)
            return true;
    return false;
}

static void end_node(struct tracer *tracer)
{
    opscope_end(tracer->node_span);
    tracer->node_span = (opscope_span){0};
}

/* Returns whether ggml must stop after the node. */
static bool begin_node(struct tracer *tracer, struct ggml_tensor *node)
{
    const struct ggml_api *api = &tracer->api;
    const char *op = api->op_desc(node), *tensor = api->get_name(node);
    bool is_view = computes_nothing(op);
    if (!is_view)
        layers_enter_node(&tracer->layers, tensor);
    struct ggml_backend *backend = api->backend_of(tracer->scheduler->sched, node);
    if (backend != tracer->backend)
        name_device(tracer, backend);
    shapes_describe(&tracer->shapes, api, node);

    opscope_span span =
        opscope_begin(opscope_intern_operator(op, tracer->device, OPSCOPE_SYMBOLIC));
    opscope_arg_string(span, tracer->tensor_key, tensor);
    opscope_arg_string(span, tracer->shape_key, tracer->shapes.result.bytes);
    opscope_arg_string(span, tracer->shapes_key, tracer->shapes.sources.bytes);
    opscope_arg_string(span, tracer->dtypes_key, tracer->shapes.source_types.bytes);
    tracer->node_span = span;
    if (is_view)
        end_node(tracer);
    return !is_view;
}

/* The program's callback is asked about every node and shown those that it wants, as it would be
 * without us. Its time is in no node's. */
static bool on_node(struct ggml_tensor *node, bool is_asking, void *data)
{
    struct tracer *tracer = data;
    const struct scheduler *scheduler = tracer->scheduler;
    if (is_asking) {
        tracer->is_node_the_programs =
            scheduler->callback && scheduler->callback(node, true, scheduler->callback_data);
        return begin_node(tracer, node) || tracer->is_node_the_programs;
    }
    end_node(tracer);
    return !tracer->is_node_the_programs || !scheduler->callback ||
           scheduler->callback(node, false, scheduler->callback_data);
}

static void end_graph(struct tracer *const *ending)
{
    struct tracer *tracer = *ending;
    struct scheduler *scheduler = tracer->scheduler;
    end_node(tracer); /* if it failed */
    layers_end_graph(&tracer->layers);
    opscope_end(tracer->graph_span);
    scheduler->set_callback(scheduler->sched, scheduler->callback, scheduler->callback_data);
    scheduler->is_being_traced = false;
}

int opscope_ggml_trace(struct tracer *tracer, compute_function *compute, struct ggml_cgraph *graph)
{
    struct scheduler *scheduler = tracer->scheduler;
    if (!opscope_enabled(tracer->any_operator) && !opscope_enabled(tracer->any_layer))
        return compute(scheduler->sched, graph);

    /* A backend or the program's callback may throw. */
    __attribute__((cleanup(end_graph), unused)) struct tracer *const ending = tracer;
    scheduler->is_being_traced = true;
    scheduler->set_callback(scheduler->sched, on_node, tracer);
    tracer->graph_span = opscope_begin(tracer->graph);
    layers_begin_graph(&tracer->layers);
    return compute(scheduler->sched, graph);
}

struct tracer *opscope_ggml_tracer_create(struct scheduler *scheduler)
{
    static atomic_bool has_warned;
    struct tracer *tracer = calloc(1, sizeof *tracer);
    const char *missing = !tracer ? "memory"
                          : !scheduler->set_callback
                              ? "ggml_backend_sched_set_eval_callback"
                              : ggml_api_bind(&tracer->api, scheduler->library);
    if (!tracer || missing) {
        if (!atomic_exchange(&has_warned, true))
            dprintf(STDERR_FILENO,
                    "opscope: this version of ggml runs unrecorded, as opscope cannot find %s\n",
                    missing);
        free(tracer);
        return NULL;
    }
    tracer->scheduler = scheduler;
    name_device(tracer, NULL);
    tracer->any_operator = opscope_intern_operator("MUL_MAT", tracer->device, OPSCOPE_SYMBOLIC);
    tracer->any_layer = opscope_intern_layer("model", OPSCOPE_FORWARD);
    tracer->graph = opscope_intern("ggml", "graph");
    tracer->tensor_key = opscope_intern("", "tensor");
    tracer->shape_key = opscope_intern("", "shape");
    tracer->shapes_key = opscope_intern("", "shapes");
    tracer->dtypes_key = opscope_intern("", "dtypes");
    return tracer;
}
