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
SMALL_ROUNDS = 3


def cost(build: Path, jobs: int, rounds: int) -> tuple[float, float]:
    """Seconds and peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/jobs.ops"
        subprocess.run([build / "bench" / "bench_why_jobs", str(jobs), path], check=True)
        command = [str(build / "bin" / "opscope"), "why", path, "--format", "json"]
        seconds, mib, output = sorted(measure(command) for _ in range(rounds))[rounds // 2]
    answer = json.loads(output)
    if answer["jobs"] != jobs or answer["partial"]:
        raise SystemExit("jobs were lost, so the figures would be wrong")
    [wait] = answer["waits"]
    names = [cause["name"] for cause in wait["causes"]]
    if "decoy" in names or "kernel0" not in names:
        raise SystemExit(f"the answer is wrong: {names}")
    return seconds, mib


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    small, small_mib = cost(build, SMALL_JOBS, SMALL_ROUNDS)
    large, large_mib = cost(build, 10 * SMALL_JOBS, 1)
    growth = large / small
    report("why on 1 million jobs", f"{small:.2f} s, {small_mib:.0f} MiB")
    report("why on 10 million jobs", f"{large:.2f} s, {large_mib:.0f} MiB")
    report("why on 10 million, against 1", f"{growth:.1f}x", "<= 12x", growth <= 12)


if __name__ == "__main__":
    main()
