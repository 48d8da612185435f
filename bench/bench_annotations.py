"""What a range costs when it comes in through ITT or NVTX, beside a span of our own.

usage: bench_annotations.py BUILD_DIR
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rows import report


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    hooks = {
        "INTEL_LIBITTNOTIFY64": str(build / "lib" / "libopscope_from_itt.so"),
        "NVTX_INJECTION64_PATH": str(build / "lib" / "libopscope_from_nvtx.so"),
    }
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "b.ops"
        program = build / "bench" / "bench_annotations"
        output = subprocess.check_output([program, trace], env=os.environ | hooks, text=True)
        rows = [line.split("\t") for line in output.splitlines()]
        if not rows:
            return
        stats = subprocess.check_output(
            [build / "bin" / "opscope", "stats", trace, "--format=json"]
        )
    found = sum(row["count"] for row in json.loads(stats)["spans"] if row["category"] != "own")
    if found != sum(int(count) for *_, count in rows):
        raise SystemExit("ranges were lost, so the figures would be wrong")
    for label, cost_ns, own_ns, _ in rows:
        figure = f"{float(cost_ns) / float(own_ns):.2f}x a span, {float(cost_ns):.1f} ns"
        report(label, figure)


if __name__ == "__main__":
    main()
