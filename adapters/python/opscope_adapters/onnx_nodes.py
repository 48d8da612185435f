"""Counts a model's nodes, which ONNX Runtime does not tell, without loading its weights."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import BinaryIO

MODEL_GRAPH, GRAPH_NODE = 7, 1  # field numbers in onnx.proto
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


def count_nodes(model: str | bytes) -> int:
    """Of the main graph, given a path or the model itself. 0 if it is in another format."""
    try:
        with open(model, "rb") if isinstance(model, str) else io.BytesIO(model) as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            graphs = _messages(file, size, MODEL_GRAPH)
            return sum(1 for end in graphs for _ in _messages(file, end, GRAPH_NODE))
    except (KeyError, OSError, OverflowError, ValueError):
        return 0
