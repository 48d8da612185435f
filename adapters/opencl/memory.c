#include "memory.h"

#include <stdatomic.h>

#include "devices.h"

/* Until then, no SVM block needs to be looked for when it is freed. */
static atomic_bool has_counted_svm;

static opscope_name counter_of(cl_context context)
{
    const struct device *device = device_of_context(context);
    return device ? opscope_intern_memory(device->name) : 0;
}

static bool is_wanted(void)
{
    return opscope_adapter_wants() & OPSCOPE_WANTS_MEMORY;
}

static void CL_CALLBACK on_destroyed(cl_mem object, void *counter)
{
    opscope_freed((opscope_name)(uintptr_t)counter, object, false);
}

static cl_mem counted(cl_context context, cl_mem object, const char *label)
{
    if (!object || !is_wanted())
        return object;
    cl_mem owner = NULL; /* an image may be a view of a buffer */
    size_t bytes = 0;
    next.clGetMemObjectInfo(object, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof owner, &owner, NULL);
    next.clGetMemObjectInfo(object, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    opscope_name counter = owner ? 0 : counter_of(context);
    if (counter && next.clSetMemObjectDestructorCallback(object, on_destroyed,
                                                         (void *)(uintptr_t)counter) == CL_SUCCESS)
        opscope_allocated(counter, object, bytes, 0, false, opscope_intern("", label));
    return object;
}

#define CREATE(function, label, parameters, arguments)           \
    static cl_mem ours_##function parameters                     \
    {                                                            \
        RECORD_CALL();                                           \
        return counted(context, next.function arguments, label); \
    }

CREATE(clCreateBuffer, "buffer",
       (cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *error),
       (context, flags, size, host, error))
CREATE(clCreateBufferWithProperties, "buffer",
       (cl_context context, const cl_mem_properties *properties, cl_mem_flags flags, size_t size,
        void *host, cl_int *error),
       (context, properties, flags, size, host, error))
CREATE(clCreateImage, "image",
       (cl_context context, cl_mem_flags flags, const cl_image_format *format,
        const cl_image_desc *shape, void *host, cl_int *error),
       (context, flags, format, shape, host, error))
CREATE(clCreateImageWithProperties, "image",
       (cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
        const cl_image_format *format, const cl_image_desc *shape, void *host, cl_int *error),
       (context, properties, flags, format, shape, host, error))
CREATE(clCreateImage2D, "image",
       (cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
        size_t height, size_t row, void *host, cl_int *error),
       (context, flags, format, width, height, row, host, error))
CREATE(clCreateImage3D, "image",
       (cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
        size_t height, size_t depth, size_t row, size_t slice, void *host, cl_int *error),
       (context, flags, format, width, height, depth, row, slice, host, error))

static void *ours_clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t size,
                             cl_uint alignment)
{
    RECORD_CALL();
    void *address = next.clSVMAlloc(context, flags, size, alignment);
    if (address && is_wanted()) {
        has_counted_svm = true;
        opscope_allocated(counter_of(context), address, size, 0, false, opscope_intern("", "SVM"));
    }
    return address;
}

static void ours_clSVMFree(cl_context context, void *address)
{
    RECORD_CALL();
    if (address && has_counted_svm)
        opscope_freed(counter_of(context), address, false);
    next.clSVMFree(context, address);
}

void memory_freed_by_queue(cl_command_queue queue, void *const *addresses, cl_uint count)
{
    cl_context context = NULL;
    if (!addresses || !has_counted_svm ||
        next.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL) !=
            CL_SUCCESS)
        return;
    opscope_name counter = counter_of(context);
    for (cl_uint i = 0; i < count; i++)
        opscope_freed(counter, addresses[i], false);
}

void memory_install(cl_icd_dispatch *table)
{
    INSTALL(table, clCreateBuffer);
    INSTALL(table, clCreateBufferWithProperties);
    INSTALL(table, clCreateImage);
    INSTALL(table, clCreateImageWithProperties);
    INSTALL(table, clCreateImage2D);
    INSTALL(table, clCreateImage3D);
    INSTALL(table, clSVMAlloc);
    INSTALL(table, clSVMFree);
}
