"""What recording PyTorch's operators costs, with torch.profiler measured in the same run."""

import contextlib
import ctypes
import functools
import gc
import operator
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import opscope
from rows import report

ROUNDS = 101
STEPS_PER_ROUND = 7
MILLION = 1_000_000
MIB = 2**20


class Workload:
    """Many tiny operators, so that the profiler's share is as large as it gets."""

    def __init__(self) -> None:
        self.cell = torch.nn.LSTMCell(32, 32)
        self.inputs = torch.randn(50, 1, 32).unbind()

    def run(self, steps: int) -> None:
        with torch.no_grad():
            for _ in range(steps):
                state = None
                for item in self.inputs:
                    state = self.cell(item, state)


def torch_profiler(**settings: bool) -> torch.profiler.profile:
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], **settings)


def operators_in(block: opscope.profile) -> int:
    stats = block.stats()
    if stats["dropped"] or not stats["spans"]:
        raise SystemExit(f"operators were lost, so the figures would be wrong:\n{block.table()}")
    return sum(row["count"] for row in stats["spans"])


def memory_events_in(block: opscope.profile) -> int:
    return sum(row["count"] for row in block.stats()["counters"] if row["name"] == "Memory: cpu/0")


def memory_events_a_step(workload: Workload) -> int:
    """Allocations and frees, by torch.profiler's count."""
    with torch_profiler(profile_memory=True) as profiler:
        workload.run(1)
    return sum(event.name() == "[memory]" for event in profiler.profiler.kineto_results.events())


def resident_bytes() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the host's own free memory would hide ours
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def measure_memory(workload: Workload) -> int:
    """Runs first, in a process that has never recorded. Returns the operators in a step."""
    before = resident_bytes()
    with opscope.profile("long.ops") as block:
        workload.run(1)
        per_step = operators_in(block)
        steps = MILLION // per_step + 1
        workload.run(steps)
        after_one = (resident_bytes() - before) / MIB
        workload.run(9 * steps)
        after_ten = (resident_bytes() - before) / MIB
    recorded, expected = operators_in(block), per_step * (10 * steps + 1)
    growth, size = after_ten - after_one, Path("long.ops").stat().st_size / recorded
    report("memory added, 1 million operators", f"{after_one:.1f} MiB", "<= 32", after_one <= 32)
    report("memory added, 10 million operators", f"{after_ten:.1f} MiB", "<= 32", after_ten <= 32)
    report("memory growth between the two", f"{growth:.1f} MiB", "<= 2", growth <= 2)
    report("operators missing of 10 million", str(expected - recorded), "0", recorded == expected)
    report("bytes a PyTorch span in .ops, with memory", f"{size:.2f}", "<= 5", size <= 5)
    return per_step


def time_round(workload: Workload, profiler: contextlib.AbstractContextManager[Any]) -> float:
    """The median step on the calling thread, in ns. opscope's drain has another core."""
    times = []
    with profiler:
        workload.run(1)
        for _ in range(STEPS_PER_ROUND):
            started = time.perf_counter_ns()
            workload.run(1)
            times.append(time.perf_counter_ns() - started)
    return statistics.median(times)


def measure_overhead(workload: Workload, per_step: int, label: str, **settings: bool) -> None:
    """Both profilers get the same settings."""
    memory_events = memory_events_a_step(workload) if settings["profile_memory"] else 0
    block = opscope.profile(**settings)
    profilers: dict[str, Callable[[], Any]] = {
        "none": contextlib.nullcontext,
        "torch": functools.partial(torch_profiler, **settings),
        "opscope": lambda: block,
    }
    times: dict[str, list[float]] = {name: [] for name in profilers}
    steps = STEPS_PER_ROUND + 1
    for _ in range(ROUNDS):
        for name, profiler in profilers.items():
            times[name].append(time_round(workload, profiler()) / per_step)
        if operators_in(block) != per_step * steps:
            raise SystemExit("a round recorded the wrong number of operators")
        if memory_events_in(block) != memory_events * steps:
            raise SystemExit("a round recorded the wrong number of allocations and frees")
    # A shared machine's speed drifts, so each round is compared with its own baseline.
    theirs, ours = (
        statistics.median(map(operator.sub, times[name], times["none"]))
        for name in ("torch", "opscope")
    )
    ratio = ours / theirs
    report("PyTorch operator, not profiled", f"{statistics.median(times['none']):.0f} ns")
    report(f"added by torch.profiler, {label}", f"{theirs:.0f} ns")
    report(f"added by opscope, {label}", f"{ours:.0f} ns")
    report(f"against torch.profiler, {label}", f"{ratio:.2f}x", "<= 0.55x", ratio <= 0.55)


def measure_stop(workload: Workload, per_step: int) -> None:
    steps = MILLION // per_step + 1
    with opscope.profile() as block:
        workload.run(steps)
        started = time.perf_counter()
    block.table()
    ours = time.perf_counter() - started
    operators_in(block)

    with torch_profiler():
        workload.run(steps)
        started = time.perf_counter()
    theirs = time.perf_counter() - started
    ratio = ours / theirs
    report("torch.profiler's stop(), 1 million operators", f"{theirs * 1e3:.0f} ms")
    report("opscope's stop and table", f"{ours * 1e3:.1f} ms")
    report("stop and table, against stop()", f"{ratio:.4f}x", "<= 0.02x", ratio <= 0.02)


def main() -> None:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # torch.profiler logs every start and stop
    torch.set_num_threads(1)
    workload = Workload()
    workload.run(20)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        per_step = measure_memory(workload)
        for label, shapes, memory in [
            ("our defaults", False, True),
            ("no shapes or memory", False, False),
            ("shapes and memory", True, True),
        ]:
            measure_overhead(workload, per_step, label, record_shapes=shapes, profile_memory=memory)
        measure_stop(workload, per_step)


if __name__ == "__main__":
    main()
