/* Layers, read from the names that llama.cpp gives its tensors. "Qcur-3" is in block 3, and a node
 * whose name says nothing stays in the layer of the one before it. The paths are those of the
 * weights in a GGUF file: "blk.3", with "blk.3.attn" and "blk.3.ffn" in it, and "output". */
#pragma once

#include <opscope/opscope.h>

/* All zero while nothing is open. */
struct layers {
    opscope_span model;
    opscope_span block;
    opscope_span part;
    long block_number; /* plus one, or negative for the output */
    const char *part_name;
    bool is_block_over;
};

void layers_begin_graph(struct layers *layers);
void layers_enter_node(struct layers *layers, const char *tensor_name);
void layers_end_graph(struct layers *layers);
