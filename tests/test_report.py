"""What `opscope report` finds and writes. test_report_page.py drives the page in a browser."""

import itertools
import json
import random
import resource

import pytest

from support import ops_builder as ops
from support import report_traces as traces
from support import why
from support.jobs import autostart, finish, tell
from support.report_traces import Page, span, steps


@pytest.fixture
def report(cli, tmp_path):
    def make(events, *options):
        traces.write(tmp_path / "trace.json", events)
        cli("report", "trace.json", "-o", "out.html", *options)
        return Page(tmp_path / "out.html")

    return make


# ---- Findings ----


def test_findings_of_a_training_run(report):
    page = report(traces.training())
    assert page.findings == {
        "Time": "conv takes 40.0% of the traced time. That is 30.0 ms of 75.0 ms, in 10 calls. "
        "Next are conv_backward (33.3%) and addmm (13.3%).",
        "Layers": "net.conv is the slowest layer, with 87.5% of the model\u2019s time. "
        "On average, a call takes 4.00 ms forward and 3.00 ms backward.",
        "Steps": "The median step takes 10.0 ms. "
        "Warm-up aside, 9 of the 10 steps range from 10.0 ms to 30.0 ms.",
        "Warm-up": "The first step looks like warm-up: step 0 took 50.0 ms, 5.0 times the median. "
        "--skip-steps 1 leaves the warm-up out of this report.",
        "Slow steps": "1 step was unusually slow: step 6 took 30.0 ms, 3.0 times the median. "
        "The excess is 20.0 ms, or 12.5% of the time in steps.",
        "Memory": "Memory on cpu/0 peaks at 9.00 MB, 71.0 ms into the trace. "
        "At the end, 1.00 MB was still live.",
        "Threads": "The only thread with traced work is busy for 50.0% of the time from the first "
        "span to the last. For the other 80.0 ms it is idle, or in code that is not traced.",
    }
    assert page.data("steps")["points"][1] == [1, 1, *[10**7] * 3, 5 * 10**6, 3 * 10**6]
    assert "absent" not in page.sections


@pytest.mark.parametrize(
    ("lengths", "subjects"),
    [
        ([100], set()),
        ([900, 100], set()),
        ([100, 104, 98, 101, 120], set()),
        ([900, 400, 100, 101, 99], {"Warm-up"}),
        ([100, 100, 100, 400], {"Slow steps"}),
        ([400, 50, 300, 100, 200, 350, 150, 250], set()),
        (range(100, 160), {"Drift"}),
        ([0, 0, 0], set()),
    ],
)
def test_steps_are_called_odd_only_when_they_are(report, lengths, subjects):
    assert set(report(steps(lengths)).findings) == {"Steps", *subjects}


def test_a_gpu_is_idle_for_what_its_streams_together_leave(report):
    kernels = [
        span("gemm", 1000, 200, "kernel", pid=0, tid=7),
        span("copy", 1100, 100, "gpu_memcpy", pid=0, tid=8),
        span("gemm", 1900, 100, "kernel", pid=0, tid=7),
        span("label", 1000, 1000, "gpu_user_annotation", pid=0, tid=9),
    ]
    findings = report([span("PyTorch Profiler (0)", 0, 9000, "Trace", pid=5), *kernels]).findings
    assert set(findings) == {"GPU time", "GPU use"}
    assert findings["GPU time"].startswith("gemm takes 75.0% of the GPU time.")
    assert findings["GPU use"].startswith("The GPU is idle for at least 60.0% of the time")


def test_clang_s_sums_are_not_counted_again(report):
    events = [span("Frontend", 0, 90, ""), span("Total Frontend", 0, 91, "", tid=2)]
    assert report(events).findings["Time"].startswith("Frontend takes 100.0%")


@pytest.mark.parametrize(("work_us", "leads"), [(1000, True), (9900, False)])
def test_a_wait_leads_only_if_it_matters(cli, tmp_path, work_us, leads):
    trace = why.Trace()
    trace.job(2, 1, "Images", 0, 20)
    trace.span(1, "DataLoader", "next(DataLoader)", 0, 100, waits_for="1")
    trace.span(1, "operator", "conv", 100, 100 + work_us)
    trace.write(tmp_path / "trace.json")
    cli("report", "trace.json", "-o", "out.html")
    findings = Page(tmp_path / "out.html").findings
    assert next(reversed(findings)) == ("Waits" if leads else "Time")  # they are listed last first
    assert ("1 call, and is just 1.0% of the time." in findings["Waits"]) == (not leads)
    assert "(80.0%) was spent passing batches between processes." in findings["Waits"]


