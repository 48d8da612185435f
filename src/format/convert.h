/* Writes traces again in another format, as one file. */
#pragma once

#include <stdbool.h>

#include "format/output.h"
#include "format/trace_read.h"

/* `name` picks the format. `output` is an empty file, and is left open. */
bool trace_convert(const char *const *paths, size_t count, struct read_options options,
                   const char *name, struct output *output, struct error *error);

/* An .ops trace with no events, but with a stream to say whether any are missing. */
bool trace_write_empty(struct output *output, bool is_damaged, struct error *error);
