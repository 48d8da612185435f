/* Buffers, images and shared virtual memory, in the counter of their context's first device. */
#pragma once

#include "layer.h"

/* Call it before the command is queued, as the addresses may be reused at once. */
void memory_freed_by_queue(cl_command_queue queue, void *const *addresses, cl_uint count);
