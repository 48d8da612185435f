"""docs/ops-format.md against the product: real recordings, then files that are built or damaged."""

import csv
import json
import random
import resource
import shutil
import struct
import zlib

import pytest

from support import chrome, ops_reader
from support import ops_builder as build
from support.ops_builder import begin, end, events, extra, file_header, select, signed
from support.ops_reader import BLOCK_HEADER_SIZE, FILE_HEADER_SIZE, BlockType, Extra, Record, Trace
from support.ops_samples import record, stats  # noqa: F401 - fixtures

# ruff: noqa: F811 - a test names the fixtures that it uses


@pytest.fixture
def write(tmp_path):
    def write_file(*pieces, name="built.ops"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"".join(pieces))
        return tmp_path / name

    return write_file


@pytest.fixture
def read(cli, write):
    """read(*pieces) returns the product's statistics of those bytes, and its warnings."""

    def read_bytes(*pieces):
        result = cli("stats", "--format", "json", write(*pieces))
        return ops_reader.comparable(json.loads(result.stdout)), result.stderr

    return read_bytes


@pytest.fixture
def agreed(read):
    """The statistics of sound bytes, on which the two readers agree without a warning."""

    def read_with_both(*pieces):
        result, warnings = read(*pieces)
        assert result == Trace(b"".join(pieces)).stats()
        assert not warnings
        return result

    return read_with_both


def counts(result):
    return {name: row[0] for (_, name), row in result["spans"].items()}


def without_summaries(trace):
    """The product trusts a summary, so only this makes it decode the events."""
    return build.uncompressed(b for b in trace.blocks if b.type != BlockType.SUMMARY)


def one_span(name_number=0, duration=10, base=2000):
    return build.run(base, begin(name_number, 0), end(duration))


# ---- Real recordings, through a reader that was made from the specification ----


def test_a_recording_of_every_kind_of_event(record, stats, agreed):
    path = record("a.ops", rounds=5, burst=3)
    trace = ops_reader.read(path)
    (stream,) = trace.streams
    rare = {"JOURNAL", "CLOCK", "GAP", "ABANDON"}
    assert stream.seen == {kind.name for kind in [*Record, *Extra]} - rare
    assert stats(path) == trace.stats() == agreed(without_summaries(trace))
    assert trace.complete
    assert counts(trace.stats())["burst"] == 15
    assert [span[1] for span in trace.stats()["unfinished"]] == ["never ended"]
    ((stated, decoded),) = stream.summaries
    assert stated == decoded


def test_what_statistics_do_not_show_is_there_too(record):
    (stream,) = ops_reader.read(record("a.ops", rounds=5)).streams

    def named(name):
        return [span for span in stream.spans if span.name.name == name]

    assert [span.args for span in named("outer")] == [{"round": n} for n in range(5)]
    assert [span.args for span in named("straddling")] == [{"round": n} for n in range(5)]
    assert named("add")[0].name == ("operator", "add", "gpu/1", 1)
    assert repr(named("add")[0].args) == repr({"scale": 0.5, "fused": True, "shape": "2\u00d73"})
    assert stream.unfinished()[0].args == {"why": "left open"}
    detached = {span.name.name for span in stream.spans if span.detached}
    assert detached >= {"second", "handed over"} and not detached & {"first", "outer"}
    assert [scope for _, _, scope in stream.instants] == [0, 1, 2, 3, 4]
    assert [value for key, _, value in stream.samples if key[1] == "queue"] == [3, 2, 1, 0, -1]
    main = named("outer")[0].track
    assert (main.tid, main.names[-5:]) == (stream.pid, ["even", "odd", "even", "odd", "even"])
    helpers = [span.track for span in named("helping")]
    assert len({track.id for track in helpers}) == 5
    assert {track.names[-1] for track in helpers} == {"helper"} and helpers[0].exited
    assert all(stream.start <= span.start <= span.end <= stream.end for span in stream.spans)


