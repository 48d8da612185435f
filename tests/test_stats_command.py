"""`opscope stats` on small Chrome traces: what is read, what it adds up to, and each format."""

import csv
import gzip
import io
import itertools
import json
import random
import re
import unicodedata
from fractions import Fraction

import pytest

BASE_NS = 1_798_170_000_000_000_000
MEMORY = "Device Storage"
ODD_NAMES = [
    "",
    'a "b" \\ c',
    "line\nbreak\t",
    "\x1b[2J\x9b\x7f",
    "a\u202eb\u2066",
    "中文 \U0001f600",
]


def event(ph, name, ts, cat="c", pid=7, tid=9, **fields):
    return {"ph": ph, "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, **fields}


def span(name, ts, dur, **fields):
    return event("X", name, ts, dur=dur, **fields)


def samples(name, values, **fields):
    return [event("C", name, ts, args={name: v}, **fields) for ts, v in enumerate(values)]


def unfinished(name, ts, dur, args=None, **fields):
    args = {"category": "user", "unfinished": True, **(args or {})}
    return span(name, ts, dur, cat="unfinished", args=args, **fields)


def gap(ts, dropped):
    return event("i", "gap", ts, cat="opscope", s="p", args={"dropped": dropped, "since_ts": 0})


def naming(what, name, pid=7, tid=9, **args):
    return {
        "ph": "M",
        "name": f"{what}_name",
        "pid": pid,
        "tid": tid,
        "args": {"name": name, **args},
    }


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def by_name(rows, key):
    return {row["name"]: row[key] for row in rows}


@pytest.fixture
def trace(tmp_path):
    """trace(events, **top_level_keys), or trace(text or bytes), returns a new file's path."""
    numbers = itertools.count()

    def write(content, **keys):
        if isinstance(content, list):
            content = json.dumps({"traceEvents": content, **keys})
        path = tmp_path / f"trace{next(numbers)}.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def stats(cli):
    return lambda *args: json.loads(cli("stats", *args, "--format", "json").stdout)


@pytest.fixture
def table(cli):
    return lambda *args, width=200: cli("stats", *args, env={"COLUMNS": str(width)}).stdout


# ---- Reading ----


def test_every_kind_of_event_that_opscope_writes(trace, stats):
    events = [
        naming("process", "python", host="vm"),
        naming("thread", "worker"),
        span(
            "add", 1.25, 0.5, cat="operator", args={"device": "cpu/0", "mode": "symbolic", "n": 3}
        ),
        *samples("q", [5], cat="d"),
        event("i", "m", 3, cat="d,instant_marker", s="p", args={"scope": "task"}),
        gap(4, 12),
        unfinished("step", 0.1, 9),
    ]
    footer = {"from_ns": BASE_NS, "to_ns": BASE_NS + 9100, "folded_names": 2, "complete": True}
    times = dict.fromkeys(["total_ns", "self_ns", "min_ns", "max_ns", "p50_ns", "p99_ns"], 500)
    values = dict.fromkeys(["min", "max", "mean", "last"], 5)
    where = {"host": "vm", "pid": 7, "tid": 9, "process_name": "python", "thread_name": "worker"}
    when = {"start_ns": BASE_NS + 100, "open_ns": 9000}
    assert stats(trace(events, baseTimeNanoseconds=BASE_NS, opscope=footer)) == {
        "spans": [{"category": "operator", "name": "add", "count": 1, **times}],
        "counters": [{"category": "d", "name": "q", "count": 1, **values}],
        "markers": [{"category": "d,instant_marker", "name": "m", "count": 1}],
        "unfinished": [{"category": "user", "name": "step", **where, **when}],
        "dropped": 12,
        "gaps": 1,
        "timeline_from_ns": BASE_NS,
        **footer,
    }


def nested_spans(rng, start, end, tid, expected):
    """Events for a random tree between two times, children first, and the time that it covers."""
    events, covered = [], 0
    cuts = sorted(rng.randint(start, end) for _ in range(2 * rng.randint(0, 3)))
    for first, last in zip(cuts[::2], cuts[1::2], strict=True):
        children, below = nested_spans(rng, first, last, tid, expected) if last > first else ([], 0)
        name = rng.choice("abcde")
        events += [*children, span(name, first / 1000, (last - first) / 1000, tid=tid)]
        count, total, own = expected.get(name, (0, 0, 0))
        expected[name] = (count + 1, total + last - first, own + last - first - below)
        covered += last - first
    return events, covered


@pytest.mark.parametrize("seed", range(5))
def test_self_time_of_random_trees_with_threads_interleaved(trace, stats, seed):
    rng, expected = random.Random(seed), {}
    threads = [nested_spans(rng, 0, 10**6, tid, expected)[0] for tid in range(1, 9)]
    turns = [iter(events) for events in threads]
    order = [i for i, events in enumerate(threads) for _ in events]
    rng.shuffle(order)
    rows = stats(trace([next(turns[i]) for i in order]))["spans"]
    assert {r["name"]: (r["count"], r["total_ns"], r["self_ns"]) for r in rows} == expected


@pytest.mark.parametrize(
    ("events", "self_us"),
    [
        ([span("child", 0, 5), span("parent", 0, 5)], {"parent": 0, "child": 5}),
        ([span("parent", 0, 9), span("child", 0, 5)], {"parent": 4, "child": 5}),
        ([span("first", 0, 5), span("next", 5, 2)], {"first": 5, "next": 2}),
        ([span("a", 0, 5), span("overlaps", 3, 4)], {"a": 5, "overlaps": 4}),
        (
            [span("a", 0, 5), span("b", 1, 2, tid=1), span("c", 1, 2, pid=1)],
            {"a": 5, "b": 2, "c": 2},
        ),
        ([span("a", 0, 5, tid="x"), span("b", 1, 2, tid="y")], {"a": 5, "b": 2}),
        (
            [
                event("E", "", 9),
                span("x", 2, 1),
                event("B", "a", 0),
                event("B", "b", 1),
                event("E", "", 4, args={"n": 1}),
            ],
            {"a": 6, "b": 2, "x": 1},
        ),
    ],
)
def test_what_nests_in_what(trace, stats, events, self_us):
    found = by_name(stats(trace(events))["spans"], "self_ns")
    assert found == {name: us * 1000 for name, us in self_us.items()}


@pytest.mark.parametrize(
    ("spelling", "ns"),
    [
        ("1798170000000000.001", BASE_NS + 1),
        ("1.798170000000000001e15", BASE_NS + 1),
        ("1001E-3", 1001),
        ("0.0015", 2),
        ("0e999999999999999999999", 0),
        ('"2.5"', 2500),
    ],
)
def test_times_are_exact(trace, stats, spelling, ns):
    result = stats(trace(f'[{{"ph":"X","ts":{spelling},"dur":1.001}}]'))
    assert (result["from_ns"], result["to_ns"]) == (ns, ns + 1001)


def test_percentiles_are_within_one_percent(trace, stats):
    rng = random.Random(1)
    durations = sorted(int(rng.lognormvariate(9, 2)) for _ in range(1000))
    [row] = stats(trace([span("a", 0, ns / 1000) for ns in durations]))["spans"]
    assert (row["min_ns"], row["max_ns"]) == (durations[0], durations[-1])
    assert row["p50_ns"] == pytest.approx(durations[499], rel=0.01)
    assert row["p99_ns"] == pytest.approx(durations[989], rel=0.01)


def test_a_counters_mean_is_correctly_rounded(trace, stats):
    rng = random.Random(2)
    series = {
        f"q{n}": [
            rng.choice([rng.randint(-(2**63), 2**63 - 1), rng.gauss(0, 10**n)]) for _ in "abcde"
        ]
        for n in range(-20, 40)
    }
    events = [e for name, values in series.items() for e in samples(name, values)]
    rng.shuffle(events)
    rows = stats(trace(events))["counters"]
    assert len(rows) == len(series)
    for row in rows:
        values = series[row["name"]]
        assert (row["min"], row["max"], row["last"]) == (min(values), max(values), values[-1])
        assert float(row["mean"]) == float(sum(map(Fraction, values)) / len(values))


def test_a_counter_with_several_series_has_a_row_for_each(trace, stats):
    rows = stats(trace([event("C", "queue", 0, args={"in": 1, "out": 2.5})]))["counters"]
    assert by_name(rows, "last") == {"queue in": 1, "queue out": 2.5}


def test_frames_have_a_rate(trace, stats, table):
    path = trace([span("step", ts, 10_000, cat="train,frame") for ts in (0, 40_000, 90_000)])
    assert stats(path)["spans"][0]["rate_hz"] == 30
    assert re.search(r"^step +3 .* 30\.0/s ", table(path), re.M)


def test_only_marked_spans_and_unclosed_begins_are_unfinished(trace, stats):
    events = [
        span("mine", 0, 10, cat="unfinished"),
        event("B", "open", 1),
        unfinished("on a lane", 2, 8, tid=1 << 22, args={"tid": 9}),
    ]
    result = stats(trace(events))
    assert pick(result["spans"], "category", "name") == [("unfinished", "mine")]
    assert pick(result["unfinished"], "name", "tid") == [("open", 9), ("on a lane", 9)]


def test_a_span_stops_being_open_when_its_process_dies_or_execs(trace, stats):
    events = [naming("process", "worker", pid=8), unfinished("load", 0, 2, pid=8)]
    events += [naming("process", "launcher"), unfinished("start", 0, 3)]
    events += [naming("process", "python"), span("work", 5, 50)]
    result = stats(trace(events, opscope={"from_ns": 0, "to_ns": 90_000}))
    found = pick(result["unfinished"], "process_name", "open_ns")
    assert found == [("launcher", 3000), ("worker", 2000)]
    assert result["to_ns"] == 90_000


def test_several_files_add_up(trace, stats):
    result = stats(trace([span("a", 0, 1), gap(1, 2)]), trace([span("a", 10, 3), gap(1, 5)]))
    assert pick(result["spans"], "count", "total_ns") == [(2, 4000)]
    assert (result["dropped"], result["to_ns"]) == (7, 13_000)


def test_quoted_numbers_are_numbers(trace, stats):
    quoted = [span("a", "1", "2.5"), *samples("q", ["3"]), gap("4", "12")]
    assert stats(trace(quoted)) == stats(trace([span("a", 1, 2.5), *samples("q", [3]), gap(4, 12)]))


SAMPLE = [span("é\U0001f600", 1, 2, args={"a": [{"b": None}], "t": True}), *samples("q", [-1e-3])]
DOCUMENT = json.dumps({"traceEvents": SAMPLE})


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(json.dumps(SAMPLE), id="bare array"),
        pytest.param(json.dumps(SAMPLE)[:-1] + ",{},]", id="after the last comma"),
        pytest.param(json.dumps(SAMPLE, ensure_ascii=False, sort_keys=True), id="args first"),
        pytest.param(json.dumps(SAMPLE, indent="\t").replace("\n", "\r\n"), id="CRLF"),
        pytest.param("\ufeff" + DOCUMENT + " " * 100_000, id="BOM and padding"),
        pytest.param('{"x":{"traceEvents":1},' + DOCUMENT[1:], id="other keys"),
        pytest.param(gzip.compress(DOCUMENT.encode()), id="gzip"),
    ],
)
def test_the_same_trace_saved_another_way(trace, stats, content):
    assert stats(trace(content)) == stats(trace(SAMPLE))


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_a_pipe(cli, trace, stats, encode):
    piped = cli(
        "stats", "/dev/stdin", "--format", "json", input=encode(DOCUMENT.encode()), text=False
    )
    assert json.loads(piped.stdout) == stats(trace(SAMPLE))


