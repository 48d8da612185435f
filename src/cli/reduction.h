/* Reduces each stream of some traces to what `stats` and `ranks` need of it. */
#pragma once

#include "format/output.h"
#include "format/trace_folder.h"

/* Appends the blocks to `output`, and counts the processes. */
bool reduce_traces(const struct path_list *files, struct output *output, size_t *process_count,
                   struct error *error);
