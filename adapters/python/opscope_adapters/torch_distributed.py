"""Follows init_process_group(): takes the rank from it, and loads the shim for collectives."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from pathlib import Path
from typing import Any, Callable

from . import library, shim_cache, torch_recipe

_MODULE = "torch.distributed.distributed_c10d"
_WANTED = library.WANTS_ANYTHING | library.WANTS_ADAPTERS_READY
_FORKED_WITHOUT_EXEC = 0x40  # among the flags in /proc/PID/stat

_is_hooked = False
_has_failed = False
_shim: ctypes.CDLL | None = None
_unnamed_in: int | None = None  # the process whose job is under way, and has no name yet


def attach() -> None:
    """Raises no Exception."""
    if _MODULE in sys.modules and not _has_failed:
        _or_give_up(_attach)


def _or_give_up(step: Callable[[Any], None]) -> None:
    global _has_failed
    try:
        step(sys.modules[_MODULE])
    except Exception as error:
        _has_failed = True
        reason = str(error).partition("\n")[0]
        library.say(f"torch.distributed's collectives will not be recorded: {reason}")


def _attach(c10d: Any) -> None:
    global _is_hooked
    if not _is_hooked and hasattr(c10d, "is_initialized"):  # or it is still being imported
        if not hasattr(c10d, "_update_default_pg") and not c10d.is_initialized():
            return  # a program that never communicates needs no warning
        _hook(c10d)
        _is_hooked = True
        if c10d.is_initialized() and _may_have_inherited_job():
            raise RuntimeError("in a forked process, import opscope before init_process_group()")
        _follow_job(c10d)
    _join_if_wanted(c10d)


def _hook(c10d: Any) -> None:
    update = c10d._update_default_pg

    @functools.wraps(update)
    def _update_default_pg(*args: Any, **kwargs: Any) -> Any:
        result = update(*args, **kwargs)
        _or_give_up(_follow_job)
        return result

    c10d._update_default_pg = _update_default_pg


def _may_have_inherited_job() -> bool:
    """Such a process shares its parent's connection to the store, and must not use it."""
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    return bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)


def _follow_job(c10d: Any) -> None:
    """The job has begun or ended. The rank is set even now, as a later file may be named by it."""
    global _unnamed_in
    _unnamed_in = None
    if _shim:
        _shim.opscope_torch_distributed_join(b"")
    if c10d.is_initialized():
        world = c10d.GroupMember.WORLD
        library.load().opscope_set_rank(world.rank(), world.size())
        _unnamed_in = os.getpid()
        _join_if_wanted(c10d)


def _join_if_wanted(c10d: Any) -> None:
    global _shim, _unnamed_in
    if _has_failed or _unnamed_in != os.getpid():
        return
    if not library.load().opscope_adapter_wants() & _WANTED:
        return
    world = c10d.GroupMember.WORLD
    job = _agree_on_name(world.get_group_store(), world.rank())
    _unnamed_in = None
    _shim = _shim or _load_shim()
    reason = _shim.opscope_torch_distributed_join(job)
    if reason:
        raise RuntimeError(reason.decode())


def _load_shim() -> ctypes.CDLL:
    root = Path(str(sys.modules["torch"].__file__)).parent
    shim = library.find_loaded(torch_recipe.DISTRIBUTED_SONAME)
    shim = shim or shim_cache.load(torch_recipe.distributed_recipe(root))
    shim.opscope_torch_distributed_join.restype = ctypes.c_char_p
    return shim


def _agree_on_name(store: Any, rank: int) -> bytes:
    """The first rank to come picks it, and none waits for another.

    No variable of the launcher's would do: two jobs may have the same, and two nodes may count
    restarts differently. A store can outlive a restart, so a rank never takes one name twice.
    """
    fresh = os.urandom(4).hex()
    name: bytes = store.compare_set("opscope/job", "", fresh)
    if store.add(f"opscope/{name.decode()}/{rank}", 1) > 1:
        name = store.compare_set("opscope/job", name.decode(), fresh)
        store.add(f"opscope/{name.decode()}/{rank}", 1)
    return name
