"""MXNET_PROFILER_AUTOSTART starts both profilers, and both would write profile.json.

The library keeps off that name once libmxnet.so is loaded. This is for when it came first.
"""

from __future__ import annotations

import ctypes
import os

from . import library
from .mxnet_profiler import DEFAULT_FILE


def _open_file(recorder: ctypes.CDLL) -> str:
    function = recorder["opscope_adapter_file"]
    function.restype = ctypes.c_void_p
    address = function()
    path = os.fsdecode(ctypes.string_at(address)) if address else ""
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return path


def make_way() -> None:
    recorder = library.find_loaded()
    if not recorder:
        return
    before = _open_file(recorder)
    recorder.opscope_set(b"profile_process", b"worker")  # any change makes it look again
    if before == os.path.abspath(DEFAULT_FILE) and _open_file(recorder) != before:
        earlier = f"profile.{os.getpid()}.0.json"
        os.rename(before, earlier)
        library.say(f"MXNet will write '{DEFAULT_FILE}', so our events so far are in '{earlier}'")
