/* What torch.profiler's files mean beyond the format: devices, shapes and memory. */
#pragma once

#include "format/chrome/chrome_meaning.h"

enum pytorch_side { PYTORCH_NEITHER, PYTORCH_HOST, PYTORCH_GPU };

enum pytorch_side pytorch_side_of(struct text category);

/* Takes "Input Dims" and "Input type", and gives them as our "shapes" and "dtypes". */
void pytorch_put_shapes(struct chrome_meaning *meaning);

/* False unless the instant is one of its "[memory]" events. */
bool pytorch_read_allocation(struct chrome_meaning *meaning, uint32_t *name,
                             struct chrome_allocation *allocation);
