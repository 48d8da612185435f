"""`opscope why` on small traces whose answers can be worked out by hand, and on real programs."""

import csv
import io
import json
import re

import pytest

from support import why
from support.paths import EXAMPLES
from support.why import IDLE, Trace


@pytest.fixture
def ask(cli, tmp_path):
    return lambda trace, *options: why.ask(cli, trace.write(tmp_path / "trace.json"), *options)


def steps_of_a_model(lengths=(1000, 1000, 1000)):
    """Each step queues a copy and a product, and waits for the stream. A decoy runs all along."""
    trace = Trace()
    trace.job(4, 99, "decoy", 0, 5000 * len(lengths), job_pool="background")
    for step, length in enumerate(lengths):
        at, copy, product = 5000 * step, 2 * step + 1, 2 * step + 2
        trace.span(1, "model,frame", "step", at, at + 300 + length, frame=step)
        trace.span(1, "model", "forward", at + 10, at + 50)
        trace.submit(1, copy, at + 20, job_stream="copies")
        trace.submit(1, product, at + 30, [copy], job_stream="gpu/0")
        trace.run(2, copy, "copy_in", at + 40, at + 200)
        trace.run(3, product, "sgemm", at + 210, at + 210 + length)
        trace.wait(1, "finish", at + 100, at + 250 + length, waits_for_stream="gpu/0")
    return trace


TABLE = """\
blocked 3.45 ms in finish (3 calls)
   3.00 ms  87%  sgemm       ran on gpu/0, queued by forward
    300 us   9%  copy_in     sgemm depended on it
    150 us   4%  (nothing running)

critical path of step 1 (1.30 ms, the median), in order
    110 us   8%  step        on this thread
   40.0 us   3%  forward     on this thread
    100 us   8%  copy_in     sgemm depended on it
   50.0 us   4%  (nothing running)
   1.00 ms  77%  sgemm       ran on gpu/0, queued by forward

busy, out of 15.0 ms
   3.00 ms  20%  stream  gpu/0 (3 jobs)
    480 us   3%  stream  copies (3 jobs)
   15.0 ms 100%  pool    background (1 job)
   15.0 ms 100%  worker  (1 job, thread 4)
   3.00 ms  20%  worker  (3 jobs, thread 3)
    480 us   3%  worker  (3 jobs, thread 2)
"""


def test_the_table_answers_in_words(cli, tmp_path):
    path = steps_of_a_model().write(tmp_path / "trace.json")
    assert cli("why", path).stdout == TABLE
    assert cli("why", "-", input=path.read_text()).stdout == TABLE
    assert cli("why", path, "--top", "1").stdout.splitlines()[1:4] == [
        "   3.00 ms  87%  sgemm       ran on gpu/0, queued by forward",
        "    150 us   4%  (nothing running)",
        "    300 us   9%  ... 1 more",
    ]


@pytest.mark.parametrize("spell", [float, str])
def test_an_id_may_be_spelled_as_other_writers_do(cli, tmp_path, spell):
    trace = steps_of_a_model()
    for event in trace.events:
        if "job_id" in event["args"]:
            event["args"]["job_id"] = spell(event["args"]["job_id"])
    assert cli("why", trace.write(tmp_path / "trace.json")).stdout == TABLE


def test_csv_has_the_same_causes(cli, ask):
    answer = ask(steps_of_a_model())
    rows = list(csv.DictReader(io.StringIO(cli("why", "trace.json", "--format", "csv").stdout)))
    causes = {row["name"]: int(row["ns"]) / 1000 for row in rows if row["section"] == "wait"}
    assert causes == why.causes_us(answer)["finish"]
    assert {row["section"] for row in rows} == {"wait", "critical_path", "busy"}
    assert all(None not in row and None not in row.values() for row in rows)


def test_the_critical_path_is_of_the_median_step_unless_one_is_named(ask, cli):
    trace = steps_of_a_model([3000, 500, 1000])
    for options, step, length in [([], 2, 1000), (["--step", "0"], 0, 3000)]:
        path = ask(trace, *options)["critical_path"]
        assert (path["step"], path["total_ns"]) == (step, (300 + length) * 1000)
        assert (path["causes"][-1]["name"], path["causes"][-1]["ns"]) == ("sgemm", length * 1000)
    result = cli("why", "trace.json", "--step", "7", check=False)
    assert (result.returncode, "no step 7" in result.stderr) == (2, True)


