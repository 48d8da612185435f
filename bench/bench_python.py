"""What a Python `with` span costs, with VizTracer's and torch's measured in the same run."""

import os
import tempfile
import timeit

import torch
import viztracer

import opscope
from rows import report

ROUNDS = 31
SPANS = 20_000
RANGES = 500

SPAN = 'with opscope.span("step"): pass'
EVENT = 'with log_event("step"): pass'
RANGE = 'with record_function("step"): pass'


def time_ns(statement: str, count: int, **names: object) -> float:
    """Of one execution, the loop around it included."""
    names |= {"opscope": opscope, "record_function": torch.profiler.record_function}
    return timeit.timeit(statement, globals=names, number=count) / count * 1e9


def one_round() -> tuple[float, float, float, float]:
    off = time_ns(SPAN, SPANS)
    with opscope.profile() as block:
        time_ns(SPAN, 1)
        recording = time_ns(SPAN, SPANS)
    if [row["count"] for row in block.stats()["spans"]] != [SPANS + 1]:
        raise SystemExit(f"spans were lost, so the figures would be wrong:\n{block.table()}")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
        time_ns(RANGE, 1)
        theirs = time_ns(RANGE, RANGES)
    # Not started, as in its sparse mode, so that it records these events and not each call too.
    tracer = viztracer.VizTracer(verbose=0, log_sparse=True, register_global=False)
    logged = time_ns(EVENT, SPANS, log_event=tracer.log_event)
    if tracer.parse() != SPANS:
        raise SystemExit(
            "VizTracer recorded other than those events, so the figures would be wrong"
        )
    return off, recording, logged, theirs


def main() -> None:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # torch.profiler logs every start and stop
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rounds = [one_round() for _ in range(ROUNDS)]
    off, ours, logged, theirs = map(min, zip(*rounds, strict=True))
    ratio = ours / theirs
    report("Python span, not recording", f"{off:.0f} ns")
    report("Python span, recording", f"{ours:.0f} ns")
    report("VizTracer's log_event, recording", f"{logged:.0f} ns")
    report("record_function, recording", f"{theirs:.0f} ns")
    report("Python span, against record_function", f"{ratio:.4f}x", "<= 0.02x", ratio <= 0.02)


if __name__ == "__main__":
    main()
