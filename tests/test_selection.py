"""Selecting a part of a trace, for `stats` and `convert`."""

import csv
import io
import json
import random
from collections import defaultdict

import pytest

from support import processes, viewers


def span(name, ts, dur, cat="op", tid=1, **more):
    return {"ph": "X", "cat": cat, "name": name, "ts": ts, "dur": dur, "pid": 7, "tid": tid} | more


def point(ph, name, ts, tid=1, **more):
    return {"ph": ph, "cat": "c", "name": name, "ts": ts, "pid": 7, "tid": tid} | more


def thread(tid, name):
    return point("M", "thread_name", 0, tid, args={"name": name})


JOB = [
    thread(1, "main"),
    thread(12, "loader 1"),
    span("epoch", 1000, 1000, "user"),
    span("aten::mm", 1100, 300),
    span("aten::addmm", 1200, 50),
    span("Conv2d[é]", 1500, 200),
    span("read", 1050, 400, "io", tid=12),
    point("C", "queue", 1010, args={"queue": 3}),
    point("C", "queue", 1020, tid=12, args={"queue": 5}),
    point("C", "queue", 1600, args={"queue": 1}),
    point("i", "mark", 1800),
]


@pytest.fixture
def trace(tmp_path):
    def write(events, name="in.json"):
        (tmp_path / name).write_text(json.dumps(events))
        return tmp_path / name

    return write


@pytest.fixture
def stats(cli):
    return lambda *args: json.loads(cli("stats", *args, "-f", "json").stdout)


def times(result):
    return {r["name"]: (r["count"], r["total_ns"], r["self_ns"]) for r in result["spans"]}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("--name mm", "aten::mm aten::addmm"),
        ("--name conv", "Conv2d[é]"),
        ("--name ^aten::mm$", "aten::mm"),
        ("--name ^e", "epoch"),
        ("--name d$", "read"),
        ("--name aten::?dd*", "aten::addmm"),
        ("--name *[?]", "Conv2d[é]"),
        ("--name mm*", ""),
        ("--name read --name epoch", "read epoch"),
        ("--name aten --exclude-name add", "aten::mm"),
        ("--category io --category user", "read epoch"),
        ("--exclude-category op --name e --thread main", "epoch"),
        ("--thread loader", "read"),
        ("--thread 12", "read"),
        ("--exclude-thread 1", "read"),
        ("--min-duration 300us", "epoch aten::mm read"),
    ],
)
def test_a_filter_keeps_rows_as_they_were(trace, stats, options, names):
    whole = times(stats(trace(JOB)))
    for by in ("name", "thread"):
        kept = times(stats(trace(JOB), "--by", by, *options.split()))
        assert kept == {name: whole[name] for name in names.split()}


def test_a_time_range_clips_spans_and_starts_counters(trace, stats):
    result = stats(trace(JOB), "--from", "250us", "--to", "0.7ms")
    assert times(result) == {
        "epoch": (1, 450_000, 100_000),
        "aten::mm": (1, 150_000, 150_000),
        "Conv2d[é]": (1, 200_000, 200_000),
        "read": (1, 200_000, 200_000),
    }
    assert [(c["count"], c["max"], c["last"]) for c in result["counters"]] == [(2, 5, 1)]
    assert (result["from_ns"], result["to_ns"], result["markers"]) == (1_250_000, 1_700_000, [])
    assert stats(trace(JOB), "--from", "-750us", "--to", "-300us") == result


def test_what_began_in_an_earlier_step_stays_there(trace, stats):
    steps = [span("step", 100 * i, 100, "train,frame") for i in range(4)]
    path = trace([*steps, span("epoch", 0, 400, tid=2), span("save", 90, 20, tid=3)])
    assert times(stats(path, "--steps", "1-2")) == {
        "step": (2, 200_000, 200_000),
        "epoch": (1, 200_000, 200_000),
    }
    rows = stats(path, "--by", "step", "--from", "50us", "--to", "350us")["spans"]
    assert [row["step"] for row in rows] == [1, 2]


