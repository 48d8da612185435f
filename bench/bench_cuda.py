"""What the CUDA adapter itself adds to a launch, over the tests' fake CUPTI.

CUPTI's own cost, which needs a GPU to measure, is not in these figures. They are processor time,
of every thread. Prints rows as bench_python.py does.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import fake_cupti

ROUNDS = 5
LAUNCHES = 100_000


def report(label: str, figure: str) -> None:
    print(label, figure, "-", "ok", sep="\t", flush=True)


def output_of(command: list[str | Path], **variables: str) -> str:
    env = os.environ | fake_cupti.environment() | variables
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout


def one_round(prefix: Path, scenes: Path) -> tuple[float, float, float]:
    launches: list[str | Path] = [scenes, "timed", str(LAUNCHES)]
    adapter = str(prefix / "lib" / "libopscope_cuda.so")
    absent = output_of(launches)
    off = output_of(launches, CUDA_INJECTION64_PATH=adapter)
    recording = output_of(
        launches, CUDA_INJECTION64_PATH=adapter, OPSCOPE_AUTOSTART="1", OPSCOPE_FILENAME="cuda.ops"
    )
    stats = json.loads(output_of([prefix / "bin/opscope", "stats", "cuda.ops", "--format", "json"]))
    if [row["count"] for row in stats["spans"] if row["category"] == "kernel"] != [LAUNCHES]:
        raise SystemExit("kernels were lost, so the figures would be wrong")
    return float(absent), float(off), float(recording)


def main() -> None:
    prefix = Path(sys.argv[1]).resolve()
    if not (prefix / "lib" / "libopscope_cuda.so").exists() or not fake_cupti.triton_cuda():
        report("CUDA launch", "needs the CUPTI that comes with PyTorch")
        return
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        scenes = fake_cupti.build(prefix, Path(folder))
        rounds = [one_round(prefix, scenes) for _ in range(ROUNDS)]
    absent, off, recording = map(min, zip(*rounds, strict=True))
    report("CUDA launch on a fake CUPTI, no adapter", f"{absent:.0f} ns")
    report("CUDA launch on a fake CUPTI, not recording", f"{off:.0f} ns")
    report("CUDA launch on a fake CUPTI, recording", f"{recording:.0f} ns")


if __name__ == "__main__":
    main()
