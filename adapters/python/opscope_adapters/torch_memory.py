"""Connects torch's allocators to the recorder."""

from __future__ import annotations

import ctypes
from types import ModuleType


def attach(torch: ModuleType, shim: ctypes.CDLL) -> None:
    """Called once, before the shim starts to follow what the captures want."""
