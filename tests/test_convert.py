"""`opscope convert`: the statistics stay the same, and no file is harmed."""

import json
import os
import re
import resource
import signal
import zlib

import pytest

from support import chrome, ops_reader
from support import ops_builder as build
from support.foreign import naming, reader, span  # noqa: F401 - a fixture
from support.ops_samples import record, stats  # noqa: F401 - fixtures

# ruff: noqa: F811 - a test names the fixtures that it uses

OUTPUTS = ["out.json", "out.json.gz", "out.ops"]


@pytest.fixture
def all_stats(cli):
    """Everything that `stats` says, percentiles and the interval too."""
    return lambda *files: json.loads(cli("stats", "--format", "json", *files).stdout)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def refused(cli, tmp_path):
    """refused(*args) returns the message of a conversion that failed and changed nothing."""

    def convert(*args, **options):
        before = contents(tmp_path)
        result = cli("convert", *args, check=False, **options)
        assert (result.returncode, result.stdout) == (2, "")
        assert contents(tmp_path) == before
        return result.stderr

    return convert


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("name", ["in.ops", "in.json"])
def test_the_statistics_stay_the_same(record, cli, all_stats, tmp_path, name, output):
    path = record(name, rounds=4, burst=3000)
    before = contents(tmp_path)
    result = cli("convert", path, "-o", output)
    expected = all_stats(path)
    spans = sum(row["count"] for row in expected["spans"]) + len(expected["unfinished"])
    said = rf"opscope: wrote '{output}', [\d.]+ [kM]B: {spans:,} spans, .*\n"
    assert not result.stdout and re.fullmatch(said, result.stderr)
    assert all_stats(output) == expected
    assert expected["complete"] and expected["unfinished"] and expected["counters"]
    after = contents(tmp_path)
    assert after.pop(tmp_path / output) and after == before


@pytest.mark.parametrize("output", OUTPUTS)
def test_dropped_events_are_still_counted(cli, stats, tmp_path, output):
    (tmp_path / "in.ops").write_bytes(build.every_rare_record())
    cli("convert", "in.ops", "-o", output)
    assert stats(output) == stats("in.ops")
    assert stats(output)["dropped"] == 12


def test_the_json_has_each_span_of_the_ops(record, cli, tmp_path):
    path = record("in.ops", rounds=4)
    cli("convert", path, "-o", "out.json")
    document = chrome.load_document(tmp_path / "out.json")
    base_ns = document["baseTimeNanoseconds"]
    (stream,) = ops_reader.read(path).streams
    written = sorted(chrome.spans(document["traceEvents"]), key=lambda span: span.start_ns)
    for ours, theirs in zip(written, sorted(stream.spans, key=lambda s: s.start), strict=True):
        assert (ours.category, ours.name, ours.pid) == (*theirs.name[:2], stream.pid)
        assert (base_ns + ours.start_ns, base_ns + ours.end_ns) == (theirs.start, theirs.end)
        assert (ours.tid == theirs.track.tid) != theirs.detached
        assert ours.args.items() >= theirs.args.items()


def test_an_ops_made_from_json_meets_the_specification(record, cli, stats, tmp_path):
    path = record("in.json", rounds=2, burst=40_000)
    cli("convert", path, "-o", "out.ops")
    trace = ops_reader.read(tmp_path / "out.ops")
    assert trace.stats() == stats(path)
    assert len(trace.streams[0].blocks) > 1


def test_gzip_has_one_member_that_holds_the_json(record, cli, tmp_path):
    path = record("in.ops", rounds=2, burst=10_000)
    cli("convert", path, "-o", "out.json")
    cli("convert", path, "-o", "out.json.gz")
    member = zlib.decompressobj(wbits=31)
    text = member.decompress((tmp_path / "out.json.gz").read_bytes())
    assert member.eof and not member.unused_data
    assert json.loads(text) == json.loads((tmp_path / "out.json").read_bytes())


