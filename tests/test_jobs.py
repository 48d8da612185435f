"""Jobs and waits in whole programs: the arrows, the time queued, and the demo's story."""

import csv
import json
import re

import pytest

from support import chrome, processes, viewers
from support.jobs import autostart, counts, stats_of
from support.paths import EXAMPLES

DEVICE = """
    #include <unistd.h>
    #include <opscope/opscope.h>
    int main(void)
    {
        opscope_name stream = opscope_intern_stream("gpu/0 stream 7", OPSCOPE_IN_ORDER);
        for (int i = 0; i < 3; i++) {
            OPSCOPE_SCOPE("model", "forward");
            opscope_job job = opscope_job_submit(opscope_intern("gpu", "sgemm"), stream, NULL, 0);
            opscope_wait wait = opscope_wait_begin_stream(opscope_intern("api", "sync"), stream);
            if (i)
                opscope_end(opscope_begin(opscope_intern("api", "poll")));
            int64_t start_ns = opscope_now_ns();
            usleep(1000);
            int64_t end_ns = opscope_now_ns();
            opscope_wait_end(wait);
            opscope_job_report(job, start_ns, end_ns);
        }
    }
"""
ARROWS = """
    select a.name, b.name, count(*) from flow
      join slice a on a.id = slice_out join slice b on b.id = slice_in group by 1, 2
"""


@pytest.fixture(scope="module")
def demo(prefix, c_program, tmp_path_factory):
    """The run, and its trace in each format."""
    folder, opscope = tmp_path_factory.mktemp("demo"), prefix / "bin" / "opscope"
    program = c_program(EXAMPLES / "async_demo.c")
    done = processes.run([opscope, "run", "-o", "demo.ops", "--", program], cwd=folder)
    for name in ("demo.json", "demo.pftrace"):
        processes.run([opscope, "convert", "demo.ops", "-o", name], cwd=folder)
    return done, folder


@pytest.mark.parametrize("name", ["demo.json", "demo.pftrace"])
def test_perfetto_draws_arrows_from_submission_to_run_to_wait(demo, name):
    errors, arrows = viewers.perfetto_sql(demo[1] / name, viewers.IMPORT_ERRORS, ARROWS)
    assert errors == []
    jobs = ["compress_logs", "copy_in", "copy_out", "sgemm"]
    assert arrows == [["copy_out", "read_result", 20], *(["submit", job, 20] for job in jobs)]


@pytest.mark.parametrize("name", ["device.json", "device.pftrace"])
def test_the_arrows_of_jobs_that_a_device_reports(cli, c_program, tmp_path, name):
    cli("run", "-o", name, "--", c_program(DEVICE))
    errors, arrows = viewers.perfetto_sql(tmp_path / name, viewers.IMPORT_ERRORS, ARROWS)
    assert (errors, arrows) == ([], [["sgemm", "sync", 3], ["submit", "sgemm", 3]])


def test_an_arrow_passes_a_waits_children_by_in_a_recording_and_its_copy(
    cli, run, c_program, tmp_path
):
    run([c_program(DEVICE)], env=autostart("own.json", tmp_path))
    cli("convert", "own.json", "-o", "copy.json")
    for name in "own.json", "copy.json":
        errors, arrows = viewers.perfetto_sql(tmp_path / name, viewers.IMPORT_ERRORS, ARROWS)
        assert (errors, arrows) == ([], [["sgemm", "sync", 3], ["submit", "sgemm", 3]])
        assert set(counts(stats_of(cli, name))) == {"forward", "submit", "sgemm", "sync", "poll"}


@pytest.mark.parametrize("name", ["demo.ops", "demo.json"])
def test_statistics_have_the_time_queued_apart(cli, demo, name):
    spans = chrome.spans(chrome.load_events(demo[1] / "demo.json"))
    queued_ns = sum(span.args["queued_ns"] for span in spans if span.name == "copy_out")
    rows = json.loads(cli("stats", demo[1] / name, "--format", "json").stdout)["spans"]
    by_name = {row["name"]: row for row in rows}
    assert (by_name["copy_out"]["queued_count"], by_name["copy_out"]["queued_ns"]) == (
        20,
        queued_ns,
    )
    assert "queued_ns" not in by_name["forward"]

    lines = csv.DictReader(cli("stats", demo[1] / name, "--format", "csv").stdout.splitlines())
    assert {line["name"]: line["queued_ns"] for line in lines}["copy_out"] == str(queued_ns)
    table = cli("stats", demo[1] / name, env={"COLUMNS": "120"}).stdout
    assert re.search(r"^operator .* mean queued$", table, re.M)
    assert not re.search(r"^model .* mean queued$", table, re.M)


def test_the_demo_shows_the_stopwatch_and_then_the_truth(demo):
    done, _ = demo
    assert "So the copy looks slow" in done.stdout
    finding = done.stderr[done.stderr.index("blocked ") :]
    assert re.match(
        r"blocked .* in read_result \(20 calls\)\n.* sgemm .*queued by forward", finding
    )
    assert "compress_logs" not in finding


def test_the_report_leads_with_what_was_waited_for(cli, demo, tmp_path):
    cli("report", demo[1] / "demo.ops", "-o", "page.html")
    first = re.search(r"<li>(.*?)</li>", (tmp_path / "page.html").read_text())[1]
    words = re.sub(r"<.*?>", "", first)
    assert re.match(r"Waitsread_result was blocked for .*? by sgemm\. That is in 20.calls", words)
    assert "compress_logs" not in words
    items = re.findall(r"<li>(.*?)</li>", (tmp_path / "page.html").read_text())
    time = next(t for item in items if (t := re.sub(r"<.*?>", "", item)).startswith("Time"))
    work, waiting = time.split("Waiting is not counted")
    assert ("read_result" in work, "read_result" in waiting) == (False, True)
