"""Stand-ins for VTune and Nsight, and a reader of their log that holds it to those tools' rules."""

import sysconfig
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

VARIABLES = {"itt": "INTEL_LIBITTNOTIFY64", "nvtx": "NVTX_INJECTION64_PATH"}


def build(c_program, prefix):
    """The environment that attaches both."""
    for tool in VARIABLES:
        if not (prefix / "lib" / f"libopscope_to_{tool}.so").exists():
            pytest.skip(f"the bridge to {tool} was not built: run `scripts/setup tools`")
    wheels = Path(sysconfig.get_path("platlib")).glob("nvidia/*/include")
    flags = ["-shared", "-fPIC", *(f"-isystem{folder}" for folder in wheels)]
    return {
        variable: c_program(f"tool_{tool}.c", flags, link=False)
        for tool, variable in VARIABLES.items()
    } | {"TOOL_LOG": "tools.log"}


@dataclass
class Range:
    form: str  # push, start, frame_start or event_start
    domain: str
    name: str
    pid: int
    tid: int
    began: int  # a line's number
    parent: str | None = None
    color: int | None = None
    ended: int | None = None
    end_tid: int | None = None


class Seen:
    """What one tool was told. Reading fails on an end that has no beginning, or comes too early."""

    def __init__(self, path, tool):
        self.ranges, self.calls = [], []
        self._stacks, self._by_id = defaultdict(list), {}
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        for number, line in enumerate(lines):
            source, pid, tid, function, *arguments = line.split("\t")
            assert ":" not in function, line  # in a handler, or after exit
            if source == tool:
                self.calls.append((function, int(tid), *arguments))
                self._follow(tool, number, int(pid), int(tid), function, arguments)
        assert [r for r in self.ranges if r.ended is None] == []

    def _follow(self, tool, number, pid, tid, function, arguments):
        domain, *rest = arguments or [""]
        if function in ("push", "pop"):  # NVTX has a stack for each domain
            stack = self._stacks[pid, tid, domain if tool == "nvtx" else None]
        elif function in ("event_start", "event_end"):
            stack = self._stacks[pid, tid, function[:5], rest[0]]
        elif function in ("start", "frame_start", "end", "frame_end"):
            key = rest[1] if function.endswith("start") else rest[0]
            stack = self._by_id.setdefault((pid, function.startswith("frame"), key), [])
            assert not (stack and function.endswith("start")), "an id is in use twice"
        else:
            return
        if function.endswith(("push", "start")):
            parent = stack[-1].name if stack else None
            color = int(rest[2], 16) if len(rest) > 2 else None
            stack.append(Range(function, domain, rest[0], pid, tid, number, parent, color))
            self.ranges.append(stack[-1])
        else:
            assert stack, f"line {number + 1}: {function} {arguments} ends nothing"
            ended = stack.pop()
            assert ended.domain == domain
            ended.ended, ended.end_tid = number, tid

    def named(self, name):
        """Without the ITT events that double the tasks of operators."""
        found = [r for r in self.ranges if r.name == name]
        return [r for r in found if r.form != "event_start"] or found

    def forms(self, name):
        return [r.form for r in self.named(name)]

    def counts(self):
        return Counter((r.form, r.domain, r.name) for r in self.ranges)

    def of(self, function):
        """The arguments of each such call."""
        return [call[2:] for call in self.calls if call[0] == function]

    def samples(self, name):
        return [float(value) for _, counter, value in self.of("counter") if counter == name]
