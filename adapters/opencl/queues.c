#include "queues.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Events outlive their queue, and must go on hiding their times. */
enum { RELEASED_QUEUES_KEPT = 256 };

struct queue *queues;

struct queue *queue_find(cl_command_queue handle)
{
    struct queue *queue = handle ? queues : NULL;
    while (queue && queue->handle != handle)
        queue = queue->older;
    return queue;
}

static bool is_in_use(const struct queue *queue)
{
    return queue->references || queue->users;
}

/* `reused` is the handle of a new queue, so whichever had it before is gone. */
static void drop_released(cl_command_queue reused)
{
    unsigned kept = 0;
    for (struct queue **link = &queues, *queue; (queue = *link);) {
        if (queue->handle == reused) {
            queue->handle = NULL;
            queue->references = 0;
        }
        if (is_in_use(queue) || (queue->handle && ++kept <= RELEASED_QUEUES_KEPT)) {
            link = &queue->older;
        } else {
            *link = queue->older;
            free(queue);
        }
    }
}

/* Numbers are reused, so that a queue for each request does not mean a track for each. */
static unsigned free_number(const struct device *device)
{
    enum { REUSED = 1024 };
    bool is_taken[REUSED] = {false};
    unsigned past_all = 0;
    for (const struct queue *queue = queues; queue; queue = queue->older) {
        if (queue->device != device || !is_in_use(queue))
            continue;
        if (queue->number < REUSED)
            is_taken[queue->number] = true;
        if (queue->number >= past_all)
            past_all = queue->number + 1;
    }
    const bool *first = memchr(is_taken, false, sizeof is_taken);
    return first ? (unsigned)(first - is_taken) : past_all;
}

static void remember(cl_command_queue handle, cl_device_id device, cl_bitfield flags,
                     const cl_queue_properties *asked, size_t asked_count)
{
    struct queue *queue = malloc(sizeof *queue);
    if (!queue)
        return;
    *queue = (struct queue){.handle = handle,
                            .device = device_of(device),
                            .references = 1,
                            .is_in_order = !(flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
                            .hides_profiling = !(flags & CL_QUEUE_PROFILING_ENABLE),
                            .asked_count = asked_count};
    if (asked_count)
        memcpy(queue->asked, asked, asked_count * sizeof *asked);
    TAILQ_INIT(&queue->pending);

    char name[64];
    layer_lock();
    drop_released(handle);
    queue->number = free_number(queue->device);
    snprintf(name, sizeof name, "%s queue %u%s", queue->device->name, queue->number,
             queue->is_in_order ? "" : " (out of order)");
    queue->stream =
        opscope_intern_stream(name, queue->is_in_order ? OPSCOPE_IN_ORDER : OPSCOPE_ANY_ORDER);
    queue->older = queues;
    queues = queue;
    layer_unlock();
}

/* For a queue that is made just as the program asked, and has no jobs. */
static cl_command_queue left_alone(cl_command_queue handle)
{
    layer_lock();
    drop_released(handle);
    layer_unlock();
    return handle;
}

static cl_command_queue ours_clCreateCommandQueue(cl_context context, cl_device_id device,
                                                  cl_command_queue_properties flags, cl_int *error)
{
    RECORD_CALL();
    cl_command_queue handle =
        next.clCreateCommandQueue(context, device, flags | CL_QUEUE_PROFILING_ENABLE, error);
    if (!handle)
        return left_alone(next.clCreateCommandQueue(context, device, flags, error));
    remember(handle, device, flags, NULL, 0);
    return handle;
}

static cl_command_queue ours_clCreateCommandQueueWithProperties(cl_context context,
                                                                cl_device_id device,
                                                                const cl_queue_properties *asked,
                                                                cl_int *error)
{
    RECORD_CALL();
    cl_queue_properties forced[MAX_QUEUE_PROPERTIES + 2] = {0};
    size_t count = 0, flags_at = 0;
    for (; asked && asked[count] && count + 2 < MAX_QUEUE_PROPERTIES; count += 2) {
        memcpy(&forced[count], &asked[count], 2 * sizeof *asked);
        if (asked[count] == CL_QUEUE_PROPERTIES)
            flags_at = count + 1;
    }
    if (!flags_at) {
        forced[count] = CL_QUEUE_PROPERTIES;
        flags_at = count + 1;
    }
    const cl_bitfield flags = forced[flags_at];
    forced[flags_at] |= CL_QUEUE_PROFILING_ENABLE;

    cl_command_queue handle = NULL;
    if (!(asked && asked[count]) && !(flags & CL_QUEUE_ON_DEVICE))
        handle = next.clCreateCommandQueueWithProperties(context, device, forced, error);
    if (!handle)
        return left_alone(next.clCreateCommandQueueWithProperties(context, device, asked, error));
    remember(handle, device, flags, asked, asked ? count + 1 : 0);
    return handle;
}

static void count_reference(cl_command_queue handle, int change)
{
    layer_lock();
    struct queue *queue = queue_find(handle);
    if (queue && (change > 0 || queue->references))
        queue->references += (unsigned)change;
    layer_unlock();
}

static cl_int ours_clRetainCommandQueue(cl_command_queue handle)
{
    count_reference(handle, 1);
    return next.clRetainCommandQueue(handle);
}

static cl_int ours_clReleaseCommandQueue(cl_command_queue handle)
{
    RECORD_CALL();
    count_reference(handle, -1);
    return next.clReleaseCommandQueue(handle);
}

/* If so, and `copy` is not NULL, it gets the queue. */
static bool hides_profiling(cl_command_queue handle, struct queue *copy)
{
    layer_lock();
    const struct queue *queue = queue_find(handle);
    bool hides = queue && queue->hides_profiling;
    if (hides && copy)
        *copy = *queue;
    layer_unlock();
    return hides;
}

static cl_int ours_clGetCommandQueueInfo(cl_command_queue handle, cl_command_queue_info what,
                                         size_t room, void *out, size_t *bytes_out)
{
    struct queue queue;
    size_t bytes = 0;
    if (what == CL_QUEUE_PROPERTIES_ARRAY && hides_profiling(handle, &queue) &&
        next.clGetCommandQueueInfo(handle, what, 0, NULL, &bytes) == CL_SUCCESS && bytes)
        return layer_answer(queue.asked, queue.asked_count * sizeof *queue.asked, room, out,
                            bytes_out);

    cl_int status = next.clGetCommandQueueInfo(handle, what, room, out, bytes_out);
    if (status == CL_SUCCESS && what == CL_QUEUE_PROPERTIES && out && hides_profiling(handle, NULL))
        *(cl_command_queue_properties *)out &= ~(cl_bitfield)CL_QUEUE_PROFILING_ENABLE;
    return status;
}

static cl_int ours_clGetEventProfilingInfo(cl_event event, cl_profiling_info what, size_t room,
                                           void *out, size_t *bytes_out)
{
    cl_command_queue handle = NULL;
    next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof handle, &handle, NULL);
    return hides_profiling(handle, NULL)
               ? CL_PROFILING_INFO_NOT_AVAILABLE
               : next.clGetEventProfilingInfo(event, what, room, out, bytes_out);
}

void queues_install(cl_icd_dispatch *table)
{
    INSTALL(table, clCreateCommandQueue);
    INSTALL(table, clCreateCommandQueueWithProperties);
    INSTALL(table, clRetainCommandQueue);
    INSTALL(table, clReleaseCommandQueue);
    INSTALL(table, clGetCommandQueueInfo);
    INSTALL(table, clGetEventProfilingInfo);
}
