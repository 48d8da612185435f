/* The calls that queue a command, and those that wait for one. */
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "memory.h"

typedef void(CL_CALLBACK *native_function)(void *);
typedef void(CL_CALLBACK *free_function)(cl_command_queue, cl_uint, void **, void *);

/* The last parameters of nearly every call, and what is passed on for them. */
#define EVENTS cl_uint count, const cl_event *after, cl_event *event
#define OUR_EVENTS count, after, call.event

#define BEGIN(job, how)                          \
    struct enqueue call = {.queue = queue,       \
                           .name = (job),        \
                           .flags = (how),       \
                           .after_count = count, \
                           .after = after,       \
                           .event = event};      \
    enqueue_begin(&call, THIS_CALL)

#define BLOCKS (blocks ? COMMAND_BLOCKS : 0)
#define LIST(...) __VA_ARGS__

/* clEnqueueNAME, whose job is NAME. The lists are what comes between the queue and the events. */
#define COMMAND(job, how, parameters, arguments)                                           \
    static cl_int ours_clEnqueue##job(cl_command_queue queue, LIST parameters, EVENTS)     \
    {                                                                                      \
        BEGIN(#job, how);                                                                  \
        return enqueue_end(&call, next.clEnqueue##job(queue, LIST arguments, OUR_EVENTS)); \
    }

COMMAND(ReadBuffer, BLOCKS, (cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *to),
        (buffer, blocks, offset, size, to))
COMMAND(WriteBuffer, BLOCKS,
        (cl_mem buffer, cl_bool blocks, size_t offset, size_t size, const void *from),
        (buffer, blocks, offset, size, from))
COMMAND(CopyBuffer, 0, (cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t size),
        (from, to, from_offset, to_offset, size))
COMMAND(FillBuffer, 0,
        (cl_mem buffer, const void *pattern, size_t pattern_size, size_t offset, size_t size),
        (buffer, pattern, pattern_size, offset, size))
COMMAND(ReadBufferRect, BLOCKS,
        (cl_mem buffer, cl_bool blocks, const size_t *origin, const size_t *host_origin,
         const size_t *region, size_t row, size_t slice, size_t host_row, size_t host_slice,
         void *to),
        (buffer, blocks, origin, host_origin, region, row, slice, host_row, host_slice, to))
COMMAND(WriteBufferRect, BLOCKS,
        (cl_mem buffer, cl_bool blocks, const size_t *origin, const size_t *host_origin,
         const size_t *region, size_t row, size_t slice, size_t host_row, size_t host_slice,
         const void *from),
        (buffer, blocks, origin, host_origin, region, row, slice, host_row, host_slice, from))
COMMAND(CopyBufferRect, 0,
        (cl_mem from, cl_mem to, const size_t *from_origin, const size_t *to_origin,
         const size_t *region, size_t from_row, size_t from_slice, size_t to_row, size_t to_slice),
        (from, to, from_origin, to_origin, region, from_row, from_slice, to_row, to_slice))
COMMAND(ReadImage, BLOCKS,
        (cl_mem image, cl_bool blocks, const size_t *origin, const size_t *region, size_t row,
         size_t slice, void *to),
        (image, blocks, origin, region, row, slice, to))
COMMAND(WriteImage, BLOCKS,
        (cl_mem image, cl_bool blocks, const size_t *origin, const size_t *region, size_t row,
         size_t slice, const void *from),
        (image, blocks, origin, region, row, slice, from))
COMMAND(CopyImage, 0,
        (cl_mem from, cl_mem to, const size_t *from_origin, const size_t *to_origin,
         const size_t *region),
        (from, to, from_origin, to_origin, region))
COMMAND(FillImage, 0,
        (cl_mem image, const void *colour, const size_t *origin, const size_t *region),
        (image, colour, origin, region))
COMMAND(CopyImageToBuffer, 0,
        (cl_mem from, cl_mem to, const size_t *origin, const size_t *region, size_t offset),
        (from, to, origin, region, offset))
COMMAND(CopyBufferToImage, 0,
        (cl_mem from, cl_mem to, size_t offset, const size_t *origin, const size_t *region),
        (from, to, offset, origin, region))
COMMAND(UnmapMemObject, 0, (cl_mem object, void *mapped), (object, mapped))
COMMAND(MigrateMemObjects, 0,
        (cl_uint object_count, const cl_mem *objects, cl_mem_migration_flags how),
        (object_count, objects, how))
COMMAND(AcquireGLObjects, 0, (cl_uint object_count, const cl_mem *objects), (object_count, objects))
COMMAND(ReleaseGLObjects, 0, (cl_uint object_count, const cl_mem *objects), (object_count, objects))
COMMAND(NativeKernel, 0,
        (native_function function, void *arguments, size_t size, cl_uint object_count,
         const cl_mem *objects, const void **places),
        (function, arguments, size, object_count, objects, places))
COMMAND(SVMMemcpy, BLOCKS, (cl_bool blocks, void *to, const void *from, size_t size),
        (blocks, to, from, size))
COMMAND(SVMMemFill, 0, (void *to, const void *pattern, size_t pattern_size, size_t size),
        (to, pattern, pattern_size, size))
COMMAND(SVMMap, BLOCKS, (cl_bool blocks, cl_map_flags how, void *address, size_t size),
        (blocks, how, address, size))
COMMAND(SVMUnmap, 0, (void *address), (address))
COMMAND(SVMMigrateMem, 0,
        (cl_uint address_count, const void **addresses, const size_t *sizes,
         cl_mem_migration_flags how),
        (address_count, addresses, sizes, how))

static cl_int ours_clEnqueueSVMFree(cl_command_queue queue, cl_uint address_count, void **addresses,
                                    free_function function, void *data, EVENTS)
{
    BEGIN("SVMFree", 0);
    if (!function)
        memory_freed_by_queue(queue, addresses, address_count);
    return enqueue_end(
        &call, next.clEnqueueSVMFree(queue, address_count, addresses, function, data, OUR_EVENTS));
}

/* ---- Maps ---- */

static void *end_map(struct enqueue *call, void *mapped, cl_int status, cl_int *error)
{
    enqueue_end(call, status);
    if (error)
        *error = status;
    return mapped;
}

static void *ours_clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                     cl_map_flags how, size_t offset, size_t size, EVENTS,
                                     cl_int *error)
{
    cl_int status = CL_SUCCESS;
    BEGIN("MapBuffer", BLOCKS);
    void *mapped =
        next.clEnqueueMapBuffer(queue, buffer, blocks, how, offset, size, OUR_EVENTS, &status);
    return end_map(&call, mapped, status, error);
}

static void *ours_clEnqueueMapImage(cl_command_queue queue, cl_mem image, cl_bool blocks,
                                    cl_map_flags how, const size_t *origin, const size_t *region,
                                    size_t *row, size_t *slice, EVENTS, cl_int *error)
{
    cl_int status = CL_SUCCESS;
    BEGIN("MapImage", BLOCKS);
    void *mapped = next.clEnqueueMapImage(queue, image, blocks, how, origin, region, row, slice,
                                          OUR_EVENTS, &status);
    return end_map(&call, mapped, status, error);
}

/* ---- Kernels ---- */

/* NULL if nothing is recorded, or it is no kernel. Release it with free(). */
static char *name_of(cl_kernel kernel)
{
    size_t bytes = 0;
    if (!(opscope_adapter_wants() & OPSCOPE_WANTS_OPERATORS) ||
        next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &bytes) != CL_SUCCESS)
        return NULL;
    char *name = calloc(bytes + 1, 1);
    if (name)
        next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, bytes, name, NULL);
    return name;
}