def test_tokens_that_straddle_the_read_window(trace, stats):
    # An event whose length is odd meets a 64 KiB boundary at every one of its bytes.
    line = '{"ph":"X","name":"\\ud83d\\ude00\\n","ts":0,"dur":1.25e1,"args":{"b":false}},'
    line += " " * (1 - len(line) % 2)
    rows = stats(trace("[" + line * 70_000 + "]"))["spans"]
    assert pick(rows, "name", "count", "total_ns") == [("\U0001f600\n", 70_000, 875_000_000)]


def test_any_name_comes_back(trace, stats):
    names = [*ODD_NAMES, "long" * (4 << 20)]
    rows = stats(trace([span(name, 0, 1) for name in names]))["spans"]
    assert sorted(row["name"] for row in rows) == sorted(names)


def test_broken_text_is_repaired(trace, stats):
    path = trace(b'[{"ph":"X","ts":0,"dur":1,"name":"\xff \\ud800\\u0041 \\u0000"}]')
    assert stats(path)["spans"][0]["name"] == "\ufffd \ufffdA \ufffd"


def test_a_backslash_that_escapes_nothing_is_kept(trace, stats):
    path = trace(rb'[{"ph":"X","ts":0,"dur":1,"name":"C:\Users\x\u12"}]')
    assert stats(path)["spans"][0]["name"] == r"C:\Users\x\u12"


