"""What the adapters do when a process ends."""

from __future__ import annotations

import atexit

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable

_callbacks: list[Callable[[bool], None]] = []


def call_at_exit(callback: Callable[[bool], None]) -> None:
    """It is told whether the exit is a normal one, in which C++ destructors are still to run."""
    _callbacks.append(callback)


def run(is_normal: bool) -> None:
    for callback in _callbacks:
        try:
            callback(is_normal)
        except Exception as error:
            from .library import say

            say(f"cannot finish a runtime's profile: {error!r}")


atexit.register(run, True)
