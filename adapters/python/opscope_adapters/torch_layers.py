"""Makes each call of an nn.Module a span, by wrapping Module.__call__ while layers are wanted.

Hooks would be public, but global ones make torch.compile warn, and a module's own turn off torch's
fused paths and end up in its pickles.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
from types import ModuleType
from typing import Any, Callable

from . import library
from .torch_calls import BACKWARD, FORWARD, bind, encode, graphs_compiled, hide_from_dynamo
from .torch_checkpoints import Checkpoints
from .torch_paths import Layer, Names, Paths


class _Thread(threading.local):
    layer: Layer | None = None


class Layers:
    def __init__(self, torch: ModuleType, shim: ctypes.CDLL) -> None:
        self._module_class = torch.nn.Module
        wrap, self._checkpoints = _make_wrappers(torch, shim)
        self._wrap = functools.lru_cache(1)(wrap)
        self._timed: Any = None  # while it is in place
        self._graphs_before = 0

    def turn_on(self) -> None:
        if self._timed is None:
            self._graphs_before = graphs_compiled()
            self._timed = self._wrap(self._module_class.__call__)
            self._set_call(self._timed)

    def turn_off(self) -> None:
        """The wrapper stays, idle, if it has been wrapped in turn or a graph may guard on it."""
        is_outermost = self._module_class.__call__ is self._timed
        if is_outermost and graphs_compiled() == self._graphs_before:
            self._set_call(self._timed.__wrapped__)
            self._checkpoints.restore()
            self._timed = None

    def _set_call(self, call: object) -> None:
        # Dynamo goes straight to forward(), and guards on nothing else, if it knows the method.
        for name in ("torch._dynamo.utils", "torch._dynamo.variables.nn_module"):
            variables = getattr(sys.modules.get(name), "__dict__", {})
            if variables.get("unpatched_nn_module_call") is self._module_class.__call__:
                variables["unpatched_nn_module_call"] = call
        self._module_class.__call__ = call


def _make_wrappers(
    torch: ModuleType, shim: ctypes.CDLL
) -> tuple[Callable[[Any], Any], Checkpoints]:
    recorder, name = library.load(), ctypes.c_uint32
    wants = bind(recorder, "opscope_adapter_wants", ctypes.c_uint)
    intern_layer = bind(recorder, "opscope_intern_layer", name, ctypes.c_char_p, ctypes.c_int)
    model_called = bind(recorder, "opscope_adapter_model_called", None)
    is_in_compiled_code = bind(shim, "opscope_torch_is_in_compiled_code", ctypes.c_bool)
    enter = bind(shim, "opscope_torch_enter_layer", ctypes.c_void_p, name, name)
    leave = bind(shim, "opscope_torch_leave", None, ctypes.c_void_p)
    is_traced, is_compiling = torch.compiler.is_dynamo_compiling, torch.compiler.is_compiling
    wants_layers = library.WANTS_LAYERS

    def intern(path: str) -> Names:
        return intern_layer(encode(path), FORWARD), intern_layer(encode(path), BACKWARD)

    paths, thread = Paths(torch, intern), _Thread()
    # A worker that is forked within a layer is no part of it.
    os.register_at_fork(after_in_child=functools.partial(setattr, thread, "layer", None))

    def name_layer(module: Any, caller: Layer | None) -> Layer | None:
        try:
            if caller is None:
                checkpoints.follow()
            # Some backends run what they have compiled as a module, which is not the program's.
            is_graph = isinstance(module, torch.fx.GraphModule)
            if is_graph and is_in_compiled_code() and not paths.is_in_a_model(module):
                return None
            return paths.name(module, caller)
        except Exception:  # such as a module that another thread is changing; the call must go on
            return None

    def wrap(call: Any) -> Any:
        @functools.wraps(call)
        def timed(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            # Dynamo must meet its own test first. The last is for torch.export, and is slower.
            if is_traced() or not wants() & wants_layers or is_compiling():
                return call(self, *args, **kwargs)
            caller = thread.layer
            layer = None if caller is None else caller.callees.get(id(self))
            if layer is None or not layer.holds(self):
                layer = name_layer(self, caller)
                if layer is None:
                    return call(self, *args, **kwargs)
            if caller is None:
                model_called()
            # A wrapper and what it wraps are one layer, and so are the levels of a recursion.
            is_new = caller is None or caller.names != layer.names
            region = enter(*layer.names) if is_new else None
            try:
                thread.layer = layer
                return call(self, *args, **kwargs)
            finally:
                thread.layer = caller
                leave(region)

        return hide_from_dynamo(timed)

    def repeat(layer: Layer, has_span: bool, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_traced() or not wants() & wants_layers:
            return function(*args, **kwargs)
        outer, (_, backward) = thread.layer, layer.names
        region = None if has_span else enter(backward, backward)
        try:
            thread.layer = layer
            return function(*args, **kwargs)
        finally:
            thread.layer = outer
            leave(region)

    def tie(function: Any, has_span: bool) -> Any:
        layer = thread.layer
        return function if layer is None else functools.partial(repeat, layer, has_span, function)

    checkpoints = Checkpoints(tie, is_traced)
    hide_from_dynamo(repeat)
    for helper in name_layer, tie, Layer.holds, Layer.__del__:
        hide_from_dynamo(helper, with_callees=True)
    return wrap, checkpoints