def test_a_call_that_waits_for_mxnets_engine_does_not_lead(report):
    events = [span("MXNDArrayWaitAll", 0, 110, "MXNET_C_API"), span("dot", 0, 100, tid=2)]
    assert report(events).findings["Time"] == (
        "dot takes 100.0% of the traced time. That is 100 \u00b5s of 100 \u00b5s, in 1 call. "
        "Waiting is not counted, such as 110 \u00b5s in MXNDArrayWaitAll."
    )
    assert report(events[:1]).findings["Time"].startswith("MXNDArrayWaitAll takes 100.0%")


def test_a_numbered_layer_is_called_a_layer(report):
    assert (
        report([span("0", 0, 9, "layer")]).findings["Layers"].startswith("Layer 0 is the slowest,")
    )


def test_unfinished_spans_are_told_of_and_are_in_no_total(report):
    page = report([{"ph": "B", "name": "hang", "pid": 1, "tid": 1, "ts": 0}, span("a", 10, 990)])
    assert "1 span was still open" in page.findings["Unfinished"]
    assert "in hang for 1.00 ms" in page.findings["Unfinished"]
    assert page.data("flame")["nodes"][0][2] == 990_000


def test_losses_come_first(cli, tmp_path):
    (tmp_path / "rare.ops").write_bytes(ops.every_rare_record())
    dropped = json.loads(cli("stats", "rare.ops", "-f", "json").stdout)["dropped"]
    cli("report", "rare.ops", "-o", "out.html")
    page = Page(tmp_path / "out.html")
    assert f"{dropped} events were dropped" in page.findings["Incomplete"]
    assert page.sections["findings"].index("Incomplete") < page.sections["findings"].index("Time")


def test_the_holder_of_a_real_recording_s_peak(cli, c_program, tmp_path):
    program = c_program("""
        #include <opscope/opscope.h>
        #include <stdlib.h>
        int main(void)
        {
            opscope_span span = opscope_begin(opscope_intern("operator", "hog"));
            void *volatile block = malloc(50000000);
            opscope_end(span);
            free(block);
        }
    """)
    cli("run", "--malloc", "--", program)
    cli("report", "profile.ops", "-o", "out.html")
    findings = Page(tmp_path / "out.html").findings
    assert "Incomplete" not in findings
    assert "during hog. Allocations by hog held 50.0 MB of it" in findings["Memory"]


def test_a_start_that_keep_last_deleted_is_told_of(cli, converse, actor, tmp_path, journals):
    process = converse([actor, "-"], env=autostart("t.ops", journals, keep_last="20000B"))
    for command in ["spans:5000:job", "dump"] * 60:
        tell(process, command)
    finish(process)
    cli("report", "t.ops", "-o", "out.html")
    assert "keep_last deleted" in Page(tmp_path / "out.html").findings["Incomplete"]


def test_sections_without_data_become_hints(report):
    page = report([span("a", 0, 5)])
    assert list(page.sections) == ["findings", "spans", "flame", "timeline", "absent"]
    assert "profile_layers=true" in page.sections["absent"]
    assert list(report([]).sections) == ["findings", "absent"]


# ---- The data agrees with the trace ----


def random_spans(rng, start, end, depth, tid):
    while depth and (start := start + rng.randrange(1, 10 ** (depth + 1))) < end:
        length = rng.randrange(min(end - start, 10 ** (depth + 1)))
        yield span(rng.choice("abcde"), start, length, tid=tid)
        yield from random_spans(rng, start, start + length, depth - 1, tid)
        start += length


