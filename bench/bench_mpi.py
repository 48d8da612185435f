"""What the MPI adapter adds to a collective, to messages and to a poll, under Open MPI.

Two ranks exchange one integer through shared memory, which is as fast as MPI gets. The figures are
wall time, so they include any wait for the background threads.

usage: bench_mpi.py BUILD_FOLDER [REPEATS]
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
RANKS = 2

# Unbound, so that a rank's background thread need not share its core.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", str(RANKS)]
MPIRUN += ["--mca", "btl", "self,vader", "--mca", "pml", "ob1"]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo", "--mca", "plm", "isolated"]

# For each case, the spans that one repeat makes on a rank.
CASES = {
    "Allreduce": ["MPI_Allreduce"],
    "Send, Recv": ["MPI_Send", "MPI_Recv"],
    "Irecv, Isend, Waitall": ["MPI_Irecv", "MPI_Isend", "MPI_Waitall"],
    "Test": [],
}

PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void repeat(char what, int count, int other)
{
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request requests[2];
    int out = 1, in, flag;
    if (what == 'T')
        MPI_Irecv(&in, 1, MPI_INT, other, 1, world, requests);
    for (int i = 0; i < count; i++) {
        if (what == 'A') {
            MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, world);
        } else if (what == 'S') {
            if (other)
                MPI_Send(&out, 1, MPI_INT, other, 0, world);
            MPI_Recv(&in, 1, MPI_INT, other, 0, world, MPI_STATUS_IGNORE);
            if (!other)
                MPI_Send(&out, 1, MPI_INT, other, 0, world);
        } else if (what == 'I') {
            MPI_Irecv(&in, 1, MPI_INT, other, 0, world, &requests[0]);
            MPI_Isend(&out, 1, MPI_INT, other, 0, world, &requests[1]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        } else {
            MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
        }
    }
    if (what == 'T') {
        MPI_Cancel(requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    int rank, count = atoi(argv[2]);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    repeat(argv[1][0], 1, !rank);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    repeat(argv[1][0], count, !rank);
    if (rank == 0)
        printf("%f", (MPI_Wtime() - start) * 1e9 / count);
    return MPI_Finalize();
}
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def one_round(prefix: Path, what: str, repeats: int) -> tuple[float, float, float]:
    command, opscope = ["./program", what, str(repeats)], prefix / "bin" / "opscope"
    absent = output_of(*MPIRUN, *command)
    off = output_of(*MPIRUN, "env", f"LD_PRELOAD={prefix}/lib/libopscope_mpi.so", *command)
    recording = output_of(*MPIRUN, opscope, "run", "--", *command)
    stats = json.loads(output_of(opscope, "stats", "profile.ops", "--format", "json"))
    found = {row["name"]: row["count"] for row in stats["spans"]}
    expected = {"MPI_Barrier": RANKS} | dict.fromkeys(CASES[what], RANKS * (repeats + 1))
    if not expected.items() <= found.items() or stats["dropped"]:
        raise SystemExit(f"{what}: spans were lost, so the figures would be wrong")
    return float(absent), float(off), float(recording)


def main() -> None:
    prefix, repeats = Path(sys.argv[1]).resolve(), int(sys.argv[2] if sys.argv[2:] else REPEATS)
    if not (prefix / "lib" / "libopscope_mpi.so").exists() or not shutil.which("mpirun"):
        report("MPI", "needs libopenmpi-dev")
        return
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("program.c").write_text(PROGRAM)
        output_of("mpicc", "-O2", "program.c", "-o", "program")
        for what in CASES:
            rounds = [one_round(prefix, what, repeats) for _ in range(ROUNDS)]
            absent, off, recording = map(min, zip(*rounds, strict=True))
            for state, ns in (("not recording", off), ("recording", recording)):
                report(f"MPI {what}, {state}", f"{ns / absent:.2f}x, {ns - absent:+.0f} ns")


if __name__ == "__main__":
    main()
