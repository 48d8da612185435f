"""What the bridges to VTune and Nsight cost a span: with no tool attached, and with one.

usage: bench_tools.py BUILD_DIR
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rows import report

ROUNDS = 7


def cost(build: Path, mode: str, folder: str, **environment: object) -> float:
    """As a multiple of the floor."""
    output = subprocess.run(
        [build / "bench" / "bench_spans", mode, f"{folder}/b.ops"],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        check=True,
        stdout=subprocess.PIPE,
    ).stdout
    result: dict[str, float] = json.loads(output)
    return result["span_ns"] / result["floor_ns"]


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    if not all((build / "lib" / f"libopscope_to_{api}.so").exists() for api in ("itt", "nvtx")):
        raise SystemExit("a bridge was not built: run `scripts/setup tools`")
    with tempfile.TemporaryDirectory() as folder:
        # As under `opscope run`, where the variables are set and name no tool.
        ours = {
            "INTEL_LIBITTNOTIFY64": build / "lib" / "libopscope_from_itt.so",
            "NVTX_INJECTION64_PATH": build / "lib" / "libopscope_from_nvtx.so",
        }
        for label, mode, limit in [
            ("span, no tool attached", "burst", 1.15),
            ("span, not recording, no tool attached", "off", 0.06),
        ]:
            ratio = statistics.median(cost(build, mode, folder, **ours) for _ in range(ROUNDS))
            report(label, f"{ratio:.2f}x", f"<= {limit}x floor", ratio <= limit)

        # NVTX finds no tool in this library, and makes each of its calls do nothing.
        attached = cost(build, "off", folder, NVTX_INJECTION64_PATH="libm.so.6")
        report("span for Nsight, less the tool's own time", f"{attached:.1f}x floor")


if __name__ == "__main__":
    main()
