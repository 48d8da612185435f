/* What the parts of the OpenCL layer share. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <opscope/adapter.h>

#define CATEGORY "OpenCL"

/* The next layer, or the runtime. */
extern cl_icd_dispatch next;

/* Guards the devices, queues and commands. The runtime is never called with it held, since its
 * callbacks take it, perhaps under locks of their own. */
void layer_lock(void);
void layer_unlock(void);

/* Gives a value in the manner of every clGet...Info(). */
cl_int layer_answer(const void *value, size_t bytes, size_t room, void *out, size_t *bytes_out);

/* The name of an API call, interned the first time. */
opscope_name call_name(_Atomic opscope_name *cache, const char *function);

/* Each replaces its own entries. `ours_NAME` stands in for NAME, if the loader has it. */
void calls_install(cl_icd_dispatch *table);
void enqueue_install(cl_icd_dispatch *table);
void memory_install(cl_icd_dispatch *table);
void queues_install(cl_icd_dispatch *table);
#define INSTALL(table, function) ((table)->function = next.function ? ours_##function : NULL)

/* Within ours_NAME: the name NAME, and a span of it to the end of the block. */
#define THIS_CALL                                         \
    __extension__({                                       \
        static _Atomic opscope_name cache;                \
        call_name(&cache, &__func__[sizeof "ours_" - 1]); \
    })
#define RECORD_CALL() OPSCOPE_SCOPE_NAMED(THIS_CALL)