def test_negative_times_are_counted_from_the_first(trace, stats):
    result = stats(trace([span("a", -5, 1), span("a", 3, 1)]))
    assert (result["from_ns"], result["to_ns"], result["complete"]) == (0, 9000, True)


def test_a_file_cut_anywhere_gives_its_whole_events(cli, trace):
    first = '{"traceEvents":[{"ph":"X","ts":0,"dur":1}'
    second = ',\n{"name":"\\u00e9\\"","args":{"a":[null,-1.5e+1]},"ph":"X","ts":2,"dur":10}'
    for size in range(len(second) + 2):
        done = cli("stats", trace(first + (second + "]")[:size]), "--format", "json")
        result = json.loads(done.stdout)
        assert len(result["spans"]) == (2 if size >= len(second) else 1)
        assert result["complete"] is False
        assert f"cut short at byte {len(first) + size}" in done.stderr


def test_a_cut_gzip_file_gives_what_it_has(trace, stats):
    packed = gzip.compress(json.dumps([span("a", ts, 1) for ts in range(20_000)]).encode())
    result = stats(trace(packed[: len(packed) // 2]))
    assert 0 < result["spans"][0]["count"] < 20_000
    assert result["complete"] is False


def test_skipped_events_are_counted(cli, trace):
    events = [
        span("kept", 0, 1),
        event("P", "x", 0),
        event("P", "x", 1),
        event("b", "x", 1),
        event("e", "x", 1, id=1),
        event("E", "x", 5),
        {"a": 1},
    ]
    events += [span("x", "soon", 1), span("x", 0, -1), span("x", 1e300, 1), span("x", 4e15, 4e15)]
    events += samples("x", ["many"])
    done = cli("stats", trace(events), "--format", "json")
    result = json.loads(done.stdout)
    assert pick(result["spans"] + result["counters"], "name") == [("kept",)]
    assert result["complete"] is False
    for words in ['2 of unsupported kind "P"', '4 without a valid "ts"', '1 without a valid "ph"']:
        assert words in done.stderr
    assert '1 of kind "E"' in done.stderr
    assert '1 of kind "e"' in done.stderr
    assert '1 without the "id"' in done.stderr
    assert '1 of kind "C"' in done.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ('{"a": 1}', 'no "traceEvents"'),
        ('{"traceEvents": 5}', "must be an array"),
        ("[1, 2]", "must be an object"),
        ('[{"a": 1}]', 'no event has a "ph"'),
        ('[{"ph": "X" "ts": 1}]', "at byte 12: not valid JSON: expected ',' or '}'"),
        ('[{"ts": NaN}]', "at byte 8"),
        ('{"traceEvents": []} extra', "expected the end of the file"),
        ('{"baseTimeNanoseconds": -1, "traceEvents": []}', "baseTimeNanoseconds"),
        pytest.param('{"a":' + "[" * 100_000, "nesting is over the limit", id="deep"),
        pytest.param('[{"ts":' + "1" * 100_000, "number is over the limit", id="long number"),
        pytest.param(gzip.compress(b"[]")[:10] + b"\xff" * 20, "corrupt", id="bad gzip"),
    ],
)
def test_what_is_not_a_trace_is_refused_with_its_cause(cli, trace, content, cause):
    path = trace(content)
    done = cli("stats", path, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert path.name in done.stderr
    assert cause in done.stderr


def test_an_endless_string_is_refused(cli, trace):
    done = cli("stats", trace(gzip.compress(b'[{"name":"' + b"x" * (65 << 20), 1)), check=False)
    assert done.returncode == 2
    assert "string is over the limit" in done.stderr


@pytest.mark.parametrize(("option", "choice"), [("--format", "mxnet-json"), ("--sort", "p99")])
def test_an_unknown_choice_lists_the_known(cli, trace, option, choice):
    done = cli("stats", trace([]), option, "bogus", check=False)
    assert done.returncode == 2
    assert "'bogus'" in done.stderr
    assert choice in done.stderr


# ---- Our table, and CSV ----

JOB = [
    naming("process", "python", host="vm"),
    naming("thread", "main"),
    unfinished("epoch", 0, 2_000_000),
    unfinished("load", 1_500_000, 500_000),
    span("step", 0, 1_200_000, cat="user"),
    span("linear", 0, 1000, cat="operator"),
    span("matmul", 100, 750, cat="operator"),
    span("relu", 2000, 0.25, cat="operator"),
    *samples("Memory: cpu/0", [4000, 6000, 4000], cat=MEMORY),
    event("i", "saved", 5, cat="train,instant_marker"),
    gap(9, 1200),
]


JOB_TABLE = """\
Unfinished: 2 spans were still open at the end, and in no total. Some may have ended during a
gap, while events were dropped.
  thread 9 (main) of process 7 (python) on vm
     2.00 s  epoch  [user]
     500 ms    load  [user]

Warning: 1,200 events dropped in 1 gap, so counts and totals are too low.

4 spans, 3 counter samples, 1 marker in 2.00 s

operator                     count    total    self   share     mean      p50      p99      max
-----------------------------------------------------------------------------------------------
matmul                           1   750 us  750 us   75.0%   750 us   750 us   750 us   750 us
linear                           1  1.00 ms  250 us   25.0%  1.00 ms  1.00 ms  1.00 ms  1.00 ms
... 1 more                       1           250 ns   <0.1%

user                         count    total    self   share     mean      p50      p99      max
-----------------------------------------------------------------------------------------------
step                             1   1.20 s  1.20 s  100.0%   1.20 s   1.20 s   1.20 s   1.20 s

Device Storage (counters)  samples     last      min     mean      max
----------------------------------------------------------------------
Memory: cpu/0                    3  4.00 kB  4.00 kB  4.67 kB  6.00 kB

train (markers)              count
----------------------------------
saved                            1
"""


def test_the_table(trace, table):
    assert table(trace(JOB), "--top", "2", width=96) == JOB_TABLE


def in_order(text, *names):
    return sorted(names, key=text.index) == list(names)


def test_the_table_is_by_self_time_and_other_formats_by_total(cli, trace):
    shapes = {"cat": "operator", "args": {"shapes": "[[2]]"}}
    path = trace([span("linear", 0, 1000, **shapes), span("matmul", 100, 750, **shapes)])
    for option in ["--by=name", "--by=shape", "--by=thread"]:
        assert in_order(cli("stats", path, option).stdout, "matmul", "linear"), option
    for option in ["--format=json", "--format=csv", "--format=mxnet", "--sort=total"]:
        assert in_order(cli("stats", path, option).stdout, "linear", "matmul"), option


def test_layers_are_by_total_unless_sorted(trace, table):
    path = trace([span("outer", 0, 100, cat="layer"), span("inner", 10, 80, cat="layer")])
    assert in_order(table(path), "outer", "inner")
    assert in_order(table(path, "--sort=self"), "inner", "outer")


def test_jobs_lead_only_if_they_are_operators_or_take_longest(trace, table):
    job = span("fetch", 0, 50, cat="loader", tid=2, args={"job_id": 1, "queued_ns": 5})
    assert "mean queued" in table(trace([job]))
    assert in_order(table(trace([job, span("relu", 0, 1, cat="operator")])), "relu", "fetch")
    assert in_order(table(trace([job, span("parse", 0, 60)])), "parse", "fetch")
    assert in_order(table(trace([job, span("parse", 0, 40)])), "fetch", "parse")


def test_columns_give_way_to_names_that_shortening_would_confuse(trace, table):
    def lines(names):
        path = trace([span(name, 0, 1, tid=tid) for tid, name in enumerate(names)])
        heading, _, *rows = table(path, width=100).splitlines()[2:]
        assert max(map(len, rows)) <= 100
        return heading.split()[1:], {row.split()[0] for row in rows}

    columns, shown = lines(f"bert.encoder.layer.{n}.attention.output.LayerNorm" for n in range(6))
    assert len(shown) == 6
    assert columns[:4] == ["count", "total", "self", "share"]
    columns, shown = lines(f"{'x' * 200}{n}{'x' * 200}" for n in range(6))
    assert (len(columns), len(shown)) == (8, 1)  # no column is given up in vain


def test_the_table_of_an_empty_or_damaged_trace_says_so(trace, table):
    assert table(trace([])) == "No events recorded\n"
    text = table(trace([], opscope={"complete": False, "folded_names": 3}))
    assert "Warning: the trace is damaged" in text
    assert 'Warning: 3 names past max_names folded into "(other)"' in text


def test_a_leak_does_not_flood_the_table(trace, table):
    events = [unfinished(f"s{n}", n, 100 - n, tid=tid) for tid in range(1, 51) for n in range(100)]
    text = table(trace(events))
    assert "5,000 spans were still open" in text
    assert "... 90 more\n" in text
    assert "... 38 more threads" in text
    assert text.index(" s0 ") < text.index(" s99 ")
    assert len(text.splitlines()) < 160


def columns_of(line):
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in line)
    return len(line) + wide - sum(unicodedata.combining(c) > 0 for c in line)


@pytest.mark.parametrize("width", [40, 60, 80, 120])
def test_the_table_fits_and_lines_up_and_keeps_the_sorted_column(trace, table, width):
    names = ["start" + "x" * 200 + "end", "中文" * 50, "e\u0301" * 9, "plain"]
    path = trace([span(name, 0, 1, tid=tid) for tid, name in enumerate(names)])
    heading, *lines = table(path, "--sort", "max", width=width).splitlines()[2:]
    assert {columns_of(line) for line in [heading, *lines]} == {width}
    assert heading.endswith("max")
    assert any(re.match(r"startx*\.\.\.x*end ", line) for line in lines)


@pytest.mark.parametrize("layout", ["table", "json", "csv", "mxnet", "mxnet-json"])
def test_no_name_can_drive_the_terminal(cli, trace, layout):
    name = "".join(ODD_NAMES)
    events = [
        naming("process", name, host=name),
        naming("thread", name),
        span(name, 0, 1, cat=name),
    ]
    events += [*samples(name, [1]), unfinished(name, 0, 1, args={"category": name})]
    text = cli("stats", trace(events), "--format", layout, env={"COLUMNS": "500"}).stdout
    assert "中文" in text
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\u2066]|line\n", text)


