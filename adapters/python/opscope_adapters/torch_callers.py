"""Finds the objects whose methods the calling thread is in."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any


def calling_methods(kind: type) -> list[tuple[Any, str]]:
    """(first argument, function's name) of each frame where that is a `kind`, outermost first."""
    found = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        first = _first_argument(frame)
        if issubclass(type(first), kind):  # isinstance() would run a proxy's code
            found.append((first, frame.f_code.co_name))
        frame = frame.f_back
    return found[::-1]


def _first_argument(frame: FrameType) -> object:
    code = frame.f_code
    if not code.co_argcount:
        return None
    variables = frame.f_locals
    first = variables.get(code.co_varnames[0])
    # Before Python 3.13 that was a copy, which stays with the frame and would keep tensors alive.
    # It is not ours to empty if the program holds it too, or if a debugger may write it back.
    is_ours = type(variables) is dict and sys.getrefcount(variables) <= 3
    if is_ours and not (frame.f_trace or sys.gettrace() or sys.getprofile()):
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            variables.pop(name, None)
    return first
