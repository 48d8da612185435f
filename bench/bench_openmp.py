"""What the OpenMP adapter adds to a task, a barrier and a region, on LLVM's runtime.

The constructs are empty and the team has two threads. The figures are wall time, so they include
any wait for the background thread.

usage: bench_openmp.py BUILD_FOLDER [REPEATS]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rows import report

ROUNDS = 5
REPEATS = 200_000

PROGRAM = r"""
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile char cells[64];

static void repeat(const char *what, int count)
{
    if (strcmp(what, "region") == 0) {
        for (int i = 0; i < count; i++) {
#pragma omp parallel num_threads(2)
            (void)cells[0];
        }
        return;
    }
#pragma omp parallel num_threads(2)
    if (strcmp(what, "barrier") == 0) {
        for (int i = 0; i < count; i++) {
#pragma omp barrier
        }
    } else if (omp_get_thread_num() == 0) {
        for (int i = 0, is_plain = strcmp(what, "task") == 0; i < count; i++) {
            if (is_plain) {
#pragma omp task
                (void)cells[0];
            } else {
#pragma omp task depend(in : cells[(i + 1) % 64]) depend(out : cells[i % 64])
                (void)cells[0];
            }
        }
    }
}

int main(int argc, char **argv)
{
    repeat(argv[1], 1);
    double start = omp_get_wtime();
    repeat(argv[1], atoi(argv[2]));
    printf("%f", (omp_get_wtime() - start) * 1e9 / atoi(argv[2]));
}
"""


def output_of(*command: str | Path, tool: str | Path = "") -> str:
    env = os.environ | {"OMP_TOOL_LIBRARIES": str(tool)}
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout


def one_round(prefix: Path, what: str, repeats: int) -> tuple[float, float, float]:
    command, opscope = ["./program", what, str(repeats)], prefix / "bin" / "opscope"
    adapter = prefix / "lib" / "libopscope_openmp.so"
    absent, off = output_of(*command), output_of(*command, tool=adapter)
    recording = output_of(opscope, "run", "--", *command, tool=adapter)
    stats = json.loads(output_of(opscope, "stats", "profile.ops", "--format", "json"))
    found = sum(row["count"] for row in stats["spans"] if row["name"].startswith(what.split()[0]))
    if found <= repeats or stats["dropped"]:
        raise SystemExit(f"{what}: spans were lost, so the figures would be wrong")
    return float(absent), float(off), float(recording)


def main() -> None:
    prefix, repeats = Path(sys.argv[1]).resolve(), int(sys.argv[2] if sys.argv[2:] else REPEATS)
    if not (prefix / "lib" / "libopscope_openmp.so").exists() or not shutil.which("clang"):
        report("OpenMP", "needs clang and libomp-dev")
        return
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("program.c").write_text(PROGRAM)
        output_of("clang", "-O2", "-g", "-fopenmp", "program.c", "-o", "program")
        for what in ("task", "task with depend", "barrier", "region"):
            rounds = [one_round(prefix, what, repeats) for _ in range(ROUNDS)]
            absent, off, recording = map(min, zip(*rounds, strict=True))
            for state, ns in (("not recording", off), ("recording", recording)):
                report(f"OpenMP {what}, {state}", f"{ns / absent:.2f}x, {ns - absent:+.0f} ns")


if __name__ == "__main__":
    main()
