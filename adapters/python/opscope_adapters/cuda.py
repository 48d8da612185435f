"""Hands CUPTI over to torch.profiler, which would otherwise find it taken and miss the GPU."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any


def _step_back(adapter: str) -> None:
    """The driver may not have loaded it yet. If it does so later, it gets this same copy."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(adapter).opscope_cuda_step_back()


def make_way() -> None:
    """Call it once torch.autograd.profiler has been imported."""
    adapter = os.environ.get("CUDA_INJECTION64_PATH", "")
    profiler: Any = sys.modules.get("torch.autograd.profiler")
    prepare: Any = getattr(profiler, "_prepare_profiler", None)  # private: where Kineto starts
    if not adapter or not prepare:
        return

    # Whatever its activities: Kineto asks for CUPTI at its first start, and does not ask again.
    @functools.wraps(prepare)
    def prepare_profiler(*args: Any, **keywords: Any) -> Any:
        _step_back(adapter)
        return prepare(*args, **keywords)

    profiler._prepare_profiler = prepare_profiler
