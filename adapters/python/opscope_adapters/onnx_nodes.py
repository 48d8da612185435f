"""Counts a model's nodes, which ONNX Runtime does not tell, without loading its weights."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

MODEL_GRAPH, GRAPH_NODE, NODE_ATTRIBUTE, ATTRIBUTE_GRAPH = 7, 1, 5, 6  # field numbers in onnx.proto
VARINT, SIZED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        (byte,) = file.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("not a varint")


def _messages(file: BinaryIO, end: int, wanted: int) -> Iterator[int]:
    """Stops at the start of each field of that number, and gives its end."""
    while file.tell() < end:
        number, kind = divmod(_varint(file), 8)
        if kind == VARINT:
            _varint(file)
            continue
        size = _varint(file) if kind == SIZED else FIXED_SIZES[kind]
        after = file.tell() + size
        if number == wanted and kind == SIZED:
            yield after
        file.seek(after)


class Nodes(NamedTuple):
    """Of the main graph."""

    number: int  # 0 if it is not known
    may_loop: bool  # one may hold a graph, whose nodes run any number of times


def _holds_graph(file: BinaryIO, node_end: int) -> bool:
    attributes = _messages(file, node_end, NODE_ATTRIBUTE)
    return any(any(_messages(file, end, ATTRIBUTE_GRAPH)) for end in attributes)


def count_nodes(model: str | bytes) -> Nodes:
    """Takes a path or the model itself, which may be in another format."""
    try:
        with open(model, "rb") if isinstance(model, str) else io.BytesIO(model) as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            graphs = _messages(file, size, MODEL_GRAPH)
            ends = (end for graph in graphs for end in _messages(file, graph, GRAPH_NODE))
            nodes = [_holds_graph(file, end) for end in ends]
            return Nodes(len(nodes), any(nodes) or not nodes)
    except (KeyError, OSError, OverflowError, ValueError):
        return Nodes(0, may_loop=True)
