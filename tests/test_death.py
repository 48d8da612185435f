"""However a process ends, each span that it finished is in the trace exactly once."""

import contextlib
import json
import os
import random
import signal
import struct
import time
from collections import Counter

import pytest

from support import chrome
from support.jobs import (
    autostart,
    counts,
    files_in,
    finish,
    stats_of,
    tell,
    unfinished_names,
    wait_until,
)

WORK = ["spans:5:early", "open:outer", "spans:20000:many", "open:inner", "spans:3:late"]
FINISHED = {"early": 5, "many": 20000, "late": 3}
DEATHS = {
    "SIGKILL": ["raise:9"],
    "SIGSEGV": ["segv"],
    "SIGTERM": ["raise:15"],
    "abort": ["abort"],
    "_exit": ["_exit"],
    "exec": ["exec:/bin/true"],
}


def assert_whole(stats):
    assert counts(stats) == FINISHED
    assert unfinished_names(stats) == ["inner", "outer"]
    assert (stats["dropped"], stats["complete"]) == (0, True)


@pytest.mark.parametrize("name", ["t.ops", "t.json", "t.json.gz"])
@pytest.mark.parametrize("death", DEATHS)
def test_run_recovers_by_itself(cli, actor, tmp_path, journals, death, name):
    settings = ["--set", f"journal_dir={journals}", "--set", "buffer_size=256KiB"]
    result = cli("run", "-o", name, *settings, actor, *WORK, *DEATHS[death], check=False)
    assert result.stderr.index("Unfinished") < result.stderr.index("many")
    assert (files_in(tmp_path), files_in(journals)) == ([name], [])
    assert_whole(stats_of(cli, name))
    assert cli("stats", name).stdout.startswith("Unfinished: 2 spans")


@pytest.mark.parametrize("name", ["t.ops", "t.json"])
@pytest.mark.parametrize("death", DEATHS)
def test_recover_finishes_a_programs_own_file(cli, run, actor, tmp_path, journals, death, name):
    opening = [f"set:filename={name}", f"set:journal_dir={journals}", "start"]
    run([actor, *opening, *WORK[:2], "dump", *WORK[2:], *DEATHS[death]], check=False)

    waiting = cli("stats", "--format", "json", name)
    assert f"opscope recover {name}" in waiting.stderr
    assert counts(json.loads(waiting.stdout)) == {"early": 5}

    cli("recover", name)
    assert (files_in(tmp_path), files_in(journals)) == ([name], [])
    assert cli("stats", name).stderr == ""
    assert_whole(stats_of(cli, name))
    recovered = (tmp_path / name).read_bytes()
    assert "nothing to recover" in cli("recover", name).stderr
    assert (tmp_path / name).read_bytes() == recovered


@pytest.mark.parametrize("name", ["t.ops", "t.json", "t.json.gz"])
def test_recover_finishes_a_run_whose_launcher_was_killed(
    cli, converse, opscope, actor, tmp_path, journals, name
):
    launcher = converse(
        [opscope, "run", "-o", name, "--set", f"journal_dir={journals}", actor, *WORK, "-"]
    )
    tell(launcher, "fork:4:child")
    cli("ctl", launcher.pid, "dump")
    tell(launcher, "spans:1:last")
    os.killpg(launcher.pid, signal.SIGKILL)
    launcher.communicate()
    wait_until(lambda: "journal waiting" in cli("stats", name).stderr, "the actor is dead")
    assert counts(stats_of(cli, name))["child"] == 4

    cli("recover", name)
    assert (files_in(tmp_path), files_in(journals)) == ([name], [])
    assert counts(stats_of(cli, name)) == FINISHED | {"child": 4, "last": 1}


def test_a_kill_before_the_first_flush_loses_nothing(cli, run, actor, tmp_path, journals):
    run([actor, *WORK, "raise:9"], env=autostart("t.json", journals, dump_period=999), check=False)
    cli("recover", "t.json", "--journal-dir", journals)
    assert_whole(stats_of(cli, "t.json"))


def test_exec_starts_a_new_stream_under_the_same_pid(cli, actor, tmp_path):
    cli("run", "-o", "t.json", actor, *WORK, f"exec:{actor}", "spans:2:reborn")
    stats = stats_of(cli, "t.json")
    assert counts(stats) == FINISHED | {"reborn": 2}
    assert unfinished_names(stats) == ["inner", "outer"]
    assert len({event["pid"] for event in chrome.load_events(tmp_path / "t.json")}) == 1


