/* Corrects the times of an .ops file without touching its events. */
#pragma once

#include "event/correction.h"
#include "format/output.h"

/* Appends a clock block for each stream of `output` that is to move, on top of any that it has.
 * `path` opens the same file. */
bool ops_append_clocks(struct output *output, const char *path,
                       const struct corrections *corrections, struct error *error);
