"""`profile_process="server"`: commands that travel over the job's own channel."""

from __future__ import annotations

import os
import threading
from typing import Protocol

from opscope import _capture, _native

_PATIENCE_S = 300.0  # the first start may compile an adapter


class Transport(Protocol):
    """What `profiler.set_kvstore_handle` takes."""

    def send_command(self, command: bytes, /) -> None:
        """Have each server pass `command` to `opscope.apply_command`, and wait for them.

        Raise if one fails, or has not answered within a time of your choosing.
        """


def send(handle: object, verb: str, *settings: _capture.Setting) -> None:
    command = _native.make_command(verb, settings)
    if handle is None:  # a runtime may have set one from C
        _native.send_command(command)
        return
    send_command = getattr(handle, "send_command", None)
    if send_command is None:
        raise _native.Error(
            f"the kvstore handle, of type {type(handle).__name__}, is no transport to the servers: "
            "it needs a method send_command(), as opscope.RpcTransport has"
        )
    try:
        send_command(command)
    except Exception as error:
        cause = str(error) or type(error).__name__
        raise _native.Error(f"not every server has obeyed: {cause}") from error


# Several workers' commands may come at once, and adapters must be attached by one thread at a time.
_turns: dict[int, threading.Lock] = {}  # by process id, as a fork may leave one held


def apply_command(command: bytes) -> None:
    """On a server: obey what a worker's transport was given, or raise `Error`."""
    turn = _turns.setdefault(os.getpid(), threading.Lock())
    if not turn.acquire(timeout=_PATIENCE_S):
        raise _native.Error("an earlier command has not finished")
    try:
        _native.apply_command(bytes(memoryview(command)))
    finally:
        try:
            _capture.attach()  # a stop that fails has still stopped
        finally:
            turn.release()
