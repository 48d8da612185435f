"""Tells the shim which of torch's ranges are operators that the user wrote."""

from __future__ import annotations

import ctypes
import functools
import re
from types import ModuleType
from typing import Any, Callable, Dict

from . import library
from .torch_calls import BACKWARD, FORWARD, after_init, bind, encode, hide_from_dynamo

_Kernel = Callable[..., Any]

# torch.func makes Functions that stand in for the program's. vmap's runs the forward code itself,
# while grad's, "Generated", applies another Function.
_STAND_IN = re.compile(r"(?:Vmapped)*(.*?)(Generated)?")


def attach(torch: ModuleType, shim: ctypes.CDLL) -> None:
    _follow_functions(torch, shim)
    if hasattr(torch.library, "CustomOpDef"):
        _follow_custom_ops(torch, shim)


def _is_torchs(definition: object) -> bool:
    """Checkpointing, for one, is a Function, and would make a whole block a custom operator."""
    return str(getattr(definition, "__module__", "")).startswith("torch.")


def _follow_functions(torch: ModuleType, shim: ctypes.CDLL) -> None:
    is_custom = bind(shim, "opscope_torch_is_custom", ctypes.c_bool, ctypes.c_char_p)

    def declare(function: type) -> None:
        name = torchs_name = encode(function.__name__)
        runs_forward = True
        if _is_torchs(function):
            is_stand_in = function.__module__ == "torch._functorch.autograd_function"
            parts = _STAND_IN.fullmatch(function.__name__) if is_stand_in else None
            if not parts or not is_custom(encode(parts[1])):
                return
            name, runs_forward = encode(parts[1]), not parts[2]
        if runs_forward:
            shim.opscope_torch_declare_custom(torchs_name, name, FORWARD, False)
        shim.opscope_torch_declare_custom(torchs_name + b"Backward", name, BACKWARD, False)

    after_init(type(torch.autograd.Function), declare)
    functions = [torch.autograd.Function]
    while functions:
        function = functions.pop()
        declare(function)
        functions += type.__subclasses__(function)


def _follow_custom_ops(torch: ModuleType, shim: ctypes.CDLL) -> None:
    wants = bind(library.load(), "opscope_adapter_wants", ctypes.c_uint)
    enter = bind(shim, "opscope_torch_enter_custom", ctypes.c_void_p, ctypes.c_char_p)
    leave = bind(shim, "opscope_torch_leave", None, ctypes.c_void_p)

    class TimedKernels(Dict[object, _Kernel]):
        """A torch that dispatches from Python to Python opens no range for the operator."""

        def __init__(self, name: bytes, kernels: dict[object, _Kernel]) -> None:
            self._name = name
            for device, kernel in kernels.items():
                self[device] = kernel

        def __setitem__(self, device: object, kernel: _Kernel) -> None:
            name = self._name

            @functools.wraps(kernel)
            def timed(*args: Any, **kwargs: Any) -> Any:
                region = enter(name) if wants() & library.WANTS_OPERATORS else None
                try:
                    return kernel(*args, **kwargs)
                finally:
                    if region:
                        leave(region)

            super().__setitem__(device, hide_from_dynamo(timed))

    def declare(operator: Any) -> None:
        if _is_torchs(operator._init_fn):
            return
        name = encode(operator._qualname)
        # With autograd, torch runs the operator inside a Function of this name.
        function = encode(f"GeneratedBackwardFor_{operator._namespace}_{operator._name}_default")
        shim.opscope_torch_declare_custom(name, name, FORWARD, True)
        shim.opscope_torch_declare_custom(function, name, FORWARD, True)
        shim.opscope_torch_declare_custom(function + b"Backward", name, BACKWARD, False)
        if hasattr(operator._opoverload, "_pyobj_dispatcher"):
            operator._backend_fns = TimedKernels(name, operator._backend_fns)

    for operator in list(torch._library.custom_ops.OPDEFS.values()):
        declare(operator)
    after_init(torch.library.CustomOpDef, declare)