def test_blocks_that_end_because_they_are_full(record, stats, agreed):
    path = record("a.ops", rounds=1, burst=150_000)
    trace = ops_reader.read(path)
    assert len(trace.streams[0].blocks) > 3
    assert stats(path) == trace.stats() == agreed(without_summaries(trace))
    assert counts(trace.stats())["burst"] == 150_000


def test_gaps(c_program, run, tmp_path, stats, agreed):
    source = """
        #include <opscope/opscope.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int main(void) {
            long spans = 0;
            opscope_start();
            for (bool has_dropped = false; !has_dropped;) { /* until it has outrun the drain */
                for (int i = 0; i < 50000; i++, spans++) { OPSCOPE_SCOPE("work", "span"); }
                opscope_stats *stats = opscope_stats_take(false);
                char *text = opscope_stats_render(stats, "csv", NULL, false);
                has_dropped = strstr(text, "dropped,");
                free(text);
                opscope_stats_destroy(stats);
            }
            printf("%ld", spans);
        }
    """
    settings = {"FILENAME": "a.ops", "ON_FULL": "drop", "BUFFER_SIZE": "256KiB"}
    settings["JOURNAL_DIR"] = tmp_path
    environment = {f"OPSCOPE_{key}": value for key, value in settings.items()}
    spans = int(run([c_program(source)], env=environment).stdout)
    trace = ops_reader.read(tmp_path / "a.ops")
    result = stats(tmp_path / "a.ops")
    assert result == trace.stats() == agreed(without_summaries(trace))
    assert result["complete"] and result["dropped"] > 0
    assert result["dropped"] + counts(result)["span"] == spans


def test_keep_last_starts_late_with_a_summary(record, stats):
    path = record("a.ops", rounds=200, burst=500, keep_last="100kB")
    trace = ops_reader.read(path)
    (stream,) = trace.streams
    assert stream.starts_late and trace.complete
    assert stats(path) == trace.stats()
    assert counts(trace.stats())["burst"] == 100_000 > len(stream.spans)
    assert stream.summaries and all(stated == decoded for stated, decoded in stream.summaries)


def test_a_killed_recording_names_its_journal_until_it_is_recovered(record, cli, stats, tmp_path):
    path = record("a.ops", rounds=3, killed=True)
    (journal,) = (tmp_path / "journals").iterdir()
    before = ops_reader.read(path)
    assert before.streams[0].journal == str(journal)
    assert stats(path)["spans"] == before.stats()["spans"]
    assert counts(before.stats())["outer"] == 2

    cli("recover", path, env={"OPSCOPE_JOURNAL_DIR": journal.parent})
    after = ops_reader.read(path)
    assert after.streams[0].journal is None and after.complete
    assert stats(path) == after.stats()
    assert counts(after.stats())["outer"] == 3


def test_each_block_decodes_alone(record, read):
    data = record("a.ops", rounds=4).read_bytes()
    whole = Trace(data)
    alone = ops_reader.Totals()
    for block in whole.blocks:
        if block.type == BlockType.EVENTS:
            only = file_header() + data[block.start : block.end]
            result, _ = read(only)
            assert result == Trace(only).stats()
            assert result["complete"] == (block.sequence == 0)
            for key, row in result["spans"].items():
                alone.add_spans(key, *row)
    assert alone.spans == whole.stats()["spans"]


# ---- Cut short, and damaged ----


def test_every_prefix_reads(record, read):
    data = record("a.ops", rounds=2, burst=0).read_bytes()
    content = [block for block in Trace(data).blocks if block.type != BlockType.HEAD]
    complete_at, earlier = [], {}
    for size in range(len(data) + 1):
        result, _ = read(data[:size])
        assert result == Trace(data[:size]).stats(), size
        assert all(counts(result).get(name, 0) >= count for name, count in earlier.items())
        earlier = counts(result)
        complete_at += [size] * result["complete"]
    assert earlier["outer"] == 2
    assert complete_at == [block.end for block in content]  # each follows a dump, so it is whole


