"""Short, seeded libFuzzer runs of the readers in tests/fuzz/, under ASan and UBSan.

For a longer run from a new seed, set OPSCOPE_FUZZ_SECONDS. A failure names the input that caused
it; give that file to the target, in the same folder, to see it again.
"""

import gzip
import json
import os
import re
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ops_builder, ops_reader, paths, processes
from support.ops_samples import record  # noqa: F401 - a fixture
from support.rank_simulation import START, Job

pytestmark = pytest.mark.skipif(not shutil.which("clang"), reason="needs clang, with libFuzzer")

SOURCES = paths.ROOT / "src"
TARGETS = paths.ROOT / "tests" / "fuzz"
SEEDS = TARGETS / "seeds"  # of programs/ops_workload.c. New times would make each run another
SANITIZERS = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
AS_IT_IS, REPAIRED, ONE_PAYLOAD, ONE_PAYLOAD_UNWRITTEN = b"\0", b"\1", b"\2", b"\3"


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    """The folder that holds them."""
    folder = tmp_path_factory.mktemp("targets")
    shared = [TARGETS / "harness.c"]
    shared += [p for p in SOURCES.rglob("*.c") if p.parent.name not in ("cli", "host")]
    mains = sorted(TARGETS.glob("fuzz_*.c"))
    flags = ["-std=gnu11", "-O1", "-gline-tables-only", "-D_GNU_SOURCE", *SANITIZERS]
    flags += ["-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"]
    flags += ["-Wall", "-Wextra", "-Wshadow", "-Werror", f"-I{SOURCES}", f"-I{paths.ROOT}/include"]

    def object_of(source):
        return f"{source.parent.name}-{source.stem}.o"

    def compile_one(source):
        processes.run(["clang", *flags, "-c", source, "-o", object_of(source)], cwd=folder)

    def link(main):
        objects = map(object_of, [main, *shared])
        processes.run(["clang", *SANITIZERS, *objects, "-lm", "-o", main.stem], cwd=folder)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(compile_one, shared + mains))
        list(pool.map(link, mains))
    return folder


@pytest.fixture
def fuzz(targets, run, tmp_path):
    """fuzz(target, seeds, runs, reaches): the run must enter the functions in `reaches`."""

    def run_target(target, seeds, runs, reaches, *extra):
        corpus = tmp_path / "corpus"
        corpus.mkdir()
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_bytes(seed)
        seconds = int(os.environ.get("OPSCOPE_FUZZ_SECONDS", 0))
        seeded = ["-seed=1", f"-runs={runs}", "-reload=0", "-use_cmp=0"]  # which sees addresses
        length = [f"-max_total_time={seconds}"] if seconds else seeded
        options = [*length, "-timeout=60", "-entropic=0", "-print_coverage=1", "-print_funcs=0"]
        result = run(
            [targets / target, *options, *extra, f"-artifact_prefix={tmp_path}/", corpus],
            env={"TMPDIR": tmp_path, "UBSAN_OPTIONS": "print_stacktrace=1"},
            timeout=seconds + processes.TIMEOUT_SECONDS,
        )
        covered = re.findall(r"^COVERED_FUNC: .* edges: \S+ (\w+)", result.stderr, re.M)
        assert set(reaches) <= set(covered)

    return run_target


def test_ops_reader(fuzz):
    data = (SEEDS / "recorded.ops").read_bytes()
    blocks = ops_reader.Trace(data).blocks
    events = [block for block in blocks if block.type == ops_reader.BlockType.EVENTS]
    rare = ops_builder.every_rare_record()
    seeds = [AS_IT_IS + data, REPAIRED + data, REPAIRED + rare]
    seeds += [REPAIRED + ops_builder.uncompressed(some) for some in (blocks, events, blocks[-1:])]
    payloads = [block.payload for block in events]
    # Small times, so that changing one byte makes them disagree.
    opened = [ops_builder.open_span(2, 0, 10, 30), ops_builder.open_span(1, 1, 20, 25)]
    ends = ops_builder.run(50, ops_builder.end(1), ops_builder.end(1))
    names = [ops_builder.name(name) for name in "ab"]
    payloads += [b"".join([ops_builder.track(), *names, *opened, ends])]
    seeds += [form + data for form in (ONE_PAYLOAD, ONE_PAYLOAD_UNWRITTEN) for data in payloads]
    fuzz("fuzz_ops", seeds, 3000, ["stream_end_detached", "stream_abandon", "stats_decode"])


