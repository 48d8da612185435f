/* The entry points by which the ICD loader takes in a layer that OPENCL_LAYERS names. */
#include "layer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "commands.h"

#define EXPORT __attribute__((visibility("default")))

cl_icd_dispatch next;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void layer_lock(void)
{
    pthread_mutex_lock(&lock);
}

void layer_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

opscope_name call_name(_Atomic opscope_name *cache, const char *function)
{
    opscope_name name = atomic_load_explicit(cache, memory_order_acquire);
    if (!name)
        *cache = name = opscope_intern(CATEGORY, function);
    return name;
}

/* The parent reports what is under way, and the runtime's threads are not here to finish it. */
static void after_fork_in_child(void)
{
    queues = NULL;
    commands_forget();
    layer_unlock();
}

/* Callbacks use `next` after a program has closed the loader with dlclose(). */
static void keep_loaded(const void *address)
{
    Dl_info library;
    if (dladdr(address, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

cl_int layer_answer(const void *value, size_t bytes, size_t room, void *out, size_t *bytes_out)
{
    if (out && room < bytes)
        return CL_INVALID_VALUE;
    if (out)
        memcpy(out, value, bytes);
    if (bytes_out)
        *bytes_out = bytes;
    return CL_SUCCESS;
}

EXPORT cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                             size_t *param_value_size_ret)
{
    static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (param_name == CL_LAYER_API_VERSION)
        return layer_answer(&version, sizeof version, param_value_size, param_value,
                            param_value_size_ret);
#ifdef CL_LAYER_NAME
    if (param_name == CL_LAYER_NAME)
        return layer_answer("opscope", sizeof "opscope", param_value_size, param_value,
                            param_value_size_ret);
#endif
    return CL_INVALID_VALUE;
}

static cl_int start_layer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                          cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    enum {
        KNOWN = sizeof next / sizeof(void *),
        NEEDED = offsetof(cl_icd_dispatch, clSetUserEventStatus) / sizeof(void *) + 1
    };
    static cl_icd_dispatch ours;
    static atomic_bool is_taken; /* there is one `next`, so a second loader must do without us */
    if (!target_dispatch || !num_entries_ret || !layer_dispatch_ret || num_entries < NEEDED ||
        atomic_exchange(&is_taken, true))
        return CL_INVALID_VALUE;

    /* The recorder's fork handlers come first, so that a fork takes our lock before its locks. */
    opscope_adapter_new_job_ids(0);
    if (pthread_atfork(layer_lock, layer_unlock, after_fork_in_child) != 0)
        return CL_OUT_OF_HOST_MEMORY;
    *num_entries_ret = num_entries < KNOWN ? num_entries : KNOWN;
    memcpy(&next, target_dispatch, *num_entries_ret * sizeof(void *));
    keep_loaded((const void *)next.clGetEventInfo);
    ours = next;
    calls_install(&ours);
    enqueue_install(&ours);
    memory_install(&ours);
    queues_install(&ours);
    *layer_dispatch_ret = &ours;
    return CL_SUCCESS;
}

EXPORT cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                          cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    return start_layer(num_entries, target_dispatch, num_entries_ret, layer_dispatch_ret);
}

/* Newer loaders, such as ocl-icd 2.3.5, turn down a layer that lacks these two. */
EXPORT cl_int clInitLayerWithProperties(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                                        cl_uint *num_entries_ret,
                                        const cl_icd_dispatch **layer_dispatch_ret,
                                        const cl_properties *properties)
{
    (void)properties;
    return start_layer(num_entries, target_dispatch, num_entries_ret, layer_dispatch_ret);
}

/* We keep the loader loaded, so this comes only at exit. A later callback must not call into it. */
EXPORT cl_int clDeinitLayer(void)
{
    layer_lock();
    commands_forget();
    layer_unlock();
    return CL_SUCCESS;
}
