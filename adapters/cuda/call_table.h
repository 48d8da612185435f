/* What CUDA's functions do, and where their parameters lie in the structs that CUPTI passes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum call_role {
    CALL_PLAIN, /* only a span */

    /* These matter only while recording. */
    CALL_KERNEL,
    CALL_COPY,
    CALL_FILL,
    CALL_GRAPH,
    CALL_UNSEEN_WORK, /* it holds a stream up, and has no activity record */

    /* These last long or leave something behind, so they are followed through a pause. */
    CALL_SYNC_CONTEXT,
    FIRST_LASTING_CALL = CALL_SYNC_CONTEXT,
    CALL_SYNC_STREAM,
    CALL_SYNC_EVENT,
    CALL_MAKE_STREAM,
    CALL_DESTROY_STREAM,
    CALL_RECORD_EVENT,
    CALL_WAIT_EVENT,
    CALL_DESTROY_EVENT,
    CALL_BEGIN_CAPTURE,
    CALL_END_CAPTURE,
    CALL_ALLOCATE,
    CALL_FREE
};

enum call_flag {
    CALL_ASYNC = 1 << 0,          /* of a copy */
    CALL_ON_DEVICE = 1 << 1,      /* a copy that never touches the host */
    CALL_POOLED = 1 << 2,         /* BLOCK_POOLED */
    CALL_PINNED = 1 << 3,         /* BLOCK_PINNED */
    CALL_GIVES_ADDRESS = 1 << 4,  /* `address` says where the result is put */
    CALL_RUNTIME_CONFIG = 1 << 5, /* `stream` is a cudaLaunchConfig_t, which holds the stream */
    CALL_DRIVER_CONFIG = 1 << 6   /* ... a CUlaunchConfig */
};

/* An offset plus one, or 0 for a parameter that the function does not have. */
typedef uint8_t parameter;

struct call_shape {
    const char *function;
    enum call_role role;
    unsigned flags;
    parameter stream, event, context, stream_flags;
    parameter address, size, pitch, height; /* with a pitch, the size is pitch times height */
    parameter to, from, direction;          /* without a direction, those that are on the host */
};

struct call_type {
    const struct call_shape *shape;
    bool is_per_thread; /* stream 0 is the thread's own, and not the legacy stream */
    bool is_noise;      /* a query that frameworks make at every operator */
    char name[96];      /* as the program wrote it */
};

/* `function` is CUPTI's name for a callback, such as "cudaMemcpyAsync_ptsz_v7000". */
struct call_type call_type_of(const char *function);