def test_a_trace_that_awaits_recovery_is_never_touched(cli, run, actor, tmp_path, journals):
    opening = ["set:filename=t.ops", f"set:journal_dir={journals}", "start"]
    run([actor, *opening, *WORK, "raise:9"], check=False)
    before = (tmp_path / "t.ops").read_bytes()
    assert "awaits `opscope recover " in run([actor, *opening, "spans:1:next"]).stderr
    assert "awaits `opscope recover " in cli("run", "-o", "t.ops", "true").stderr
    assert (tmp_path / "t.ops").read_bytes() == before
    cli("recover", "t.ops")
    assert_whole(stats_of(cli, "t.ops"))


def test_recover_leaves_a_living_process_alone(cli, converse, actor, journals):
    process = converse([actor, "set:filename=t.ops", f"set:journal_dir={journals}", "start", "-"])
    tell(process, "spans:3:job")
    tell(process, "close-all")  # its descriptor is not all that shows it is alive
    assert "still being recorded" in cli("recover", "t.ops").stderr
    tell(process, "spans:3:job")
    finish(process)
    assert counts(stats_of(cli, "t.ops")) == {"job": 6}


def test_recover_with_no_file_deals_with_every_orphan(cli, run, actor, in_namespace, tmp_path):
    result = in_namespace(
        f"""
        mount -t tmpfs none /dev/shm
        mkdir gone
        for name in a.ops b.json gone/c.ops; do
            {actor} set:filename=$name start spans:2:job raise:9 || true
        done
        $OPSCOPE run -o d.json -- sh -c '{actor} spans:2:job raise:9; kill -9 $PPID' || true
        rm -r gone
        ls /dev/shm | wc -l
        $OPSCOPE recover
        ls /dev/shm | wc -l
        """
    )
    assert result.stdout.split() == ["4", "0"]
    assert files_in(tmp_path) == ["a.ops", "b.json", "d.json"]
    for name in files_in(tmp_path):
        assert counts(stats_of(cli, name)) == {"job": 2}


def test_an_interrupted_gathering_counts_nothing_twice(cli, run, actor, tmp_path, journals):
    """Each state that a kill could leave, made by putting the parts back."""
    for name in ["t.ops", "t.json"]:
        keep = f"{actor} spans:5:a; {actor} spans:7:b; cp -r {name}.parts kept"
        cli("run", "-o", name, "sh", "-c", keep)
        (tmp_path / "kept").rename(parts := tmp_path / f"{name}.parts")
        if name == "t.json":
            (parts / "gathered").write_text("".join(f"{p}\n" for p in files_in(parts)))
        else:
            os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - 10)
        assert counts(stats_of(cli, name)) == {"a": 5, "b": 7}
        cli("recover", name)
        stats = stats_of(cli, name)
        assert (counts(stats), stats["complete"], parts.exists()) == ({"a": 5, "b": 7}, True, False)


def test_gatherers_at_once_lose_nothing(cli, spawn, opscope, actor, tmp_path):
    script = f"for i in $(seq 100); do {actor} spans:5000:job; done; kill -9 $PPID"
    cli("run", "-o", "t.ops", "sh", "-c", script, check=False)
    for process in [spawn([opscope, "recover", "t.ops"]) for _ in range(6)]:
        assert process.wait(60) == 0
    assert files_in(tmp_path) == ["t.ops"]
    assert counts(stats_of(cli, "t.ops")) == {"job": 500000}


@pytest.mark.parametrize("extension", ["ops", "json"])
@pytest.mark.parametrize(
    ("move", "place"),
    [("mv a/t.X a/crash.X", "a/crash.X"), ("mv a b", "b/t.X"), ("cp a/t.X c; mv c a/t.X", "a/t.X")],
)
def test_a_trace_is_recovered_where_it_now_is(
    cli, run, actor, tmp_path, journals, move, place, extension
):
    (tmp_path / "a").mkdir()
    opening = [f"set:filename=a/t.{extension}", f"set:journal_dir={journals}", "start"]
    run([actor, *opening, *WORK, "raise:9"], check=False)
    run(["sh", "-c", move.replace("X", extension)])
    cli("recover", place := place.replace("X", extension))
    assert files_in(tmp_path) == [place[0], place]
    assert_whole(stats_of(cli, place))


