/* What the bridges have made of each name, and what has been learnt about it since. */
#pragma once

#include <stdatomic.h>

#include "record/host/lock.h"
#include "record/host/tools.h"

/* One name may serve as all three. */
enum tool_use { USE_RANGE, USE_MARK, USE_COUNTER, USES };

struct tool_name {
    _Atomic bool is_described[USES];
    void *described[USES][TOOLS];

    enum opscope_bridge_kind range_kind;
    _Atomic bool is_unruly; /* a span of it has ended on another thread, or across another */

    struct lock sending;
    _Atomic double value;
    _Atomic uint32_t queued_in; /* the fork generation in which that awaits sending, or 0 */
    _Atomic opscope_name next_queued;
};

/* NULL if there is no memory. Safe in a signal handler and in an allocator. */
struct tool_name *tool_name_of(opscope_name name);

/* The same, once the bridges know it. Only within a tool_call. */
struct tool_name *tool_name_describe(opscope_name name, enum tool_use use);
