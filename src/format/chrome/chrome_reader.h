/* Reads Chrome's JSON trace format, in bounded memory. docs/other-traces.md says what it takes. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "event/correction.h"
#include "event/sink.h"
#include "format/input.h"

/* Sends the file's processes to `sink`, a stream each. A file that was cut short or has malformed
 * events gives what it has, as damaged streams. Whatever is skipped is counted in a warning.
 * A file that is no trace fails before the sink sees an event. */
bool chrome_read(struct input *input, struct sink *sink, struct error *error);

/* The same, with its hosts' times moved. `corrections` may be NULL. */
bool chrome_read_corrected(struct input *input, const struct corrections *corrections,
                           struct sink *sink, struct error *error);