def test_damage_at_any_byte_costs_one_block(record, read):
    data = record("a.ops", rounds=2, burst=0).read_bytes()
    blocks = Trace(data).blocks
    choose = random.Random(1)
    for start, stop in [(0, FILE_HEADER_SIZE), *((block.start, block.end) for block in blocks)]:
        rest = Trace(file_header() + data[FILE_HEADER_SIZE:start] + data[stop:])
        expected = rest.stats() | {"complete": False}
        for at in range(start, stop):
            changed = bytes([data[at] ^ 1 << choose.randrange(8)])
            result, warnings = read(data[:at], changed, data[at + 1 :])
            assert result == expected, at
            assert warnings.count("\n") == 1 and f"damaged block at byte {start}:" in warnings, at


def test_a_file_is_known_when_its_whole_start_is_lost(record, read):
    data = record("a.ops", rounds=3).read_bytes()
    lost = Trace(data).blocks[1].end
    result, warnings = read(bytes(lost), data[lost:])
    assert (counts(result)["outer"], result["complete"]) == (2, False)
    assert f"{lost} bytes are skipped" in warnings


def test_a_file_that_was_cut_short_and_then_added_to(read):
    cut = events(0, one_span(0), build.record(Record.PADDING, bytes(40)))[:-50]
    result, warnings = read(file_header(), cut, events(0, one_span(1), stream=2))
    assert (counts(result), result["complete"]) == ({"b": 1}, False)
    assert "damaged block" in warnings


def test_a_missing_block_is_noticed(read):
    result, warnings = read(file_header(), events(0, one_span(0)), events(2, one_span(1)))
    assert (counts(result), result["complete"]) == ({"a": 1, "b": 1}, False)
    assert "missing blocks of process 7" in warnings


@pytest.mark.parametrize(
    ("flags", "complete"),
    [((0, 1), True), ((1, 0), False), ((3, 1), False), ((1, 1 | 64), True)],
    ids=["ends whole", "does not end whole", "events are missing", "unknown flag"],
)
def test_flags_decide_whether_it_is_complete(agreed, flags, complete):
    blocks = [events(sequence, flags=value) for sequence, value in enumerate(flags)]
    assert agreed(file_header(), *blocks)["complete"] == complete


MALFORMED = {
    "unknown name": build.run(3000, begin(9, 0)),
    "unknown track": build.run(3000, begin(0, 0), track_number=9),
    "time goes back": build.run(1000, begin(0, 0)),
    "time past the limit": build.run(2**62 - 1, begin(0, 1)),
    "no delta": build.run(3000, (2, b"", b"")),
    "no extra": build.run(3000, (1, b"", b"")),
    "negative moment": build.run(3000, extra(Extra.INSTANT, signed(-1), 0, 0)),
    "open span after a run": build.open_span(1, 0, 1000),
    "record past the end": build.varint(Record.NAME) + build.varint(10**6),
    "endless varint": b"\xff" * 11,
}


