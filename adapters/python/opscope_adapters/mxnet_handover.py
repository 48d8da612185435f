"""Gives MXNet's profiler to a script that calls it, as if we had never used it.

MXNet writes a file's header only in the first dump of a process. If that dump was ours, the
script's file gets its header from here.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import threading
from collections.abc import Callable
from typing import Any

from . import exits, run_settings
from .mxnet_profiler import DEFAULT_FILE, OPENING, Profiler

DEFAULT_MODE = 13
CONFIG, STATE, DUMP, PAUSE = "config", "state", "dump", "pause"

# Each function's kind, and the place of the argument that can address it to a server.
FUNCTIONS = {
    "MXSetProfilerConfig": (CONFIG, None),
    "MXSetProcessProfilerConfig": (CONFIG, None),
    "MXSetProfilerState": (STATE, None),
    "MXSetProcessProfilerState": (STATE, 1),
    "MXDumpProfile": (DUMP, None),
    "MXDumpProcessProfile": (DUMP, 1),
    "MXAggregateProfileStatsPrint": (DUMP, None),
    "MXAggregateProfileStatsPrintEx": (DUMP, None),
    "MXProfilePause": (PAUSE, None),
    "MXProcessProfilePause": (PAUSE, 1),
}


def _number(argument: Any) -> object:
    return getattr(argument, "value", argument)


def _settings_in(arguments: tuple[Any, ...]) -> dict[bytes, bytes]:
    try:
        return {arguments[1][i]: arguments[2][i] for i in range(len(arguments[1]))}
    except (IndexError, TypeError):
        return {}


def _is_engine_thread() -> bool:
    """A custom operator runs on one, and would wait for itself."""
    return type(threading.current_thread()).__name__ == "_DummyThread"


class Handover:
    def __init__(self, library: ctypes.CDLL, profiler: Profiler, *, is_autostarted: bool) -> None:
        self._library = library
        self._profiler = profiler
        self._is_autostarted = is_autostarted
        self._step_back: Callable[[], bool] | None = None
        self._owes_header = self._is_configured = self._is_continuous = self._has_run = False
        self._is_header_early = False
        self._filename = DEFAULT_FILE

    def watch(self, step_back: Callable[[], bool]) -> None:
        """`step_back` is called before the script's first call. It says whether we had recorded."""
        self._step_back = step_back
        for name, (kind, target_at) in FUNCTIONS.items():
            if hasattr(self._library, name):
                setattr(self._library, name, self._wrap(self._library[name], kind, target_at))
        exits.call_at_exit(self._at_exit)

    def _wrap(self, function: Any, kind: str, target_at: int | None) -> Callable[..., object]:
        def call(*arguments: Any) -> object:
            settings = _settings_in(arguments) if kind == CONFIG else {}
            if settings.get(b"profile_process") == b"server" or (
                target_at and _number(arguments[target_at])
            ):
                return function(*arguments)
            # An operator that is under way would be recorded when it ends. If one has failed,
            # the wait uses up its error, which the script must then get from this call.
            if self._step_back and not _is_engine_thread() and self._library.MXNDArrayWaitAll():
                return -1
            with contextlib.suppress(OSError):
                self._before(kind, arguments)
            status = function(*arguments)
            if status == 0 and self._owes_header:
                with contextlib.suppress(OSError):
                    self._after(kind, settings)
            return status

        return call

    def _before(self, kind: str, arguments: tuple[Any, ...]) -> None:
        step_back, self._step_back = self._step_back, None
        if step_back and step_back():
            self._owes_header = True
            self._profiler.resume()  # it starts out stopped, but not paused
            if self._is_autostarted:
                self._prepare_to_run()
                self._profiler.set_running(True)
        if self._owes_header and kind == STATE and _number(arguments[0]) == 1:
            self._prepare_to_run()
        if kind == CONFIG and self._is_header_early:
            self._is_header_early = False
            if os.path.getsize(self._filename) == len(self._profiler.header()):  # no dump yet
                self._owes_header = True
                os.unlink(self._filename)

    def _prepare_to_run(self) -> None:
        if not self._is_configured:
            mode = run_settings.mxnet_number("MXNET_PROFILER_MODE", DEFAULT_MODE)
            self._profiler.configure(DEFAULT_FILE, **run_settings.mode_settings(mode))
            self._is_configured = True
        self._has_run = True
        if self._is_continuous:  # its timer will append to whatever is there
            self._owes_header, self._is_header_early = False, True
            with open(self._filename, "wb") as file:
                file.write(self._profiler.header())

    def _after(self, kind: str, settings: dict[bytes, bytes]) -> None:
        if kind == CONFIG:
            is_continuous = settings.get(b"continuous_dump", b"1").lower() in (b"1", b"true")
            self._is_configured = True
            self._is_continuous |= is_continuous
            self._filename = os.fsdecode(settings.get(b"filename", DEFAULT_FILE.encode()))
            if is_continuous and self._has_run:  # which has made it dump
                self._put_header_in_front()
        elif kind == DUMP and self._has_run:
            self._put_header_in_front()

    def _put_header_in_front(self) -> None:
        self._owes_header = False
        if not os.path.isfile(self._filename):
            return
        mended = f"{self._filename}.{os.getpid()}.tmp"
        try:
            with open(self._filename, "rb") as old, open(mended, "wb") as new:
                old.seek(len(OPENING) if old.read(len(OPENING)) == OPENING else 0)
                new.write(self._profiler.header())
                shutil.copyfileobj(old, new)
            os.replace(mended, self._filename)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(mended)

    def _at_exit(self, is_normal: bool) -> None:
        """Makes the dump that MXNet is about to make, while it can still be mended."""
        if is_normal and self._owes_header and self._has_run and self._profiler.dump():
            self._put_header_in_front()
