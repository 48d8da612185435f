"""Keeps emit_itt and emit_nvtx from handing us every operator a second time."""

from __future__ import annotations

import functools
import os
from typing import Any

_EMITTERS = [
    ("emit_itt", "INTEL_LIBITTNOTIFY64", "libopscope_from_itt.so"),
    ("emit_nvtx", "NVTX_INJECTION64_PATH", "libopscope_from_nvtx.so"),
]


def attach(torch: Any) -> None:
    """Call it once the shim records operators. One whose ranges go to a real tool is left alone."""
    for name, variable, ours in _EMITTERS:
        emitter = getattr(torch.autograd.profiler, name, None)
        if emitter and os.environ.get(variable, "").endswith(ours):
            _make_idle(emitter)


def _make_idle(emitter: Any) -> None:
    real_exit = emitter.__exit__

    @functools.wraps(emitter.__enter__)
    def enter(self: Any) -> Any:
        return self if self.enabled else None

    @functools.wraps(real_exit)
    def leave(self: Any, *exception: object) -> Any:
        return self.entered and real_exit(self, *exception)  # entered before we came

    emitter.__enter__, emitter.__exit__ = enter, leave
