#include "call_table.h"

#include <cupti.h>
#include <fnmatch.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define AT(function, field) (offsetof(function##_params, field) + 1)
#define ON(f, role, field)               \
    {                                    \
#f, role, .stream = AT(f, field) \
    }
#define LAUNCH_WITH(f, flag)                           \
    {                                                  \
#f, CALL_KERNEL, flag, .stream = AT(f, config) \
    }
#define EVENT(f, role, field)           \
    {                                   \
#f, role, .event = AT(f, field) \
    }
#define EVENT_ON(f, role, e, s)                         \
    {                                                   \
#f, role, .event = AT(f, e), .stream = AT(f, s) \
    }
#define MAKE_STREAM(f, s, bits)                                               \
    {                                                                         \
#f, CALL_MAKE_STREAM, .stream = AT(f, s), .stream_flags = AT(f, bits) \
    }
#define ALLOCATE(f, flags, at, bytes)                                        \
    {                                                                        \
#f, CALL_ALLOCATE, flags, .address = AT(f, at), .size = AT(f, bytes) \
    }
#define ALLOCATE_ROWS(f, at, p, h)                                                      \
    {                                                                                   \
#f, CALL_ALLOCATE, CALL_GIVES_ADDRESS, .address = AT(f, at), .pitch = AT(f, p), \
                                               .height = AT(f, h)                       \
    }
#define FREE(f, flags, at)                         \
    {                                              \
#f, CALL_FREE, flags, .address = AT(f, at) \
    }

/* The parts of a copy or a fill. */
#define COPY(f, bits) #f, CALL_COPY, .flags = (bits)
#define COPY_ON(f, flags, s) #f, CALL_COPY, CALL_ASYNC | (flags), .stream = AT(f, s)
#define BY_KIND(f) .to = AT(f, dst), .from = AT(f, src), .direction = AT(f, kind)
#define FILL(f)               \
    {                         \
#f, .role = CALL_FILL \
    }

