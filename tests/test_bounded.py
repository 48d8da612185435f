"""keep_last and the step schedule."""

import json
import os
import signal
import time

import pytest

from support import chrome
from support.jobs import autostart, counts, files_in, finish, stats_of, tell, wait_until

LIMIT = 100_000
ROUND = ["spans:5000:job", "dump"]
ROUNDS = 200


def bytes_in(folder):
    total = 0
    for path in folder.rglob("*"):
        total += path.stat().st_size if path.is_file() else 0
    return total


def timeline_counts(cli, name, tmp_path_factory):
    timeline = tmp_path_factory.mktemp("timeline") / "t.json"
    cli("convert", name, "-o", timeline)
    stats = stats_of(cli, timeline)
    assert stats["complete"]
    return counts(stats), stats


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_a_size_bounds_the_disk_while_the_statistics_cover_everything(
    cli, converse, actor, tmp_path, tmp_path_factory, journals, ending
):
    env = autostart("t.ops", journals, keep_last=f"{LIMIT}B")
    process = converse([actor, "spans:1:first", "open:whole job", "-"], env=env)
    for _ in range(ROUNDS):
        for command in ROUND:
            tell(process, command)
        assert bytes_in(tmp_path) <= 1.25 * LIMIT  # and the segment being written
    tell(process, "spans:1:last")
    if ending == "kill":
        process.kill()
        process.communicate()
        cli("recover", "t.ops")
    else:
        assert finish(process) == ""

    assert (files_in(tmp_path), files_in(journals)) == (["t.ops"], [])
    assert LIMIT / 2 < bytes_in(tmp_path) <= LIMIT
    whole = stats_of(cli, "t.ops")
    assert counts(whole) == {"first": 1, "job": ROUNDS * 5000, "last": 1}
    assert (whole["complete"], whole["dropped"]) == (True, 0)
    assert [row["name"] for row in whole["unfinished"]] == ["whole job"]
    assert "the whole run" in cli("stats", "t.ops").stdout

    kept, timeline = timeline_counts(cli, "t.ops", tmp_path_factory)
    assert kept.keys() == {"job", "last"}
    assert kept["job"] < ROUNDS * 5000
    assert whole["from_ns"] < whole["timeline_from_ns"] == timeline["from_ns"]
    assert whole["to_ns"] == timeline["to_ns"]


def test_a_time_drops_old_segments(cli, converse, actor, tmp_path, tmp_path_factory, journals):
    env = autostart("t.ops", journals, keep_last="200ms", dump_period="10ms")
    process = converse([actor, "spans:1:first", "dump", "-"], env=env)
    (first_segment, *_) = wait_until(lambda: sorted(tmp_path.glob("*.parts/*")), "it has a part")
    made = 0
    while first_segment.exists():
        tell(process, "spans:1:job")
        made += 1
    tell(process, "spans:1:last")
    finish(process)
    assert counts(stats_of(cli, "t.ops")) == {"first": 1, "job": made, "last": 1}
    kept, _ = timeline_counts(cli, "t.ops", tmp_path_factory)
    assert "first" not in kept
    assert "last" in kept


def test_the_limit_is_for_a_whole_run_and_outlasts_its_launcher(
    cli, converse, opscope, actor, tmp_path, journals
):
    settings = [f"journal_dir={journals}", f"keep_last={LIMIT}B", "buffer_size=256KiB"]
    launcher = converse([opscope, "run", *(f"--set={s}" for s in settings), actor, "-"])
    for worker in range(12):
        tell(launcher, f"{'fork-kill' if worker % 2 else 'fork'}:200000:worker")
    tell(launcher, "spans:200000:main")
    os.killpg(launcher.pid, signal.SIGKILL)
    launcher.communicate()
    wait_until(lambda: cli("recover", "profile.ops") and not files_in(journals), "all are dead")
    assert files_in(tmp_path) == ["profile.ops"]
    assert bytes_in(tmp_path) <= LIMIT
    stats = stats_of(cli, "profile.ops")
    assert (counts(stats), stats["complete"]) == ({"worker": 2400000, "main": 200000}, True)


def test_resetting_the_table_leaves_the_files_statistics_whole(cli, run, actor):
    run(
        [
            *(actor, "set:filename=t.ops", "set:keep_last=1kB", "set:aggregate_stats=true"),
            *("start", *ROUND * 5, "set:aggregate_stats=false", *ROUND * 5),
        ]
    )
    assert counts(stats_of(cli, "t.ops")) == {"job": 50000}


@pytest.mark.parametrize(
    ("setting", "message"),
    [("keep_last=500", "500MB"), ("keep_last=10m", "10min"), ("keep_last=1MB", "ends in .ops")],
)
def test_keep_last_refuses_what_it_cannot_do(run, actor, tmp_path, setting, message):
    assert message in run([actor, f"set:{setting}", "start"], check=False).stderr
    assert files_in(tmp_path) == []


@pytest.mark.parametrize(
    ("schedule", "recorded"),
    [
        ({"skip_steps": 3}, [3, 4, 5, 6, 7, 8, 9, 10, 11]),
        ({"skip_steps": 3, "record_steps": 2}, [3, 4, 8, 9]),
        ({"skip_steps": 1, "record_steps": 2, "repeat_steps": 2}, [1, 2, 4, 5]),
        ({"record_steps": 2, "repeat_steps": 1}, [0, 1]),
    ],
)
@pytest.mark.parametrize("source", ["frames", "step"])
def test_a_schedule_records_only_its_steps(cli, actor, tmp_path, schedule, recorded, source):
    stepping = [word for i in range(12) for word in (f"spans:1:step {i}", "step")]
    settings = [f"--set={key}={value}" for key, value in schedule.items()]
    own = ["set:filename=own.ops", "start"]
    work = ["frames:12"] if source == "frames" else stepping
    cli("run", "-o", "t.json", *settings, actor, *own, *work)

    spans = chrome.spans(chrome.load_events(tmp_path / "t.json"))
    assert [int(span.name[5:]) for span in spans if span.category == "test"] == recorded
    if source == "frames":
        assert [span.args["frame"] for span in spans if span.name == "frame"] == recorded
    assert len(counts(stats_of(cli, "own.ops")).keys() - {"frame"}) == 12


def test_a_schedule_from_python(python):
    result = python(
        """
        import json, opscope
        with opscope.profile("t.json", skip_steps=2, record_steps=1) as p:
            for i in range(7):
                with opscope.span(str(i)):
                    pass
                p.step()
        print(json.dumps(p.stats()))
        """
    )
    assert counts(json.loads(result.stdout)) == {"2": 1, "5": 1}


def test_recovering_long_after_the_death_keeps_the_last_of_the_run(
    cli, converse, actor, tmp_path, tmp_path_factory, journals
):
    env = autostart("t.ops", journals, keep_last="800ms", dump_period="10ms")
    process = converse([actor, "spans:1:first", "dump", "-"], env=env)
    wait_until(lambda: len(list(tmp_path.glob("*.parts/*"))) > 1, "a second segment has begun")
    process.kill()
    process.communicate()
    oldest = min(tmp_path.glob("*.parts/*"))
    wait_until(lambda: time.time() - oldest.stat().st_mtime > 1, "that is older than the limit")
    cli("recover", "t.ops")
    stats = stats_of(cli, "t.ops")
    kept, _ = timeline_counts(cli, "t.ops", tmp_path_factory)
    assert kept == {"first": 1} or stats["to_ns"] - stats["from_ns"] > 800_000_000
