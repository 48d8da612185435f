"""libopscope through ctypes. A process must have one recorder, so a loaded copy always wins."""

from __future__ import annotations

import contextlib
import ctypes
import os

SHARE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
PREFIX = os.path.dirname(os.path.dirname(SHARE))
SONAME = "libopscope.so"

# From opscope/adapter.h.
WANTS_ANYTHING = 1 << 0
WANTS_OPERATORS = 1 << 1
WANTS_LAYERS = 1 << 4
WANTS_ADAPTERS_READY = 1 << 5
WANTS_LAYERS_READY = 1 << 6
WANTS_STEPS_READY = 1 << 7


def find_loaded(soname: str = SONAME) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(soname, os.RTLD_NOLOAD)
    except OSError:
        return None


def load() -> ctypes.CDLL:
    return find_loaded() or ctypes.CDLL(os.path.join(PREFIX, "lib", SONAME))


def say(message: str) -> None:
    """Write one line to the process's stderr, whatever the program has made of sys.stderr."""
    with contextlib.suppress(OSError):
        os.write(2, f"opscope: {message}\n".encode(errors="replace"))
