"""Records MXNet under `opscope run`, through MXNet's own profiler."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from . import exits, run_settings
from .library import say
from .mxnet_handover import Handover
from .mxnet_profiler import Profiler
from .mxnet_recorder import Recorder

# A static graph runs several operators as one, unless these are 0 when it is built.
BULK_VARIABLES = ("MXNET_EXEC_BULK_EXEC_INFERENCE", "MXNET_EXEC_BULK_EXEC_TRAIN")
UNBULKED_VARIABLE = "OPSCOPE_UNBULKED"  # tells a child which of them are not the user's
CONTROL_CALLS = {"set_config", "set_state", "profiler_set_config", "profiler_set_state"}


def attach() -> None:
    library = sys.modules["mxnet.base"]._LIB
    for variable in os.environ.pop(UNBULKED_VARIABLE, "").split():
        os.environ.pop(variable, None)
    is_autostarted = bool(run_settings.mxnet_number("MXNET_PROFILER_AUTOSTART", 0))
    may_take_over = _script_names_the_profiler()
    if is_autostarted and (may_take_over or not run_settings.RunSettings().is_recording):
        _say_stepped_back()
        return

    # MXNet's counts of calls and bytes cannot be reset, nor a graph bulked again. So where the
    # script is likely to want the profiler, we leave all three alone.
    profiler = Profiler(library)
    recorder = Recorder(profiler, {"profile_api", "profile_memory"} if may_take_over else set())
    unbulked = [] if may_take_over else _unbulk()

    def step_back() -> bool:
        recorder.close(keeps_copy=False)
        for variable in unbulked:
            if variable not in os.environ:
                os.unsetenv(variable)
        _say_stepped_back()
        return recorder.has_started

    Handover(library, profiler, is_autostarted=is_autostarted).watch(step_back)
    exits.call_at_exit(lambda is_normal: recorder.close())
    if is_autostarted:
        recorder.copy_to_default_file()
    recorder.begin()
    _follow_data_loader(recorder)


def _say_stepped_back() -> None:
    say(
        "this program uses MXNet's profiler itself, so from here on its operators are only in its "
        "own file. `opscope stats` reads that too"
    )


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _script_names_the_profiler() -> bool:
    """Looks at the code that is importing MXNet, and at all that led to it."""
    frame: FrameType | None = sys._getframe()
    while frame:
        names = set(_names_in(frame.f_code))
        if names & CONTROL_CALLS and any(name.endswith("profiler") for name in names):
            return True
        frame = frame.f_back
    return False


def _unbulk() -> list[str]:
    """Sets the variables for the C library only: os.environ stays as the script expects it."""
    variables = [variable for variable in BULK_VARIABLES if variable not in os.environ]
    for variable in variables:
        os.putenv(variable, "0")
    os.putenv(UNBULKED_VARIABLE, " ".join(variables))
    return variables


def _follow_data_loader(recorder: Recorder) -> None:
    loader: Any = sys.modules.get("mxnet.gluon.data.dataloader")
    make_batch = getattr(loader, "_worker_fn", None)
    if not make_batch:
        return

    @functools.wraps(make_batch)
    def make_batch_and_flush(*args: Any, **kwargs: Any) -> Any:
        try:
            return make_batch(*args, **kwargs)
        finally:
            recorder.flush_batch()

    loader._worker_fn = make_batch_and_flush