static cl_int ours_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel,
                                          cl_uint dimensions, const size_t *offset,
                                          const size_t *global, const size_t *local, EVENTS)
{
    char *name = name_of(kernel);
    BEGIN(name, 0);
    free(name);
    return enqueue_end(&call, next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global,
                                                          local, OUR_EVENTS));
}

static cl_int ours_clEnqueueTask(cl_command_queue queue, cl_kernel kernel, EVENTS)
{
    char *name = name_of(kernel);
    BEGIN(name, 0);
    free(name);
    return enqueue_end(&call, next.clEnqueueTask(queue, kernel, OUR_EVENTS));
}

/* ---- Markers and barriers ---- */

static cl_int ours_clEnqueueMarkerWithWaitList(cl_command_queue queue, EVENTS)
{
    BEGIN("Marker", COMMAND_GATHERS);
    return enqueue_end(&call, next.clEnqueueMarkerWithWaitList(queue, OUR_EVENTS));
}

static cl_int ours_clEnqueueBarrierWithWaitList(cl_command_queue queue, EVENTS)
{
    BEGIN("Barrier", COMMAND_GATHERS | COMMAND_BARRIER);
    return enqueue_end(&call, next.clEnqueueBarrierWithWaitList(queue, OUR_EVENTS));
}

/* Giving no event is an error here, which one of ours would hide. */
static cl_int ours_clEnqueueMarker(cl_command_queue queue, cl_event *event)
{
    struct enqueue call = {.queue = queue,
                           .name = "Marker",
                           .flags = COMMAND_GATHERS | (event ? 0 : COMMAND_EVENTLESS),
                           .event = event};
    enqueue_begin(&call, THIS_CALL);
    return enqueue_end(&call, next.clEnqueueMarker(queue, event));
}

static cl_int ours_clEnqueueBarrier(cl_command_queue queue)
{
    struct enqueue call = {.queue = queue,
                           .name = "Barrier",
                           .flags = COMMAND_GATHERS | COMMAND_BARRIER | COMMAND_EVENTLESS};
    enqueue_begin(&call, THIS_CALL);
    return enqueue_end(&call, next.clEnqueueBarrier(queue));
}

