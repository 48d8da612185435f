/* Writes traces again in another format, as one file. */
#pragma once

#include <stdbool.h>

#include "format/output.h"
#include "format/trace_read.h"

/* `name` picks the format. `output` is an empty file, and is left open. */
bool trace_convert(const char *const *paths, size_t count, struct read_options options,
                   const char *name, struct output *output, struct error *error);
