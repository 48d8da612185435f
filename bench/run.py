"""Measures what recording and reading cost. Each figure is a ratio within this run, or a size.

usage: run.py BUILD_FOLDER
"""

import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
MILLION = 1_000_000
PROCESSES = 7


class Row(NamedTuple):
    label: str
    figure: str
    target: str = "-"
    verdict: str = "ok"


def judged(label: str, figure: str, value: float, limit: float, unit: str) -> Row:
    return Row(label, figure, f"<= {limit:g}{unit}", "ok" if value <= limit else "MISS")


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(build: Path, mode: str, name: str, *numbers: int) -> dict[str, float]:
    """Runs bench_spans, and checks that its trace holds every span that it made."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / name
        result: dict[str, float] = json.loads(
            output_of(build / "bench" / "bench_spans", mode, trace, *numbers)
        )
        if mode == "off":
            return result
        stats = json.loads(output_of(build / "bin" / "opscope", "stats", trace, "--format", "json"))
    found = sum(row["count"] for row in stats["spans"] if row["category"] == "operator")
    if found != result["spans"] or stats["dropped"] or not stats["complete"]:
        raise SystemExit(f"{mode}: the trace has {found} of {result['spans']} spans")
    return result


def against_floor(label: str, limit: float, run: Callable[[], dict[str, float]]) -> Row:
    """The median of several processes, with their range: a busy neighbour slows one for seconds."""
    results = sorted((run() for _ in range(PROCESSES)), key=lambda r: r["span_ns"] / r["floor_ns"])
    ratios = [result["span_ns"] / result["floor_ns"] for result in results]
    ratio, span_ns = ratios[PROCESSES // 2], results[PROCESSES // 2]["span_ns"]
    figure = f"{ratio:.2f}x ({ratios[0]:.2f}-{ratios[-1]:.2f}), {span_ns:.1f} ns"
    return judged(label, figure, ratio, limit, "x floor")


def native_rows(build: Path) -> Iterator[Row]:
    for label, limit, mode, name, number in [
        ("span, 1 thread", 1.15, "burst", "b.ops", 1),
        ("span, 2 threads", 1.15, "burst", "b.ops", 2),
        ("span, not recording", 0.06, "off", "b.ops", 1),
        ("whole process CPU a span, .ops", 2.6, "sustained", "b.ops", 45 * MILLION),
        ("whole process CPU a span, .json", 4.5, "sustained", "b.json", 4_500_000),
    ]:
        yield against_floor(label, limit, functools.partial(measure, build, mode, name, number))
    for millions, threads in [(5, 1), (500, 1), (500, 64)]:
        mib = measure(build, "memory", "b.ops", millions * MILLION, threads)["added_kib"] / 1024
        label = f"memory added, {millions} million spans, {threads} thread{'s' * (threads > 1)}"
        yield judged(label, f"{mib:.1f} MiB", mib, 32, "")


def script_rows(name: str, *arguments: object) -> Iterator[Row]:
    for line in output_of(sys.executable, HERE / name, *arguments).splitlines():
        yield Row(*line.split("\t"))


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    misses = 0
    for rows in (
        native_rows(build),
        script_rows("bench_tools.py", build),
        script_rows("bench_torch.py"),
        script_rows("bench_python.py"),
        script_rows("bench_python_jobs.py"),
        script_rows("bench_opencl.py", build),
        script_rows("bench_openmp.py", build),
        script_rows("bench_mpi.py", build),
        script_rows("bench_annotations.py", build),
        script_rows("bench_reader.py", build / "bin" / "opscope"),
        script_rows("bench_why.py", build),
        script_rows("bench_ranks.py", build / "bin" / "opscope"),
        script_rows("bench_cuda.py", build),
    ):
        for row in rows:
            verdict = "" if row.target == "-" else f"{row.target:<16}{row.verdict}"
            print(f"{row.label:<47}{row.figure:<32}{verdict}".rstrip(), flush=True)
            misses += row.verdict != "ok"
    print(f"\nTargets missed: {misses}")


if __name__ == "__main__":
    main()