/* Nothing tells when it ends, so what follows it comes after something unknown. */
static cl_int ours_clEnqueueWaitForEvents(cl_command_queue queue, cl_uint count,
                                          const cl_event *after)
{
    struct enqueue call = {.queue = queue};
    enqueue_begin(&call, THIS_CALL);
    return enqueue_end(&call, next.clEnqueueWaitForEvents(queue, count, after));
}

/* ---- Extensions, whose functions are called directly ---- */

static void *handed_out(const char *name, void *function)
{
    if (function && strncmp(name, "clEnqueue", strlen("clEnqueue")) == 0)
        commands_note_bypass();
    return function;
}

static void *ours_clGetExtensionFunctionAddress(const char *name)
{
    return handed_out(name, next.clGetExtensionFunctionAddress(name));
}

static void *ours_clGetExtensionFunctionAddressForPlatform(cl_platform_id platform,
                                                           const char *name)
{
    return handed_out(name, next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

/* ---- Waits and events ---- */

static cl_int end_wait(opscope_wait wait, cl_int status)
{
    opscope_wait_end(wait);
    if (status == CL_SUCCESS)
        commands_collect();
    else
        commands_collect_all();
    return status;
}

static cl_int ours_clFinish(cl_command_queue queue)
{
    opscope_wait wait = commands_wait_for_queue(THIS_CALL, queue);
    return end_wait(wait, next.clFinish(queue));
}

static cl_int ours_clWaitForEvents(cl_uint count, const cl_event *events)
{
    opscope_wait wait = commands_wait_for_events(THIS_CALL, events, count);
    return end_wait(wait, next.clWaitForEvents(count, events));
}

static cl_int ours_clSetUserEventStatus(cl_event event, cl_int progress)
{
    RECORD_CALL();
    cl_int status = next.clSetUserEventStatus(event, progress);
    if (progress < CL_COMPLETE)
        commands_collect_all();
    return status;
}

static cl_int ours_clGetEventInfo(cl_event event, cl_event_info what, size_t room, void *out,
                                  size_t *bytes_out)
{
    cl_int status = next.clGetEventInfo(event, what, room, out, bytes_out);
    if (status == CL_SUCCESS && what == CL_EVENT_REFERENCE_COUNT && out && commands_hold(event))
        --*(cl_uint *)out;
    return status;
}

void enqueue_install(cl_icd_dispatch *table)
{
    INSTALL(table, clEnqueueReadBuffer);
    INSTALL(table, clEnqueueWriteBuffer);
    INSTALL(table, clEnqueueCopyBuffer);
    INSTALL(table, clEnqueueFillBuffer);
    INSTALL(table, clEnqueueReadBufferRect);
    INSTALL(table, clEnqueueWriteBufferRect);
    INSTALL(table, clEnqueueCopyBufferRect);
    INSTALL(table, clEnqueueReadImage);
    INSTALL(table, clEnqueueWriteImage);
    INSTALL(table, clEnqueueCopyImage);
    INSTALL(table, clEnqueueFillImage);
    INSTALL(table, clEnqueueCopyImageToBuffer);
    INSTALL(table, clEnqueueCopyBufferToImage);
    INSTALL(table, clEnqueueUnmapMemObject);
    INSTALL(table, clEnqueueMigrateMemObjects);
    INSTALL(table, clEnqueueAcquireGLObjects);
    INSTALL(table, clEnqueueReleaseGLObjects);
    INSTALL(table, clEnqueueNativeKernel);
    INSTALL(table, clEnqueueSVMMemcpy);
    INSTALL(table, clEnqueueSVMMemFill);
    INSTALL(table, clEnqueueSVMMap);
    INSTALL(table, clEnqueueSVMUnmap);
    INSTALL(table, clEnqueueSVMMigrateMem);
    INSTALL(table, clEnqueueSVMFree);
    INSTALL(table, clEnqueueMapBuffer);
    INSTALL(table, clEnqueueMapImage);
    INSTALL(table, clEnqueueNDRangeKernel);
    INSTALL(table, clEnqueueTask);
    INSTALL(table, clEnqueueMarkerWithWaitList);
    INSTALL(table, clEnqueueBarrierWithWaitList);
    INSTALL(table, clEnqueueMarker);
    INSTALL(table, clEnqueueBarrier);
    INSTALL(table, clEnqueueWaitForEvents);
    INSTALL(table, clGetExtensionFunctionAddress);
    INSTALL(table, clGetExtensionFunctionAddressForPlatform);
    INSTALL(table, clFinish);
    INSTALL(table, clWaitForEvents);
    INSTALL(table, clSetUserEventStatus);
    INSTALL(table, clGetEventInfo);
}