/* clang-format off */
static const struct call_shape shapes[] = {
    ON(cudaLaunchKernel_v7000, CALL_KERNEL, stream),
    ON(cudaLaunchCooperativeKernel_v9000, CALL_KERNEL, stream),
    LAUNCH_WITH(cudaLaunchKernelExC_v11060, CALL_RUNTIME_CONFIG),
    /* What <<<>>> calls from CUDA 13. CUPTI declares no struct, but the signatures are alike. */
    {"__cudaLaunchKernel_v13000", CALL_KERNEL, .stream = AT(cudaLaunchKernel_v7000, stream)},
    ON(cuLaunchKernel, CALL_KERNEL, hStream),
    ON(cuLaunchCooperativeKernel, CALL_KERNEL, hStream),
    LAUNCH_WITH(cuLaunchKernelEx, CALL_DRIVER_CONFIG),
    ON(cudaGraphLaunch_v10000, CALL_GRAPH, stream),
    ON(cuGraphLaunch, CALL_GRAPH, hStream),
    ON(cudaLaunchHostFunc_v10000, CALL_UNSEEN_WORK, stream),
    ON(cudaStreamAddCallback_v5000, CALL_UNSEEN_WORK, stream),
    ON(cuLaunchHostFunc, CALL_UNSEEN_WORK, hStream),
    ON(cuStreamAddCallback, CALL_UNSEEN_WORK, hStream),
    ON(cuStreamWaitValue32_v2, CALL_UNSEEN_WORK, stream),
    ON(cuStreamWaitValue64_v2, CALL_UNSEEN_WORK, stream),
    ON(cuStreamBatchMemOp_v2, CALL_UNSEEN_WORK, stream),
    ON(cuWaitExternalSemaphoresAsync, CALL_UNSEEN_WORK, stream),
    /* Spelt out, as cuda.h makes this name a macro for its successor. */
    {"cuMemPrefetchAsync", CALL_UNSEEN_WORK,
     .stream = offsetof(cuMemPrefetchAsync_params, hStream) + 1},

    {COPY(cudaMemcpy_v3020, 0), BY_KIND(cudaMemcpy_v3020), .size = AT(cudaMemcpy_v3020, count)},
    {COPY(cudaMemcpy2D_v3020, 0), BY_KIND(cudaMemcpy2D_v3020)},
    {COPY(cudaMemcpy3D_v3020, 0)},
    {COPY(cudaMemcpyToSymbol_v3020, 0), .direction = AT(cudaMemcpyToSymbol_v3020, kind)},
    {COPY(cudaMemcpyFromSymbol_v3020, 0), .direction = AT(cudaMemcpyFromSymbol_v3020, kind)},
    {COPY(cudaMemcpyPeer_v4000, CALL_ON_DEVICE), .size = AT(cudaMemcpyPeer_v4000, count)},
    {COPY_ON(cudaMemcpyAsync_v3020, 0, stream), BY_KIND(cudaMemcpyAsync_v3020),
     .size = AT(cudaMemcpyAsync_v3020, count)},
    {COPY_ON(cudaMemcpy2DAsync_v3020, 0, stream), BY_KIND(cudaMemcpy2DAsync_v3020)},
    {COPY_ON(cudaMemcpy3DAsync_v3020, 0, stream)},
    {COPY_ON(cudaMemcpyToSymbolAsync_v3020, 0, stream)},
    {COPY_ON(cudaMemcpyFromSymbolAsync_v3020, 0, stream)},
    {COPY_ON(cudaMemcpyPeerAsync_v4000, CALL_ON_DEVICE, stream),
     .size = AT(cudaMemcpyPeerAsync_v4000, count)},
    {COPY_ON(cudaMemcpy3DPeerAsync_v4000, CALL_ON_DEVICE, stream)},
    {COPY(cuMemcpy, 0), .size = AT(cuMemcpy, ByteCount)},
    {COPY(cuMemcpy2D_v2, 0)},
    {COPY(cuMemcpy2DUnaligned_v2, 0)},
    {COPY(cuMemcpy3D_v2, 0)},
    {COPY(cuMemcpyPeer, CALL_ON_DEVICE), .size = AT(cuMemcpyPeer, ByteCount)},
    {COPY(cuMemcpy3DPeer, CALL_ON_DEVICE)},
    {COPY_ON(cuMemcpy3DPeerAsync, CALL_ON_DEVICE, hStream)},
    {COPY(cuMemcpyHtoD_v2, 0), .size = AT(cuMemcpyHtoD_v2, ByteCount)},
    {COPY(cuMemcpyDtoH_v2, 0), .size = AT(cuMemcpyDtoH_v2, ByteCount)},
    {COPY(cuMemcpyDtoD_v2, CALL_ON_DEVICE), .size = AT(cuMemcpyDtoD_v2, ByteCount)},
    {COPY_ON(cuMemcpyAsync, 0, hStream), .size = AT(cuMemcpyAsync, ByteCount)},
    {COPY_ON(cuMemcpy2DAsync_v2, 0, hStream)},
    {COPY_ON(cuMemcpy3DAsync_v2, 0, hStream)},
    {COPY_ON(cuMemcpyHtoDAsync_v2, 0, hStream), .from = AT(cuMemcpyHtoDAsync_v2, srcHost),
     .size = AT(cuMemcpyHtoDAsync_v2, ByteCount)},
    {COPY_ON(cuMemcpyDtoHAsync_v2, 0, hStream), .to = AT(cuMemcpyDtoHAsync_v2, dstHost),
     .size = AT(cuMemcpyDtoHAsync_v2, ByteCount)},
    {COPY_ON(cuMemcpyDtoDAsync_v2, CALL_ON_DEVICE, hStream),
     .size = AT(cuMemcpyDtoDAsync_v2, ByteCount)},
    {COPY_ON(cuMemcpyPeerAsync, CALL_ON_DEVICE, hStream), .size = AT(cuMemcpyPeerAsync, ByteCount)},

    {"cudaMemset_v3020", CALL_FILL, .size = AT(cudaMemset_v3020, count)},
    {"cudaMemsetAsync_v3020", CALL_FILL, .stream = AT(cudaMemsetAsync_v3020, stream),
     .size = AT(cudaMemsetAsync_v3020, count)},
    FILL(cudaMemset2D_v3020),
    FILL(cudaMemset3D_v3020),
    FILL(cuMemsetD8_v2),
    FILL(cuMemsetD16_v2),
    FILL(cuMemsetD32_v2),
    ON(cudaMemset2DAsync_v3020, CALL_FILL, stream),
    ON(cudaMemset3DAsync_v3020, CALL_FILL, stream),
    ON(cuMemsetD8Async, CALL_FILL, hStream),
    ON(cuMemsetD16Async, CALL_FILL, hStream),
    ON(cuMemsetD32Async, CALL_FILL, hStream),
    FILL(cuMemsetD2D8_v2),
    FILL(cuMemsetD2D16_v2),
    FILL(cuMemsetD2D32_v2),
    ON(cuMemsetD2D8Async, CALL_FILL, hStream),
    ON(cuMemsetD2D16Async, CALL_FILL, hStream),
    ON(cuMemsetD2D32Async, CALL_FILL, hStream),

    {"cudaDeviceSynchronize_v3020", .role = CALL_SYNC_CONTEXT},
    {"cudaThreadSynchronize_v3020", .role = CALL_SYNC_CONTEXT},
    {"cuCtxSynchronize", .role = CALL_SYNC_CONTEXT},
    ON(cudaStreamSynchronize_v3020, CALL_SYNC_STREAM, stream),
    ON(cuStreamSynchronize, CALL_SYNC_STREAM, hStream),
    EVENT(cudaEventSynchronize_v3020, CALL_SYNC_EVENT, event),
    EVENT(cuEventSynchronize, CALL_SYNC_EVENT, hEvent),

    ON(cudaStreamCreate_v3020, CALL_MAKE_STREAM, pStream),
    MAKE_STREAM(cudaStreamCreateWithFlags_v5000, pStream, flags),
    MAKE_STREAM(cudaStreamCreateWithPriority_v5050, pStream, flags),
    MAKE_STREAM(cuStreamCreate, phStream, Flags),
    MAKE_STREAM(cuStreamCreateWithPriority, phStream, flags),
    ON(cudaStreamDestroy_v5050, CALL_DESTROY_STREAM, stream),
    ON(cuStreamDestroy_v2, CALL_DESTROY_STREAM, hStream),
    EVENT_ON(cudaEventRecord_v3020, CALL_RECORD_EVENT, event, stream),
    EVENT_ON(cudaEventRecordWithFlags_v11010, CALL_RECORD_EVENT, event, stream),
    EVENT_ON(cuEventRecord, CALL_RECORD_EVENT, hEvent, hStream),
    EVENT_ON(cuEventRecordWithFlags, CALL_RECORD_EVENT, hEvent, hStream),
    EVENT_ON(cudaStreamWaitEvent_v3020, CALL_WAIT_EVENT, event, stream),
    EVENT_ON(cuStreamWaitEvent, CALL_WAIT_EVENT, hEvent, hStream),
    EVENT(cudaEventDestroy_v3020, CALL_DESTROY_EVENT, event),
    EVENT(cuEventDestroy_v2, CALL_DESTROY_EVENT, hEvent),
    ON(cudaStreamBeginCapture_v10000, CALL_BEGIN_CAPTURE, stream),
    ON(cuStreamBeginCapture_v2, CALL_BEGIN_CAPTURE, hStream),
    ON(cudaStreamEndCapture_v10000, CALL_END_CAPTURE, stream),
    ON(cuStreamEndCapture, CALL_END_CAPTURE, hStream),

    ALLOCATE(cudaMalloc_v3020, CALL_GIVES_ADDRESS, devPtr, size),
    ALLOCATE(cudaMallocManaged_v6000, CALL_GIVES_ADDRESS, devPtr, size),
    ALLOCATE(cuMemAlloc_v2, CALL_GIVES_ADDRESS, dptr, bytesize),
    ALLOCATE(cuMemAllocManaged, CALL_GIVES_ADDRESS, dptr, bytesize),
    ALLOCATE_ROWS(cudaMallocPitch_v3020, devPtr, pitch, height),
    ALLOCATE_ROWS(cuMemAllocPitch_v2, dptr, pPitch, Height),
    ALLOCATE(cudaMallocAsync_v11020, CALL_GIVES_ADDRESS | CALL_POOLED, devPtr, size),
    ALLOCATE(cudaMallocFromPoolAsync_v11020, CALL_GIVES_ADDRESS | CALL_POOLED, ptr, size),
    ALLOCATE(cuMemAllocAsync, CALL_GIVES_ADDRESS | CALL_POOLED, dptr, bytesize),
    ALLOCATE(cuMemAllocFromPoolAsync, CALL_GIVES_ADDRESS | CALL_POOLED, dptr, bytesize),
    ALLOCATE(cuMemMap, CALL_POOLED, ptr, size),
    ALLOCATE(cudaMallocHost_v3020, CALL_GIVES_ADDRESS | CALL_PINNED, ptr, size),
    ALLOCATE(cudaHostAlloc_v3020, CALL_GIVES_ADDRESS | CALL_PINNED, pHost, size),
    ALLOCATE(cuMemAllocHost_v2, CALL_GIVES_ADDRESS | CALL_PINNED, pp, bytesize),
    ALLOCATE(cuMemHostAlloc, CALL_GIVES_ADDRESS | CALL_PINNED, pp, bytesize),
    ALLOCATE(cudaHostRegister_v4000, CALL_PINNED, ptr, size),
    ALLOCATE(cuMemHostRegister_v2, CALL_PINNED, p, bytesize),
    FREE(cudaFree_v3020, 0, devPtr),
    FREE(cuMemFree_v2, 0, dptr),
    FREE(cudaFreeAsync_v11020, CALL_POOLED, devPtr),
    FREE(cuMemFreeAsync, CALL_POOLED, dptr),
    {"cuMemUnmap", CALL_FREE, CALL_POOLED, .address = AT(cuMemUnmap, ptr),
     .size = AT(cuMemUnmap, size)},
    FREE(cudaFreeHost_v3020, CALL_PINNED, ptr),
    FREE(cuMemFreeHost, CALL_PINNED, p),
    FREE(cudaHostUnregister_v4000, CALL_PINNED, ptr),
    FREE(cuMemHostUnregister, CALL_PINNED, p),

#if CUDA_VERSION >= 12020
    ON(cuMemPrefetchAsync_v2, CALL_UNSEEN_WORK, hStream),
#endif
#if CUDA_VERSION >= 12030
    ON(cudaStreamBeginCaptureToGraph_v12030, CALL_BEGIN_CAPTURE, stream),
    ON(cuStreamBeginCaptureToGraph, CALL_BEGIN_CAPTURE, hStream),
#endif
#if CUPTI_API_VERSION >= 26
    /* Spelt out for the same reason. */
    {"cuMemcpyBatchAsync", CALL_COPY, CALL_ASYNC,
     .stream = offsetof(cuMemcpyBatchAsync_params, hStream) + 1},
#endif
#if CUPTI_API_VERSION >= 130000
    {COPY_ON(cudaMemcpyBatchAsync_v13000, 0, stream)},
    {COPY_ON(cuMemcpyBatchAsync_v2, 0, hStream)},
    {COPY_ON(cudaMemcpy3DBatchAsync_v13000, 0, stream)},
    {COPY_ON(cuMemcpy3DBatchAsync_v2, 0, hStream)},
    ON(cudaMemPrefetchAsync_v12020, CALL_UNSEEN_WORK, stream),
    ON(cudaMemPrefetchBatchAsync_v13000, CALL_UNSEEN_WORK, stream),
    ON(cuMemPrefetchBatchAsync, CALL_UNSEEN_WORK, hStream),
    ON(cudaWaitExternalSemaphoresAsync_v11020, CALL_UNSEEN_WORK, stream),
    {"cuCtxSynchronize_v2", CALL_SYNC_CONTEXT, .context = AT(cuCtxSynchronize_v2, ctx)},
#elif CUPTI_API_VERSION >= 26
    {COPY_ON(cudaMemcpyBatchAsync_v12080, 0, stream)},
#endif
#if CUPTI_API_VERSION >= 130200
    {COPY_ON(cudaMemcpyWithAttributesAsync_v13020, 0, stream)},
    {COPY_ON(cuMemcpyWithAttributesAsync, 0, hStream)},
    ON(cudaLaunchHostFunc_v2_v13020, CALL_UNSEEN_WORK, stream),
    ON(cuLaunchHostFunc_v2, CALL_UNSEEN_WORK, hStream),
#endif
};
/* clang-format on */

