/* Small system calls. All are safe in a signal handler and none is a cancellation point. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

int32_t os_thread_id(void);

/* Of this process. Errs towards true. */
bool os_thread_exists(int32_t tid);

/* Whether the main thread has exited and the caller is the only other one. */
bool os_is_last_thread(void);

/* Never 0. Unique, but no secret. */
uint64_t os_random_id(void);

/* Sleeps while *word is `expected`, for `timeout_ns` at most. May return early.
 * Both work between processes that share the word. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t timeout_ns);
void futex_wake_all(_Atomic uint32_t *word);

/* Changes the word and wakes those who wait for that. */
void futex_signal(_Atomic uint32_t *word);

/* One slice of a bounded wait: a tenth of a second at most. Returns the time to charge for it,
 * which leaves out any that the whole process spent stopped. */
int64_t futex_wait_slice(_Atomic uint32_t *word, uint32_t expected, int64_t left_ns);
