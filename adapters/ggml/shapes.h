/* A node's shapes as text, in the form that the PyTorch adapter uses but in ggml's order:
 *     shape [256, 8]        shapes [[64, 256], [64, 8]]        dtypes [q4_K, f32] */
#pragma once

#include "ggml_api.h"

/* Room for every source to have sizes of 19 digits. */
enum { SHAPES_TEXT_BYTES = GGML_MOST_SOURCES * (GGML_DIMENSIONS * 21 + 4) + 4 };

struct shapes_text {
    size_t size;
    char bytes[SHAPES_TEXT_BYTES];
};

struct shapes {
    struct shapes_text result;
    struct shapes_text sources;
    struct shapes_text source_types;
};

void shapes_describe(struct shapes *shapes, const struct ggml_api *api,
                     const struct ggml_tensor *node);
