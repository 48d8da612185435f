"""Coloured ranges, name for name as in MXNet's `mxnet.cuda.nvtx`. They need no GPU.

Each is a span in the category "NVTX": a recording has it, and so does an attached Nsight or VTune.
"""

from opscope import _native

RED = 0xFF0000
GREEN = 0x00FF00
BLUE = 0x0000FF
YELLOW = 0xB58900
ORANGE = 0xCB4B16
RED1 = 0xDC322F
MAGENTA = 0xD33682
VIOLET = 0x6C71C4
BLUE1 = 0x268BD2
CYAN = 0x2AA198
GREEN1 = 0x859900


def range_push(name: str | bytes, color: int = ORANGE) -> None:
    """Open a range on the calling thread. `color` is 0xRRGGBB, or 0xAARRGGBB."""
    _native.range_push(name, color)


def range_pop() -> None:
    """Close the calling thread's latest range. With none open, it raises `opscope.Error`."""
    _native.range_pop()


class range:
    """A range for the length of a `with` block. Across an `await`, use `opscope.span`."""

    def __init__(self, name: str | bytes, color: int = ORANGE) -> None:
        self.name = name
        self.color = color

    def __enter__(self) -> None:
        range_push(self.name, self.color)

    def __exit__(self, *exception: object) -> None:
        range_pop()