@pytest.mark.parametrize("name", ["t.ops", "t.json"])
@pytest.mark.parametrize("flush", ["dump", "stop"])
def test_a_trace_whose_journal_is_gone_says_so(cli, run, actor, journals, name, flush):
    opening = [f"set:filename={name}", f"set:journal_dir={journals}", "start"]
    run([actor, *opening, "spans:1:a", flush, "spans:1:b", "raise:9"], check=False)
    assert stats_of(cli, name)["complete"] == (flush == "stop")
    next(journals.iterdir()).unlink()
    assert ("its journal is gone" in cli("stats", name).stderr) == (flush == "dump")


def test_recovery_never_displaces_a_later_trace(cli, run, actor, tmp_path, journals):
    (tmp_path / "late").symlink_to("nowhere")  # so that the first has no file when it dies
    run([actor, "spans:5:first", "raise:9"], env=autostart("late/t.ops", journals), check=False)
    (tmp_path / "nowhere").mkdir()
    run([actor, "spans:6:second"], env=autostart("late/t.ops", journals))
    cli("recover", "late/t.ops", "--journal-dir", journals)
    assert counts(stats_of(cli, "late/t.ops")) == {"second": 6}
    (beside,) = (tmp_path / "nowhere").glob("t.[0-9]*.ops")
    first = stats_of(cli, beside)
    assert counts(first).get("first", 0) + first["dropped"] == 5


THREADS = 3
KILLS_A_KIND = 40
KILLS_WHILE_STARTING = 10
KINDS = {
    "ops": ("t.ops", {}),
    "json": ("t.json", {}),
    "discrete": ("t.json", {"continuous_dump": "false"}),
    "keep_last": ("t.ops", {"keep_last": "20kB"}),
    "run": ("t.ops", {}),
}


def check_confirmed(stats, confirmations):
    """A thread may have finished one more than it lived to confirm."""
    spans = Counter(counts(stats))
    samples = {row["name"]: row for row in stats["counters"]}
    assert stats["dropped"] == 0
    for thread, (rounds, handed) in enumerate(struct.iter_unpack("qq", confirmations)):
        assert spans[f"work {thread}"] - rounds in (0, 1)
        assert spans[f"handed {thread}"] - handed in (0, 1)
        if rounds:
            # The samples are 1..n once each only if all four of these hold.
            row = samples[f"round {thread}"]
            assert row["count"] - rounds in (0, 1)
            assert (row["min"], row["max"]) == (1, row["count"])
            assert row["mean"] == (row["count"] + 1) / 2
            assert f"life {thread}" in unfinished_names(stats)


@pytest.mark.parametrize("kind", KINDS)
def test_kills_at_random_moments(cli, spawn, opscope, c_program, tmp_path_factory, journals, kind):
    """The journal is tiny and flushed every millisecond, so the drain is seldom idle. One
    recovery in four is killed too."""
    name, settings = KINDS[kind]
    settings = settings | {"buffer_size": "256KiB", "dump_period": "1ms", "full_timeout": 60}
    chance = random.Random(kind)
    for kill in range(KILLS_WHILE_STARTING + KILLS_A_KIND):
        folder = tmp_path_factory.mktemp("kill")
        (confirmations := folder / "confirmed").write_bytes(bytes(16 * THREADS))
        command = [c_program("victim.c"), confirmations, 1000 if kind == "discrete" else 0]
        env = autostart(name, journals, **settings)
        if kind == "run":
            command, env = [opscope, "run", "-o", name, *command], env | {"OPSCOPE_AUTOSTART": 0}
        victim = spawn(command, env=env, cwd=folder)
        assert victim.stdout.readline() == "ready\n"
        if kill < KILLS_WHILE_STARTING:
            time.sleep(chance.uniform(0, 0.001))
        else:
            wait_until(lambda path=confirmations: any(path.read_bytes()), "it has made a span")
            time.sleep(chance.uniform(0, 0.03))
        os.killpg(victim.pid, signal.SIGKILL)
        victim.communicate()

        recover = [opscope, "recover", folder / name, "--journal-dir", journals]
        if chance.random() < 0.25:
            first_try = spawn(recover)
            time.sleep(chance.uniform(0, 0.005))
            with contextlib.suppress(ProcessLookupError):
                first_try.kill()
            first_try.communicate()

        def is_recovered(recover=recover):
            cli(*recover[1:], check=False)
            return all(path.stat().st_size == 0 for path in journals.iterdir())

        wait_until(is_recovered, "the journal is gone")  # its process may still be dying
        traces = sorted(folder.glob("t.*"))
        if any(confirmations.read_bytes()):
            assert all(path.is_file() for path in traces)
            check_confirmed(stats_of(cli, *traces), confirmations.read_bytes())
