/* A little of CUDA's runtime over the fake CUPTI. Its GPU does nothing but take time, and the
 * caller says what else a piece of work must follow, so it shares no reasoning with the adapter. */
#pragma once

#include <sys/param.h>
#include <unistd.h>

#include "fake.h"

enum { MS = 1000000 };

struct stream {
    cudaStream_t handle;
    uint32_t id;
    uint64_t busy_until_ns;
};

static uint32_t devices[] = {0, 1};
static _Thread_local uint32_t *device = devices;

#define BEGIN(call, in, cbid, params, symbol)                         \
    struct fake_call call = {in, cbid,                                \
                             .data = {.functionParams = (params),     \
                                      .symbolName = (symbol),         \
                                      .context = (CUcontext)device}}; \
    fake_enter(&(call))
#define RUNTIME(function, symbol, ...)                                            \
    BEGIN(call, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##function, \
          (&(function##_params){__VA_ARGS__}), symbol)
#define DRIVER(function, symbol, ...)                                            \
    BEGIN(inner, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##function, \
          (&(function##_params){__VA_ARGS__}), symbol)
#define CALL(function, ...)                                                            \
    do {                                                                               \
        BEGIN(whole, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##function, \
              (&(function##_params){__VA_ARGS__}), NULL);                              \
        fake_exit(&whole);                                                             \
    } while (0)

/* Runs a record's work on a stream. */
#define RUN(record, stream, correlation, duration_ns)                            \
    do {                                                                         \
        (record).start = MAX(fake_now_ns(), (stream)->busy_until_ns);            \
        (record).end = (stream)->busy_until_ns = (record).start + (duration_ns); \
        (record).deviceId = *device;                                             \
        (record).contextId = *device + 1;                                        \
        (record).streamId = (stream)->id;                                        \
        (record).correlationId = (correlation);                                  \
        fake_record(&(record), sizeof(record), (record).end);                    \
    } while (0)

static inline void sleep_until(uint64_t end_ns)
{
    while (fake_now_ns() <= end_ns)
        usleep(500);
}

static inline void follow(struct stream *stream, uint64_t end_ns)
{
    stream->busy_until_ns = MAX(stream->busy_until_ns, end_ns);
}

static inline struct stream make_stream(uint32_t id, unsigned flags)
{
    cudaStream_t handle = NULL;
    RUNTIME(cudaStreamCreateWithFlags_v5000, NULL, &handle, flags);
    handle = (cudaStream_t)(uintptr_t)(0x1000 + id);
    fake_exit(&call);
    return (struct stream){handle, id, 0};
}

static inline void run_kernel(struct stream *stream, const char *symbol, uint32_t correlation,
                              uint64_t duration_ns)
{
    CUpti_ActivityKernel9 kernel = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = symbol};
    RUN(kernel, stream, correlation, duration_ns);
}

static inline void launch(struct stream *stream, const char *symbol, uint64_t duration_ns)
{
    RUNTIME(cudaLaunchKernel_v7000, symbol, .stream = stream->handle);
    run_kernel(stream, symbol, call.data.correlationId, duration_ns);
    fake_exit(&call);
}

static inline void copy_to_host(struct stream *stream, void *to, bool is_pageable)
{
    RUNTIME(cudaMemcpyAsync_v3020, NULL, to, devices, 4096, cudaMemcpyDeviceToHost, stream->handle);
    CUpti_ActivityMemcpy6 copy = {CUPTI_ACTIVITY_KIND_MEMCPY,
                                  .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                                  .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                                  .dstKind = is_pageable ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE
                                                         : CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
                                  .runtimeCorrelationId = call.data.correlationId};
    RUN(copy, stream, call.data.correlationId + 1000000, MS);
    if (is_pageable)
        sleep_until(stream->busy_until_ns);
    fake_exit(&call);
}

static inline void synchronize_stream(struct stream *stream)
{
    RUNTIME(cudaStreamSynchronize_v3020, NULL, stream->handle);
    DRIVER(cuStreamSynchronize, NULL, stream->handle);
    sleep_until(stream->busy_until_ns);
    fake_exit(&inner);
    fake_exit(&call);
}

static inline void synchronize_device(uint64_t end_ns)
{
    BEGIN(call, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020,
          NULL, NULL);
    sleep_until(end_ns);
    fake_exit(&call);
}

static inline void allocate(uintptr_t address, size_t size)
{
    void *result = NULL;
    RUNTIME(cudaMalloc_v3020, NULL, &result, size);
    CUdeviceptr inner_result = address;
    DRIVER(cuMemAlloc_v2, NULL, &inner_result, size);
    fake_exit(&inner);
    result = (void *)address;
    call.status = address ? cudaSuccess : cudaErrorMemoryAllocation;
    fake_exit(&call);
}
