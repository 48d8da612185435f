/* Preloaded in place of the few CUDA calls that torch makes to start up and to allocate, so that
 * its real caching allocator runs with no GPU. There are two devices, whose memory is addresses
 * with nothing behind them. No kernel can run. */
#include <stddef.h>
#include <stdint.h>

enum { SUCCESS, DEVICES = 2, SEGMENT_ALIGNMENT = 2 << 20 };

static _Thread_local int current_device;

#define SUCCEEDS(name)  \
    int name(void)      \
    {                   \
        return SUCCESS; \
    }

SUCCEEDS(cudaFree)
SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaGetDeviceProperties)
SUCCEEDS(cudaDeviceGetStreamPriorityRange)
SUCCEEDS(cudaEventCreateWithFlags)
SUCCEEDS(cudaEventRecord)
SUCCEEDS(cudaEventQuery)
SUCCEEDS(cudaEventSynchronize)
SUCCEEDS(cudaEventDestroy)

int cudaGetDeviceCount(int *count)
{
    *count = DEVICES;
    return SUCCESS;
}

int cudaGetDevice(int *device)
{
    *device = current_device;
    return SUCCESS;
}

int cudaSetDevice(int device)
{
    current_device = device;
    return SUCCESS;
}

int cudaMalloc(uintptr_t *address, size_t size)
{
    static uintptr_t next = (uintptr_t)1 << 44;
    *address = next;
    next += (size + SEGMENT_ALIGNMENT - 1) / SEGMENT_ALIGNMENT * SEGMENT_ALIGNMENT;
    return SUCCESS;
}

int cudaStreamCreateWithPriority(uintptr_t *stream)
{
    static uintptr_t last;
    *stream = last += 64;
    return SUCCESS;
}

int cudaStreamIsCapturing(void *stream, int *status)
{
    (void)stream;
    *status = 0;
    return SUCCESS;
}

int cudaStreamGetCaptureInfo(void *stream, int *status)
{
    return cudaStreamIsCapturing(stream, status);
}

/* The driver's, which torch finds by this library's soname: libcuda.so.1. */
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    (void)device;
    *flags = 0;
    *active = 1;
    return SUCCESS;
}
