"""How the cost of `opscope ranks` and `opscope stats` grows, from 128 rank files to 1,024.

usage: bench_ranks.py BUILD_FOLDER [STEPS]
Every command runs with at most 256 open files and 1 GiB of addresses.
"""

import json
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench_reader import measure
from rows import report

SMALL, LARGE = 128, 1024
LIMITS = ["prlimit", "--nofile=256", f"--as={1 << 30}"]
MOST_GROWTH = 1.25 * LARGE / SMALL
ROUNDS = 5
OPERATORS, OPERATOR_US, TRANSFER_US = 20, 100, 200
STRAGGLER, SLOW_OPERATOR, EXTRA_US = 77, 7, 3000
VARIANTS = 16  # ranks that differ in their timings; making each anew would take a minute
SPAN = '{{"ph":"X","pid":1,"tid":1,"cat":"{}","name":"{}","ts":{},"dur":{},"args":{{{}}}}}'


def timeline(variant: int, steps: int, extra_us: int) -> str:
    """Each step's all-reduce ends when the straggler has come, and the transfer is over."""
    chance = random.Random(variant)
    step_us = OPERATORS * OPERATOR_US + EXTRA_US + TRANSFER_US
    spans = []
    for step in range(steps):
        now = start = 10**9 + step * step_us
        for operator in range(OPERATORS):
            length = OPERATOR_US - chance.randrange(10) + extra_us * (operator == SLOW_OPERATOR)
            spans.append(SPAN.format("operator", f"op{operator}", now, length, ""))
            now += length
        args = f'"collective":"all_reduce","group":"world","sequence":{step},"bytes":4096'
        spans.append(SPAN.format("collective", "all_reduce", now, start + step_us - now, args))
        spans.append(SPAN.format("loop,frame", "step", start, step_us, f'"frame":{step}'))
    return ",".join(spans)


def write_job(opscope: str, folder: Path, size: int, steps: int) -> None:
    """As folder/json/ and folder/ops/."""
    usual = [timeline(variant, steps, 0) for variant in range(VARIANTS)]
    for kind in ("json", "ops"):
        (folder / kind).mkdir(parents=True)

    def write_rank(rank: int) -> None:
        facts = {"name": "train", "host": f"node{rank // 8}", "rank": rank, "world_size": size}
        process = json.dumps({"ph": "M", "name": "process_name", "pid": 1, "args": facts})
        spans = timeline(0, steps, EXTRA_US) if rank == STRAGGLER else usual[rank % VARIANTS]
        path = folder / "json" / f"rank{rank}.json"
        path.write_text(f'{{"traceEvents":[{process},{spans}]}}')
        convert = [opscope, "convert", str(path), "-o", f"{folder}/ops/rank{rank}.ops"]
        subprocess.run(convert, check=True, capture_output=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_rank, range(size)))


def is_right(answer: dict[str, Any], size: int, steps: int) -> bool:
    if "spans" in answer:
        return bool(sum(row["count"] for row in answer["spans"]) == size * steps * (OPERATORS + 2))
    cause = answer["ranks"][STRAGGLER]["causes"][0]["name"]
    return (answer["stragglers"], cause) == ([STRAGGLER], f"op{SLOW_OPERATOR}")


def cost(command: list[str], size: int, steps: int) -> tuple[float, float]:
    """Seconds and peak MiB."""
    runs = sorted(measure([*LIMITS, *command, "--format", "json"]) for _ in range(ROUNDS))
    seconds, mib, output = runs[ROUNDS // 2]
    answer = json.loads(output)
    if not answer["complete"] or not is_right(answer, size, steps):
        raise SystemExit(f"the answer is wrong: {' '.join(command)}")
    return seconds, mib


def main() -> None:
    opscope = f"{sys.argv[1]}/bin/opscope"
    steps = int(sys.argv[2]) if len(sys.argv) > 2 else 100
    with tempfile.TemporaryDirectory() as folder:
        for size in (SMALL, LARGE):
            write_job(opscope, Path(folder) / str(size), size, steps)
        for words, kind in [
            ("ranks", "ops"),
            ("stats", "ops"),
            ("stats --by rank", "ops"),
            ("ranks", "json"),
            ("stats", "json"),
        ]:
            (small, _), (large, mib) = (
                cost([opscope, *words.split(), f"{folder}/{size}/{kind}"], size, steps)
                for size in (SMALL, LARGE)
            )
            report(
                f"{words}, 1,024 .{kind} files against 128",
                f"{large / small:.1f}x, {large:.2f} s, {mib:.0f} MiB",
                f"<= {MOST_GROWTH:g}x",
                large / small <= MOST_GROWTH,
            )
        reduced = f"{folder}/job.ops"
        reduce = [*LIMITS, opscope, "reduce", f"{folder}/{LARGE}/ops", "-o", reduced]
        subprocess.run(reduce, check=True, capture_output=True)
        seconds, mib = cost([opscope, "ranks", reduced], LARGE, steps)
        report("ranks, the 1,024 reduced", f"{seconds:.2f} s, {mib:.0f} MiB")


if __name__ == "__main__":
    main()
