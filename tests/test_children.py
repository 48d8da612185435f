"""Child processes: one timeline under `run`, and files side by side without it."""

import re
import socket
import sys
from pathlib import Path

import pytest

from support import chrome
from support.jobs import autostart, counts, files_in, finish, stats_of, tell, wait_until


@pytest.mark.parametrize("name", ["t.ops", "t.json"])
def test_run_leaves_one_file_for_fork_exec_and_a_shell(cli, actor, tmp_path, journals, name):
    cli(
        *("run", "-o", name, "--set", f"journal_dir={journals}", actor, "open:parent"),
        *("fork:2:forked", "fork-kill:3:killed", f"system:cd /; {actor} spans:4:shelled", "close"),
    )
    assert (files_in(tmp_path), files_in(journals)) == ([name], [])
    stats = stats_of(cli, name)
    assert counts(stats) == {"parent": 1, "forked": 2, "killed": 3, "shelled": 4}
    assert (stats["unfinished"], stats["complete"]) == ([], True)

    cli("convert", name, "-o", "timeline.json")
    spans = chrome.spans(chrome.load_events(tmp_path / "timeline.json"))
    (parent,) = (span for span in spans if span.name == "parent")
    assert len({span.pid for span in spans}) == 4
    assert all(parent.start_ns <= span.start_ns <= parent.end_ns for span in spans)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_workers_are_on_the_timeline_by_name(cli, python_script, tmp_path, method):
    script = python_script(
        """
        import multiprocessing, sys
        import opscope

        def work():
            with opscope.span("in worker"):
                pass

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            workers = [context.Process(target=work, name=f"helper {i}") for i in range(2)]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        """
    )
    cli("run", "-o", "t.json", sys.executable, script, method)
    events = chrome.load_events(tmp_path / "t.json")
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    assert sorted(names[span.pid] for span in chrome.spans(events)) == ["helper 0", "helper 1"]
    assert files_in(tmp_path) == ["t.json"]


def test_dead_workers_journals_are_cleared_while_the_job_runs(converse, opscope, actor, journals):
    launcher = converse([opscope, "run", "--set", f"journal_dir={journals}", actor, "-"])
    for _ in range(3):
        tell(launcher, "fork-kill:1:worker")
    wait_until(lambda: not files_in(journals), "the launcher has recovered them")
    assert "3 spans" in finish(launcher)


def test_a_process_that_outlives_the_command_is_still_part_of_the_trace(
    cli, converse, opscope, actor, tmp_path
):
    script = f"mkfifo begun; exec 3<&0; {actor} spans:1:a system:'echo >begun' - <&3 &"
    script += " cat begun >&2"
    launcher = converse([opscope, "run", "-o", "t.json", "sh", "-c", script])
    assert launcher.wait(60) == 0
    assert counts(stats_of(cli, "t.json")) == {"a": 1}
    tell(launcher, "spans:2:b")
    assert "opscope recover t.json" in finish(launcher)
    assert counts(stats_of(cli, "t.json")) == {"a": 1, "b": 2}
    cli("recover", "t.json")
    assert files_in(tmp_path) == ["begun", "t.json"]
    assert counts(stats_of(cli, "t.json")) == {"a": 1, "b": 2}


@pytest.mark.parametrize("extension", ["ops", "json"])
def test_a_forked_child_writes_beside_its_parent(cli, converse, actor, tmp_path, extension):
    parent = converse([actor, f"set:filename=t.{extension}", "start", "spans:1:before", "-"])
    child = tell(parent, "fork:2:child")
    tell(parent, "spans:3:after")
    assert finish(parent) == ""
    assert files_in(tmp_path) == [f"t.{child}.{extension}", f"t.{extension}"]
    assert counts(stats_of(cli, f"t.{extension}")) == {"before": 1, "after": 3}
    assert counts(stats_of(cli, f"t.{child}.{extension}")) == {"child": 2}


def test_autostarted_children_leave_the_name_to_a_parent_that_records_later(
    cli, run, actor, tmp_path, journals
):
    children = [f"system:{actor} spans:1:child"] * 3
    result = run([actor, *children, "spans:1:parent"], env=autostart("t.json", journals))
    assert result.stderr == ""
    assert counts(stats_of(cli, "t.json")) == {"parent": 1}
    assert counts(stats_of(cli, *tmp_path.glob("t.*.json"))) == {"child": 3}


def test_processes_that_start_together_never_share_a_file(cli, converse, actor, tmp_path):
    processes = [converse([actor, "set:filename=t.json", "start", "-"]) for _ in range(8)]
    for process in processes:
        tell(process, "spans:1:job")
    for process in processes:
        finish(process)
    assert len(files_in(tmp_path)) == 8
    assert counts(stats_of(cli, *files_in(tmp_path))) == {"job": 8}


def test_a_process_with_no_event_makes_no_file_journal_or_thread(
    converse, actor, tmp_path, journals
):
    process = converse([actor, "-"], env=autostart("t.json", journals))
    tell(process, "spans:0:interned")
    tell(process, "fork:0:interned")
    assert files_in(journals) == []
    assert len(list(Path(f"/proc/{process.pid}/task").iterdir())) == 1
    finish(process)
    assert files_in(tmp_path) == []


def test_placeholders_in_a_name(cli, converse, actor, tmp_path):
    (folder := tmp_path / "100%percent").mkdir()
    parent = converse(
        [actor, "set:filename=%h_%r_%p_%t_%%_%x.json", "start", "-"], env={"RANK": 5}, cwd=folder
    )
    pids = [parent.pid, int(tell(parent, "fork:1:child"))]
    finish(parent)
    pattern = re.escape(socket.gethostname()) + r"_5_(\d+)_20\d{6}-\d{6}_%_%x\.json"
    assert sorted(int(re.fullmatch(pattern, name)[1]) for name in files_in(folder)) == sorted(pids)

    cli("run", "-o", "rank%r.ops", "true", env={"RANK": None, "OMPI_COMM_WORLD_RANK": 3})
    assert (tmp_path / "rank3.ops").exists()


def test_a_late_process_of_an_earlier_run_keeps_out_of_the_next(
    cli, converse, opscope, actor, tmp_path
):
    first = converse([opscope, "run", "sh", "-c", f"exec 3<&0; {actor} - <&3 &"])
    assert first.wait(60) == 0
    second = converse([opscope, "run", actor, "spans:1:second", "-"])
    late = tell(first, "pid")
    tell(second, "pid")
    tell(first, "spans:5:late")
    finish(first)
    finish(second)
    assert counts(stats_of(cli, "profile.ops")) == {"second": 1}
    assert counts(stats_of(cli, f"profile.{late}.ops")) == {"late": 5}
