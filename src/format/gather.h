/* Folds FILE.parts/ into FILE, with the profiles of runtimes. It can be interrupted anywhere: the
 * trace still reads the same, and gathering again finishes the job. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* The caller holds FILE's lock. Parts that are in use or await recovery stay where they are, and
 * are counted in `left`. */
bool trace_gather(const char *path, size_t *left, struct error *error);
