"""What a span from C costs, through the installed library, beside Tracy's and LTTng's.

usage: bench_spans.py BUILD_FOLDER
"""

import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from rows import output_of, report

HERE = Path(__file__).resolve().parent
MILLION = 1_000_000
OWN_PROCESSES = 7
PEER_PROCESSES = 3
NAMESPACES = ["--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child"]

Result = dict[str, float]


def compile_with(tracer: str, folder: Path, *flags: object) -> Path:
    program = folder / f"spans_{tracer}"
    options = ["-O3", "-D_GNU_SOURCE", "-pthread", f"-I{HERE}", f"-I{HERE.parent}/src"]
    chosen = f'-DTRACER="tracers/with_{tracer}.h"'
    output_of("cc", *options, chosen, HERE / "bench_spans.c", "-o", program, *flags)
    return program


def measure_own(program: Path, opscope: Path, mode: str, name: str, *numbers: int) -> Result:
    """Checks that the trace holds every span that was made."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / name
        result: Result = json.loads(output_of(program, mode, trace, *numbers))
        if mode == "off":
            return result
        stats = json.loads(output_of(opscope, "stats", trace, "--format", "json"))
    found = sum(row["count"] for row in stats["spans"] if row["category"] == "operator")
    if found != result["spans"] or stats["dropped"] or not stats["complete"]:
        raise SystemExit(f"{mode}: the trace has {found} of {result['spans']} spans")
    return result


def measure_peer(tracer: str, program: Path, mode: str, number: int) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        session = [sys.executable, HERE / "peer_session.py", tracer, program, mode, folder, number]
        result: Result = json.loads(output_of("unshare", *NAMESPACES, "--mount-proc", *session))
    return result


def against_floor(label: str, run: Callable[[], Result], limit: float | None = None) -> None:
    """The median of several processes, with their range: a busy neighbour slows one for seconds."""
    results = [run() for _ in range(OWN_PROCESSES if limit else PEER_PROCESSES)]
    costs = sorted((each["span_ns"] / each["floor_ns"], each["span_ns"]) for each in results)
    ratio, span_ns = costs[len(costs) // 2]
    figure = f"{ratio:.2f}x ({costs[0][0]:.2f}-{costs[-1][0]:.2f}), {span_ns:.1f} ns"
    report(label, figure, f"<= {limit}x floor" if limit else "-", not limit or ratio <= limit)


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    opscope = build / "installed/bin/opscope"
    tracy = Path(os.environ["OPSCOPE_DEV_DIR"]) / "tracy"
    flags = output_of(opscope, "doctor", "--cflags", "--libs").split()
    own = functools.partial(measure_own, compile_with("opscope", build / "bench", *flags), opscope)
    flags = [f"-I{tracy}/include/tracy", f"-L{tracy}/lib", f"-Wl,-rpath,{tracy}/lib"]
    flags += ["-flto", "-fno-strict-aliasing", "-xc++", str(HERE / "tracers/tracy_zones.hpp")]
    peers = {
        "Tracy": compile_with("tracy", build / "bench", *flags, "-lTracyClient", "-lstdc++"),
        "LTTng": compile_with("lttng", build / "bench", "-llttng-ust", "-ldl"),
    }

    for label, limit, mode, number, peers_number in [
        ("span, 1 thread", 1.15, "burst", 1, 1),
        ("span, 2 threads", 1.15, "burst", 2, 2),
        ("span, not recording", 0.06, "off", 1, 1),
        ("whole process CPU a span, .ops", 2.6, "sustained", 45 * MILLION, 9 * MILLION),
    ]:
        against_floor(label, functools.partial(own, mode, "b.ops", number), limit)
        for name, program in peers.items():
            run = functools.partial(measure_peer, name.lower(), program, mode, peers_number)
            against_floor(f"{label.removesuffix(', .ops')}, {name}", run)
    run = functools.partial(own, "sustained", "b.json", 4_500_000)
    against_floor("whole process CPU a span, .json", run, 4.5)

    for millions, threads in [(5, 1), (500, 1), (500, 64)]:
        mib = own("memory", "b.ops", millions * MILLION, threads)["added_kib"] / 1024
        label = f"memory added, {millions} million spans, {threads} thread{'s' * (threads > 1)}"
        report(label, f"{mib:.1f} MiB", "<= 32", mib <= 32)
    for name, program in peers.items():
        mib = measure_peer(name.lower(), program, "memory", 5 * MILLION)["added_kib"] / 1024
        report(f"memory added, 5 million spans, {name}", f"{mib:.1f} MiB")


if __name__ == "__main__":
    main()
