#include "calls.h"

#include <pthread.h>
#include <stdatomic.h>

#include "activity.h"
#include "blocks.h"
#include "call_table.h"
#include "kernel_names.h"
#include "launches.h"
#include "ordering.h"

struct function {
    const struct call_shape *shape; /* NULL if it is not followed */
    const char *full_name;
    bool is_per_thread;
    _Atomic opscope_name name; /* interned at its first call */
};

/* One callback. */
struct call {
    const struct function *function;
    const struct call_shape *shape;
    const CUpti_CallbackData *data;
};

/* The runtime's calls go on into the driver. The outermost has the span, and the outermost whose
 * role we know has the effect. Each leaves a ticket in its correlationData. */
static _Thread_local struct {
    uint64_t spanning, acting; /* tickets, or 0 */
    uint64_t tickets;
    unsigned era;
    uint32_t correlation;
    opscope_span span;
    opscope_wait wait;
    bool is_wait;
    opscope_job job;
    bool is_queued;
    uint64_t moment;
} current;

static struct function runtime_functions[MAX_CALLBACK_ID], driver_functions[MAX_CALLBACK_ID];
static device_function *find_device;
static _Atomic bool is_recording;
static _Atomic unsigned era; /* counts pauses and resumptions, which cut calls in two */

static struct function *function_of(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (id < MAX_CALLBACK_ID && domain == CUPTI_CB_DOMAIN_RUNTIME_API)
        return &runtime_functions[id];
    return id < MAX_CALLBACK_ID && domain == CUPTI_CB_DOMAIN_DRIVER_API ? &driver_functions[id]
                                                                        : NULL;
}

/* ---- Parameters ---- */

static uintptr_t word_at(struct call call, parameter at)
{
    uintptr_t word = 0;
    if (at && call.data->functionParams)
        memcpy(&word, (const char *)call.data->functionParams + at - 1, sizeof word);
    return word;
}

static unsigned int_at(struct call call, parameter at)
{
    unsigned value = 0;
    if (at && call.data->functionParams)
        memcpy(&value, (const char *)call.data->functionParams + at - 1, sizeof value);
    return value;
}

/* What a call that succeeded has put where the parameter points. */
static uintptr_t result_at(struct call call, parameter at)
{
    const void *place = (const void *)word_at(call, at);
    uintptr_t word = 0;
    if (place)
        memcpy(&word, place, sizeof word);
    return word;
}

static struct stream_key stream_of(struct call call)
{
    uintptr_t handle = word_at(call, call.shape->stream);
    if (handle && call.shape->flags & CALL_RUNTIME_CONFIG)
        handle = (uintptr_t)((const cudaLaunchConfig_t *)handle)->stream;
    else if (handle && call.shape->flags & CALL_DRIVER_CONFIG)
        handle = (uintptr_t)((const CUlaunchConfig *)handle)->hStream;

    const void *context = call.data->context;
    if (handle == (uintptr_t)CU_STREAM_PER_THREAD || (!handle && call.function->is_per_thread))
        return (struct stream_key){context, (uintptr_t)pthread_self(), STREAM_PER_THREAD};
    if (handle == (uintptr_t)CU_STREAM_LEGACY || !handle)
        return (struct stream_key){context, 0, STREAM_LEGACY};
    return (struct stream_key){context, handle, STREAM_MADE};
}

static const void *context_of(struct call call)
{
    uintptr_t given = word_at(call, call.shape->context);
    return given ? (const void *)given : call.data->context;
}

static bool is_pageable(struct call call, parameter at)
{
    enum block_kind kind;
    return at && !blocks_find(word_at(call, at), &kind);
}

/* By "API synchronization behavior" in CUDA's manual. Where the parameters do not show which side
 * is the host's, the function's name is believed. */
static bool copy_blocks(struct call call)
{
    const struct call_shape *shape = call.shape;
    unsigned direction = int_at(call, shape->direction);
    if (shape->flags & CALL_ON_DEVICE || direction == cudaMemcpyDeviceToDevice)
        return false;
    if (!(shape->flags & CALL_ASYNC))
        return true;
    if (!shape->direction)
        return is_pageable(call, shape->from) || is_pageable(call, shape->to);
    return (direction == cudaMemcpyHostToDevice && is_pageable(call, shape->from)) ||
           (direction == cudaMemcpyDeviceToHost && is_pageable(call, shape->to));
}

/* ---- Entering ---- */

static void wait_for(const opscope_job *jobs, size_t count)
{
    current.wait = opscope_adapter_waits_for(current.span, jobs, count);
    current.is_wait = true;
}

