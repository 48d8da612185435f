"""What each kind of Chrome event is read as. test_stats_command.py has those that we write."""

import json

import pytest

from support import chrome, viewers
from support.foreign import event, naming, pair, reader, span  # noqa: F401 - a fixture

# ruff: noqa: F811 - tests name that fixture


def test_async_spans_nest_only_within_their_id(reader):
    events = pair("be", "request", 0, 100, id=1) + pair("be", "parse", 10, 30, id=1, tid=10)
    events += [*pair("be", "other", 20, 25, id=2), span("work", 5, 50)]
    assert reader.stats(events).times == {
        "request": (1, 100, 80),
        "parse": (1, 20, 20),
        "other": (1, 5, 5),
        "work": (1, 50, 50),
    }
    written = reader.converted(events)
    tids = {found.name: found.tid for found in chrome.spans(written)}
    assert tids["request"] == tids["parse"] not in (tids["other"], tids["work"])
    assert chrome.thread_names(written)[7, tids["other"]] == "c"


def test_an_async_end_closes_the_latest_begin_of_its_name(reader):
    events = pair("be", "a", 0, 10, id=0) + pair("be", "b", 5, 20, id=0)
    events += [event("b", "c", 30, id=0), event("e", "", 33, id=0), event("b", "open", 40, id=0)]
    reading = reader.stats(events)
    assert reading.times == {"a": (1, 10, 10), "b": (1, 15, 15), "c": (1, 3, 3)}
    assert [row["name"] for row in reading.result["unfinished"]] == ["open"]


@pytest.mark.parametrize(
    ("first", "second", "are_apart"),
    [
        ({"id": 1}, {"id": 1, "pid": 8}, False),
        ({"id2": {"global": "0x1"}}, {"id": "0x1", "pid": 8}, False),
        ({"id2": {"local": "0x1"}}, {"id2": {"local": "0x1"}, "tid": 8}, False),
        ({"id2": {"local": "0x1"}}, {"id2": {"local": "0x1"}, "pid": 8}, True),
        ({"id": 1, "scope": "a"}, {"id": 1, "scope": "b"}, True),
        ({"id": 2**64 - 1}, {"id": 2**64 - 2}, True),
        ({"id": -1}, {"id": 1}, True),
    ],
)
def test_which_async_ids_are_the_same(reader, first, second, are_apart):
    (row,) = reader.stats(
        pair("be", "a", 0, 20, **first) + pair("be", "a", 10, 40, **second)
    ).result["spans"]
    assert (row["min_ns"], row["max_ns"]) == ((20_000, 30_000) if are_apart else (10_000, 40_000))


@pytest.mark.parametrize(("ids", "nested"), [(2000, 2000), (5000, 4096)])
def test_many_ids_at_once_each_have_a_lane_while_those_last(reader, ids, nested):
    events = []
    for number in range(ids):
        events += pair("be", "outer", 0, 10, id=number) + pair("be", "inner", 2, 5, id=number)
    times = reader.stats(events).times
    assert times["inner"] == (ids, 3 * ids, 3 * ids)
    assert times["outer"][:2] == (ids, 10 * ids)
    # Lanes know a group by part of its hash, so two of thousands may share one.
    assert times["outer"][2] == pytest.approx(10 * ids - 3 * nested, abs=0 if ids < 4096 else 30)


def test_a_pair_has_the_arguments_of_both_its_events(reader):
    begin = event("b", "a", 0, cat="operator", id=1, args={"device": "cpu/0", "x": 1, "y": 1})
    end = event("e", "a", 5, cat="operator", id=1, args={"y": [2, {"z": None}], "none": None})
    (found,) = chrome.spans(reader.converted([begin, end]))
    assert found.args == {"device": "cpu/0", "x": 1, "y": '[2,{"z":null}]'}


