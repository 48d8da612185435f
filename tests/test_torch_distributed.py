"""torch.distributed on gloo. Starting ranks is costly, so each job serves several tests."""

import importlib.util
import json
import os
import re
import sys

import pytest

from support import chrome, paths, processes
from support.launchers import LOOPBACK, free_port, torchrun

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")

RANKS = range(4)
STEPS = 12


class Job:
    def __init__(self, prefix, folders):
        self.folder = folders.mktemp("job")
        self.opscope = prefix / "bin" / "opscope"

    def run(self, *argv, **options):
        environment = LOOPBACK | {"PORT": free_port()}
        return processes.run(argv, cwd=self.folder, env=environment, timeout=600, **options)

    def ask(self, *argv):
        return json.loads(self.run(self.opscope, *argv, "--format", "json").stdout)

    def spans(self, file, **options):
        found = chrome.spans(chrome.load_events(self.folder / file), **options)
        return sorted(found, key=lambda span: span.start_ns)


def collectives(spans):
    return [span for span in spans if span.category == "collective"]


def within(spans, name):
    outer = [span for span in spans if span.name == name][-1]
    return [s for s in spans if outer.start_ns < s.start_ns < outer.end_ns]


def awaited_ids(wait):
    return {int(word) for word in wait.args["waits_for"].split(",")}


# ---- Every kind of collective, in an unmodified script whose ranks have no launcher ----


@pytest.fixture(scope="module", params=["pypi", "conda"])
def zoo(request, prefix, tmp_path_factory):
    python = sys.executable
    if request.param == "conda":
        python = os.environ.get("OPSCOPE_TEST_CONDA_PYTHON") or pytest.skip("scripts/setup conda")
    job = Job(prefix, tmp_path_factory)
    job.command = [python, paths.PROGRAMS / "torch_collectives.py"]
    job.result = job.run(job.opscope, "run", "-o", "zoo.json", "--", *job.command)
    assert "will not" not in job.result.stderr and "Traceback" not in job.result.stderr
    events = chrome.load_events(job.folder / "zoo.json")
    pids = {
        int(found[1]): event["pid"]
        for event in events
        if event["name"] == "process_name"
        and (found := re.search(r"rank (\d)", event["args"]["name"]))
    }
    spans = job.spans("zoo.json")
    job.ranks = [[span for span in spans if span.pid == pids[rank]] for rank in RANKS]
    return job


def described(spans, *keys):
    return [(s.name, *(s.args.get(key) for key in keys)) for s in collectives(spans)]


def test_results_and_errors_are_those_of_a_plain_run(zoo):
    recorded = sorted(zoo.result.stdout.splitlines())
    assert len(recorded) == 7 * len(RANKS)
    assert recorded == sorted(zoo.run(*zoo.command).stdout.splitlines())


def test_each_collective_has_its_kind_bytes_and_root(zoo):
    for rank, spans in enumerate(zoo.ranks):
        assert described(within(spans, "case blocking"), "collective", "bytes", "peer") == [
            ("barrier", "barrier", 0, None),
            ("monitored_barrier", "barrier", 0, None),
            ("all_reduce", "all_reduce", 8, None),
            ("broadcast", "broadcast", 12, 2),
            ("reduce", "reduce", 16, 3),
            ("scatter", "scatter", 80 if rank == 1 else 20, 1),
            ("reduce_scatter", "reduce_scatter", 96, None),
            ("all_gather", "all_gather", 28, None),
            ("gather", "gather", 36, 0),
            ("all_to_all", "all_to_all", 32, None),
            ("all_to_all", "other", 32, None),
        ]


def test_ranks_agree_on_numbers_though_only_some_sent_messages(zoo):
    def of_world(spans):
        return [
            span
            for span in collectives(spans)
            if "collective" in span.args and not {"tag", "group_ranks"} & span.args.keys()
        ]

    worlds = [of_world(spans) for spans in zoo.ranks]
    numbers = [span.args["sequence"] for span in worlds[0]]
    assert numbers[0] == 0 and numbers == sorted(set(numbers))
    for meeting in zip(*worlds, strict=True):
        assert len(set(described(meeting, "group", "sequence"))) == 1
        if meeting[0].name in ("barrier", "all_reduce", "all_gather"):
            assert max(s.start_ns for s in meeting) < min(s.end_ns for s in meeting)


