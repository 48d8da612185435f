"""Keeps MXNet's profiler running, and moves its events into FILE.parts every second."""

from __future__ import annotations

import _thread
import contextlib
import os
import threading
import time
from collections.abc import Iterator

from .library import say
from .mxnet_profiler import DEFAULT_FILE, GrowingFile, Profiler
from .run_settings import MODE_BITS, RunSettings
from .runtime_part import HeldFile, RuntimePart

PERIOD_S = 1.0
PATIENCE_S = 30.0
PART_BYTES = 32 << 20  # the launcher folds a finished part at once, to a hundredth of its size


class Recorder:
    def __init__(self, profiler: Profiler, unwanted: set[str]) -> None:
        self._profiler = profiler
        self._unwanted = unwanted
        self._lock = threading.RLock()
        self._part: RuntimePart | None = None
        self._file = GrowingFile("")
        self._copy: tuple[HeldFile, GrowingFile] | None = None
        self._flags: dict[str, bool] = {}
        self._is_running = self._is_closed = self._is_held_for_fork = False
        self._is_loader = False
        self.has_started = False

    def begin(self) -> None:
        self._tick()
        self.flush()  # so that a kill in the first second leaves a sign
        # Starting the API's timing while a thread is in a call makes MXNet abort.
        self._unwanted.add("profile_api")
        os.register_at_fork(
            before=self._before_fork,
            after_in_parent=self._after_fork_in_parent,
            after_in_child=self._after_fork_in_child,
        )
        _thread.start_new_thread(self._keep_ticking, ())

    def copy_to_default_file(self) -> None:
        """What MXNET_PROFILER_AUTOSTART asks for, unless someone else is writing that file."""
        with contextlib.suppress(OSError):
            path = os.path.abspath(DEFAULT_FILE)
            lock = HeldFile(os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
            if lock.try_lock():
                self._copy = lock, GrowingFile(path)
            else:
                lock.close()

    def flush(self) -> None:
        with self._turn() as is_ours:
            if is_ours and self._is_running:
                self._save_events()
                self._profiler.set_running(True)  # or it would refuse the next dump

    def flush_batch(self) -> None:
        """A DataLoader ends its workers with a signal, so each batch must be saved by then."""
        with self._turn() as is_ours:
            if is_ours and self._part and not self._is_loader:
                self._is_loader = True
                self._part.note(whole=1)
        self.flush()

    def close(self, *, keeps_copy: bool = True) -> None:
        with self._turn() as is_ours:
            if is_ours:
                self._stop()
                if self._copy and not keeps_copy:
                    os.unlink(self._copy[1].path)
                self._shut()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[bool]:
        """Gives whether there is anything to do. A failure ends the recording, not the script."""
        if not self._lock.acquire(timeout=PATIENCE_S):
            yield False
            return
        try:
            yield not self._is_closed
        except Exception as error:
            say(f"MXNet's operators are no longer recorded: {error}")
            with contextlib.suppress(OSError):
                if self._part:
                    self._part.note(cut=1)
            self._shut()
        finally:
            self._lock.release()

    def _shut(self) -> None:
        self._is_closed, self._is_running = True, False
        if self._part:
            with contextlib.suppress(OSError):
                self._profiler.set_running(False)
                self._profiler.dump()  # or it would at exit, when the folder may be gone
                self._profiler.configure(self._dump_path(), aggregate_stats=False)
            self._part.finish()
        self._drop_copy()

    def _drop_copy(self) -> None:
        if self._copy:
            self._copy[0].close()
        self._copy = None

    def _dump_path(self) -> str:
        return os.path.join(os.path.dirname(self._file.path), "dump")

    def _next_part(self) -> None:
        earlier, self._part = self._part, RuntimePart("mxnet", whole=int(self._is_loader))
        self._file = GrowingFile(os.path.join(self._part.folder, "events.json"))
        # With totals on, the engine runs each operator by itself, and not in a nameless bulk.
        self._profiler.configure(self._dump_path(), aggregate_stats=True, **self._flags)
        if earlier:
            earlier.finish()

    def _save_events(self) -> None:
        header = self._profiler.header()
        events = self._profiler.take_events(self._dump_path())
        if not events or not self._part:
            return
        self._file.append(header, events)
        self._part.note()
        if self._copy:
            self._copy[1].append(header, events)
        if self._file.size >= PART_BYTES:
            self._next_part()

    def _stop(self) -> None:
        if self._is_running:
            self._is_running = False
            self._profiler.set_running(False)
            self._save_events()

    def _tick(self) -> None:
        self.flush()
        with self._turn() as is_ours:
            settings = RunSettings()
            if is_ours and not settings.is_recording:
                self._stop()
            elif is_ours and not self._is_running:
                self._flags = {k: settings.wants(k) and k not in self._unwanted for k in MODE_BITS}
                self._next_part()
                self._is_running = self.has_started = True
                self._profiler.set_running(True)

    def _keep_ticking(self) -> None:
        while not self._is_closed:
            time.sleep(PERIOD_S)
            self._tick()

    def _before_fork(self) -> None:
        """The child must not find the profiler's lock held by a thread that it does not have."""
        self._is_held_for_fork = self._lock.acquire(timeout=PATIENCE_S)
        if self._is_held_for_fork:
            self.flush()

    def _after_fork_in_parent(self) -> None:
        if self._is_held_for_fork:
            self._lock.release()

    def _after_fork_in_child(self) -> None:
        self._lock = threading.RLock()
        self._is_closed |= not self._is_held_for_fork
        self._is_loader = False
        self._drop_copy()
        if self._part:
            self._part.let_go()
        self._part = None
        with self._turn() as is_ours:
            if is_ours and self._is_running:
                try:
                    self._next_part()
                except OSError:
                    self._abandon_parents_events()
                    raise
                self._profiler.take_events(self._dump_path())  # those are the parent's to save
                self._profiler.set_running(True)
            if is_ours:
                _thread.start_new_thread(self._keep_ticking, ())

    def _abandon_parents_events(self) -> None:
        self._profiler.set_running(False)
        self._profiler.configure("")  # no file can have that name
