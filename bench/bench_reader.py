"""How fast `opscope stats` reads PyTorch's JSON, with Python's json measured in the same run.

usage: bench_reader.py BUILD_FOLDER
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rows import report

SMALL_BYTES = 300_000_000
ROUNDS = 3
STEP = "@@@@@@"  # stands for a step's number, at the front of every time and id

OPERATOR = """  {{
    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {pid}, "tid": {tid},
    "ts": {step}{start:010.3f}, "dur": {duration:.3f},
    "args": {{
      "External id": {step}{number},{rest}
    }}
  }},
"""
FLOW = """  {{
    "ph": "{phase}", "id": {step}{number}, "pid": {pid}, "tid": {tid}, "ts": {step}{start:010.3f},
    "cat": "ac2g", "name": "ac2g"{rest}
  }},
"""
KERNEL_ARGS = (
    '"queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": 1, '
    '"registers per thread": 32, "grid": [128, 1, 1], "block": [256, 1, 1]'
)


def call(rng: random.Random, tid: int, start: float, length: float, depth: int) -> Iterator[str]:
    """An operator after those that it calls, and a kernel for some of the innermost."""
    common = {"step": STEP, "number": rng.randrange(1000, 10000), "start": start}
    children = rng.randrange(3) if depth < 4 else 0
    for child in range(children):
        part = length / children
        yield from call(rng, tid, start + part * (child + 0.1), part * 0.8, depth + 1)
    if not children and rng.random() < 0.2:
        kernel = f"void at::native::vectorized_elementwise_kernel<4, Functor{rng.randrange(60)}>()"
        on_gpu = {**common, "pid": 0, "tid": 7, "start": start + 50}
        yield FLOW.format(**common, phase="s", pid=4242, tid=tid, rest="")
        yield FLOW.format(**on_gpu, phase="f", rest=', "bp": "e"')
        yield OPERATOR.format(
            **on_gpu, category="kernel", name=kernel, duration=length / 4, rest=KERNEL_ARGS
        )
    yield OPERATOR.format(
        **common,
        category="cpu_op",
        name=f"aten::operator_{rng.randrange(200)}",
        pid=4242,
        tid=tid,
        duration=length,
        rest=f'"Record function id": 0, "Ev Idx": {rng.randrange(10**6)}',
    )


def write_trace(path: Path, size: int) -> int:
    """Steps are in random order, and threads take turns within each. Returns how many spans."""
    rng = random.Random(0)
    calls = ["".join(call(rng, 4242 + n % 2, n * 900.0, 850, 0)) for n in range(1000)]
    rng.shuffle(calls)
    step = "".join(calls).encode()
    numbers = list(range(420_000, 420_000 + size // len(step) + 1))
    rng.shuffle(numbers)
    with path.open("wb") as file:
        file.write(b'{\n  "schemaVersion": 1,\n  "traceEvents": [\n')
        for number in numbers:
            file.write(step.replace(STEP.encode(), b"%d" % number))
        file.write(b'  {"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "ts": 0}\n]}')
    return len(numbers) * step.count(b'"ph": "X"')


def measure(command: list[str]) -> tuple[float, float, bytes]:
    """Seconds, peak MiB and output. GNU time starts it, or the peak would be this process's."""
    with tempfile.NamedTemporaryFile() as peak:
        started = time.perf_counter()
        timed = ["/usr/bin/time", "--format=%M", f"--output={peak.name}", *command]
        output = subprocess.run(timed, check=True, stdout=subprocess.PIPE).stdout
        return time.perf_counter() - started, int(peak.read()) / 1024, output


def stats(opscope: str, path: Path, spans: int) -> tuple[float, float]:
    seconds, mib, output = measure([opscope, "stats", str(path), "--format", "json"])
    result = json.loads(output)
    rows = result["spans"]
    if sum(row["count"] for row in rows) != spans or not result["complete"]:
        raise SystemExit("spans were lost, so the figures would be wrong")
    if all(row["self_ns"] == row["total_ns"] for row in rows):
        raise SystemExit("no self times were worked out")
    return seconds, mib


def main() -> None:
    opscope = f"{sys.argv[1]}/bin/opscope"
    load = [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        spans = write_trace(path, SMALL_BYTES)
        os.sync()
        theirs, their_mib, _ = min(measure([*load, str(path)]) for _ in range(ROUNDS))
        small, small_mib = min(stats(opscope, path, spans) for _ in range(ROUNDS))
        spans = write_trace(path, 10 * SMALL_BYTES)
        os.sync()
        large, large_mib = min(stats(opscope, path, spans) for _ in range(ROUNDS))
    speed, growth = theirs / small, large / small
    report("Python's json on 300 MB", f"{theirs:.2f} s, {their_mib:.0f} MiB")
    report("stats on 300 MB, against it", f"{speed:.1f}x, {small:.2f} s", ">= 10x", speed >= 10)
    report("stats on 300 MB, memory", f"{small_mib:.1f} MiB", "<= 128", small_mib <= 128)
    report("stats on 3 GB, time", f"{growth:.1f}x, {large:.2f} s", "<= 13x", growth <= 13)
    # The kernel counts resident pages in batches, so one program's peak varies by some of them.
    is_flat = large_mib <= small_mib + 0.5
    report("stats on 3 GB, memory", f"{large_mib:.1f} MiB", "no higher", is_flat)


if __name__ == "__main__":
    main()
