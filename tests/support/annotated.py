"""Builds the programs that are annotated for VTune and Nsight, and reads what they record."""

import os
import sysconfig
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from support import chrome

APIS = ["itt", "nvtx"]


def require(prefix, api):
    if not (prefix / "lib" / f"libopscope_from_{api}.so").exists():
        pytest.skip(f"opscope was built without {api}'s headers: run `scripts/setup tools`")


def flags(api):
    if api == "nvtx":
        wheels = Path(sysconfig.get_path("platlib")).glob("nvidia/*/include")
        found = [folder for folder in wheels if (folder / "nvtx3").exists()]
        if not found:
            pytest.skip("needs NVTX's headers: run `scripts/setup tools`")
        return [f"-isystem{found[0]}", "-ldl"]
    itt = Path(os.environ.get("OPSCOPE_DEV_DIR", "~/.cache/opscope-dev")).expanduser() / "itt"
    if not (itt / "lib" / "libittnotify.a").exists():
        pytest.skip("needs ittnotify: run `scripts/setup tools`")
    return [f"-isystem{itt}/include", f"{itt}/lib/libittnotify.a", "-ldl"]


def program(c_program, prefix, api):
    """It is linked with opscope only to get a build's sanitizers, and never calls it."""
    require(prefix, api)
    exported = "-Wl,--export-dynamic-symbol=named_function"
    return c_program(f"annotated_{api}.c", [*flags(api), exported, "-Wl,--as-needed"])


class Trace(NamedTuple):
    path: Path
    stdout: str
    stderr: str
    events: list

    def spans(self, name=None):
        found = [span for span in chrome.spans(self.events) if name in (None, span.name)]
        return sorted(found, key=lambda span: span.start_ns)

    def counts(self):
        return Counter((span.category, span.name) for span in self.spans())

    def unfinished(self):
        return Counter(span.name for span in chrome.spans(self.events, unfinished=True))

    def marks(self):
        return Counter((mark["cat"], mark["name"]) for mark in chrome.instants(self.events))

    def thread_of(self, name):
        (span,) = self.spans(name)
        return chrome.thread_names(self.events)[span.pid, span.tid]


def record(cli, folder, *command, options=(), env=None):
    result = cli("run", *options, "--", *command, env=env)
    cli("convert", "profile.ops", "-o", "trace.json")
    events = chrome.load_events(folder / "trace.json")
    return Trace(folder / "profile.ops", result.stdout, result.stderr, events)


def within(inner, outer):
    return outer.start_ns <= inner.start_ns <= inner.end_ns <= outer.end_ns
