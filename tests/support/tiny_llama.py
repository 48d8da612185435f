"""A llama model with random weights, small enough to write in every test run."""

import gguf
import numpy

BLOCKS, WIDTH, HIDDEN, HEADS, VOCABULARY = 3, 64, 160, 4, 300


def write(path, *, blocks=BLOCKS, width=WIDTH, hidden=HIDDEN):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(blocks)
    writer.add_context_length(256)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")

    shapes = {"token_embd": (VOCABULARY, width), "output": (VOCABULARY, width)}
    shapes["output_norm"] = (width,)
    for block in range(blocks):
        parts = {f"attn_{name}": (width, width) for name in ["q", "k", "v", "output"]}
        parts |= {"attn_norm": (width,), "ffn_norm": (width,), "ffn_down": (width, hidden)}
        parts |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width)}
        shapes |= {f"blk.{block}.{name}": shape for name, shape in parts.items()}
    random = numpy.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.standard_normal(shape, numpy.float32) * 0.1
        writer.add_tensor(f"{name}.weight", values.astype("f2" if len(shape) == 2 else "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