def test_arguments_past_a_limit_are_cut_and_counted(reader):
    events = [span("many", 0, 1, args={f"k{n}": n for n in range(300)})]
    events += [span("long", 2, 1, args={"text": "x" * 300_000})]
    done = reader.cli("convert", reader.save(events), "-o", "out.json")
    assert "lost arguments, which were malformed or past a limit: 2" in done.stderr
    args = {s.name: s.args for s in chrome.spans(chrome.load_events(reader.folder / "out.json"))}
    assert (len(args["many"]), len(args["long"]["text"])) == (64, 256 << 10)


ODD_IDS = [-1, 2**32, 2**32 + 1, 2**63, 2**64 - 1, 2**64 - 2, "main", "Main", 5]


@pytest.mark.parametrize("key", ["pid", "tid"])
def test_any_id_tells_threads_apart_and_becomes_one_that_viewers_hold(reader, key):
    events = [e for n, id in enumerate(ODD_IDS) for e in pair("BE", str(id), n, 50, **{key: id})]
    assert reader.stats(events).times == {
        str(id): (1, 50 - n, 50 - n) for n, id in enumerate(ODD_IDS)
    }
    written = reader.converted(events)
    ids = {found.name: getattr(found, key) for found in chrome.spans(written)}
    assert len(set(ids.values())) == len(ODD_IDS)
    assert all(0 < id < 2**31 for id in ids.values())
    what = "process_name" if key == "pid" else "thread_name"
    names = {e[key]: e["args"]["name"] for e in written if e["name"] == what}
    assert all(names[id] == spelling for spelling, id in ids.items() if spelling != "5")


def test_what_an_event_may_leave_out(reader):
    events = [{"ph": "X", "ts": 0, "dur": 9, "name": "bare"}, {"ph": "X", "ts": 1, "dur": 2}, {}]
    events += [{"ph": "X", "ts": 20, "name": "no dur"}, {"ph": "i", "ts": 25, "name": "mark"}]
    reading = reader.stats(events)
    assert (reading.times, reading.warnings) == ({"bare": (1, 9, 7), "": (1, 2, 2)}, "")
    assert [row["name"] for row in reading.result["unfinished"]] == ["no dur"]


def test_instants_keep_their_scope(reader):
    events = [event("i", "g", 1, s="g"), event("I", "p", 2, s="p"), event("R", "t", 3)]
    events += [event("n", "t", 4, id=1)]
    assert [e["s"] for e in chrome.instants(reader.converted(events))] == list("gptt")


@pytest.mark.parametrize("selection", [[], ["--min-duration", "5us"], ["--from", "1us"]])
def test_markers_keep_their_arguments_through_every_format(reader, selection):
    args = {"loss": 0.5, "epoch": 3, "best": True, "path": "a.pt", "scope": "model"}
    events = [span("around", 0, 9), event("i", "saved", 2, args=args), event("i", "bare", 3, s="g")]
    path = reader.save(events)
    for name in ("a.ops", "b.json"):
        reader.cli("convert", path, "-o", path := reader.folder / name, *selection)
    assert [e["args"] for e in chrome.instants(reader.converted(path))] == [
        {
            "scope": "thread",
            "loss": 0.5,
            "epoch": 3,
            "best": True,
            "path": "a.pt",
            "scope_": "model",
        },
        {"scope": "global"},
    ]


def test_perfetto_shows_a_markers_arguments(reader):
    events = [event("i", "saved", 2, args={"epoch": 3, "scope": "model", "": 1})]
    reader.cli("convert", reader.save(events), "-o", "out.pftrace")
    query = (
        "select key, display_value from args join slice using (arg_set_id) where key glob 'debug.*'"
    )
    _, rows = viewers.perfetto_import(reader.folder / "out.pftrace", query)
    assert dict(rows) == {
        "debug.scope": "thread",
        "debug.epoch": "3",
        "debug.scope_": "model",
        "debug._": "1",
    }