def test_csv_has_the_figures_and_what_they_leave_out(cli, trace):
    rows = list(csv.DictReader(io.StringIO(cli("stats", trace(JOB), "--format", "csv").stdout)))
    assert all(None not in row and None not in row.values() for row in rows)
    assert pick(rows, "kind", "name", "count", "self_ns", "last") == [
        ("span", "step", "1", "1198999750", ""),
        ("span", "linear", "1", "250000", ""),
        ("span", "matmul", "1", "750000", ""),
        ("span", "relu", "1", "250", ""),
        ("counter", "Memory: cpu/0", "3", "", "4000"),
        ("marker", "saved", "1", "", ""),
        ("unfinished", "", "2", "", ""),
        ("dropped", "", "1200", "", ""),
    ]


def test_csv_holds_no_formula(cli, trace):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", ' ="a,b"']
    path = trace([span(name, 0, 1, cat=name) for name in formulas])
    rows = csv.DictReader(io.StringIO(cli("stats", path, "--format", "csv").stdout))
    assert set(pick(rows, "category", "name")) == {(f"'{name}",) * 2 for name in formulas}


@pytest.mark.parametrize("key", ["total", "self", "min", "max", "count", "p50", "p99", "name"])
def test_sorting(trace, stats, key):
    rng = random.Random(3)
    path = trace(nested_spans(rng, 0, 10**6, 1, {})[0] + [span(n, 2000, ord(n)) for n in "xyzy"])
    field = key if key in ("count", "name") else f"{key}_ns"
    values = [row[field] for row in stats(path, "--sort", key)["spans"]]
    assert values == sorted(values, reverse=True) != sorted(values)
    assert [row[field] for row in stats(path, "--sort", key, "--ascending")["spans"]] == values[
        ::-1
    ]


