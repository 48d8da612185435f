/* Command queues. Each has profiling on, which is hidden from a program that did not ask for it. */
#pragma once

#include <sys/queue.h>

#include "devices.h"

enum { MAX_QUEUE_PROPERTIES = 32 };

struct queue {
    struct queue *older;
    cl_command_queue handle;
    struct device *device;
    opscope_name stream;
    unsigned number;
    unsigned references; /* the program's */
    unsigned users;      /* our commands, and calls under way */
    bool is_in_order;
    bool hides_profiling;
    size_t asked_count; /* of the properties that the program gave, with their final 0 */
    cl_queue_properties asked[MAX_QUEUE_PROPERTIES];

    /* These belong to commands.c. */
    TAILQ_HEAD(command_list, command) pending; /* oldest first */
    struct command *barrier;                   /* the latest, while it is pending */
    bool has_unrecorded;                       /* it may hold commands that are no jobs */
    int64_t latest_end_ns;
    uint64_t latest_device_end_ns;
    struct placed_commands placed;
};

/* Both need the lock. A queue stays while it has references or users. */
extern struct queue *queues;
struct queue *queue_find(cl_command_queue handle);
