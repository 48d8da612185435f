"""Records ONNX Runtime under `opscope run`, through each session's own profiler."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from . import exits, onnx_profile
from .library import say
from .onnx_nodes import count_nodes
from .onnx_profile import OwnProfile, Profile
from .run_settings import RunSettings, parts_folder
from .runtime_part import RuntimePart

RUN_METHODS = ("run", "run_with_ort_values", "run_with_iobinding", "run_with_ortvaluevector")

_profiles: dict[int, Profile] = {}  # by id, as a subclass may define equality

# Options cannot be copied, so threads that share them make their sessions in turn.
_turns: weakref.WeakKeyDictionary[object, threading.RLock] = weakref.WeakKeyDictionary()


def attach() -> None:
    runtime: Any = sys.modules["onnxruntime"]
    session = runtime.InferenceSession
    _wrap(session, "_create_inference_session", functools.partial(_create, runtime))
    _wrap(session, "_reset_session", _reset)
    _wrap(session, "end_profiling", _end_profiling)
    _wrap(session, "get_profiling_start_time_ns", _start_time)
    for name in (*RUN_METHODS, "run_async"):
        _wrap(session, name, functools.partial(_run, name == "run_async"))
    exits.call_at_exit(_end_all)
    os.register_at_fork(after_in_child=_after_fork)


def _wrap(owner: type, name: str, around: Callable[..., Any]) -> None:
    method = getattr(owner, name, None)
    if method is None:
        return

    @functools.wraps(method)
    def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return around(self, lambda: method(self, *args, **kwargs))

    setattr(owner, name, wrapper)


def _create(runtime: Any, session: Any, create: Callable[[], None]) -> None:
    settings = RunSettings()
    is_wanted = settings.is_recording and settings.wants("profile_symbolic")
    given = session._sess_options
    options = given or runtime.SessionOptions()
    with _turns.setdefault(options, threading.RLock()):
        is_scripts = options.enable_profiling or getattr(session, "_read_config_from_model", False)
        part = _new_part(settings) if is_wanted and not is_scripts else None
        if part:
            session._sess_options = options
            try:
                _create_with_profile(session, create, part)
            except BaseException:
                session._sess_options = given
                shutil.rmtree(part.folder, ignore_errors=True)
                part.let_go()
                raise
        else:
            create()
    try:
        if part:
            nodes = count_nodes(session._model_path or session._model_bytes)
            _follow(session, OwnProfile(session._sess, part, nodes))
        elif is_wanted and session._sess_options.enable_profiling:
            _follow(session, Profile(session._sess))
    except Exception as error:
        say(f"cannot follow this ONNX Runtime session: {error!r}")


def _new_part(settings: RunSettings) -> RuntimePart | None:
    try:
        parts_folder().encode()  # the runtime takes only UTF-8
        return onnx_profile.new_part(settings) if onnx_profile.has_room() else None
    except (OSError, UnicodeError) as error:
        say(f"this ONNX Runtime session is not recorded: {error}")
        return None


def _create_with_profile(session: Any, create: Callable[[], None], part: RuntimePart) -> None:
    options = session._sess_options
    prefix = options.profile_file_prefix
    options.enable_profiling, options.profile_file_prefix = True, f"{part.folder}/events"
    try:
        create()
    finally:
        for seen in (options, session._sess_options):  # the second is the new session's copy
            seen.enable_profiling, seen.profile_file_prefix = False, prefix


def _follow(session: object, profile: Profile) -> None:
    _profiles[id(session)] = profile
    weakref.finalize(session, _release, id(session)).atexit = False


def _release(session_id: int) -> None:
    profile = _profiles.pop(session_id, None)
    try:
        if profile:
            profile.release()
    except Exception as error:
        say(f"cannot finish ONNX Runtime's profile: {error!r}")


def _reset(session: object, reset: Callable[[], None]) -> None:
    """set_providers() frees the runtime's session before it makes another."""
    _release(id(session))
    reset()


def _end_profiling(session: object, end: Callable[[], str]) -> str:
    profile = _profiles.get(id(session))
    return profile.end_for_script() if profile else end()


def _start_time(session: object, get: Callable[[], int]) -> int:
    return 0 if isinstance(_profiles.get(id(session)), OwnProfile) else get()


def _run(is_async: bool, session: object, run: Callable[[], Any]) -> Any:
    profile = _profiles.get(id(session))
    if not profile:
        return run()
    profile.before_run(is_async=is_async)
    try:
        return run()
    finally:
        profile.after_run()


def _end_all(is_normal: bool) -> None:
    for profile in tuple(onnx_profile.live):
        if is_normal or isinstance(profile, OwnProfile):
            profile.end()


def _after_fork() -> None:
    _turns.clear()
    for profile in tuple(onnx_profile.live):
        with contextlib.suppress(OSError):
            profile.after_fork()