# ---- MXNet's layouts ----

TIME_HEADING = (
    "=================\n"
    "Name                          Total Count        Time (ms)"
    "    Min Time (ms)    Max Time (ms)    Avg Time (ms)\n"
    "----                          -----------        ---------"
    "    -------------    -------------    -------------\n"
)
MEMORY_HEADING = (
    "=================\n"
    "Name                          Total Count    Min Use  (kB)    Max Use  (kB)    Avg Use  (kB)\n"
    "----                          -----------    -------------    -------------    -------------\n"
)
MXNET_JOB = [
    span("a", 0, 1500, cat="operator"),
    span("a", 2000, 500, cat="operator"),
    span("b" * 30, 3000, 2000, cat="operator"),
    *samples("Memory: cpu/0", [4000, 6000, 4000], cat=MEMORY),
    *samples("big", [2**63 - 1], cat="d"),
    *samples("queue", [-1, 15], cat="d"),
    event("i", "m", 0, cat="d,instant_marker"),
]


def mxnet_row(name, count, *values):
    return f"{name:<25}{count:16d}" + "".join(f" {value:16.4f}" for value in values) + "\n"


def test_the_mxnet_table(cli, trace):
    sections = [
        f"{MEMORY}\n{MEMORY_HEADING}" + mxnet_row("Memory: cpu/0", 3, 4, 6, 14 / 3),
        f"MXNET_C_API\n{TIME_HEADING}",
        f"d\n{TIME_HEADING}{'big':<25}{1:16d}{' 9223372036854775807.0000' * 4}\n"
        + mxnet_row("queue", 2, 15, -1, 15, 7),
        f"d,instant_marker\n{TIME_HEADING}",
        f"operator\n{TIME_HEADING}"
        + mxnet_row("b" * 30, 1, 2, 2, 2, 2)
        + mxnet_row("a", 2, 2, 0.5, 1.5, 1),
    ]
    opening = "\nProfile Statistics:\n\tNote the difference in units for different entries.\n"
    expected = opening + "".join(section + "\n" for section in sections)
    assert cli("stats", trace(MXNET_JOB), "--format", "mxnet").stdout == expected


