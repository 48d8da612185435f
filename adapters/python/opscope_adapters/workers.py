"""Names multiprocessing's workers, and finishes their traces.

A forked worker leaves through os._exit(), which runs no exit handler. No public hook runs at both
ends of every kind of worker, so this wraps BaseProcess._bootstrap, which is a worker's whole life.
"""

from __future__ import annotations

import sys

from . import exits

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from ctypes import CDLL
    from typing import Any

_named: object = None  # the Process whose name the recorder has


def follow() -> None:
    process = sys.modules["multiprocessing.process"]
    bootstrap = process.BaseProcess._bootstrap

    def _bootstrap(self: Any, *args: Any, **kwargs: Any) -> Any:
        _name(self)
        # A spawned worker exits normally, and may yet record in its exit handlers.
        spawned = _start_method(self) == "spawn"
        try:
            return bootstrap(self, *args, **kwargs)
        finally:
            if not spawned:
                _finish()

    process.BaseProcess._bootstrap = _bootstrap

    if process.parent_process() is not None:  # too late for the wrapper: this is a worker
        name_current()
        if _start_method(process.current_process()) != "spawn":
            sys.modules["multiprocessing.util"].Finalize(None, _finish, exitpriority=-sys.maxsize)


def name_current() -> None:
    """For a worker that loads the recorder only after it has begun."""
    process = sys.modules.get("multiprocessing.process")
    if process and process.parent_process() is not None:
        _name(process.current_process())


def current_name() -> str | None:
    """This process's name, if it is a worker."""
    process = sys.modules.get("multiprocessing.process")
    if not process or process.parent_process() is None:
        return None
    return _name_of(process.current_process())


def _name_of(worker: Any) -> str:
    return _data_loader_name(worker) or str(worker.name)


def _start_method(worker: Any) -> object:
    own = getattr(worker, "_start_method", None)
    return own or sys.modules["multiprocessing"].get_start_method(allow_none=True)


def loaded_recorder() -> CDLL | None:
    """A worker in which nothing has loaded the library has nothing to name or finish."""
    try:
        from . import library
    except ImportError:  # a Python built without ctypes
        return None
    return library.find_loaded()


def _name(worker: Any) -> None:
    global _named
    recorder = loaded_recorder()
    if recorder and worker is not _named:
        _named = worker
        recorder.opscope_set_process_name(_name_of(worker).encode(errors="replace"))


def _data_loader_name(worker: Any) -> str | None:
    """get_worker_info() has no answer yet, so this reads the arguments of torch's worker loop."""
    loop: Any = getattr(worker, "_target", None)
    origin = getattr(loop, "__module__", None), getattr(loop, "__name__", None)
    if origin != ("torch.utils.data._utils.worker", "_worker_loop"):
        return None
    try:
        return f"DataLoader worker {worker._args[loop.__code__.co_varnames.index('worker_id')]}"
    except (AttributeError, IndexError, ValueError):
        return "DataLoader worker"


def _finish() -> None:
    exits.run(False)
    recorder = loaded_recorder()
    if recorder:
        recorder.opscope_adapter_exit()