FOREIGN_SEEDS = [
    rb"""[{"ph":"B","name":"a\u00e9","pid":1,"tid":"t\n","ts":1,"args":{"k\t":[1,{}],"n":NaN}},
    {"ph":"X","name":"\ud83d\ude00","cat":"c","pid":1,"tid":"t\n","ts":1.5,"dur":2e1},
    {"ph":"E","pid":1,"tid":"t\n","ts":3,"args":{"k":null}},{"ph":"B","name":"c","ts":"-4"},
    {"ph":"C","name":"n","pid":2,"ts":5,"args":{"x":1,"y":-2.5}},{"ph":"b","ts":6},""",
    rb"""{"ph":"b","id":1,"name":"a","ts":1}{"ph":"b","id":1,"ts":2,"args":{"device":"d"}}
    {"ph":"e","id":1,"name":"a","ts":3}{"ph":"b","id2":{"local":"0x1"},"scope":"s","ts":2}
    {"ph":"e","id2":{"local":"0x1"},"scope":"s","ts":4611686018427387}{"ph":"s","id":"0x2","ts":1}
    {"ph":"f","id":2,"ts":2}{"ph":"X","ts":3,"dur":1,"bind_id":1,"flow_in":true}""",
    rb"""[{"ph":"X","ts":1,"dur":1},{"ph":"X","args":{"a":"6""}},{"ph":"X","ts":2,"dur":1},
    log {"ph":"X","ts":oops},{"ph":"i","ts":3,"s":"g"}]""",
    rb"""{"meta":["\"",{"a":1}],"s":"\\","distributedInfo":{"rank":1,"world_size":2},
    "traceEvents":[{"ph":"X","cat":"user_annotation","name":"ProfilerStep#1","ts":0,"dur":9},
    {"ph":"X","cat":"cpu_op","ts":1,"dur":5,"args":{"Input Dims":[[1,2]],"Input type":["in\t"]}},
    {"ph":"X","cat":"kernel","pid":1,"ts":2,"dur":1,"args":{"device":1}},{"ph":"i","ts":2,
    "name":"[memory]","args":{"Addr":8,"Bytes":4,"Total Allocated":4,"Device Type":0}}],
    "baseTimeNanoseconds":4611686018427380000,"host_name":"h"}""",
    rb"""[{"ph":"M","name":"process_name","pid":0,"args":{"name":"cpu pinned/"}},
    {"ph":"B","cat":"operator","name":"a","tid":18446744073709551615,"ts":1},
    {"ph":"E","cat":"operator","name":"a","tid":18446744073709551615,"ts":2},
    {"ph":"b","cat":"operator","id":1,"ts":1},{"ph":"n","ts":1,"pid":5},
    {"ph":"(","cat":"d,frame","pid":9,"ts":0},{"ph":")","cat":"d,frame","pid":9,"ts":5}]""",
]


def json_dictionary():
    """Punctuation, edge values, and every short string that the reader's source mentions."""
    words = ["},{", '"ph":"', "\\u", "\\ud800", "null", "true", "e-9", "9223372036854775807"]
    words += ["4611686018427387.903", "-4611686018427387.903", *(f'"{c}"' for c in "XBEbeCinstfM")]
    for source in sorted((SOURCES / "format" / "chrome").glob("*.c")):
        words += re.findall(r'"[\w :/\[\]]{2,20}"', source.read_text())
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in dict.fromkeys(words))
    return "".join(f'"{word}"\n' for word in escaped)


def small_job():
    job = Job(3, ranks_a_host=2)
    job.work("a", 9, [1])
    job.halo()
    job.collective("broadcast", root=0)
    job.stop(2, inside="b")
    job.hang("barrier", 9)
    events = [
        event | {"pid": rank.number + 1}
        for rank in job.ranks
        for event in job.events(rank, lambda _, time: time - START)
    ]
    return json.dumps(events, separators=(",", ":")).encode()


def test_chrome_reader(fuzz, tmp_path):
    (tmp_path / "words").write_text(json_dictionary())
    seeds = [(SEEDS / "recorded.json").read_bytes(), *FOREIGN_SEEDS, small_job()]
    seeds += [gzip.compress(FOREIGN_SEEDS[0], mtime=0), FOREIGN_SEEDS[0].decode().encode("utf-16")]
    reaches = ["stream_end_slow", "ops_decode_block", "gzip_read", "read_utf16", "mxnet_move"]
    reaches += ["chrome_lanes_choose", "pytorch_put_shapes", "skip_malformed_event"]
    reaches += ["find_absences", "doings_await"]
    fuzz("fuzz_chrome", seeds, 6000, reaches, "-dict=words")


def patch(offset, data):
    return struct.pack("<IH", offset, len(data)) + data


def as_patches(journal):
    """The runs of a sparse file that are not zeros."""
    patches = b""
    with journal.open("rb", buffering=0) as file:
        size, hole = journal.stat().st_size, 0
        while hole < size:
            try:
                start = file.seek(hole, os.SEEK_DATA)
            except OSError:  # no data is left
                break
            hole = file.seek(start, os.SEEK_HOLE)
            data = os.pread(file.fileno(), hole - start, start)
            for found in re.finditer(rb"[^\0](?:\0{0,31}[^\0]){0,2000}", data):
                patches += patch(start + found.start(), found[0])
    return patches


def test_journal_reader(fuzz, record, tmp_path):  # noqa: F811
    seeds = []
    for name, settings in [("a.ops", {}), ("b.json", {}), ("c.ops", {"keep_last": "1MB"})]:
        trace = record(name, rounds=2, killed=True, buffer_size="256KiB", **settings)
        (journal,) = (tmp_path / "journals").iterdir()
        written = max(tmp_path.glob(f"{name}.parts/*.ops"), default=trace).read_bytes()
        seeds += [patch(0, file) + as_patches(journal) for file in (written, b"")]
        journal.unlink()
    fuzz("fuzz_journal", seeds, 1000, ["stream_restore_open_span", "replay_run", "trace_gather"])
