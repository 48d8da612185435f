/* The one background thread. It does all of the library's file work, so that a stalled disk can
 * hold up nothing but it. */
#pragma once

#include <stdbool.h>

#include "record/drain.h"

enum command_kind {
    COMMAND_REPLAN,
    COMMAND_DUMP,
    COMMAND_TAKE_STATS,
    COMMAND_DESCRIBE_PROCESS,
    COMMAND_FIND_FILE, /* answers in the plan's path */
    COMMAND_FINISH,
};

/* It is copied there and back, as its sender may have given up and gone. */
struct command {
    enum command_kind kind;
    enum owner owner;
    unsigned flags; /* replan_flag. REPLAN_RESET_STATS also goes with COMMAND_TAKE_STATS */
    struct capture_plan plan; /* for a dump, its path is the GPU table's prefix */
    char name[256];
    struct rank rank;

    bool ok;
    struct stats *stats;
    struct error error;
};

bool drain_thread_start(struct journal *journal, struct error *error);
bool drain_thread_exists(void);
bool drain_thread_is_caller(void);

/* One caller at a time. Waits while the thread is making progress, and ten seconds beyond. */
bool drain_thread_call(struct command *command);

/* In a forked child, which has its parent's descriptors but no thread. */
void drain_thread_forget(void);
