"""Connects torch's allocators to the recorder."""

from __future__ import annotations

import ctypes
from pathlib import Path
from types import ModuleType

from . import library, shim_cache, torch_recipe

_MALLOC_SONAME = "libopscope_malloc.so"


def attach(torch: ModuleType, shim: ctypes.CDLL) -> None:
    """Called once, before the shim starts to follow what the captures want."""
    if not library.find_loaded(_MALLOC_SONAME):  # which reports torch's blocks among the others
        shim.opscope_torch_enable_cpu_memory()
    if getattr(torch.version, "cuda", None):
        _attach_when_cuda_starts(torch, shim)


def _attach_when_cuda_starts(torch: ModuleType, shim: ctypes.CDLL) -> None:
    """Starting CUDA ourselves would take GPU memory, and break a later fork."""

    def attach_or_say_why() -> None:
        try:
            reason = _attach_cuda(torch, shim)
        except Exception as error:  # torch would raise it from the program's first use of a GPU
            reason = str(error)
        if reason:
            library.say(f"PyTorch's GPU memory will not be recorded: {reason}")

    # torch's own queue for what needs CUDA. It runs before the first block is allocated, or now.
    call_with_cuda = getattr(getattr(torch, "cuda", None), "_lazy_call", None)
    if call_with_cuda:
        call_with_cuda(attach_or_say_why)


def _attach_cuda(torch: ModuleType, shim: ctypes.CDLL) -> str | None:
    recipe = torch_recipe.cuda_recipe(Path(str(torch.__file__)).parent)
    attach_cuda = shim_cache.load(recipe).opscope_torch_cuda_attach
    attach_cuda.restype = ctypes.c_char_p
    reason = attach_cuda(torch._C._cuda_getDeviceCount(), shim.opscope_torch_current_operator)
    return reason.decode() if reason else None
