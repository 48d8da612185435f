"""What `opscope run` wants, for adapters that do not record through the library.

It reads what the library reads, in its order: the environment, run's options, and `opscope ctl`.
"""

from __future__ import annotations

import contextlib
import os

MODE_BITS = {"profile_symbolic": 1, "profile_imperative": 2, "profile_api": 4, "profile_memory": 8}


def parts_folder() -> str:
    return os.environ.get("OPSCOPE_RUN", "") + ".parts"


def mxnet_number(variable: str, default: int) -> int:
    try:
        return int(os.environ[variable])
    except (KeyError, ValueError):
        return default


def mode_settings(mode: int) -> dict[str, bool]:
    return {key: bool(mode & bit) for key, bit in MODE_BITS.items()}


def _read(name: str) -> str:
    with contextlib.suppress(OSError), open(os.path.join(parts_folder(), name), "rb") as file:
        return os.fsdecode(file.read())
    return ""


class RunSettings:
    def __init__(self) -> None:
        self._flags = mode_settings(mxnet_number("MXNET_PROFILER_MODE", 15))
        self._flags.update(profile_all=False, record_shapes=False)
        self._state = "running"
        for key in self._flags:
            self._set(key, os.environ.get("OPSCOPE_" + key.upper(), ""))
        for line in (os.environ.get("OPSCOPE_RUN_COMMANDS", "") + _read("commands")).split("\n"):
            self._obey(line)
        # A process may outlive its run, and another may have begun under the same name.
        is_current = _read("run").strip() == os.environ.get("OPSCOPE_RUN_ID")
        self.is_recording = is_current and self._state == "running"

    def _set(self, key: str, value: str) -> None:
        if key in self._flags and value.lower() in ("true", "1", "false", "0"):
            self._flags[key] = value.lower() in ("true", "1")

    def _obey(self, line: str) -> None:
        if line.startswith("set "):
            key, _, value = line[len("set ") :].partition("=")
            self._set(key, value)
        elif line == "stop":
            self._state = "stopped"
        elif line == "run" or (line in ("pause", "resume") and self._state != "stopped"):
            self._state = "paused" if line == "pause" else "running"

    def wants(self, key: str) -> bool:
        return self._flags[key] or (key in MODE_BITS and self._flags["profile_all"])
