"""Ranks and nodes that are all given one file name: whose file is whose, and who speaks."""

import contextlib
import fcntl
import json
import os
import signal
import socket
import subprocess

import pytest

from support.jobs import autostart, counts, files_in, finish, stats_of, tell
from support.launchers import LOOPBACK, free_port, mpirun, torchrun

SPANS_BY_RANK = '"$0" spans:$((${RANK:-$OMPI_COMM_WORLD_RANK} + 1)):work'


def rank(number, world_size):
    return {"RANK": number, "WORLD_SIZE": world_size}


def ranks_in(cli, folder, name):
    """[(rank, world size)] of each process, through the JSON that convert writes."""
    cli("convert", name, "-o", folder / ".ranks.json")
    events = json.loads((folder / ".ranks.json").read_text())["traceEvents"]
    (folder / ".ranks.json").unlink()
    last = {event["pid"]: event["args"] for event in events if event["name"] == "process_name"}
    # mpirun is no rank, but is recorded if it asks OpenCL for the machine's devices.
    kept = [args for args in last.values() if args["name"] != "mpirun"]
    return sorted((args.get("rank"), args.get("world_size")) for args in kept)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, (None, None)),
        (rank(2, 4), (2, 4)),
        ({"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 3, "PMIX_RANK": 1}, (1, 3)),
        ({"PMI_RANK": 5, "PMI_SIZE": 6}, (5, 6)),
        ({"PMIX_RANK": 7}, (7, None)),
        ({"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 2, "PMIX_RANK": 0}, (0, 2)),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 8}, (None, None)),  # a batch script
        ({"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 2, **rank(9, 16)}, (9, 16)),
        ({"RANK": "high", "WORLD_SIZE": 4}, (None, None)),
        (rank(4, 2), (4, None)),
    ],
)
@pytest.mark.parametrize("name", ["out.ops", "out.json"])
def test_the_rank_comes_from_the_launcher(run, cli, actor, tmp_path, environment, expected, name):
    run([actor, f"set:filename={name}", "start", "spans:1:work"], env=environment)
    assert ranks_in(cli, tmp_path, name) == [expected]


@pytest.mark.parametrize("name", ["out.ops", "out.json"])
def test_a_rank_that_is_learnt_late_holds_for_all_and_for_children(python, cli, tmp_path, name):
    script = f"""
        import os, opscope, pytest
        from opscope import profiler
        profiler.set_config(filename={name!r})
        profiler.set_state("run")
        with opscope.span("early"): pass
        profiler.dump(False)
        with pytest.raises(opscope.Error, match="no rank 3 in a job of 3"):
            opscope.set_rank(3, 3)
        opscope.set_rank(1, 3)
        if os.fork() == 0:
            with opscope.span("child"): pass
        else:
            os.wait()
    """
    python(script)
    assert ranks_in(cli, tmp_path, ".") == [(1, 3), (1, 3)]


def test_mpirun_outside_gives_a_file_a_rank_and_one_summary(run, cli, opscope, actor, tmp_path):
    result = run([*mpirun(4), opscope, "run", "--", "sh", "-c", SPANS_BY_RANK, actor])
    assert files_in(tmp_path) == [f"profile.rank{number}.ops" for number in range(4)]
    assert result.stderr.count("opscope: wrote") == 1
    assert "opscope ranks profile.ops\n" in result.stderr
    assert counts(stats_of(cli, "profile.rank2.ops")) == {"work": 3}
    assert counts(stats_of(cli, "profile.ops")) == {"work": 10}
    assert ranks_in(cli, tmp_path, "profile.ops") == [(number, 4) for number in range(4)]


def test_mpirun_inside_gives_one_file(cli, actor, tmp_path):
    result = cli("run", "--", *mpirun(3), "sh", "-c", SPANS_BY_RANK, actor)
    assert files_in(tmp_path) == ["profile.ops"]
    assert "opscope ranks profile.ops\n" in result.stderr
    assert ranks_in(cli, tmp_path, "profile.ops") == [(number, 3) for number in range(3)]


def test_the_name_stands_for_the_latest_job_alone(run, cli, opscope, actor, tmp_path):
    cli("run", "--", actor, "spans:1:alone")
    run([*mpirun(3), opscope, "run", "--", actor, "spans:1:larger"])
    run([*mpirun(2), opscope, "run", "--", actor, "spans:1:latest"])
    assert counts(stats_of(cli, "profile.ops")) == {"latest": 2}
    earlier = sorted(tmp_path.glob("*.prev.ops"))
    assert counts(stats_of(cli, *earlier)) == {"alone": 1, "larger": 3}
    mixed = cli("stats", *sorted(tmp_path.glob("profile.rank*.ops")))
    assert "is of an earlier run" in mixed.stderr


@pytest.mark.parametrize("way", ["ranks", "nodes"])
def test_a_hosts_own_disk_keeps_nothing_of_an_earlier_job(run, cli, opscope, actor, tmp_path, way):
    """The folders stand for two hosts' disks. The hosts change places between the jobs."""

    def launch(disk, node, name):
        work = f'"$0" run -o {disk}/out.ops -- "$1" spans:1:{name}'
        script = f"PET_NNODES=2 PET_NODE_RANK={node} {work}; "
        if way == "ranks":  # the host's first rank comes when the other has finished
            script = "".join(
                f"RANK={2 * node + n} LOCAL_RANK={n} WORLD_SIZE=4 {work}; " for n in (1, 0)
            )
        run(["sh", "-ec", script + "true", opscope, actor])

    each = 2 if way == "ranks" else 1
    for node, disk in enumerate("ab"):
        (tmp_path / disk).mkdir()
        launch(disk, node, "earlier")
    cli("run", "-o", "a/out.ops", "--", actor, "spans:1:alone")
    for path in tmp_path.glob("?/*.ops"):
        os.utime(path, (0, path.stat().st_mtime - 60))
    for node, disk in enumerate("ba"):
        launch(disk, node, "latest")
    assert counts(stats_of(cli, "a/out.ops", "b/out.ops")) == {"latest": 2 * each}
    kept = counts(stats_of(cli, *tmp_path.glob("?/*.prev.ops")))
    assert kept == {"alone": 1, "earlier": 2 * each}


def test_a_rank_waits_for_another_that_is_moving_its_earlier_file(
    spawn, cli, opscope, actor, tmp_path
):
    cli("run", "--", actor, "spans:1:earlier", env=rank(1, 2))
    path = tmp_path / "profile.rank1.ops"
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        process = spawn([opscope, "run", "--", actor, "spans:1:latest"], env=rank(1, 2))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.3)
        path.rename(tmp_path / "profile.rank1.prev.ops")
    assert process.communicate()[1] == ""
    assert files_in(tmp_path) == ["profile.rank1.ops", "profile.rank1.prev.ops"]


def test_two_nodes_of_torchrun_share_a_folder(spawn, cli, opscope, actor, tmp_path):
    port = free_port()
    nodes = []
    for node in range(2):
        launcher = torchrun(2, "--nnodes", "2", f"--node_rank={node}", "--no-python", port=port)
        command = [opscope, "run", "--", *launcher, "sh", "-c", SPANS_BY_RANK, actor]
        nodes.append(spawn(command, env=LOOPBACK))
    first, second = (node.communicate(timeout=200)[1] for node in nodes)
    assert files_in(tmp_path) == ["profile.node0.ops", "profile.node1.ops"]
    assert "opscope ranks profile.ops\n" in first
    assert "wrote profile.node1.ops" in second
    assert "\nwork " in first and "\nwork " not in second
    assert ranks_in(cli, tmp_path, "profile.ops") == [(number, 4) for number in range(4)]


@pytest.mark.parametrize("way", ["run", "program"])
def test_restarts_overwrite_nothing(run, cli, opscope, actor, way):
    own = "set:filename=out.ops start" if way == "program" else ""
    wrapper = '"$1" run -o out.ops --' if way == "run" else ""
    # The second rank fails three times, once the first has recorded.
    script = f"""
        {wrapper} "$0" {own} spans:1:try$TORCHELASTIC_RESTART_COUNT
        touch .done$RANK.$TORCHELASTIC_RESTART_COUNT
        [ $RANK = 0 ] && exit
        until [ -e .done0.$TORCHELASTIC_RESTART_COUNT ]; do sleep 0.05; done
        [ $TORCHELASTIC_RESTART_COUNT = 3 ]
    """
    launcher = torchrun(2, "--max-restarts=3", "--monitor-interval=0.05", "--no-python")
    run([*launcher, "sh", "-c", script, actor, opscope], env=LOOPBACK)
    whole = stats_of(cli, "out.ops" if way == "run" else ".")
    assert counts(whole) == {f"try{attempt}": 2 for attempt in range(4)}


def test_a_node_that_comes_back_keeps_its_earlier_files(converse, cli, opscope, actor):
    def node(number, *commands):
        options = ["--nnodes=1:4", f"--node-rank={number}"]
        return ["run", "--", "sh", "-c", f'exec "$0" {" ".join(commands)}', actor, *options]

    cli(*node(0, "spans:1:yesterday"))
    cli(*node(3, "spans:1:yesterday"))
    steady = converse([opscope, *node(1, "-")])
    tell(steady, "spans:1:steady")
    for _ in range(3):
        cli(*node(0, "spans:1:again"))
    finish(steady)
    assert counts(stats_of(cli, "profile.ops")) == {"steady": 1, "again": 3}


def test_a_node_with_no_number_goes_by_its_host(cli, actor, tmp_path):
    cli("run", "--", actor, "spans:1:work", env={"PET_NNODES": "2"})
    assert files_in(tmp_path) == [f"profile.node-{socket.gethostname().replace('.', '_')}.ops"]
    assert counts(stats_of(cli, "profile.ops")) == {"work": 1}


@pytest.mark.parametrize(
    ("name", "environment", "expected"),
    [
        ("out.json.gz", rank(3, 4), "out.rank3.json.gz"),
        ("r%r.ops", rank(3, 4), "r3.ops"),
        ("out.ops", rank(0, 1), "out.ops"),
        ("out.ops", {"SLURM_PROCID": 0, "SLURM_NTASKS": 4}, "out.ops"),
        (
            "out.ops",
            {"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 2, "PET_NNODES": 2},
            "out.node1.ops",
        ),
    ],
)
def test_names_under_run(cli, actor, tmp_path, name, environment, expected):
    cli("run", "-o", name, "--", actor, "spans:1:work", env=environment)
    assert files_in(tmp_path) == [expected]


def test_a_programs_own_name_is_kept_unless_another_rank_has_it(converse, actor, tmp_path):
    ranks = [converse([actor, "set:filename=out.json", "-"], env=rank(n, 3)) for n in (1, 0, 2)]
    for process in ranks:
        tell(process, "start")
    for process in ranks:
        finish(process)
    assert files_in(tmp_path) == ["out.json", "out.rank0.json", "out.rank2.json"]


def test_autostart_names_each_rank(run, cli, actor, tmp_path, journals):
    for number in range(2):
        run([actor, "spans:2:work"], env=autostart("a.ops", journals) | rank(number, 2))
    assert files_in(tmp_path) == ["a.rank0.ops", "a.rank1.ops"]
    assert counts(stats_of(cli, "a.ops")) == {"work": 4}


def test_one_recover_serves_every_killed_rank(converse, cli, opscope, actor, tmp_path, journals):
    for number in range(3):
        command = [opscope, "run", "--set", f"journal_dir={journals}", "--", actor, "-"]
        process = converse(command, env=rank(number, 3))
        tell(process, "spans:5:work")
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    cli("recover", "profile.ops")
    assert files_in(tmp_path) == [f"profile.rank{number}.ops" for number in range(3)]
    assert counts(stats_of(cli, "profile.ops")) == {"work": 15}
    assert ranks_in(cli, tmp_path, "profile.ops") == [(number, 3) for number in range(3)]


def test_a_silent_rank_still_tells_of_its_death(cli, actor):
    result = cli("run", "--", actor, "spans:1:work", "raise:9", env=rank(2, 4), check=False)
    assert result.stderr == "opscope: rank 2 was ended by signal 9 (Killed)\n"


def test_a_file_that_is_also_named_through_its_family_counts_once(cli, actor):
    for number in range(2):
        cli("run", "-o", "out.json", "--", actor, "spans:1:work", env=rank(number, 2))
    for names in (["out.json", "out.rank0.json"], [".", "out.json"]):
        assert counts(stats_of(cli, *names)) == {"work": 2}


def test_other_files_are_no_part_of_a_family(cli, actor):
    for name in [
        "out.ranking.ops",
        "out.rank.ops",
        "out.rank1x.ops",
        "out.node.ops",
        "o.rank1.ops",
    ]:
        cli("run", "-o", name, "--", actor, "spans:1:work")
    result = cli("stats", "out.ops", check=False)
    assert result.returncode == 2
    assert "cannot read 'out.ops'" in result.stderr