def counters_in(reader, events):
    """{name: (samples, last)}, which a conversion must not change."""
    reader.converted(events)
    found = [
        {row["name"]: (row["count"], row["last"]) for row in reader.stats(trace).result["counters"]}
        for trace in (events, reader.folder / "converted.json")
    ]
    assert found[0] == found[1]
    return found[0]


def test_a_counters_series_stay_apart_whichever_an_event_has(reader):
    values = [{"used": 1, "free": 100}, {"used": 2}, {"free": 200}]
    events = [event("C", "heap", ts, args=args) for ts, args in enumerate(values)]
    events += [event("C", "io", 0, args={"in": 5}), event("C", "io", 1, args={"out": 6})]
    events += [event("C", "queue", ts, args={"value": ts}) for ts in range(3)]
    assert counters_in(reader, events) == {
        "heap used": (2, 2),
        "heap free": (2, 200),
        "io in": (1, 5),
        "io out": (1, 6),
        "queue": (3, 2),
    }


def test_an_id_tells_counters_of_one_name_apart(reader):
    ids = [{"id": 1}, {"id": "1"}, {"id": "0xa"}, {"id2": {"local": 3}}, {}, {"id": None}]
    events = [event("C", "pool", n, args={"size": n}, **id) for n, id in enumerate(ids)]
    assert counters_in(reader, events) == {
        "pool[1]": (2, 1),
        "pool[0xa]": (1, 2),
        "pool[3]": (1, 3),
        "pool": (2, 5),
    }


def test_the_older_async_events_pair_by_name_and_id_and_never_nest(reader):
    events = pair("SF", "load", 0, 10, id=1) + pair("SF", "parse", 2, 5, id=1)
    events += pair("SF", "load", 1, 21, id=2)
    events += [event(ph, "load", 3, id=1, args={"step": ph}) for ph in "Tp"]
    reading = reader.stats(events)
    assert (reading.times, reading.warnings) == ({"load": (2, 30, 30), "parse": (1, 3, 3)}, "")
    assert [e["args"]["step"] for e in chrome.instants(reader.converted(events))] == ["T", "p"]


def test_naming_a_process_again_does_not_split_it(reader):
    events = [naming("process", "app", 7), event("X", "crashed", 0, tid=1), event("B", "work", 1)]
    events += [naming("process", "app", 7), event("E", "work", 4)]
    reading = reader.stats(events)
    assert (reading.times, reading.warnings) == ({"work": (1, 3, 3)}, "")


def test_a_threads_label_says_its_number_once(reader):
    events = [naming("process", "python (GPU 0)", 0), naming("process", "python", 7)]
    events += [naming("thread", "stream 7", 0, tid=7), naming("thread", "worker 19", 7, tid=9)]
    events += [span("a", 0, 4, pid=0, tid=7), span("a", 0, 3), span("a", 0, 2, tid=5)]
    events += [span("a", 0, 1, pid="Spans", tid="Profiler")]
    lines = reader.cli("stats", reader.save(events), "--by", "thread").stdout.splitlines()
    assert [line.split("  ")[0] for line in lines if " of " in line][1:] == [
        "stream 7 of python (GPU 0)",
        "worker 19 9 of python 7",
        "thread 5 of python 7",
        "Profiler of Spans",
    ]


def test_a_thread_is_not_called_by_its_processs_name(reader):
    events = [naming("process", "python", 7)]
    for tid in (7, 8):
        events += [naming("thread", "python", 7, tid=tid), span("a", 0, 10 - tid, tid=tid)]
    lines = reader.cli("stats", reader.save(events), "--by", "thread").stdout.splitlines()
    labels = [line.split("  ")[0] for line in lines if " of " in line][1:]
    assert labels == ["main thread 7 of python 7", "thread 8 of python 7"]


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("stats --by shape", "record_shapes=True"),
        ("stats --by layer", "with_stack=True"),
        ("stats --by step", "a schedule"),
        ("memory", "profile_memory=True"),
    ],
)
def test_advice_on_what_is_missing_covers_torch_profiler(reader, command, advice):
    done = reader.cli(*command.split(), reader.save([span("aten::mm", 0, 1, cat="cpu_op")]))
    assert advice in " ".join((done.stdout + done.stderr).split())


