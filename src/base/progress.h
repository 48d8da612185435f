/* One line on stderr that says how far a command's long work has come. */
#pragma once

#include <stdint.h>

/* Only the thread that has called this shows anything, and only if stderr is a terminal. */
void progress_enable(void);

/* `what` is like "reading", and `name` may be NULL. With a `total` of 0, `done` is shown as bytes.
 * It reads the clock, so call it every few thousand items. Quick work never shows. */
void progress_show(const char *what, const char *name, uint64_t done, uint64_t total);

/* Erases the line. Call it before writing anything else to the terminal; warn() does. */
void progress_clear(void);
