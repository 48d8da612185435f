"""Perfetto and chrome://tracing import our files without complaint, and see what we recorded."""

import json
import sys
from collections import Counter

import pytest

from support import chrome, viewers
from support.paths import EXAMPLES

# Each is recorded by `opscope run` unless it names the file that the program writes by itself.
PROGRAMS = {
    "every object, live": ("every_call.c", "every_call.json"),
    "awkward, live": ("awkward_trace.c", "profile.json"),
    "awkward, gathered": ("awkward_trace.c", None),
    "demo": (EXAMPLES / "matrix_demo.c", None),
    "lenet": (EXAMPLES / "train_lenet.py", None),
}


@pytest.fixture(params=PROGRAMS)
def trace(request, c_program, cli, run, tmp_path):
    source, own_file = PROGRAMS[request.param]
    if str(source).endswith(".py"):
        pytest.importorskip("torch")
        command = [sys.executable, source]
    else:
        command = [c_program(source)]
    if own_file:
        run(command, env={"OPSCOPE_AUTOSTART": str(int(own_file == "profile.json"))})
    else:
        # OpenMP's threads spin, which is ruinous while another test has a core.
        cli("run", "-o", "profile.json", "--", *command, env={"OMP_NUM_THREADS": 1})
    return tmp_path / (own_file or "profile.json")


def test_perfetto_imports_every_event_with_equal_totals(trace, cli):
    events = chrome.load_events(trace)
    ours = chrome.stats_totals(json.loads(cli("stats", "--format", "json", trace).stdout))
    assert ours and ours == chrome.totals(events)

    theirs = viewers.perfetto_totals(trace)
    slices = Counter((event["cat"], event["name"]) for event in events if event["ph"] in "Xi")
    assert {key: total.count for key, total in theirs.items()} == slices
    for key, total in ours.items():
        # This release of Perfetto can read a fraction of a microsecond 1 ns short.
        assert 0 <= total.total_ns - theirs[key].total_ns <= total.count, key

    ([[samples]], unnamed_threads) = viewers.perfetto_sql(
        trace,
        "select count(*) from counter",
        "select distinct tid from slice s join thread_track t on s.track_id = t.id"
        " join thread using (utid) where thread.name is null",
    )
    assert samples == sum(event["ph"] == "C" for event in events)
    assert unnamed_threads == []


def test_catapult_imports_every_span_without_warnings(trace):
    report = viewers.catapult_report(trace)
    assert report["warnings"] == {}
    # It makes a slice of an instant whose scope is a thread.
    slices = [e for e in chrome.load_events(trace) if e["ph"] == "X" or e.get("s") == "t"]
    assert report["slices"] == len(slices) > 0


def test_the_judges_notice_a_bad_file(tmp_path):
    trace = tmp_path / "bad.json"
    common = {"cat": "c", "name": "n", "pid": 1, "tid": 1}
    overlapping = [{"ph": "X", "ts": ts, "dur": 10, **common} for ts in (0, 5)]
    stray_end = {"ph": "E", "ts": 20, **common}
    trace.write_text(json.dumps({"traceEvents": [*overlapping, stray_end]}))
    assert viewers.perfetto_sql(trace, viewers.BAD_SLICES) == [[["n"]]]
    assert viewers.catapult_report(trace)["warnings"] != {}