def arrows(written):
    """Each as its points: (phase, tid, ts)."""
    found = {}
    for point in sorted((e for e in written if e["ph"] in "stf"), key=lambda e: e["ts"]):
        found.setdefault(point["id"], []).append((point["ph"], point["tid"], point["ts"]))
    return sorted(found.values())


def test_flows_match_by_name_and_id_and_bind_to_spans(reader):
    events = [span("from", 0, 10, tid=1), span("via", 20, 10, tid=2), span("to", 40, 10, tid=3)]
    events += [event("s", "a", 1, id=1, tid=1), event("t", "a", 21, id=1, tid=2)]
    events += [event("f", "a", 41, id=1, tid=3, bp="e")]
    events += [event("s", "b", 2, id=1, tid=1), event("f", "b", 35, id=1, tid=3)]
    events += [span("out", 60, 5, tid=1, bind_id="0x9", flow_out=True)]
    events += [span("in", 70, 5, tid=2, bind_id="0x9", flow_in=True)]
    assert arrows(reader.converted(events)) == [
        [("s", 1, 1), ("t", 2, 21), ("f", 3, 41)],
        [("s", 1, 2), ("f", 3, 40)],
        [("s", 1, 60), ("f", 2, 70)],
    ]


def test_flows_of_two_files_do_not_meet(reader):
    for start in (0, 100):
        events = [span("a", start, 10), event("s", "f", start + 1, id=1)]
        reader.save([*events, event("f", "f", start + 2, id=1, bp="e")], f"both/{start}.json")
    assert [len(points) for points in arrows(reader.converted(reader.folder / "both"))] == [2, 2]


def test_a_flow_that_ends_nowhere_is_counted(reader):
    warnings = reader.stats(
        [span("a", 0, 1), event("f", "f", 5, id=1), event("s", "f", 0)]
    ).warnings
    assert '1 of kind "f" with no span after them, 1 without the "id"' in warnings


def test_names_may_come_last(reader):
    events = [span("a", 0, 1), naming("thread", "worker", 7, tid=9), naming("process", "job", 7)]
    events += [{"ph": "M", "name": "process_labels", "pid": 7, "args": {"labels": "CPU"}}]
    written = reader.converted(events)
    assert chrome.thread_names(written)[7, 9] == "worker"
    assert [e["args"]["name"] for e in written if e["name"] == "process_name"] == ["job (CPU)"]


def test_pythons_nan_in_arguments_costs_nothing_else(reader):
    text = json.dumps([span("a", 0, 1, args={"loss": float("nan"), "n": 2})])
    assert chrome.spans(reader.converted(text))[0].args == {"loss": "NaN", "n": 2}


@pytest.mark.parametrize(
    ("events", "times", "unfinished"),
    [
        pytest.param(
            [("B", "A", 0), ("B", "B", 1), ("E", "A", 10)], {"B": (1, 9, 9)}, ["A"], id="outer name"
        ),
        pytest.param([("B", "A", 0), ("E", "B", 4)], {"A": (1, 4, 4)}, [], id="other name"),
        pytest.param(
            [("B", "A", 0), ("E", "C", 2), ("B", "C", 2), ("E", "A", 9)],
            {"A": (1, 2, 2), "C": (1, 7, 7)},
            [],
            id="an end before its begin",
        ),
        pytest.param(
            [("E", "B", 8), ("E", "A", 9), ("B", "B", 1), ("B", "A", 0)],
            {"A": (1, 9, 2), "B": (1, 7, 7)},
            [],
            id="backwards",
        ),
    ],
)
def test_an_end_closes_the_innermost_begin(reader, events, times, unfinished):
    reading = reader.stats([event(*fields) for fields in events])
    assert reading.times == times
    assert [row["name"] for row in reading.result["unfinished"]] == unfinished