@pytest.mark.parametrize("output", OUTPUTS)
def test_several_inputs_become_one(record, cli, stats, output):
    inputs = [record(name, rounds=2) for name in ("a.ops", "b.json", "c.ops", "d.json")]
    cli("convert", *inputs, inputs[0], "-o", output)
    result = stats(output)
    assert result == stats(*inputs)
    assert result["spans"]["work", "outer"][0] == 8 and result["complete"]


def test_copying_keeps_summaries_and_unknown_blocks(record, cli, stats, tmp_path):
    path = record("in.ops", rounds=100, burst=500, keep_last="20kB")
    assert ops_reader.read(path).streams[0].starts_late
    (tmp_path / "new.ops").write_bytes(build.file_header() + build.block(99, 0, b"later"))
    cli("convert", path, "new.ops", "-o", "out.ops")
    assert stats("out.ops") == stats(path)
    assert b"later" in [block.payload for block in ops_reader.read(tmp_path / "out.ops").blocks]


def test_json_has_what_keep_last_has_left_and_says_so(record, cli, stats):
    path = record("in.ops", rounds=100, burst=500, keep_last="20kB")
    assert "keep_last has deleted" in cli("convert", path, "-o", "out.json").stderr
    (stream,) = ops_reader.read(path).streams
    assert sum(row[0] for row in stats("out.json")["spans"].values()) == len(stream.spans) > 0


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("name", ["in.ops", "in.json"])
def test_standard_input(record, cli, stats, name, output):
    path = record(name, rounds=4)
    with path.open("rb") as file:
        cli("convert", "-", "-o", output, stdin=file)
    assert stats(output) == stats(path)


@pytest.mark.parametrize("output", OUTPUTS)
def test_json_from_a_named_pipe(record, cli, spawn, stats, tmp_path, output):
    path = record("in.json", rounds=2, burst=2000)
    os.mkfifo(tmp_path / "pipe")
    spawn(["dd", f"if={path}", "of=pipe"])
    cli("convert", "pipe", "-o", output)
    assert stats(output) == stats(path)


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("name", ["in.ops", "in.json"])
def test_what_was_cut_short_does_not_become_complete(record, cli, stats, name, output):
    path = record(name, rounds=4)
    os.truncate(path, path.stat().st_size * 2 // 3)
    assert cli("convert", path, "-o", output).stderr.count("cut short") == 1
    assert stats(output) == stats(path)
    assert stats(output)["spans"] and not stats(output)["complete"]


@pytest.mark.parametrize("link", [None, os.link, os.symlink], ids=["itself", "hard", "symbolic"])
def test_an_input_is_never_the_output(record, refused, tmp_path, link):
    path, other = record("in.ops"), record("other.ops")
    if link:
        link(path, tmp_path / "link.json")
    assert "also an input" in refused(other, path, "-o", "link.json" if link else "./in.ops")


def test_standard_input_is_never_the_output(record, refused):
    with record("in.json").open("rb") as file:
        assert "also an input" in refused("-", "-o", "in.json", stdin=file)


def test_parts_are_never_overwritten_or_mixed_in(record, refused, tmp_path):
    part = tmp_path / "in.ops.parts" / f"{1:016x}-000000.ops"
    part.parent.mkdir()
    part.write_bytes(build.every_rare_record())
    assert "also an input" in refused("in.ops", "-o", part)
    assert "opscope recover" in refused(record("other.ops"), "-o", "in.ops")


def test_a_trace_that_awaits_recovery_is_not_replaced(record, refused, cli):
    other = record("other.ops")
    path = record("dead.ops", killed=True)
    assert "opscope recover" in refused(other, "-o", path)
    cli("recover", path)


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize(
    ("bad", "message"),
    [(None, "No such file"), (b'{"traceEvents":[}', "byte"), (build.file_header(2), "version 2")],
    ids=["missing", "not JSON", "newer"],
)
def test_a_bad_input_leaves_the_output_as_it_was(record, refused, tmp_path, output, bad, message):
    good = record("good.json")
    (tmp_path / output).write_text("earlier")
    if bad:
        (tmp_path / "bad").write_bytes(bad)
    assert message in refused(good, "bad", "-o", output)


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("name", ["in.ops", "in.json"])
def test_a_failed_write_leaves_the_output_as_it_was(record, refused, tmp_path, name, output):
    path = record(name, burst=10_000)
    (tmp_path / output).write_text("earlier")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    message = refused(path, "-o", output, preexec_fn=limit_file_size)
    assert f"cannot write '{output}': File too large" in message


def test_an_interrupt_leaves_no_litter(spawn, prefix, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "out.json").write_text("earlier")
    before = contents(tmp_path)
    process = spawn([prefix / "bin" / "opscope", "convert", "pipe", "-o", "out.json"])
    with (tmp_path / "pipe").open("wb"):  # returns once the conversion is under way
        assert len(contents(tmp_path)) == len(before) + 1
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "-o OUT"),
        (["-o", "out.ops.gz"], "the formats are"),
        (["-o", "out.csv"], "the formats are"),
        (["-o", "-"], "not standard output"),
        (["-o", "journals"], "not a regular file"),
        (["-o", "no/folder.json"], "cannot create 'no/folder.json'"),
    ],
)
def test_a_bad_output_is_refused(record, refused, arguments, message):
    assert message in refused(record("in.ops"), *arguments)


