"""A folder in FILE.parts where another runtime's profile waits to be folded into the trace.

src/format/runtime_parts.h describes it, and is its reader.
"""

from __future__ import annotations

import contextlib
import fcntl
import os

from . import run_settings, workers


class HeldFile:
    """A descriptor that the program may close, or reuse, behind our back."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._status = os.fstat(fd)

    def is_ours(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.fd), self._status)
        except OSError:
            return False

    def try_lock(self) -> bool:
        """False only if someone else has it: a file system without locks must still work."""
        try:
            fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def close(self) -> None:
        if self.is_ours():
            os.close(self.fd)
        self.fd = -1


def _process_name() -> str:
    with contextlib.suppress(OSError), open("/proc/self/cmdline", "rb") as file:
        program = os.path.basename(os.fsdecode(file.read().partition(b"\0")[0]))
        return workers.current_name() or program
    return "python"


def _rank_variables() -> str:
    """The library knows of set_rank(). It is not loaded for this, as it might start a recording."""
    recorder = workers.loaded_recorder()
    if recorder:
        from ctypes import byref, c_int

        world_size = c_int()
        rank = recorder.opscope_adapter_rank(byref(world_size))
        return f"RANK={rank} WORLD_SIZE={world_size.value}"
    names = os.environ.get("OPSCOPE_RUN_RANK_VARIABLES", "").split()
    return " ".join(f"{n}={os.environ[n]}" for n in names if os.environ.get(n, "").isdigit())


class RuntimePart:
    def __init__(self, runtime: str, **facts: object) -> None:
        self.folder = os.path.join(run_settings.parts_folder(), os.urandom(8).hex() + ".runtime")
        os.mkdir(self.folder)
        self._about = os.path.join(self.folder, "about")
        self._lock = HeldFile(os.open(self._about, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666))
        self._lock.try_lock()
        self._process: dict[str, str] = {}
        self.note(runtime=runtime, pid=os.getpid(), host=os.uname().nodename, **facts)

    def note(self, **facts: object) -> None:
        """Also notes the process's name and rank, which it may get only after some time."""
        process = {"name": _process_name(), "rank": _rank_variables()}
        if process != self._process:
            self._process = process
            facts = {**process, **facts}
        lines = (f"{key}={value}".replace("\n", " ") + "\n" for key, value in facts.items())
        with open(self._about, "ab") as about:
            about.write("".join(lines).encode(errors="replace"))

    def finish(self) -> None:
        with contextlib.suppress(OSError):
            self.note(done=1)
        self.let_go()

    def let_go(self) -> None:
        """In a forked child, this leaves the parent's lock as it is."""
        self._lock.close()
