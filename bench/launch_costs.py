"""What the benchmarks of the OpenCL and CUDA adapters share."""

import json
from collections.abc import Sequence
from pathlib import Path

from rows import output_of, report


def count_of(prefix: Path, trace: str, category: str) -> int:
    stats = json.loads(output_of(prefix / "bin" / "opscope", "stats", trace, "--format", "json"))
    return sum(row["count"] for row in stats["spans"] if row["category"] == category)


def one_round(command: Sequence[str | Path], **way_in: str) -> tuple[float, float, float]:
    """What `command` prints with no adapter, with an idle one, and recording into launches.ops."""
    return (
        float(output_of(*command)),
        float(output_of(*command, **way_in)),
        float(
            output_of(*command, **way_in, OPSCOPE_AUTOSTART="1", OPSCOPE_FILENAME="launches.ops")
        ),
    )


def measure(
    label: str,
    prefix: Path,
    command: Sequence[str | Path],
    way_in: dict[str, str],
    expected: tuple[str, int],
    rounds: int,
) -> None:
    """`expected` is the category of the kernels, and how many each trace must hold."""
    results = []
    for _ in range(rounds):
        results.append(one_round(command, **way_in))
        if count_of(prefix, "launches.ops", expected[0]) != expected[1]:
            raise SystemExit("kernels were lost, so the figures would be wrong")
    absent, off, recording = map(min, zip(*results, strict=True))
    report(f"{label}, no adapter", f"{absent:.0f} ns")
    for state, cost in ("not recording", off), ("recording", recording):
        report(f"{label}, {state}", f"{cost - absent:+.0f} ns")