def test_messages_are_counted_by_tag_and_learn_their_sender(zoo):
    keys = ("collective", "peer", "tag", "sequence", "bytes")
    sent, got = (described(within(zoo.ranks[rank], "case messages"), *keys) for rank in (0, 1))
    assert sent == [("send", "send", 1, tag, n, 12) for tag, n in [(0, 0), (7, 0), (0, 1)]]
    assert got == [("recv", "receive", 0, tag, n, 12) for tag, n in [(0, 0), (7, 0), (0, 1)]]


def test_a_call_that_gloo_refuses_is_not_matched(zoo):
    refused = within(zoo.ranks[0], "case refused")
    assert described(refused, "collective", "failed") == [("broadcast", None, True)]


def test_a_subgroup_has_its_members_and_the_jobs_ranks(zoo):
    found = [within(spans, "case subgroups") for spans in zoo.ranks]
    odd, most = ("broadcast", "1,3", 0, 3), ("all_reduce", "1-3", 0, None)
    assert [described(spans, "group_ranks", "sequence", "peer") for spans in found] == [
        [],
        [odd, most],
        [most],
        [odd, most],
    ]
    assert len({span.args["group"] for spans in found for span in collectives(spans)}) == 2


def test_a_wait_names_its_own_collective(zoo):
    spans = within(zoo.ranks[0], "case asynchronous")
    first, second, functional = (span.args["job_id"] for span in collectives(spans))
    waits = [awaited_ids(span) for span in spans if span.name == "Work.wait"]
    assert waits == [{second}, {first}, {functional}]


@pytest.mark.parametrize(("case", "bytes_each"), [("train", 4), ("train_with_hook", 2)])
def test_ddp_waits_for_its_buckets_at_the_end_of_backward(zoo, case, bytes_each):
    spans, late = (within(within(zoo.ranks[n], f"case {case}"), "backward 2") for n in (0, 3))
    buckets = collectives(spans)
    assert len(buckets) > 1
    assert sum(span.args["bytes"] for span in buckets) == 3 * 33 * 32 * bytes_each
    (wait,) = (span for span in spans if span.name == "DDP.finalize_backward")
    assert awaited_ids(wait) == {span.args["job_id"] for span in buckets}
    assert wait.start_ns < collectives(late)[0].start_ns < wait.end_ns
    beside = [s for s in spans if s.category == "operator" and not s.name.startswith("gloo:")]
    assert not [s for s in beside if s.tid == wait.tid and s.start_ns < wait.end_ns < s.end_ns]


def test_why_blames_the_all_reduce_for_ddps_wait(zoo):
    (wait,) = (w for w in zoo.ask("why", "zoo.json")["waits"] if w["name"].startswith("DDP."))
    work = [cause for cause in wait["causes"] if cause["kind"] == "work"]
    assert "all_reduce" in [cause["name"] for cause in work]
    assert sum(cause["ns"] for cause in work) > wait["total_ns"] / 2


def test_a_collective_that_hangs_is_unfinished_and_says_what_it_is(zoo):
    (hung,) = (s for s in zoo.spans("zoo.json", unfinished=True) if "collective" in s.args)
    assert (hung.args["collective"], hung.args["bytes"]) == ("all_reduce", 52)
    answer = zoo.ask("ranks", "zoo.json")
    (stuck,) = answer["stuck"]
    assert (stuck["group"], stuck["sequence"]) == (hung.args["group"], hung.args["sequence"])
    assert stuck["entered"] == [0] and [each["rank"] for each in stuck["absent"]] == [1, 2, 3]
    assert answer["world_size"] == 4 and answer["partial"] == []


# ---- opscope.profile(), begun late and paused ----


@pytest.fixture(scope="module")
def parts(prefix, tmp_path_factory):
    job = Job(prefix, tmp_path_factory)
    job.result = job.run(sys.executable, paths.PROGRAMS / "torch_late_ranks.py")
    return job


