"""MXNet's `mxnet.profiler`, name for name: `from opscope import profiler`."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping

from opscope import _capture, _native, _servers
from opscope._objects import Counter, Domain, Event, Frame, Marker, Task
from opscope._scope import scope

__all__ = [
    "Counter",
    "Domain",
    "Event",
    "Frame",
    "MXNetError",
    "Marker",
    "Task",
    "dump",
    "dump_profile",
    "dumps",
    "pause",
    "profiler_set_config",
    "profiler_set_state",
    "resume",
    "scope",
    "set_config",
    "set_kvstore_handle",
    "set_state",
]

MXNetError = _native.Error

_Flags = Mapping[str, object] | Iterable[tuple[str, object]]

_LAYOUTS = {"table": "mxnet", "json": "mxnet-json"}
_SORT_KEYS = ("total", "avg", "min", "max", "count")

profiler_kvstore_handle: _servers.Transport | None = None


def _carry_out(profile_process: str, verb: str, here: Callable[[], None]) -> None:
    if profile_process == "server":
        _servers.send(profiler_kvstore_handle, verb)
    elif profile_process == "worker":
        here()
    else:
        raise KeyError(profile_process)


def set_kvstore_handle(handle: _servers.Transport | None) -> None:
    """Say how calls with `profile_process="server"` reach the servers."""
    global profiler_kvstore_handle
    profiler_kvstore_handle = handle


def set_config(flags: _Flags = (), /, **kwargs: object) -> None:
    """Apply settings, all or none, given as keywords, a dict or a list of pairs.

    MXNet's keys that are left out go back to the environment's value, or else their default.
    No file is touched until recording starts.
    """
    settings = [_capture.encode_setting(*pair) for pair in {**dict(flags), **kwargs}.items()]
    if (b"profile_process", b"server") in settings:
        _servers.send(profiler_kvstore_handle, "config", *settings)
    else:
        _capture.configure(settings)


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start recording ("run") or end it ("stop"). The file is valid after a stop."""
    _carry_out(profile_process, state, {"stop": _capture.stop, "run": _capture.start}[state])


def pause(profile_process: str = "worker") -> None:
    """Leave out what begins from now until `resume`."""
    _carry_out(profile_process, "pause", _native.pause)


def resume(profile_process: str = "worker") -> None:
    """Undo `pause`."""
    _carry_out(profile_process, "resume", _capture.resume)


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Write all that has been recorded. The state does not change.

    With `continuous_dump` off this closes the file, and the next event starts another.
    """
    finishes = finished is True  # as in MXNet, 1 is not enough
    _carry_out(profile_process, "finish" if finishes else "dump", lambda: _native.dump(finishes))


def dumps(
    reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False
) -> str:
    """Return the statistics in MXNet's layout, or '' unless `aggregate_stats` is set.

    `format` is "table" or "json", and `sort_by` is "total", "avg", "min", "max" or "count".
    """
    for name, value, choices in (
        ("reset", reset, (False, True)),
        ("format", format, tuple(_LAYOUTS)),
        ("sort_by", sort_by, _SORT_KEYS),
        ("ascending", ascending, (False, True)),
    ):
        if value not in choices:  # raised, not asserted, so that -O makes no difference
            raise AssertionError(f"Invalid value provided for {name}: {value!r}. Use {choices}")
    wanted = _native.get(b"aggregate_stats") != b"false"
    statistics = _native.stats_take(reset and wanted)  # it flushes either way
    return _native.stats_render(statistics, _LAYOUTS[format], sort_by, ascending) if wanted else ""


def _warn_deprecated(old: str, new: str) -> None:
    warnings.warn(
        f"profiler.{old}() is deprecated. Please use profiler.{new}() instead", stacklevel=3
    )


def profiler_set_config(
    mode: str | _Flags = "symbolic", filename: str | os.PathLike[str] = "profile.json"
) -> None:
    """Deprecated: use `set_config`. `mode` is a category, "all", or a list of pairs."""
    _warn_deprecated("profiler_set_config", "set_config")
    if isinstance(mode, str):
        set_config({f"profile_{mode}": True}, filename=filename)
    else:
        set_config(mode)


def profiler_set_state(state: str = "stop") -> None:
    """Deprecated: use `set_state`."""
    _warn_deprecated("profiler_set_state", "set_state")
    set_state(state)


def dump_profile() -> None:
    """Deprecated: use `dump`."""
    _warn_deprecated("dump_profile", "dump")
    dump(True)
