/* Reads Chrome's JSON trace format, plain or gzipped. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "event/sink.h"

/* Sends the file's processes to `sink`, a stream each. Owns `fd`; `path` is for messages.
 * A file that was cut short gives what it has, as damaged streams, and a warning. Events that
 * cannot be used are counted in a warning. Bad JSON fails before the sink sees an event. */
bool chrome_read(int fd, const char *path, struct sink *sink, struct error *error);