def test_numbers_agree_when_ranks_start_late_or_pause(parts):
    def all_reduces(file):
        found = described(parts.spans(file), "bytes", "sequence")
        return [(size // 4, number) for name, size, number in found if name == "all_reduce"]

    assert all_reduces("early.0.json") == [(1, 0)]
    assert all_reduces("late.0.json") == [(2, 1), (4, 3)]
    assert all_reduces("late.1.json") == all_reduces("late.2.json") == [(2, 1), (3, 2), (4, 3)]
    spans = [span for rank in range(3) for span in parts.spans(f"late.{rank}.json")]
    assert len({span.args["group"] for span in collectives(spans)}) == 1


def test_messages_are_counted_through_a_pause_and_never_guessed(parts):
    sender, receiver = (described(parts.spans(f"late.{n}.json"), "sequence") for n in (0, 1))
    assert [number for name, number in sender if name == "send"] == [1, 3]
    assert [number for name, number in receiver if name == "recv"] == [None] * 3


def test_waits_are_explained_without_operators_as_far_as_the_other_ranks_are_known(parts):
    def explained(*ranks):
        answer = parts.ask("why", *(f"late.{rank}.json" for rank in ranks))
        assert [note["reason"] for note in answer["partial"]] == ["other_rank"]  # rank 0 paused
        (wait,) = (wait for wait in answer["waits"] if wait["name"] == "Work.wait")
        return wait["count"], {cause["name"] for cause in wait["causes"] if cause["kind"] == "work"}

    assert explained(1) == (6, set())
    count, work = explained(0, 1, 2)
    assert count == 13 and "all_reduce" in work


def test_a_groups_name_differs_between_jobs_and_after_a_restart_on_one_store(parts):
    first, second = (span.args["group"] for span in collectives(parts.spans("restarts.json")))
    other = collectives(parts.spans("early.0.json"))[0].args["group"]
    assert len({first, second, other}) == 3 and first.startswith("world@")


def test_another_backends_call_is_recorded_but_is_no_collective_to_match(parts):
    found = described(parts.spans("restarts.json"), "bytes", "collective", "job_id")
    assert found == [("all_reduce", 20, None, None)] * 2


def test_without_a_compiler_there_is_one_warning_and_the_rest_is_recorded(parts):
    assert parts.result.stderr.count("collectives will not be recorded: no C++ compiler") == 1
    assert [span.name for span in parts.spans("bare.json")] == ["sum", "sum"]


# ---- DistributedDataParallel under torchrun: even steps, a straggler, and a kill ----


@pytest.fixture(scope="module")
def training(prefix, tmp_path_factory):
    job = Job(prefix, tmp_path_factory)
    command = [*torchrun(len(RANKS)), paths.PROGRAMS / "torch_ranks.py", STEPS]
    options = ["--set", "profile_layers=true"]
    job.result = job.run(job.opscope, "run", *options, "--", *command, check=False)
    return job


def test_even_steps_have_no_straggler(training):
    answer = training.ask("ranks", "profile.ops", "--steps", f"2-{STEPS - 1}")
    assert answer["matched"] >= STEPS - 3 and answer["stragglers"] == []


def test_a_straggler_is_named_with_its_slow_operator(training):
    answer = training.ask("ranks", "profile.ops", "--steps", f"{STEPS}-{2 * STEPS - 1}")
    assert answer["stragglers"] == [2]
    slow, other = answer["ranks"][2], answer["ranks"][0]
    assert slow["causes"][0]["name"] == "Augment::pure_python"
    assert other["overlap_ns"] < other["communication_ns"] / 2  # gloo's own range is no compute


def test_a_killed_rank_is_named_with_the_collective_and_every_trace_is_left(training):
    assert training.result.returncode != 0
    answer = training.ask("ranks", "profile.ops")
    assert [row["rank"] for row in answer["ranks"]] == list(RANKS)
    assert all(row["collectives"] >= 2 * STEPS for row in answer["ranks"])
    (stuck,) = answer["stuck"]
    assert (stuck["collective"], stuck["entered"]) == ("all_reduce", [0, 2, 3])
    (absent,) = stuck["absent"]
    assert (absent["rank"], absent["trace"]) == (1, "whole")
    assert absent["inside"] == "Augment::pure_python"
