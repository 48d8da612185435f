#include "layers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NO_BLOCK = 0, OUTPUT_BLOCK = -1, MOST_DIGITS = 4 };

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static opscope_span begin_layer(const char *path)
{
    return opscope_begin(opscope_intern_layer(path, OPSCOPE_FORWARD));
}

/* A view is named after its base, as in "Qcur-3 (view)", which may be in an earlier block. */
static long block_in(const char *name)
{
    if (starts_with(name, "result_"))
        return OUTPUT_BLOCK;
    const char *dash = strrchr(name, '-');
    size_t digits = dash ? strspn(dash + 1, "0123456789") : 0;
    bool is_numbered = digits && digits <= MOST_DIGITS && !dash[1 + digits];
    return is_numbered ? strtol(dash + 1, NULL, 10) + 1 : NO_BLOCK;
}

static void end_block(struct layers *layers)
{
    opscope_end(layers->part);
    opscope_end(layers->block);
    *layers = (struct layers){.model = layers->model};
}

void layers_begin_graph(struct layers *layers)
{
    layers->model = begin_layer("model");
}

void layers_enter_node(struct layers *layers, const char *tensor_name)
{
    static const char attention[] = "attn", feed_forward[] = "ffn";
    char path[40] = "output";
    if (!layers->model.opaque[0])
        return;
    long block = block_in(tensor_name);
    if (layers->is_block_over || (block && block != layers->block_number))
        end_block(layers);
    if (block && !layers->block_number) {
        if (block != OUTPUT_BLOCK)
            snprintf(path, sizeof path, "blk.%ld", block - 1);
        layers->block = begin_layer(path);
        layers->block_number = block;
    }
    if (block <= NO_BLOCK)
        return;
    const char *part = starts_with(tensor_name, "attn_")  ? attention
                       : starts_with(tensor_name, "ffn_") ? feed_forward
                                                          : layers->part_name;
    if (part != layers->part_name) {
        opscope_end(layers->part);
        snprintf(path, sizeof path, "blk.%ld.%s", block - 1, part);
        layers->part = begin_layer(path);
        layers->part_name = part;
    }
    layers->is_block_over = starts_with(tensor_name, "l_out-");
}

void layers_end_graph(struct layers *layers)
{
    end_block(layers);
    opscope_end(layers->model);
    *layers = (struct layers){0};
}
