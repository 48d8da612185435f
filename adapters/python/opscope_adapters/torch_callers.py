"""Finds the objects whose methods the calling thread is in.

Before Python 3.13, reading a frame's f_locals rewrites the dict that locals() gave the program,
and keeps its variables alive. So the one variable that is wanted is read from the frame itself.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from types import CellType, FrameType
from typing import Any, Callable

_WORD = ctypes.sizeof(ctypes.c_void_p)


def calling_methods(kind: type) -> list[tuple[Any, str]]:
    """(first argument, function's name) of each frame where that is a `kind`, outermost first."""
    found = []
    first_argument = _reader()
    frame: FrameType | None = sys._getframe(1)
    while frame:
        try:
            first = first_argument(frame) if frame.f_code.co_argcount else None
        except (KeyError, NameError, ValueError):  # it has been deleted
            first = None
        if issubclass(type(first), kind):  # isinstance() would run a proxy's code
            found.append((first, frame.f_code.co_name))
        frame = frame.f_back
    return found[::-1]


@functools.lru_cache(None)
def _reader() -> Callable[[FrameType], object]:
    if sys.version_info >= (3, 13):
        return lambda frame: frame.f_locals[frame.f_code.co_varnames[0]]
    if sys.implementation.name != "cpython":
        return lambda frame: None
    if sys.version_info >= (3, 12):
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)
        get_variable = signature(("PyFrame_GetVar", ctypes.pythonapi))
        return lambda frame: get_variable(frame, frame.f_code.co_varnames[0])
    return _read_slot if _is_layout_known(object()) else lambda frame: None


# ---- Up to 3.11 there is no function for it, but those versions' layouts are final ----


def _word_at(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _slots_of(frame: FrameType) -> int:
    if sys.version_info < (3, 11):
        return id(frame) + FrameType.__basicsize__ - _WORD  # f_localsplus, the last member
    interpreter_frame = _word_at(id(frame) + object.__basicsize__ + _WORD)  # f_frame
    return interpreter_frame + 8 * _WORD + 8  # localsplus, after pointers, an int and two flags


def _is_layout_known(probe: object) -> bool:
    return _word_at(_slots_of(sys._getframe())) == id(probe)


def _read_slot(frame: FrameType) -> object:
    """The frame is one of this thread's callers, so it cannot change meanwhile."""
    code, index = frame.f_code, 0
    is_cell = code.co_varnames[0] in code.co_cellvars
    if is_cell and sys.version_info < (3, 11):
        index = code.co_nlocals + code.co_cellvars.index(code.co_varnames[0])
    value: Any = ctypes.py_object.from_address(_slots_of(frame) + index * _WORD).value
    return value.cell_contents if is_cell and type(value) is CellType else value