def test_a_thread_is_known_by_its_last_name(cli, stats, c_program, tmp_path):
    settings = {"OPSCOPE_FILENAME": "t.ops"}
    processes.run([c_program("renamed_thread.c")], cwd=tmp_path, env=settings)
    assert times(stats("t.ops", "--thread", "second"))["work"][0] == 2000


def test_layers_are_chosen_after_they_are_added_up(trace, stats, cli):
    calls = [("Net", 0, 100), ("a", 10, 50), ("a.fc", 20, 30), ("b", 70, 10)]
    path = trace([span(*call, "layer") for call in calls])
    assert times(stats(path, "--by", "layer", "--name", "^a$")) == {"a": (1, 50_000, 20_000)}
    lines = cli("stats", path, "--by", "layer", "--name", "fc").stdout.splitlines()
    names = [line.split()[0] for line in lines[1:] if " us" in line]
    assert names == ["a.fc", "Net", "a", "a.fc"]
    result = cli("stats", trace([span("list.0", 0, 5, "layer")]), "--by=layer", "--name=^list$")
    assert "\nlist " in result.stdout and not result.stderr


def test_a_pattern_that_matches_nothing_is_named(trace, cli, tmp_path):
    result = cli("stats", trace(JOB), "--name", "mm", "--name", "aten.*", "--exclude-thread", "9")
    first, second = result.stderr.splitlines()
    assert "--name 'aten.*' matches no name" in first and "no regular expression" in first
    assert "--exclude-thread '9' matches no thread" in second
    options = [trace(JOB), "--name", "read", "--category", "user"]
    result = cli("stats", *options)
    assert "leaves no events" in result.stderr and "No events selected" in result.stdout
    (tmp_path / "out.json").write_text("earlier")
    assert cli("convert", *options, "-o", "out.json", check=False).returncode == 2
    assert (tmp_path / "out.json").read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--from 5", "with a unit"),
        ("--min-duration -1ms", "with a unit"),
        ("--from 2ms", "past the end: the trace lasts 1.00 ms"),
        ("--from 500us --to 400us", "later than --from"),
        ("--name=", "needs a pattern"),
        ("--by layer --min-duration 1us", "takes no --min-duration"),
    ],
)
def test_a_bad_selection_is_refused(trace, cli, options, message):
    result = cli("stats", trace(JOB), *options.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def random_calls(rng, start, end):
    """Nested (name, start, end, children)."""
    edges = sorted(rng.sample(range(start + 1, end), min(6, max(end - start - 1, 0)) // 2 * 2))
    pairs = zip(edges[::2], edges[1::2], strict=True)
    return [(rng.choice("abcd"), a, b, random_calls(rng, a, b)) for a, b in pairs]


def flatten(calls):
    for call in calls:
        yield call
        yield from flatten(call[3])


@pytest.mark.parametrize("seed", range(8))
def test_the_table_and_a_cut_agree_with_a_model(trace, stats, cli, seed):
    rng = random.Random(seed)
    calls = {tid: [("a", 0, 9000, random_calls(rng, 0, 9000))] for tid in (1, 2, 3)}
    events = [span(n, a, b - a, tid=tid) for tid in calls for n, a, b, _ in flatten(calls[tid])]
    events += [point("C", "n", ts, args={"n": ts}) for ts in range(0, 9000, 5)]
    rng.shuffle(events)
    low, high, least = rng.randrange(4000), rng.randrange(5000, 9000), rng.choice([0, 3, 40])

    def within(call):
        return 1000 * max(min(call[2], high) - max(call[1], low), 0)

    expected = defaultdict(lambda: (0, 0, 0))
    for call in flatten(calls[1] + calls[3]):
        if call[0] != "b" and within(call) >= max(1000 * least, 1):
            count, total, own = expected[call[0]]
            own += within(call) - sum(map(within, call[3]))
            expected[call[0]] = (count + 1, total + within(call), own)
    options = [f"--from={low}us", f"--to={high}us", f"--min-duration={least}us"]
    options += ["--exclude-name=b", "--exclude-thread=2"]
    result = stats(trace(events), *options)
    assert times(result) == expected
    assert result["counters"][0]["min"] == low // 5 * 5
    for output in ("out.json", "out.ops"):
        cli("convert", "in.json", *options, "-o", output)
        cut = stats(output)
        for row in cut["spans"] + result["spans"]:
            row.pop("self_ns", None)  # a span in the file gains the time of those left out
        assert cut == result


def arrow(number, *stops):
    phases = "s" + "t" * (len(stops) - 2) + "f"
    return [
        point(ph, "launch", ts, tid, id=number, bp="e")
        for ph, (tid, ts) in zip(phases, stops, strict=True)
    ]


@pytest.mark.parametrize("output", ["out.json", "out.pftrace"])
def test_perfetto_opens_a_cut_with_its_whole_arrows(trace, cli, tmp_path, output):
    events = [span("epoch", 0, 1000), span("short", 300, 2), span("early", 10, 20)]
    events += [span("host", 200, 50), span("host", 400, 50)]
    events += [span("kernel", ts, 40, tid=2) for ts in (80, 260, 310, 460, 560, 900)]
    events += arrow(1, (1, 200), (2, 260))  # whole
    events += arrow(2, (1, 20), (2, 110))  # starts before the cut
    events += arrow(3, (1, 301), (2, 310))  # starts in a short span
    events += arrow(4, (1, 410), (2, 900))  # ends after the cut
    events += arrow(5, (1, 15), (1, 420), (2, 460))  # has its second half
    events += arrow(6, (1, 0), (2, 560))[1:]  # never started
    options = ["--from", "100us", "--to", "580us", "--min-duration", "5us"]
    said = cli("convert", trace(events), *options, "-o", output).stderr
    assert "8 of 11 spans in 480 us" in said
    assert viewers.perfetto_totals(tmp_path / output) == {
        ("op", "epoch"): (1, 480_000),
        ("op", "host"): (2, 100_000),
        ("op", "kernel"): (5, 160_000),
    }
    query = "select o.ts - start_ts, i.ts - start_ts from trace_bounds, flow"
    query += " join slice o on o.id = slice_out join slice i on i.id = slice_in order by 1"
    (arrows,) = viewers.perfetto_sql(tmp_path / output, query)
    assert arrows == [[100_000, 160_000], [300_000, 360_000]]


@pytest.mark.parametrize("output", ["all.json", "all.ops"])
def test_a_folder_is_merged_and_none_of_it_overwritten(trace, cli, stats, tmp_path, output):
    (tmp_path / "runs").mkdir()
    trace(JOB, "runs/a.json")
    cli("convert", trace([span("other", 0, 5)]), "-o", "runs/b.ops")
    expected = times(stats("runs"))
    assert "6 spans" in cli("convert", "runs", "-o", f"runs/{output}").stderr
    assert times(stats(f"runs/{output}")) == expected
    (tmp_path / "link.json").symlink_to("runs/a.json")
    for taken in ("runs/b.ops", "link.json", f"runs/{output}"):
        assert "also an input" in cli("convert", "runs", "-o", taken, check=False).stderr


@pytest.mark.parametrize("by", ["name", "thread"])
def test_top_limits_every_format(trace, cli, stats, by):
    options = [trace(JOB), "--by", by, "--top", 2]
    assert list(times(stats(*options))) == ["epoch", "read"]
    kinds = [row[0] for row in csv.reader(io.StringIO(cli("stats", *options, "-f", "csv").stdout))]
    assert kinds == ["kind", "span", "span", "counter", "marker"]
    sections = json.loads(cli("stats", trace(JOB), "-n", 1, "-f", "mxnet-json").stdout)["Time"]
    assert list(sections["op"]) == ["aten::mm"]