static void note_bytes(size_t bytes)
{
    static _Atomic opscope_name key;
    if (!key)
        key = opscope_intern("", "bytes");
    opscope_arg_int(current.span, key, (int64_t)bytes);
}

/* Until the record comes, which says more. */
static opscope_name job_name(struct call call)
{
    switch (call.shape->role) {
    case CALL_KERNEL:
        return kernel_name(call.data->symbolName);
    case CALL_COPY:
        return opscope_intern(CATEGORY_COPY, "Memcpy");
    case CALL_FILL:
        return opscope_intern(CATEGORY_FILL, "Memset");
    default:
        return opscope_intern("kernel", NAME_GRAPH);
    }
}

/* On the way in, as the work may start, and a blocking copy end, before the call returns. */
static void submit(struct call call)
{
    if (call.shape->size) {
        size_t bytes = word_at(call, call.shape->size);
        note_bytes(bytes);
        if (!bytes)
            return;
    }
    /* A thread's first call has no context yet, and so no default stream. */
    struct stream_key stream = stream_of(call);
    struct awaited after;
    after.count = 0;
    if ((stream.context || stream.kind == STREAM_MADE) && !ordering_dependencies(stream, &after))
        return;
    current.correlation = call.data->correlationId;
    current.job = launch_submit(current.correlation, job_name(call), after.jobs, after.count);
    if (call.shape->role != CALL_COPY || !copy_blocks(call))
        return;
    wait_for(&current.job, 1);
    /* Other threads may queue behind it while it blocks. Other work is queued once it is accepted.
     */
    current.is_queued = stream.context != NULL;
    if (current.is_queued)
        ordering_queued(stream, current.job);
}

static void synchronize(struct call call)
{
    struct awaited awaited;
    if (call.shape->role == CALL_SYNC_EVENT) {
        ordering_await_event(word_at(call, call.shape->event), &awaited);
    } else if (!context_of(call) && stream_of(call).kind != STREAM_MADE) {
        awaited = (struct awaited){.count = 1}; /* we cannot tell which device it will be */
    } else if (call.shape->role == CALL_SYNC_STREAM) {
        ordering_await_stream(stream_of(call), &awaited);
    } else {
        ordering_await_context(context_of(call), &awaited);
    }
    current.moment = awaited.moment;
    wait_for(awaited.jobs, awaited.count);
}

/* On the way in, as another thread may be given the address before the call returns. */
static void release(struct call call)
{
    uintptr_t address = word_at(call, call.shape->address);
    enum block_kind kind;
    if (is_recording && !call.shape->flags && blocks_find(address, &kind) && kind == BLOCK_DEVICE)
        synchronize(call);
    blocks_remove(address, call.shape->size ? word_at(call, call.shape->size) : 1);
}

static void act_on_entry(struct call call)
{
    switch (call.shape->role) {
    case CALL_KERNEL:
    case CALL_COPY:
    case CALL_FILL:
    case CALL_GRAPH:
        submit(call);
        break;
    case CALL_SYNC_CONTEXT:
    case CALL_SYNC_STREAM:
    case CALL_SYNC_EVENT:
        synchronize(call);
        break;
    case CALL_FREE:
        release(call);
        break;
    case CALL_DESTROY_STREAM:
        ordering_stream_destroyed(stream_of(call));
        break;
    case CALL_DESTROY_EVENT:
        ordering_event_destroyed(word_at(call, call.shape->event));
        break;
    case CALL_END_CAPTURE: /* which ends even if the call fails */
        ordering_capture_ended(stream_of(call));
        break;
    default:
        break;
    }
}

/* ---- Leaving ---- */

static void allocated(struct call call)
{
    const struct call_shape *shape = call.shape;
    struct block block = {
        .start = shape->flags & CALL_GIVES_ADDRESS ? result_at(call, shape->address)
                                                   : word_at(call, shape->address),
        .size = shape->pitch ? result_at(call, shape->pitch) * word_at(call, shape->height)
                             : word_at(call, shape->size),
        .context = call.data->context,
        .device = UINT32_MAX,
        .kind = shape->flags & CALL_PINNED   ? BLOCK_PINNED
                : shape->flags & CALL_POOLED ? BLOCK_POOLED
                                             : BLOCK_DEVICE};
    if (call.data->context)
        find_device(call.data->context, &block.device);
    note_bytes(block.size);
    blocks_add(block);
}

