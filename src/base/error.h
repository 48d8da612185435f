/* A failure's message, on its way to whoever shows it: the thing, the cause and the remedy. */
#pragma once

#include <stdbool.h>

#include "base/compiler.h"

struct error {
    char text[1024];
};

/* Both return false, so that a caller can `return error_set(...)`. `error` may be NULL. */
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Appends ": " and the description of `cause`, an errno value. */
bool error_set_errno(struct error *error, int cause, const char *format, ...) PRINTF_LIKE(3, 4);

static inline bool error_no_memory(struct error *error)
{
    error_set(error, "out of memory");
    return false;
}

/* Writes "opscope: ..." to stderr, without stdio's locks. Gives up if stderr is blocked, and
 * never raises SIGPIPE. */
void warn(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same for a fixed text. Safe in a signal handler. */
void warn_plain(const char *text);

/* For a look at a file that will be read again, so that its faults are told once. */
void warnings_mute(bool is_muted);

/* From now on each warning is first offered to `take`, on the thread that gives it. */
void warnings_divert(bool (*take)(const char *text));