def test_the_file_behind_standard_output_is_not_replaced(record, spawn, prefix, tmp_path):
    log = tmp_path / "log.json"
    log.write_text("earlier lines")
    with log.open("a") as file:
        command = [prefix / "bin" / "opscope", "convert", record("in.ops"), "-o", log]
        assert spawn(command, stdout=file).wait() == 2
    assert log.read_text() == "earlier lines"


EPOCH_US = 1_700_000_000_000_000


def interval_us(reader, trace):
    result = reader.stats(trace).result
    return result["from_ns"] // 1000 - EPOCH_US, result["to_ns"] // 1000 - EPOCH_US


@pytest.mark.parametrize(("selection", "expected"), [([], (0, 30)), (["--from", "25us"], (25, 30))])
def test_a_process_with_no_events_does_not_stretch_an_ops(reader, selection, expected):
    events = [naming("process", "idle GPU", 1), span("early", EPOCH_US, 5, pid=2)]
    events += [span("late", EPOCH_US + 20, 10)]
    reader.cli("convert", reader.save(events), "-o", "out.ops", *selection)
    assert interval_us(reader, reader.folder / "out.ops") == expected


def test_an_ops_starts_with_its_earliest_thread_though_that_is_blocks_later(reader):
    events = [span("a", EPOCH_US + 10 + n, 1, args={"text": "x" * 1000}) for n in range(600)]
    events += [span("earliest", EPOCH_US, 1, tid=10)]
    reader.cli("convert", reader.save(events), "-o", "out.ops")
    assert interval_us(reader, reader.folder / "out.ops") == (0, 610)


def test_an_output_is_replaced_through_its_link(record, cli, stats, tmp_path):
    path = record("in.ops")
    (tmp_path / "target.json").write_text("earlier")
    (tmp_path / "target.json").chmod(0o600)
    (tmp_path / "link.json").symlink_to("target.json")
    cli("convert", path, "-o", "link.json")
    assert (tmp_path / "target.json").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "link.json").is_symlink()
    assert stats("target.json") == stats(path)


def test_processes_keep_their_order_which_settles_a_tie_for_the_last_sample(cli, reader, all_stats):
    samples = [
        {"ph": "C", "name": "n", "pid": pid, "ts": 5, "args": {"n": pid}} for pid in range(1, 200)
    ]
    source = reader.save(samples)
    cli("convert", source, "-o", "out.ops")
    assert all_stats("out.ops")["counters"] == all_stats(source)["counters"]
