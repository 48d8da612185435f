/* The command under `opscope run`: it is started, signalled and mourned as if we were not there. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct child {
    pid_t pid;
    int status; /* from waitpid() */
    sigset_t watched;
    sigset_t blocked_before;
};

/* False leaves errno, and `*has_forked` says whether it was exec that failed. */
bool child_start(struct child *child, char **argv, bool *has_forked);

/* Passes signals on for `timeout_ns` at most. True once the child has ended. */
bool child_wait(struct child *child, int64_t timeout_ns);

/* After that: sleeps, and returns false early if someone asks us to end. */
bool child_linger(const struct child *child, int64_t duration_ns);

/* From here on, signals are for us again. */
void child_release_signals(const struct child *child);

/* Ends this process as the child ended. */
_Noreturn void child_imitate_exit(const struct child *child);
