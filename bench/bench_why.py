"""How the cost of `opscope why` grows, from a million jobs to ten million.

usage: bench_why.py BUILD_DIR
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench_reader import measure
from rows import report

SMALL_JOBS = 1_000_000
ROUNDS = 3


def record(build: Path, folder: str, jobs: int) -> Path:
    path = Path(folder) / f"{jobs}.ops"
    subprocess.run([build / "bench" / "bench_why_jobs", str(jobs), path], check=True)
    return path


def cost(build: Path, path: Path) -> tuple[float, float]:
    """Seconds and peak MiB."""
    command = [str(build / "bin" / "opscope"), "why", str(path), "--format", "json"]
    seconds, mib, output = measure(command)
    answer = json.loads(output)
    if answer["jobs"] != int(path.stem) or answer["partial"]:
        raise SystemExit("jobs were lost, so the figures would be wrong")
    [wait] = answer["waits"]
    names = [cause["name"] for cause in wait["causes"]]
    if "decoy" in names or "kernel0" not in names:
        raise SystemExit(f"the answer is wrong: {names}")
    return seconds, mib


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        few, many = (record(build, folder, jobs) for jobs in (SMALL_JOBS, 10 * SMALL_JOBS))
        for _ in range(ROUNDS):  # a shared host's speed wanders, so each has its own baseline
            (before, small_mib), (large, large_mib) = cost(build, few), cost(build, many)
            small = (before + cost(build, few)[0]) / 2
            rounds.append((large / small, small, large))
    growth, small, large = sorted(rounds)[ROUNDS // 2]
    report("why on 1 million jobs", f"{small:.2f} s, {small_mib:.0f} MiB")
    report("why on 10 million jobs", f"{large:.2f} s, {large_mib:.0f} MiB")
    report("why on 10 million, against 1", f"{growth:.1f}x", "<= 12x", growth <= 12)


if __name__ == "__main__":
    main()
