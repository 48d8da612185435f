"""One ONNX Runtime session's profile, on its way into FILE.parts.

The runtime keeps every event in memory until the profile is ended, and cannot start it again.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import resource
import shutil
import threading
import time
from typing import Any

from .library import say
from .onnx_nodes import Nodes
from .run_settings import RunSettings
from .runtime_part import HeldFile, RuntimePart

MOST_EVENTS = 200_000  # in all the sessions of a process
KIB_AN_EVENT = 3
NODES_IF_UNKNOWN = 500
EVENTS_BESIDES_NODES = 2
DESCRIPTORS_FOR_A_SESSION = 16  # of the limit
PATIENCE_S = 30.0
LULL_PATIENCE_S = 1.0
NOWHERE = ""
CLOSED_WARNING = "the program closed ONNX Runtime's profile, so this session's events are lost"

live: set[Profile] = set()  # those whose sessions still hold their events


def new_part(settings: RunSettings) -> RuntimePart:
    shapes, api = settings.wants("record_shapes"), settings.wants("profile_api")
    return RuntimePart("onnxruntime", shapes=int(shapes), api=int(api))


def has_room() -> bool:
    """Each session takes two descriptors, and most of those must be left to the program."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // DESCRIPTORS_FOR_A_SESSION
    if sum(profile.holds_descriptors() for profile in tuple(live)) < most:
        return True
    _note_turning_away(most)
    return False


@functools.lru_cache(maxsize=None)
def _note_turning_away(most: int) -> None:
    say(f"only {most} ONNX Runtime sessions are recorded at once: `ulimit -n` raises that")
    _mark_trace_incomplete()


def _mark_trace_incomplete() -> None:
    """In a part of its own, since a forked worker has none for the sessions that it inherits."""
    with contextlib.suppress(OSError):
        part = RuntimePart("onnxruntime", cut=1)
        try:
            with open(os.path.join(part.folder, "events.json"), "w") as events:
                events.write("[]")  # readers pass over a part that has no such file
        finally:
            part.finish()


class Output(HeldFile):
    """The descriptor to which the runtime will write."""

    def __init__(self, fd: int, path: str) -> None:
        super().__init__(fd)
        self.path = path


class Profile:
    """A profile that the script asked for. We take a copy."""

    def __init__(self, session: Any) -> None:
        self._session = session  # the runtime's own object, which the script's wraps
        self._is_ended = False
        self._folder = _working_folder()  # the profile's path may be relative to it
        self.events = 0
        live.add(self)

    def end_for_script(self) -> str:
        path: str = self._session.end_profiling()
        self._is_ended = True
        try:
            if path:
                part = new_part(RunSettings())
                try:
                    part.note(base_ns=self._session.get_profiling_start_time_ns)
                    source = os.path.join(self._folder, path)
                    shutil.copyfile(source, os.path.join(part.folder, "events.json"))
                finally:
                    part.finish()
        except OSError as error:
            say(f"cannot copy ONNX Runtime's profile into the trace: {error}")
        return path

    def end(self) -> None:
        if not self._is_ended:  # the session's destructor would do the same
            self.end_for_script()

    def release(self) -> None:
        self.end()
        self._session = None
        live.discard(self)

    def holds_descriptors(self) -> bool:
        return False

    def before_run(self, *, is_async: bool) -> None:
        pass

    def after_run(self) -> None:
        pass

    def after_fork(self) -> None:
        self._is_ended = True