@pytest.mark.parametrize("fault", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_record_costs_the_rest_of_its_block(read, fault):
    first = events(0, one_span(0), fault, one_span(1, base=4000))
    result, warnings = read(file_header(), first, events(1, one_span(2, base=5000)))
    assert (counts(result), result["complete"]) == ({"a": 1, "c": 1}, False)
    assert "is malformed" in warnings


UNUSABLE = {
    "unknown codec": build.block(BlockType.EVENTS, 1, b"anything", codec=9),
    "not zstd": build.block(BlockType.EVENTS, 1, b"anything", codec=1, raw_size=100),
    "huge": build.block(BlockType.EVENTS, 1, b"anything", codec=1, raw_size=2**32 - 1),
    "head without a loss": build.block(BlockType.HEAD, 0, build.record(Record.LOSS, 1)),
    "clock that runs backwards": build.clock(0, at=0, offset=0, drift=-(10**9)),
}


@pytest.mark.parametrize("block", UNUSABLE.values(), ids=UNUSABLE)
def test_a_block_that_cannot_be_used_is_damage(read, block):
    result, warnings = read(file_header(), events(0, one_span()), block)
    assert (result["spans"], result["complete"]) == ({("c", "a"): (1, 10, 10, 10, 10)}, False)
    assert "skipped" in warnings


def test_an_unreadable_summary_gives_way_to_the_events(agreed, read):
    first = events(0, one_span())
    opening = build.process(), build.interval(1000, 10**6)
    summary = build.block(BlockType.SUMMARY, 1, *opening, build.record(Record.SUMMARY, 1, 99))
    assert read(file_header(), first, summary)[0] == agreed(file_header(), first)


@pytest.mark.parametrize(
    "opened",  # each is a distance, a name, a start and its children's time
    [
        [(2, 0, 1000, 0), (1, 1, 1100, 800)],
        [(2, 0, 1000, 900), (1, 1, 1100, 0)],
        [(2, 0, 1900, 0), (1, 1, 1000, 0)],
    ],
    ids=["more children than its parent", "parent's children overlap it", "before its parent"],
)
def test_open_spans_that_disagree_give_no_impossible_self_time(read, opened):
    spans = [build.open_span(*span) for span in opened]
    result, _ = read(file_header(), events(0, *spans, build.run(2000, end(0), end(0))))
    (_, outer, outer_self, *_), (_, inner, inner_self, *_) = (result["spans"]["c", n] for n in "ab")
    assert 0 <= inner_self <= inner <= outer
    assert 0 <= outer_self <= outer - inner


def test_children_that_outlast_their_span_are_malformed(read):
    span = build.open_span(1, 0, 1000, children=5000)
    result, warnings = read(file_header(), events(0, span, build.run(2000, end(0))))
    assert (result["spans"], result["complete"]) == ({}, False)
    assert "is malformed" in warnings


# ---- Files that a careless reader takes quadratic time over ----


@pytest.fixture
def read_large(cli, write):
    """The counts of `stats` by kind and name. Its limit only ends a hang: they need under 1 s."""

    def limit_processor_time():
        resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

    def read_counts(*pieces):
        result = cli("stats", "--format", "csv", write(*pieces), preexec_fn=limit_processor_time)
        rows = csv.DictReader(result.stdout.splitlines())
        return {row["name"] or row["kind"]: int(row["count"]) for row in rows}

    return read_counts


def test_many_outer_spans_end_under_many_detached_ones(read_large):
    outer, inner = 130_000, 130_000
    steps = [begin(0, 1)] * outer + [begin(1, 1)] * inner
    for distance in range(inner + 1, inner + outer + 1):
        steps += [select(distance), end(1)]
    result = read_large(file_header(), events(0, build.run(1000, *steps)))
    assert result == {"a": outer, "unfinished": inner}


def test_a_leak_that_is_spread_over_many_tracks(read_large):
    threads = 300_000
    numbers = [build.varint(1 + number) for number in range(threads)]
    tid_and_name, one_begin = build.fields(signed(7), ""), build.run(2000, begin(0, 0))[3:]
    tracks = [bytes([Record.TRACK]) + build.sized(number + tid_and_name) for number in numbers]
    runs = [bytes([Record.RUN]) + build.sized(number + one_begin) for number in numbers]
    result = read_large(file_header(), events(0, *tracks, *runs))
    assert 0 < result["dropped"] == threads - result["unfinished"]


def test_headers_within_headers(read_large):
    count, pieces = 200_000, []
    for number in range(count):
        size = (count - 1 - number) * BLOCK_HEADER_SIZE
        fields = ops_reader.BLOCK_FIELDS.pack(ops_reader.BLOCK_MAGIC, 2, 0, 0, size, size, 9, 0, 1)
        pieces.append(fields + struct.pack("<I", zlib.crc32(fields)))
    assert read_large(file_header(), *pieces, events(0, one_span())) == {"a": 1, "incomplete": 1}


# ---- Later versions ----


@pytest.mark.parametrize("version", [2, 1000])
@pytest.mark.parametrize("joined", [False, True], ids=["first", "joined"])
def test_a_newer_version_is_refused_by_name(cli, write, tmp_path, version, joined):
    older = file_header() + events(0, one_span())
    path = write(older * joined, file_header(version), events(0, one_span(), stream=2))
    for verb in (["stats"], ["convert", "-o", "out.json"], ["convert", "-o", "out.ops"]):
        result = cli(*verb, path, check=False)
        assert (result.returncode, result.stdout) == (2, "")
        assert f"'{path}' is .ops version {version}," in result.stderr
    assert list(tmp_path.iterdir()) == [path]


def with_added_fields(payload):
    """Every record gains a field, and an unknown record follows it."""
    grown = b""
    for kind, body in ops_reader.Cursor(payload).records():
        contents = body.rest()
        if kind == Record.RUN:
            run = ops_reader.Cursor(contents)
            opening = build.fields(run.varint(), run.varint())
            codes, deltas = b"\1" + run.bytes(), run.bytes()
            extras = build.record(99, "unknown")
            for extra_kind, extra_body in ops_reader.Cursor(run.bytes()).records():
                extras += build.record(extra_kind, extra_body.rest(), "added")
            contents = opening + b"".join(map(build.sized, (codes, deltas, extras)))
        grown += build.record(kind, contents, "added") + build.record(1000, "unknown")
    return grown


def test_unknown_blocks_records_extras_and_fields_are_skipped(record, stats, agreed):
    path = record("a.ops", rounds=3)
    pieces = [file_header(), build.block(77, 0, b"of a stream of its own", stream=5, codec=9)]
    for block in ops_reader.read(path).blocks[:-1]:
        payload = with_added_fields(block.payload)
        pieces += [build.block(block.type, block.sequence, payload, stream=block.stream)]
        pieces += [build.block(200, block.sequence, b"\xff", stream=block.stream)]
    assert agreed(*pieces) == stats(path)


def test_unknown_value_types_are_skipped(agreed, cli, write, tmp_path):
    unknown = build.record(42, "of a later version")
    steps = [begin(0, 0), extra(Extra.ARG, 1, unknown), extra(Extra.ARG, 2, build.integer(-5))]
    steps += [end(10), extra(Extra.COUNTER, signed(2000), 1, unknown)]
    steps += [extra(Extra.COUNTER, signed(500), 1, build.record(0, signed(6), "added"))]
    pieces = file_header(), events(0, build.run(2000, *steps))
    assert agreed(*pieces)["counters"] == {("c", "b"): (1, 6, 6, 6)}
    cli("convert", write(*pieces), "-o", "out.json")
    converted = chrome.load_events(tmp_path / "out.json")
    assert [span.args for span in chrome.spans(converted)] == [{"c": -5}]
    assert [chrome.nanoseconds(e["ts"]) for e in converted if e["ph"] == "C"] == [2500 - 1000]


# ---- Rare records ----


@pytest.mark.parametrize("seed", range(5))
def test_spans_that_end_in_any_order(agreed, seed):
    choose, is_detached, begun = random.Random(seed), {}, 0
    steps = [extra(Extra.INSTANT, signed(10**5), 0, 0)]  # so that moments come after all begins
    for _ in range(4000):
        if len(is_detached) < choose.randrange(1, 120):
            is_detached[begun] = False
            begun += 1
            steps += [begin(choose.randrange(3), 1)]
            continue
        nested = [span for span, detached in is_detached.items() if not detached]
        span = choose.choice(choose.choice([nested[-3:], []]) or list(is_detached))
        steps += [select(begun - span)]
        if is_detached.pop(span) or choose.random() < 0.1:
            steps += [extra(Extra.END_DETACHED, signed(choose.randrange(9)))]
        else:
            is_detached |= {later: True for later in is_detached if later > span}
            steps += [end(choose.randrange(9))]
    result = agreed(file_header(), events(0, build.run(2000, *steps)))
    assert sum(counts(result).values()) == begun - len(is_detached) > 1000


def test_losses_gaps_and_abandoned_spans(read):
    result, warnings = read(build.every_rare_record())
    assert result == Trace(build.every_rare_record()).stats()
    assert ["its journal is gone" in line for line in warnings.splitlines()] == [True]
    assert (counts(result), result["dropped"], result["unfinished"]) == ({"b": 1}, 12, [])
    assert result["complete"]


def test_the_last_head_holds(agreed):
    def head(segment, lost):
        loss = build.record(Record.LOSS, struct.pack("<Qqq", lost, 2000, 3000))
        return build.block(BlockType.HEAD, segment, loss)

    assert agreed(file_header(), head(1, 4), events(0), head(0, 9))["dropped"] == 4


def test_the_last_clock_corrects_its_own_stream(cli, write, tmp_path):
    def stream(number):
        steps = begin(0, 0), end(10**6), begin(1, 0)
        return events(0, build.run(10**6, *steps), until=3 * 10**6, stream=number, pid=number)

    right = build.clock(1, at=1_500_001, offset=7000, drift=10**6 + 1)
    path = write(file_header(), right, stream(1), stream(2), build.clock(0, 0, 10**9, 0))
    result = json.loads(cli("stats", "--format", "json", path).stdout)
    # 1,000,000 becomes 1,006,500, as -500.0015 rounds towards zero; 2,000,000 becomes 2,007,499.
    assert [(row["min_ns"], row["max_ns"]) for row in result["spans"]] == [(10**6, 1_000_999)]
    starts = {row["pid"]: row["start_ns"] for row in result["unfinished"]}
    assert starts == {1: 2_007_499, 2: 2_000_000}
    assert (result["from_ns"], result["to_ns"]) == (1000, 3_008_500)


def test_a_clock_corrects_the_children_of_an_open_span_too(read):
    span = build.open_span(1, 0, 1000, children=1000)
    slow = build.clock(0, at=0, offset=0, drift=-(10**8))
    result, _ = read(file_header(), slow, events(0, span, build.run(2000, end(100))))
    assert result["spans"] == {("c", "a"): (1, 990, 90, 990, 990)}


# ---- Joined files, and parts ----


def test_joined_files_are_one_trace(record, stats, agreed):
    first, second = record("a.ops", rounds=2), record("b.ops", rounds=3)
    joined = agreed(first.read_bytes(), second.read_bytes())
    assert joined == stats(first, second)
    assert (counts(joined)["outer"], joined["complete"]) == (5, True)


def test_blocks_may_come_in_any_order_and_more_than_once(record, stats, agreed):
    path = record("a.ops", rounds=4)
    data = path.read_bytes()
    pieces = [data[block.start : block.end] for block in Trace(data).blocks[:-1]] * 2
    random.Random(1).shuffle(pieces)
    assert agreed(file_header(), *pieces) == stats(path) == stats(path, path)


@pytest.mark.parametrize("whole_file", ["missing", "empty", "with a copy"])
def test_parts_are_read_with_their_file(write, stats, tmp_path, whole_file):
    blocks = [events(0, one_span(0), stream=0xAB), events(1, one_span(1, base=3000), stream=0xAB)]
    for segment, block in enumerate(blocks):
        write(file_header(), block, name=f"a.ops.parts/{0xAB:016x}-{segment:06}.ops")
    write(b"no part", name="a.ops.parts/notes.txt")
    if whole_file != "missing":
        write(*[file_header(), blocks[0]] * (whole_file != "empty"), name="a.ops")
    result = stats("a.ops")
    assert result == ops_reader.read(tmp_path / "a.ops").stats()
    assert (counts(result), result["complete"]) == ({"a": 1, "b": 1}, True)


def test_gathered_parts_are_skipped(write, stats, tmp_path):
    names = [f"{stream:016x}-000000.ops" for stream in (1, 2)]
    for number, name in enumerate(names):
        block = events(0, one_span(number), stream=number + 1)
        write(file_header(), block, name=f"a.ops.parts/{name}")
    listing = write(f"{names[0]}\n".encode(), name="a.ops.parts/gathered")
    assert counts(stats("a.ops")) == {"b": 1}
    assert stats("a.ops") == ops_reader.read(tmp_path / "a.ops").stats()
    shutil.copy(listing, listing.with_name("gathering"))
    assert counts(stats("a.ops")) == {"a": 1, "b": 1}
    assert stats("a.ops") == ops_reader.read(tmp_path / "a.ops").stats()
