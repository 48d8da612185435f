"""What the OpenCL layer adds to the launch of an empty kernel, on the machine's first platform.

usage: bench_opencl.py BUILD_FOLDER

The figures are processor time, of every thread.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from launch_costs import measure
from rows import report

SOURCE = Path(__file__).resolve().with_name("bench_opencl_launches.c")
ROUNDS = 7
LAUNCHES = 20_000


def main() -> None:
    prefix = Path(sys.argv[1]).resolve()
    layer = prefix / "lib" / "libopscope_opencl.so"
    if not layer.exists():
        report("OpenCL launch", "needs OpenCL's headers")
        return
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["POCL_CACHE_DIR"] = folder
        subprocess.run(["cc", "-O2", SOURCE, "-o", "launches", "-lOpenCL", "-ldl"], check=True)
        command, way_in = ["./launches", str(LAUNCHES)], {"OPENCL_LAYERS": str(layer)}
        measure("OpenCL launch", prefix, command, way_in, ("operator", LAUNCHES + 1), ROUNDS)


if __name__ == "__main__":
    main()
