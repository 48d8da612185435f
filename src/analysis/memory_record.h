/* What the memory analysis keeps of an event, until all of them can be taken in time order. */
#pragma once

#include <stdint.h>

enum memory_record_kind {
    RECORD_ALLOCATION,
    RECORD_FREE,
    RECORD_TOTAL,       /* a sample with no block */
    RECORD_ACCOUNT_END, /* the process's recording is over */
    RECORD_FRAME,
};

/* The spans that were open on a thread. Each is in the analysis's own names, or is NO_NAME. */
struct memory_context {
    uint32_t layer;
    uint32_t operator_name;
    uint32_t span; /* the innermost of any other kind */
};

struct memory_record {
    int64_t time_ns; /* the sorter's key */
    uint32_t kind;
    union {
        uint32_t account; /* one process's use of one device */
        uint32_t process; /* for a frame */
    };
    union {
        struct {
            int64_t total_bytes; /* after it. Neither size is negative */
            int64_t bytes;
            uint64_t address;
            int64_t tid;
            uint32_t scope;
            struct memory_context context;
        };
        struct memory_frame {
            int64_t end_ns;
            int64_t number;
            uint32_t name;
        } frame;
    };
};
