/* A bound on what is decoded of .ops files, for an answer that must come at once. */
#pragma once

#include <stdint.h>

/* All zero is the whole trace. A stream that it cuts short has a `cut_ns`. */
struct excerpt {
    int64_t from_ns;    /* what ended before this is not needed */
    uint64_t max_bytes; /* uncompressed, of all streams together */
};