static bool is_noise(const char *name)
{
    static const char *const patterns[] = {
        "cu*Get*",         "cudaSetDevice",  "cudaPeekAtLastError", "cu*IsCapturing",
        "cu*Occupancy*",   "cuCtx*Current",  "cu*CaptureMode",      "cu*Query",
        "cu*EventCreate*", "__cuda*Config*", "__cudaGetKernel",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

/* A runtime function's name ends with the release that brought it, and a driver's has none. */
struct parts {
    char stem[96];
    long release;
    bool is_per_thread;
};

static struct parts parts_of(const char *function)
{
    struct parts parts = {.release = 0};
    snprintf(parts.stem, sizeof parts.stem, "%s", function);
    char *last = strrchr(parts.stem, '_');
    if (last && last[1] == 'v' && strlen(last) >= strlen("_v3020")) {
        parts.release = strtol(last + 2, NULL, 10);
        *last = '\0';
        last = strrchr(parts.stem, '_');
    }
    parts.is_per_thread = last && (strcmp(last, "_ptsz") == 0 || strcmp(last, "_ptds") == 0);
    if (parts.is_per_thread)
        *last = '\0';
    return parts;
}

/* Another release of a function may have other parameters. Its twin for per-thread streams has the
 * same ones, and those came with CUDA 7.0. */
static bool has_shape(const struct parts *function, const struct call_shape *shape)
{
    if (strncmp(shape->function, function->stem, strlen(function->stem)) != 0)
        return false;
    struct parts known = parts_of(shape->function);
    return strcmp(known.stem, function->stem) == 0 &&
           (known.release == function->release ||
            (function->is_per_thread && function->release == 7000 && known.release < 7000));
}

struct call_type call_type_of(const char *function)
{
    static const struct call_shape plain = {.role = CALL_PLAIN};
    struct parts parts = parts_of(function);
    struct call_type type = {&plain, parts.is_per_thread, is_noise(parts.stem), ""};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (has_shape(&parts, &shapes[i]))
            type.shape = &shapes[i];

    char *last = strrchr(parts.stem, '_');
    if (last && last[1] == 'v' && last[2] >= '2' && last[2] <= '9')
        *last = '\0';
    snprintf(type.name, sizeof type.name, "%s", parts.stem + strspn(parts.stem, "_"));
    return type;
}
