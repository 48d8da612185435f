"""Marks a step each time that the program's main optimizer has made one."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections import Counter
from types import FrameType, ModuleType
from typing import Any, Callable

from . import library
from .torch_calls import after_init, bind, graphs_compiled, hide_from_dynamo

# An optimizer that makes this many steps while the main one makes none has replaced it.
_PATIENCE = 16


class Steps:
    def __init__(self, torch: ModuleType) -> None:
        recorder = library.load()
        self._wants = bind(recorder, "opscope_adapter_wants", ctypes.c_uint)
        made = bind(recorder, "opscope_adapter_optimizer_made", None)
        self._mark = bind(recorder, "opscope_adapter_optimizer_step", None)
        self._optimizers = sys.modules["torch.optim.optimizer"]
        self._file = torch.optim.Optimizer.profile_hook_step.__code__.co_filename
        self._hook = _make_hook(torch, self._count)
        self._handle: Any = None  # while the hook is in place
        self._graphs_before = 0
        self._main: Callable[[], object] = lambda: None
        self._others: Counter[int] = Counter()  # their steps since the main one's last, by id
        after_init(torch.optim.Optimizer, lambda optimizer: made())

    def turn_on(self) -> None:
        if self._handle is None:
            self._graphs_before = graphs_compiled()
            self._handle = self._optimizers.register_optimizer_step_post_hook(self._hook)

    def turn_off(self) -> None:
        """The hook stays, idle, if a graph may guard on it."""
        self._main = lambda: None
        if self._handle is not None and graphs_compiled() == self._graphs_before:
            self._handle.remove()
            self._handle = None

    def _count(self, optimizer: object) -> None:
        if not self._wants() & library.WANTS_STEPS_READY or self._is_inside_another_step():
            return
        main = self._main()
        if main is not None and main is not optimizer:
            self._others[id(optimizer)] += 1
            if self._others[id(optimizer)] < _PATIENCE:
                return
        self._main = weakref.ref(optimizer)
        self._others.clear()
        self._mark()

    def _is_inside_another_step(self) -> bool:
        """By the stack, since a step that raises calls no hook and would upset a count."""
        steps = 0
        frame: FrameType | None = sys._getframe()
        while frame:
            code = frame.f_code
            steps += code.co_name == "wrapper" and code.co_filename == self._file
            frame = frame.f_back
        return steps > 1


def _graph_must_be_whole() -> bool:
    """Dynamo runs this while it traces, and takes the result for a constant."""
    try:
        tracer = sys.modules["torch._dynamo.symbolic_convert"].InstructionTranslator.current_tx()
        return bool(tracer.one_graph or getattr(tracer, "error_on_graph_break", False))
    except (AttributeError, KeyError):
        return True


def _make_hook(torch: ModuleType, count: Callable[[object], None]) -> Callable[..., None]:
    """torch's optimizers break the graph themselves, so leaving it once more costs nothing."""
    is_traced = torch.compiler.is_dynamo_compiling
    # This sets an attribute on what it is given, which a bound method does not allow.
    count_outside_graph = torch._disable_dynamo(lambda optimizer: count(optimizer))
    vars(_graph_must_be_whole)["_dynamo_marked_constant"] = True  # without importing dynamo

    def after_step(optimizer: object, args: object, kwargs: object) -> None:
        if not (is_traced() and _graph_must_be_whole()):
            count_outside_graph(optimizer)

    return hide_from_dynamo(after_step)
