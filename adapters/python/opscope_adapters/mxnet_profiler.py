"""The profiler in libmxnet.so, and the files that it writes."""

from __future__ import annotations

import ctypes
import mmap
import os

OPENING = b'{\n    "traceEvents": [\n'
CLOSING = b'\n\n    ],\n    "displayTimeUnit": "ms"\n}\n'
DEFAULT_FILE = "profile.json"


class Profiler:
    """Its functions are looked up afresh, so they are not those that the script calls."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._announcements: list[bytes] = []

    def _call(self, function: str, *arguments: object) -> None:
        if self._library[function](*arguments) != 0:
            raise OSError(f"{function} failed")

    def configure(self, filename: str, **flags: bool) -> None:
        """Deletes the file. It is never continuous, which could not be switched off again, and
        has a thread that a forked child would wait for."""
        settings = {key: str(value).encode() for key, value in flags.items()}
        settings.update(filename=os.fsencode(filename), continuous_dump=b"False")
        strings = ctypes.c_char_p * len(settings)
        keys = strings(*(key.encode() for key in settings))
        self._call("MXSetProfilerConfig", len(settings), keys, strings(*settings.values()))

    def set_running(self, is_running: bool) -> None:
        self._call("MXSetProfilerState", int(is_running))

    def resume(self) -> None:
        self._call("MXProfilePause", 0)

    def dump(self) -> bool:
        """Ends the file. False if it has not been told to run since the last dump."""
        return bool(self._library["MXDumpProfile"](1) == 0)

    def take_events(self, filename: str) -> memoryview:
        """What has been recorded since the last call, as text to follow header()."""
        if not self.dump():
            return memoryview(b"")
        with open(filename, "rb") as file:  # mapped, as a busy engine makes it very large
            text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        os.unlink(filename)
        if text[: len(OPENING)] != OPENING or text[-len(CLOSING) :] != CLOSING:
            raise OSError(f"'{filename}' is not a whole dump")
        at = 0
        while (at := text.find(b'"ph": "M"', at)) >= 0:
            start, at = text.rfind(b"        {", 0, at), text.find(b"\n        }", at)
            if start < 0 or at < 0:
                break
            self._announcements.append(text[start:at] + b"\n        }")
        return memoryview(text)[len(OPENING) : -len(CLOSING)]

    def header(self) -> bytes:
        """MXNet names each device and category once in a process's life, whatever the file."""
        return OPENING + b",\n".join(self._announcements)


class GrowingFile:
    """Dumps joined into one document, which is whole after each."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.size = 0

    def append(self, header: bytes, events: memoryview) -> None:
        with open(self.path, "r+b" if self.size else "wb") as file:
            file.seek(self.size)
            file.writelines([b"" if self.size else header, events, CLOSING])
            self.size = file.tell() - len(CLOSING)