class OwnProfile(Profile):
    """A profile that we asked for, and that the script is not to notice."""

    def __init__(self, session: Any, part: RuntimePart, nodes: Nodes) -> None:
        super().__init__(session)
        self._part: RuntimePart | None = part
        self._events_a_run = (nodes.number or NODES_IF_UNKNOWN) + EVENTS_BESIDES_NODES
        self._may_loop = nodes.may_loop
        self._peak_kib = (
            0  # before the runs that are under way. 0 until a first has made its buffers
        )
        self._lock = threading.Condition()
        self._runs = 0  # ending the profile during one would make that run fail
        self._has_async_runs = False
        self._lull_deadline = 0.0
        self._output = _find_open_file(part.folder)
        part.note(base_ns=session.get_profiling_start_time_ns)

    def end_for_script(self) -> str:
        return ""

    def end(self) -> None:
        if not self._lock.acquire(timeout=PATIENCE_S):
            return
        try:
            if not self._is_ended and not self._has_output():
                self._abandon()
            if self._part and not self._is_ended and not self._runs:
                self._is_ended = True
                self._session.end_profiling()
                self._part.finish()
        finally:
            self._lock.release()

    def release(self) -> None:
        self.end()
        if not self._part and not self._is_ended:
            # Inherited and unused. A binding may keep it until its descriptor is the program's.
            self._is_ended = True
            self._session.end_profiling()
        super().release()

    def holds_descriptors(self) -> bool:
        return not self._is_ended

    def _has_output(self) -> bool:
        """If the program has closed the runtime's descriptor, tries to get that number back."""
        if not self._output or self._output.is_ours():
            return True
        with contextlib.suppress(OSError):
            opened = _open_output(self._output.path)
            if opened != self._output.fd:
                try:
                    moved = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, self._output.fd)
                finally:
                    os.close(opened)
                if moved != self._output.fd:
                    os.close(moved)
                    return False
            self._output = Output(self._output.fd, self._output.path)
        return self._output.is_ours()

    def _abandon(self) -> None:
        """The session's destructor would write to the program's file, so it must never run."""
        import ctypes

        self._is_ended = True
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        if self._part:
            say(CLOSED_WARNING)
            self._mark_cut()
            self._part.finish()

    def _mark_cut(self) -> None:
        if self._part:
            with contextlib.suppress(OSError):
                self._part.note(cut=1)

    def before_run(self, *, is_async: bool) -> None:
        with self._lock:  # held for long only while the profile is written
            self._has_async_runs |= is_async
            if not self._is_ended:
                with contextlib.suppress(OSError):
                    self._count_run()
            if self._peak_kib and not self._is_ended and not self._runs:
                self._peak_kib = _peak_kib()
            self._runs += 1

    def after_run(self) -> None:
        with self._lock:
            self._runs -= 1
            if self._may_loop and not self._is_ended:
                self._count_loops()
            if self._lull_deadline and not self._runs:
                self._lock.notify_all()

    def _count_loops(self) -> None:
        """Nothing tells how often a loop went round, but for the memory that its events took."""
        before, self._peak_kib = self._peak_kib, _peak_kib()
        if before:
            self.events += max((self._peak_kib - before) // KIB_AN_EVENT - self._events_a_run, 0)

    def _count_run(self) -> None:
        if not self._part:
            self._take_own_file()
        self.events += self._events_a_run
        is_full = sum(profile.events for profile in tuple(live)) > MOST_EVENTS
        if not self._part or not is_full or self._has_async_runs:
            return
        # Under load one run or another is always going, so new ones wait, once, for a lull.
        self._lull_deadline = self._lull_deadline or time.monotonic() + LULL_PATIENCE_S
        self._lock.wait_for(
            lambda: self._is_ended or not self._runs, self._lull_deadline - time.monotonic()
        )
        if not self._is_ended and not self._runs:
            say(
                f"ONNX Runtime keeps its events in memory, and has about {MOST_EVENTS:,} now: "
                "this session's later runs are not recorded"
            )
            self._mark_cut()
            self.end()

    def after_fork(self) -> None:
        """The child has the parent's events, and would write them into the parent's file."""
        self._lock = threading.Condition()
        self._runs = 0
        if self._part:
            self._part.let_go()
        self._part = None
        if self._output and not self._is_ended:
            self._output.path = NOWHERE  # even if the program has closed the descriptor
            self._redirect(NOWHERE)

    def _take_own_file(self) -> None:
        if not self._output:
            return
        if not self._has_output():  # first, or the part's lock might take its number
            self._abandon()
            say(CLOSED_WARNING)
            _mark_trace_incomplete()
            return
        self._part = new_part(RunSettings())
        self._part.note(base_ns=self._session.get_profiling_start_time_ns, since_ns=time.time_ns())
        self._redirect(os.path.join(self._part.folder, "events.json"))

    def _redirect(self, path: str) -> None:
        if self._output and self._output.is_ours():
            opened = _open_output(path, os.O_CREAT)
            try:
                os.dup2(opened, self._output.fd, inheritable=False)
            finally:
                os.close(opened)
            self._output = Output(self._output.fd, path)


def _open_output(path: str, flags: int = 0) -> int:
    if path != NOWHERE:
        return os.open(path, os.O_WRONLY | flags, 0o666)
    # It takes no writes. /dev/null could be mistaken for the program's, and a pipe needs two
    # descriptors where a forked child may have only one to spare.
    return os.open(__file__, os.O_RDONLY)


def _working_folder() -> str:
    with contextlib.suppress(OSError):
        return os.getcwd()
    return ""


def _peak_kib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _find_open_file(folder: str) -> Output | None:
    folder = os.path.realpath(folder)
    for fd in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            path = os.readlink(f"/proc/self/fd/{fd}")
            if os.path.dirname(path) == folder and path.endswith(".json"):
                return Output(int(fd), path)
    return None