def test_the_mxnet_json(cli, trace):
    text = cli("stats", trace(MXNET_JOB), "--format", "mxnet-json").stdout
    result = json.loads(text, parse_float=Fraction)
    assert list(result) == ["Time", "Memory", "Unit"]
    assert result["Unit"] == {"Time": "ms", "Memory": "kB"}
    memory = {"Count": 3, "Min": 4, "Max": 6, "Avg": Fraction("4.6667")}
    assert result["Memory"] == {MEMORY: {"Memory: cpu/0": memory}}
    times = result["Time"]
    assert list(times) == ["MXNET_C_API", "d", "d,instant_marker", "operator"]
    assert times["operator"]["a"] == {"Count": 2, "Total": 2, "Min": 0.5, "Max": 1.5, "Avg": 1}
    assert times["d"]["queue"] == {"Count": 2, "Total": 15, "Min": -1, "Max": 15, "Avg": 7}
    assert times["d"]["big"]["Avg"] == 2**63 - 1


@pytest.mark.parametrize("key", ["Total", "Avg", "Min", "Max", "Count"])
@pytest.mark.parametrize("direction", [[], ["--ascending"]])
def test_mxnet_rows_are_ordered_by_the_printed_value_then_name(cli, trace, key, direction):
    rng = random.Random(4)
    events = [
        span(f"s{rng.randrange(20)}", 0, rng.choice([0.01, 0.04, 900, 2500])) for _ in range(40)
    ]
    events += [*samples("s1", [1, 2]), *samples("q", [0.5, -3, 1])]
    done = cli("stats", trace(events), "--format", "mxnet-json", "--sort", key.lower(), *direction)
    rows = json.loads(done.stdout)["Time"]["c"]
    assert {"s1", "s1 (counter)", "q"} < rows.keys()
    names = sorted(rows, reverse=True)
    assert list(rows) == sorted(names, key=lambda name: rows[name][key], reverse=not direction)


def test_mxnet_layouts_show_a_loss(cli, trace):
    path = trace([gap(0, 12)], opscope={"complete": False})
    assert "events dropped: 12" in cli("stats", path, "--format", "mxnet").stdout
    result = json.loads(cli("stats", path, "--format", "mxnet-json").stdout)
    assert (result["Dropped"], result["Complete"]) == (12, False)
