/* The library's locks. Every wait is bounded, and one that a fork left held is simply free. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* All zero is free. */
struct lock {
    _Atomic uint32_t word;
};

enum lock_result {
    LOCK_TIMED_OUT,
    LOCK_TAKEN,
    LOCK_INHERITED, /* taken, from a thread of the parent's: what it guards may be half changed */
};

enum lock_result lock_acquire(struct lock *lock);
bool lock_try(struct lock *lock);
void lock_release(struct lock *lock);

/* Counts forks, from 1. Spans and locks of another generation are void. */
uint32_t fork_generation(void);
void fork_generation_advance(void);

/* The one lock over the process's shared state. It is held briefly, across fork, and with signals
 * blocked, so a signal handler may take it too. */
struct process_guard {
    sigset_t signals; /* that the caller had blocked */
    int cancel_state;
};

bool process_lock(struct process_guard *guard);
void process_unlock(const struct process_guard *guard);
