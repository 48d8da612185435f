/* The profiles that MXNet and ONNX Runtime write under `opscope run`, until they become parts.
 *
 * Each is a folder, FILE.parts/ID.runtime/, made by adapters/python. It has the runtime's one .json
 * file, and `about`, which its process keeps locked. That has lines of KEY=VALUE, of which the last
 * counts: the fields of runtime_filter.h, and these.
 *
 *   rank    the variables that give it, as in "RANK=2 WORLD_SIZE=4"
 *   done    its process will write no more
 *   whole   it is not missing anything if its process is killed
 *   cut     the runtime's later events were not recorded */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "event/sink.h"
#include "format/output.h"

/* Turns each profile into an ordinary part. It can be interrupted anywhere. Those that are in use,
 * or cannot be folded, stay and are counted in `left`. While `is_job_running`, so do those whose
 * process has not said that it is done, as a file system may have no locks. */
bool runtime_parts_fold(const char *trace_path, bool is_job_running, size_t *left,
                        struct error *error);

/* These take the ones that are not folded yet, to a sink or an .ops file, and leave them there. */
bool runtime_parts_read(const char *trace_path, struct sink *sink, struct error *error);
bool runtime_parts_write(const char *trace_path, struct output *output, struct error *error);

bool runtime_parts_in_use(const char *trace_path);
void runtime_parts_remove(const char *trace_path);