@pytest.mark.parametrize("seed", range(5))
def test_every_view_adds_up_to_the_table(report, cli, seed):
    rng = random.Random(seed)
    origin = rng.randrange(10**12)
    events = [e for tid in (1, 2, 3) for e in random_spans(rng, origin, origin + 10**6, 3, tid)]
    rng.shuffle(events)
    page = report(events)
    rows = json.loads(cli("stats", "trace.json", "-f", "json").stdout)["spans"]
    expected = {row["name"]: [row["self_ns"], row["total_ns"], row["count"]] for row in rows}
    assert {page.names[row[0]][0]: row[1:4] for row in page.data("spans")["rows"]} == expected

    root, *nodes = page.data("flame")["nodes"]
    assert root[2] == sum(row["self_ns"] for row in rows)
    for name, (self_ns, _, _) in expected.items():
        assert sum(node[3] for node in nodes if page.names[node[1]][0] == name) == self_ns

    timeline, first = page.data("timeline"), min(event["ts"] for event in events)
    assert sum(track["busy"] for track in timeline["tracks"]) == root[2]
    for track in timeline["tracks"]:
        own = [e for e in events if track["name"] == f"thread {e['tid']}"]
        wanted = sorted(((e["ts"] - first) * 1000, e["dur"] * 1000) for e in own)
        starts = itertools.accumulate(track["spans"][::3])
        assert sorted(zip(starts, track["spans"][1::3], strict=True)) == wanted

        busy, reached, length = [0] * len(track["activity"]), 0, track["slice"]
        for start, duration in wanted:
            at, reached = max(start, reached), max(reached, start + duration)
            while at < reached:
                place, offset = divmod(at - track["firstSlice"], length)
                busy[place] += min(reached - at, length - offset)
                at += length - offset
        for letter, ns in zip(track["activity"], busy, strict=True):
            assert abs(ord(letter) - ord("a") - 25 * ns / length) <= 1
            assert (letter == "a") == (ns == 0)


def test_the_timeline_keeps_the_longest_spans(report):
    lengths = list(range(1, 40_001))
    random.Random(1).shuffle(lengths)
    page = report([event | {"cat": "operator"} for event in steps(lengths)])
    kept = page.data("timeline")["tracks"][0]["spans"][1::3]
    assert sorted(kept) == [1000 * length for length in range(40_001 - 32_768, 40_001)]
    assert "Spans of up to 7.23 ms are left out" in page.note("timeline")


# ---- The command ----


def test_a_selection_is_applied_and_shown(report):
    page = report(traces.training(), "--skip-steps", "1")
    assert "<code>--skip-steps 1</code>" in page.text
    assert "Warm-up" not in page.findings
    assert [point[0] for point in page.data("steps")["points"]] == list(range(1, 10))

    page = report(traces.training(), "--name", "addmm")
    assert page.findings["Time"].startswith("addmm takes 100.0%")
    assert "Threads" not in page.findings  # what was filtered out is not idleness


def test_a_pipe_gives_the_same_page(report, cli, tmp_path):
    page = report(traces.training())
    cli("report", "-", "-o", "piped.html", input=(tmp_path / "trace.json").read_text())
    assert Page(tmp_path / "piped.html").sections == page.sections


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trace.json"], "needs a trace to read, and -o"),
        (["trace.json", "-o", "bad.json"], "must end in .html"),
        (["trace.json", "-o", "link.html"], "is also an input"),
        ([".", "-o", "link.html"], "is also an input"),
        (["trace.json", "-o", "no/folder.html"], "cannot create"),
        (["bad.json", "-o", "old.html"], "bad.json"),
        (["trace.json", "missing.json", "-o", "old.html"], "missing.json"),
        (["trace.json", "--name", "nothing", "-o", "old.html"], "nothing was written"),
    ],
)
def test_a_failure_changes_no_file(cli, tmp_path, arguments, message):
    traces.write(tmp_path / "trace.json", traces.training())
    (tmp_path / "link.html").symlink_to("trace.json")
    (tmp_path / "bad.json").write_text("no trace")
    (tmp_path / "old.html").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli("report", *arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failed_write_leaves_the_earlier_page(cli, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    traces.write(tmp_path / "trace.json", traces.training())
    (tmp_path / "old.html").write_text("earlier")
    result = cli("report", "trace.json", "-o", "old.html", check=False, preexec_fn=limit_files)
    assert result.returncode == 2
    assert "old.html" in result.stderr
    assert (tmp_path / "old.html").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2
