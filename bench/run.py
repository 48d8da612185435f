"""Measures what recording and reading cost. Each figure is a ratio within this run, or a size.

usage: run.py BUILD_FOLDER [NAME...]

A name picks bench_NAME.py, which is given the build folder. A whole run also draws costs.png there.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import plot
from rows import Row

HERE = Path(__file__).resolve().parent

# Those with the targets of the recorder come first.
FIRST = ["spans", "torch", "python", "reader"]


def rows_of(name: str, build: Path) -> Iterator[Row]:
    command = [sys.executable, HERE / f"bench_{name}.py", build]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as benchmark:
        for line in benchmark.stdout or []:
            yield Row(*line.rstrip("\n").split("\t"))
    if benchmark.returncode:
        raise SystemExit(f"bench_{name}.py failed")


def main() -> None:
    build, chosen = Path(sys.argv[1]).resolve(), sys.argv[2:]
    every = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    rows = []
    for name in chosen or dict.fromkeys(FIRST + every):
        for row in rows_of(name, build):
            verdict = "" if row.target == "-" else f"{row.target:<16}{row.verdict}"
            print(f"{row.label:<51}{row.figure:<34}{verdict}".rstrip(), flush=True)
            rows.append(row)
    print(f"\nTargets missed: {sum(row.verdict != 'ok' for row in rows)}")
    if not chosen:
        plot.draw(rows, build / "costs.png")


if __name__ == "__main__":
    main()