def test_with_no_steps_the_path_is_of_the_whole_run_and_looks_within_a_wrapper(ask):
    trace = steps_of_a_model()
    trace.events = [event for event in trace.events if event["name"] != "step"]
    trace.span(1, "user", "main", 1, 14999)
    path = ask(trace)["critical_path"]
    assert path["step"] is None
    assert [(part["name"], part["count"]) for part in path["causes"] if part["kind"] == "work"] == [
        ("(in no span)", 0),
        ("main", 0),
        ("forward", 3),
        ("copy_in", 3),
        ("sgemm", 3),
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--skip-steps", "2"], {"sgemm": 1000, "copy_in": 100, IDLE: 50}),
        (["--from", "150us", "--to", "300us"], {"sgemm": 90, "copy_in": 50, IDLE: 10}),
        (["--name", "fin", "--thread", "1"], {"sgemm": 3000, "copy_in": 300, IDLE: 150}),
        (["--exclude-thread", "1"], None),
        (["--name", "sgemm"], None),
        (["--min-duration", "1s"], None),
    ],
)
def test_a_selection_picks_waits_but_hides_no_cause(ask, options, expected):
    assert why.causes_us(ask(steps_of_a_model(), *options)).get("finish") == expected


def test_each_cause_says_how_it_held_the_wait_up(ask):
    trace = Trace()
    trace.job(2, 1, "first in pool", 0, 10, job_pool="pool")
    trace.job(2, 2, "spawner", 10, 25, job_pool="pool")
    trace.submit(2, 3, 20, job_stream="stream")
    trace.run(3, 3, "first on stream", 20, 30)
    trace.submit(2, 4, 22, job_stream="stream")
    trace.run(3, 4, "needed", 30, 40)
    trace.job(4, 5, "awaited", 40, 60, after=[4])
    trace.run(4, 6, "called", 45, 50)
    trace.wait(1, "get", 1, 60, [5])
    [wait] = ask(trace)["waits"]
    assert {c["name"]: (c["ns"] // 1000, c["explanation"]) for c in wait["causes"]} == {
        "first in pool": (9, "ahead in line on thread 2"),
        "spawner": (10, "had yet to submit first on stream"),
        "first on stream": (10, "ahead in line on stream, queued by spawner"),
        "needed": (10, "awaited depended on it"),
        "called": (5, "ran inside awaited"),
        "awaited": (15, "ran on thread 4"),
    }


def test_a_thread_that_runs_jobs_while_it_waits_is_not_blocked(ask, cli):
    trace = Trace()
    trace.job(2, 1, "awaited", 0, 50)
    trace.job(1, 2, "early help", 10, 20)
    trace.job(1, 3, "late help", 40, 70)
    trace.wait(1, "taskwait", 5, 75, [1])
    answer = ask(trace)
    assert why.causes_us(answer) == {"taskwait": {"awaited": 25, IDLE: 5}}
    meanwhile = [(job["name"], job["ns"]) for job in answer["waits"][0]["meanwhile"]]
    assert meanwhile == [("late help", 30_000), ("early help", 10_000)]
    line = "   40.0 us more  not blocked, but running late help, and others\n"
    assert line in cli("why", "trace.json").stdout
    rows = csv.DictReader(io.StringIO(cli("why", "trace.json", "--format", "csv").stdout))
    assert [(r["name"], int(r["ns"])) for r in rows if r["section"] == "meanwhile"] == meanwhile
    # Only the job that outlasted what was awaited made the thread late.
    path = {part["name"]: part["ns"] / 1000 for part in answer["critical_path"]["causes"]}
    assert path == {"(in no span)": 5, "awaited": 35, "late help": 30, IDLE: 5}


def test_a_wait_that_gave_up_is_explained_though_a_later_one_has_passed_that_way(ask):
    trace = Trace()
    trace.job(2, 1, "first", 0, 40)
    trace.job(3, 2, "second", 50, 90, after=[1])
    trace.job(4, 3, "awaited", 90, 100, after=[2])
    trace.wait(1, "get", 10, 30, [3])
    trace.wait(1, "get", 80, 100, [3])
    assert why.causes_us(ask(trace)) == {"get": {"first": 20, "second": 10, "awaited": 10}}


def test_a_job_in_another_process_is_placed_there_and_credited_to_the_users_span(ask):
    trace = Trace()
    for kind, name in [("process_name", "loader 0"), ("thread_name", "pt_data_worker")]:
        trace.events.append({"ph": "M", "name": kind, "pid": 7, "tid": 7, "args": {"name": name}})
    trace.span(1, "user", "epoch", 0, 60)
    trace.span(1, "operator", "enumerate(DataLoader)#_Iter.__next__", 1, 5)
    trace.submit(1, 1, 2)
    trace.run((7, 7), 1, "Images", 10, 50)
    trace.wait(1, "next", 10, 50, [1])
    answer = ask(trace)
    assert answer["waits"][0]["causes"][0]["explanation"] == "ran on loader 0, queued by epoch"
    assert [row["name"] for row in answer["busy"]] == ["loader 0"]


def test_a_barrier_blames_the_late_thread_and_not_those_that_wait_with_it(ask):
    trace = Trace()
    for thread, arrival in [(2, 10), (3, 20), (4, 5)]:
        trace.job(thread, thread, "region", 1, 90 + thread, job_pool="team")
        trace.wait(thread, "barrier", arrival, 60, waits_for_stream="team")
    trace.submit(4, 9, 3, job_pool="team")
    trace.run(4, 9, "slow task", 5, 58)
    assert why.causes_us(ask(trace)) == {"barrier": {"slow task": 48 + 38, IDLE: 6}}


def test_clocks_that_are_off_are_clipped(ask):
    trace = Trace()
    trace.job(2, 1, "copy", 5, 32)
    trace.job(3, 2, "kernel", 30, 5000, after=[1], job_stream="gpu")
    trace.wait(1, "by id", 10, 50, [2])
    trace.wait(5, "by stream", 10, 50, waits_for_stream="gpu")
    trace.wait(6, "for all", 10, 50, waits_for_all=True)
    found = why.causes_us(ask(trace))
    assert found["by id"] == found["by stream"] == {"kernel": 20, "copy": 20}
    assert found["for all"] == {"copy": 22, IDLE: 18}  # far too late to have been awaited


def test_a_job_that_runs_in_pieces(ask):
    trace = Trace()
    trace.job(5, 2, "input", 0, 10)
    trace.submit(1, 1, 0, [2])
    trace.run(2, 1, "resumed", 40, 50)
    trace.run(3, 1, "begun", 10, 30)
    trace.wait(1, "get", 1, 50, [1])
    assert why.causes_us(ask(trace)) == {"get": {"input": 9, "begun": 20, IDLE: 10, "resumed": 10}}


def test_what_an_unknown_or_unstarted_job_hides_is_unknown(ask, cli):
    trace = Trace()
    trace.job(2, 1, "known", 20, 30, after=[777])
    trace.submit(1, 2, 0, job_name="cancelled")
    trace.run(3, 3, "orphan", 120, 130)
    trace.submit(4, 4, 220)
    trace.run(3, 4, "late", 225, 230)
    trace.wait(1, "a", 10, 40, [1, 2])
    trace.wait(1, "b", 50, 60, [0])
    trace.wait(1, "c", 100, 130, [3])
    trace.wait(1, "d", 200, 230, [4])
    trace.wait(1, "e", 300, 310, waits_for="12x,99999999999999999999999")
    answer = ask(trace)
    assert why.causes_us(answer) == {
        "a": {"(unknown job)": 10, "known": 10, "(job never started)": 10},
        "b": {"(unknown job)": 10},
        "c": {"(unknown submission)": 20, "orphan": 10},
        "d": {"(not yet submitted)": 20, IDLE: 5, "late": 5},
        "e": {"(unknown job)": 10},
    }
    causes = [cause for wait in answer["waits"] for cause in wait["causes"]]
    assert all(c["kind"] == "unknown" for c in causes if c["name"][0] == "(" and c["name"] != IDLE)
    assert why.reasons(answer) == {
        "unknown_job",
        "never_started",
        "unknown_submission",
        "not_submitted",
    }
    assert "This answer is partial" in cli("why", "trace.json").stdout


def test_a_cancelled_job_casts_doubt_on_one_wait_for_its_stream_and_not_on_all(ask):
    trace = Trace()
    trace.submit(1, 1, 0, job_stream="s")
    trace.wait(1, "first", 10, 20, waits_for_stream="s")
    trace.wait(1, "second", 30, 40, waits_for_stream="s")
    assert why.causes_us(ask(trace)) == {"first": {"(job never started)": 10}, "second": {IDLE: 10}}


def test_cycles_are_unknown_for_as_long_as_they_last(ask):
    trace = Trace()
    trace.submit(1, 1, 0, [2])
    trace.submit(1, 2, 0, [1])
    trace.wait(1, "hung", 10, None, [1])
    trace.job(2, 3, "a", 0, 100)
    trace.job(3, 4, "b", 0, 100)
    trace.wait(2, "a for b", 40, 60, [4])  # both time out
    trace.wait(3, "b for a", 20, 70, [3])
    trace.job(4, 5, "own tail", 50, 60, after=[5])
    trace.wait(5, "selfish", 40, 60, [5])
    answer = ask(trace)
    assert why.causes_us(answer) == {
        "hung": {"(dependency cycle)": 90},
        "a for b": {"(dependency cycle)": 20},
        "b for a": {"(dependency cycle)": 20, "a": 30},
        "selfish": {"(dependency cycle)": 10, "own tail": 10},
    }
    assert why.reasons(answer) == {"cycle", "unfinished_wait"}


def test_idle_time_that_touches_a_gap_is_unknown(ask):
    trace = Trace()
    trace.job(2, 1, "a", 10, 20)
    trace.job(2, 2, "b", 50, 60, after=[1])
    trace.wait(1, "get", 5, 65, [2])
    gap = {"ph": "i", "cat": "opscope", "name": "gap", "pid": 1, "tid": 1, "ts": 30}
    trace.events.append(gap | {"args": {"dropped": 7, "since_ts": 25}})
    answer = ask(trace)
    assert why.causes_us(answer) == {"get": {"a": 10, "b": 10, "(dropped events)": 30, IDLE: 10}}
    assert (why.reasons(answer), answer["dropped"]) == ({"gap", "dropped"}, 7)


def test_many_waits_on_a_long_chain_and_deep_nesting(ask):
    """Walking each wait alone would take some 10^8 steps in each half."""
    count, trace = 12_000, Trace()
    for n in range(1, count + 1):
        trace.job(2, n, "link", n, n + 1, job_stream="chain")
        trace.wait((2, n), "staggered", n, count + 1, [count])
        trace.run((3, n), count + n, "level", 2 * n, 8 * count - 2 * n)
        trace.wait((3, n), "nested", 2 * n + 1, 8 * count - 2 * n - 1, [count + n + 1])
    trace.run(3, 2 * count + 1, "level", 2 * count + 2, 6 * count - 2)
    found = why.causes_us(ask(trace))
    assert found["staggered"] == {"link": count * (count + 1) // 2}
    nested = sum(8 * count - 4 * n - 2 for n in range(1, count + 1))
    lulls = count * (count + 1) // 2  # at each end of each wait, and of those around it
    assert found["nested"] == {
        "level": nested - 2 * lulls,
        IDLE: lulls,
        "(unknown submission)": lulls,
    }


def test_past_a_limit_the_least_blocked_calls_share_a_row(ask):
    trace = Trace()
    trace.job(2, 1, "slow", 0, 1000)
    for n in range(1, 101):
        trace.wait(10 + n, f"wait {n}", 1000 - n, 1000, [1])
    waits = ask(trace)["waits"]
    assert [wait["name"] for wait in waits] == [f"wait {n}" for n in range(100, 36, -1)] + [
        "(other)"
    ]
    assert (waits[-1]["count"], waits[-1]["causes"][0]["ns"]) == (36, sum(range(37)) * 1000)


def test_names_cannot_move_the_cursor(cli, tmp_path):
    trace = Trace()
    trace.span(1, "user", "\x1b[1m", 0, 2)
    trace.submit(1, 1, 1, job_stream="\x1b[2J")
    trace.run(2, 1, "void \x1b::" + "é" * 99, 2, 10)
    trace.wait(1, "\x1b[0m", 3, 10, [1])
    for form in ["table", "json", "csv"]:
        assert "\x1b" not in cli("why", trace.write(tmp_path / "t.json"), "-f", form).stdout


def test_a_trace_with_no_waits_says_how_to_get_them(cli, tmp_path):
    trace = Trace()
    trace.span(1, "user", "alone", 0, 10)
    result = cli("why", trace.write(tmp_path / "trace.json"))
    assert (result.stdout, "opscope_wait_begin" in result.stderr) == ("", True)
    assert json.loads(cli("why", "trace.json", "-f", "json").stdout)["waits"] == []


@pytest.mark.parametrize("arguments", [[], ["missing.ops"], ["-f", "xml", "x"], ["--step=x", "x"]])
def test_bad_usage(cli, arguments):
    result = cli("why", *arguments, check=False)
    assert (result.returncode, result.stdout, bool(result.stderr)) == (2, "", True)


# ---- Real programs ----


def test_the_demo_blames_its_product_and_not_its_decoy_in_every_format(cli, c_program):
    cli("run", "-o", "demo.ops", "--", c_program(EXAMPLES / "async_demo.c"))
    cli("convert", "demo.ops", "-o", "demo.json")
    answer = why.ask(cli, "demo.ops")
    [wait] = answer["waits"]
    work = [cause["name"] for cause in wait["causes"] if cause["kind"] == "work"]
    assert (wait["name"], wait["count"], work[0]) == ("read_result", 20, "sgemm")
    assert "compress_logs" not in work
    assert answer["partial"] == []
    assert why.ask(cli, "demo.json")["waits"] == answer["waits"]


HANGS = r"""
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>
#include <opscope/opscope.h>

enum { MANY = 3000 }; /* more than one argument holds */
static opscope_job stuck, many[MANY];
static atomic_bool has_begun;

static void *serve(void *unused)
{
    opscope_job_begin(stuck);
    has_begun = true;
    for (;;)
        pause();
    return unused;
}

int main(void)
{
    opscope_name gpu = opscope_intern_stream("gpu/0 stream 7", OPSCOPE_IN_ORDER);
    for (int i = 0; i < MANY; i++) {
        const char *name = i == MANY - 9 ? "slow" : "quick";
        many[i] = opscope_job_submit(opscope_intern_operator(name, "gpu/0", 0), 0, NULL, 0);
    }
    int64_t before = opscope_now_ns();
    opscope_wait wait = opscope_wait_begin(opscope_intern("runtime", "wait_many"), many, MANY);
    usleep(20000);
    int64_t after = opscope_now_ns();
    opscope_wait_end(wait);
    for (int i = 0; i < MANY; i++)
        opscope_job_report(many[i], before, i == MANY - 9 ? after : before + 1);

    pthread_t thread;
    stuck = opscope_job_submit(opscope_intern("work", "stuck"), gpu, NULL, 0);
    opscope_job behind = opscope_job_submit(opscope_intern("work", "behind"), gpu, NULL, 0);
    pthread_create(&thread, NULL, serve, NULL);
    while (!has_begun)
        usleep(100);
    opscope_wait_begin(opscope_intern("runtime", "finish"), &behind, 1);
    usleep(20000);
    opscope_end(opscope_begin(opscope_intern("work", "last words")));
    raise(SIGKILL);
}
"""


@pytest.mark.parametrize("file", ["killed.ops", "killed.json"])
def test_a_killed_program_names_its_hung_wait_and_the_job_that_never_ended(cli, c_program, file):
    cli("run", "-o", file, "--", c_program(HANGS), check=False)
    answer = why.ask(cli, file)
    waits = {wait["name"]: wait for wait in answer["waits"]}
    [cause] = waits["finish"]["causes"]
    assert (waits["finish"]["unfinished"], cause["name"], cause["unfinished"]) == (1, "stuck", True)
    assert why.reasons(answer) == {"unfinished_wait", "unfinished_job"}
    work = [cause["name"] for cause in waits["wait_many"]["causes"] if cause["kind"] == "work"]
    assert work == ["slow"]
    table = cli("why", file).stdout
    assert re.search(r"blocked at least .* in finish \(1 call, which NEVER RETURNED\)", table)
    assert "may have lived for a second longer" in " ".join(table.split())
    assert "never ended; ahead in line on gpu/0 stream 7" in table
