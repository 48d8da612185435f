/* The traces named on a command line, for a verb that reads them more than once. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "event/sink.h"
#include "format/parallel_read.h"
#include "format/trace_read.h"

/* Set `paths` and `count`, and zero the rest. */
struct inputs {
    const char **paths;
    size_t count;
    struct stand_in *copies; /* by input, once it has been previewed. Only a pipe has one */
    int *copy_fds;
    struct corrections *corrections; /* NULL unless alignment.h has moved a host */
};

/* Makes pipes fit to be read again, as the next function does. */
bool inputs_copy_pipes(struct inputs *inputs, struct error *error);

/* A reading ahead of the last, which says nothing of faults that the last will find again. Pipes
 * are first copied into temporary files, and their entries in `paths` are replaced. */
bool inputs_preview(struct inputs *inputs, struct sink *sink, struct error *error);

/* The last reading. */
bool inputs_read(const struct inputs *inputs, struct sink *sink, struct error *error);

/* The only reading, on several threads. */
bool inputs_read_divided(const struct inputs *inputs, const struct divided_analysis *analysis,
                         void *whole, struct error *error);

void inputs_free(struct inputs *inputs);
