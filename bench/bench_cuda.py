"""What the CUDA adapter itself adds to a launch, over the tests' fake CUPTI.

usage: bench_cuda.py BUILD_FOLDER

CUPTI's own cost, which needs a GPU to measure, is not in these figures. They are processor time,
of every thread.
"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from launch_costs import measure
from rows import report
from support import fake_cupti

LABEL = "CUDA launch on a fake CUPTI"
ROUNDS = 5
LAUNCHES = 100_000


def main() -> None:
    prefix = Path(sys.argv[1]).resolve()
    adapter = prefix / "lib" / "libopscope_cuda.so"
    if not adapter.exists() or not fake_cupti.triton_cuda():
        report(LABEL, "needs the CUPTI that comes with PyTorch")
        return
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(fake_cupti.environment())
        command = [fake_cupti.build(prefix, Path(folder)), "timed", str(LAUNCHES)]
        way_in = {"CUDA_INJECTION64_PATH": str(adapter)}
        measure(LABEL, prefix, command, way_in, ("kernel", LAUNCHES), ROUNDS)


if __name__ == "__main__":
    main()
