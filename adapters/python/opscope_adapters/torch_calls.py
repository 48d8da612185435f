"""What the wrappers that run inside torch's Python code share."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any, Callable, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

FORWARD, BACKWARD = 0, 1  # opscope_pass


def bind(library: ctypes.CDLL, name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """A C function that keeps the GIL, so that it does not change how threads take turns."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, library))


def encode(name: str) -> bytes:
    return name.encode(errors="replace")


def hide_from_dynamo(function: _Function, *, with_callees: bool = False) -> _Function:
    """Keep torch.compile from taking a call of `function` for a frame to compile.

    Unlike torch.compiler.disable(), this imports nothing, costs nothing and breaks no graph: code
    that is being traced still inlines the function.
    """
    frames = sys.modules["torch._C"]._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        actions = frames._FrameAction
        callees = actions.SKIP if with_callees else actions.DEFAULT
        strategy = frames._FrameExecStrategy(actions.SKIP, callees)
        frames.set_code_exec_strategy(function.__code__, strategy)
    else:
        frames.skip_code(function.__code__)
    return function


def graphs_compiled() -> int:
    """A graph guards on the hooks that it met, so taking one out would have it compiled again."""
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return int(counters.get("stats", {}).get("unique_graphs", 0))


def after_init(kind: Any, then: Callable[[Any], None]) -> None:
    """Call `then` with each new instance of `kind`."""
    initialise = kind.__init__

    @functools.wraps(initialise)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        then(self)

    hide_from_dynamo(then, with_callees=True)
    kind.__init__ = hide_from_dynamo(__init__)