static void act_on_success(struct call call)
{
    const struct call_shape *shape = call.shape;
    switch (shape->role) {
    case CALL_KERNEL:
    case CALL_COPY:
    case CALL_FILL:
    case CALL_GRAPH:
        if (opscope_adapter_job_id(current.job) && !current.is_queued)
            ordering_queued(stream_of(call), current.job);
        break;
    case CALL_UNSEEN_WORK:
        ordering_queued(stream_of(call), (opscope_job){{0}});
        break;
    case CALL_SYNC_CONTEXT:
        ordering_context_drained(context_of(call), current.moment);
        break;
    case CALL_SYNC_STREAM:
        ordering_stream_drained(stream_of(call), current.moment);
        break;
    case CALL_MAKE_STREAM:
        ordering_stream_made(
            (struct stream_key){call.data->context, result_at(call, shape->stream), STREAM_MADE},
            !(int_at(call, shape->stream_flags) & CU_STREAM_NON_BLOCKING));
        break;
    case CALL_RECORD_EVENT:
        if (!is_recording) /* launches have gone unseen since the last wait */
            ordering_queued(stream_of(call), (opscope_job){{0}});
        ordering_event_recorded(word_at(call, shape->event), stream_of(call));
        break;
    case CALL_WAIT_EVENT:
        ordering_stream_waits(stream_of(call), word_at(call, shape->event));
        break;
    case CALL_BEGIN_CAPTURE:
        ordering_capture_begun(stream_of(call));
        break;
    case CALL_ALLOCATE:
        allocated(call);
        break;
    default:
        break;
    }
}

/* ---- Pairing the two ---- */

static void end_span(void)
{
    if (current.is_wait)
        opscope_wait_end(current.wait);
    else
        opscope_end(current.span);
    current.span = (opscope_span){{0, 0}};
    current.is_wait = false;
    current.spanning = 0;
}

static opscope_name name_of(struct function *function, CUpti_CallbackDomain domain)
{
    if (!function->name)
        function->name =
            opscope_intern(domain == CUPTI_CB_DOMAIN_RUNTIME_API ? "cuda_runtime" : "cuda_driver",
                           call_type_of(function->full_name).name);
    return function->name;
}

static bool queues_work(struct call call)
{
    return call.shape->role >= CALL_KERNEL && call.shape->role <= CALL_GRAPH;
}

static void enter(struct call call, opscope_name name)
{
    uint64_t ticket = *call.data->correlationData = ++current.tickets;
    if (!current.spanning) {
        current.spanning = ticket;
        current.span = opscope_begin(name);
    }
    if (!current.acting && call.shape->role != CALL_PLAIN) {
        current.acting = ticket;
        current.job = (opscope_job){{0}};
        current.is_queued = false;
        act_on_entry(call);
    } else if (queues_work(call) && opscope_adapter_job_id(current.job) &&
               call.data->correlationId != current.correlation) {
        launch_alias(call.data->correlationId, current.job);
    }
}

static void leave(struct call call)
{
    uint64_t ticket = *call.data->correlationData;
    if (ticket && ticket == current.acting) {
        const int *status = call.data->functionReturnValue; /* cudaError_t or CUresult */
        if (!status || *status == 0)
            act_on_success(call);
        current.acting = 0;
    }
    if (ticket && ticket == current.spanning)
        end_span();
}

void calls_handle(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        const CUpti_ResourceData *resource = data;
        if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
            ordering_context_destroyed(resource->context);
            blocks_remove_context(resource->context);
        }
        return;
    }
    struct function *function = function_of(domain, id);
    if (!function || !function->shape)
        return;
    struct call call = {function, function->shape, data};
    if (call.data->callbackSite == CUPTI_API_EXIT) {
        leave(call);
        return;
    }
    /* A pause turns callbacks off, so the exit of a call that was under way may never come. */
    if (current.era != era) {
        current.era = era;
        current.acting = 0;
        end_span();
    }
    enter(call, name_of(function, domain));
}

void calls_init(device_function *device_of)
{
    find_device = device_of;
    kernel_names_init();
}

enum call_need calls_declare(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *name)
{
    struct function *function = function_of(domain, id);
    struct call_type type = call_type_of(name);
    if (!function || type.is_noise)
        return NEEDED_NEVER;
    function->shape = type.shape;
    function->full_name = name;
    function->is_per_thread = type.is_per_thread;
    return type.shape->role >= FIRST_LASTING_CALL ? NEEDED_ALWAYS : NEEDED_WHILE_RECORDING;
}

void calls_set_recording(bool recording)
{
    static bool has_paused;
    if (recording && has_paused)
        ordering_lose_track();
    has_paused |= !recording;
    is_recording = recording;
    era++;
}
