"""`opscope top` and `opscope ctl`: watching and driving a job from outside."""

import json
import os
import pty
import shutil
import signal
import stat
import tempfile
from pathlib import Path

import pytest

from support.jobs import counts, files_in, finish, stats_of, tell, unfinished_names

NOBODY = 65534


def top(cli, pid):
    return json.loads(cli("top", pid, "--format", "json").stdout)


@pytest.mark.parametrize("target", ["launcher", "command"])
def test_ctl_drives_a_paused_run(cli, converse, opscope, actor, target):
    launcher = converse([opscope, "run", "--paused", actor, "-"])
    command = int(tell(launcher, "pid"))
    pid = launcher.pid if target == "launcher" else command
    for verb, state, name in [
        ("dump", "paused", "no 1"),
        ("resume", "running", "yes 1"),
        ("pause", "paused", "no 2"),
        ("run", "running", "yes 2"),
        ("stop", "stopped", "no 3"),
        ("resume", "stopped", "no 4"),
        ("run", "running", "yes 3"),
    ]:
        cli("ctl", pid, verb)
        assert cli("ctl", pid, "state").stdout == f"{command} {state}\n"
        tell(launcher, f"spans:1:{name}")
    cli("ctl", pid, "dump")
    recorded = {"yes 1": 1, "yes 2": 1, "yes 3": 1}
    assert counts(stats_of(cli, "profile.ops")) == recorded
    finish(launcher)
    assert counts(stats_of(cli, "profile.ops")) == recorded


def test_ctl_waits_for_a_job_that_is_only_starting(cli, converse, opscope, actor):
    launcher = converse(["sh", "-c", 'sleep 0.2; exec "$0" run --paused "$1" -', opscope, actor])
    cli("ctl", launcher.pid, "resume")
    tell(launcher, "spans:2:resumed")
    finish(launcher)
    assert counts(stats_of(cli, "profile.ops")) == {"resumed": 2}


def test_ctl_reaches_processes_that_start_later(cli, converse, opscope, actor, tmp_path):
    launcher = converse([opscope, "run", "--paused", actor, "-"])
    tell(launcher, f"system:{actor} spans:1:too-early")
    cli("ctl", launcher.pid, "resume")
    tell(launcher, f"system:{actor} spans:2:spawned")
    tell(launcher, "fork:3:forked")
    cli("ctl", launcher.pid, "pause")
    tell(launcher, f"system:{actor} spans:1:too-late")
    tell(launcher, "fork:1:too late")
    finish(launcher)
    assert counts(stats_of(cli, "profile.ops")) == {"spawned": 2, "forked": 3}
    assert files_in(tmp_path) == ["profile.ops"]


@pytest.mark.parametrize("has_tried", [False, True])
def test_ctl_reaches_a_child_that_was_forked_while_paused(cli, converse, opscope, actor, has_tried):
    launcher = converse([opscope, "run", "--paused", actor, "become-child", "-"])
    tell(launcher, f"spans:{has_tried:d}:paused")
    cli("ctl", launcher.pid, "resume")
    tell(launcher, "spans:2:resumed")
    finish(launcher)
    assert counts(stats_of(cli, "profile.ops")) == {"resumed": 2}


def test_ctl_stops_a_process_that_has_had_no_event_yet(cli, converse, opscope, actor):
    launcher = converse([opscope, "run", actor, "-"])
    tell(launcher, "pid")
    cli("ctl", launcher.pid, "stop")
    tell(launcher, "spans:1000:stopped")
    finish(launcher)
    assert counts(stats_of(cli, "profile.ops")) == {}


def test_ctl_reaches_a_process_whose_parent_has_gone(cli, converse, opscope, actor):
    script = f"mkfifo over; exec 3<&0; ({actor} - 'system:echo >over' <&3 &); cat over >&2"
    launcher = converse([opscope, "run", "sh", "-c", script])
    tell(launcher, "spans:1:running")
    cli("ctl", launcher.pid, "pause")
    tell(launcher, "spans:1:paused")
    finish(launcher)
    assert counts(stats_of(cli, "profile.ops")) == {"running": 1}


def test_a_refused_setting_reaches_no_later_process(cli, converse, opscope, actor):
    launcher = converse([opscope, "run", "-o", "t.json", "--set=buffer_size=256KiB", actor, "-"])
    tell(launcher, "spans:1:early")
    refused = cli("ctl", launcher.pid, "set", "keep_last=1kB", check=False)
    assert (refused.returncode, "ends in .ops" in refused.stderr) == (2, True)
    tell(launcher, f"system:OPSCOPE_KEEP_LAST=1kB {actor} spans:100000:late")
    finish(launcher)
    assert counts(stats_of(cli, "t.json")) == {"early": 1, "late": 100000}


def test_ctl_drives_a_programs_own_capture(cli, converse, actor, tmp_path):
    process = converse([actor, "set:filename=a.json", "start", "-"])
    tell(process, "spans:1:first")
    cli("ctl", process.pid, "set", "filename=b.ops", "dump_period=0.5")
    tell(process, "spans:2:second")
    refused = cli("ctl", process.pid, "set", "filename=missing/c.json", check=False)
    assert (refused.returncode, "No such file" in refused.stderr) == (1, True)
    tell(process, "spans:3:third")
    cli("ctl", process.pid, "stop")
    tell(process, "spans:1:stopped")
    assert counts(stats_of(cli, "a.json")) == {"first": 1}
    assert counts(stats_of(cli, "b.ops")) == {"second": 2, "third": 3}
    finish(process)


def test_top_shows_what_a_hung_job_is_in(cli, converse, opscope, actor):
    launcher = converse(
        [opscope, "run", actor, "spans:4:done", "open:epoch", "become-child", "spans:1:done", "-"]
    )
    tell(launcher, "open:waiting for data")
    live = top(cli, launcher.pid)
    assert counts(live) == {"done": 5}
    assert unfinished_names(live) == ["epoch", "waiting for data"]
    assert len({row["pid"] for row in live["unfinished"]}) == 2

    table = cli("top", launcher.pid).stdout
    assert "2 recording processes, running" in table
    assert table.index("Open now") < table.index("waiting for data") < table.index("done")
    tell(launcher, "close")
    assert unfinished_names(top(cli, launcher.pid)) == ["epoch"]
    finish(launcher)


def test_top_redraws_on_a_terminal_until_the_job_ends(spawn, converse, opscope, actor):
    process = converse([actor, "start", "-"])
    tell(process, "open:stuck here")
    terminal, inside = pty.openpty()
    watcher = spawn([opscope, "top", process.pid, "--interval", "10ms"], stdout=inside)
    screen = b""
    while screen.count(b"stuck here") < 2:
        screen += os.read(terminal, 65536)
    assert screen.startswith(b"\x1b[H")
    os.set_blocking(terminal, False)
    finish(process)
    assert watcher.wait(60) == 0
    os.close(terminal)
    os.close(inside)


def test_top_finds_the_one_job_by_itself(in_namespace, actor):
    result = in_namespace(
        f"""
        mount -t tmpfs none /dev/shm
        mkfifo begun go
        $OPSCOPE run {actor} open:hung system:'echo >begun; cat go' 2>/dev/null &
        cat begun
        $OPSCOPE top || true
        echo >go
        wait
        """,
        env={"OPSCOPE_JOURNAL_DIR": "/dev/shm"},
    )
    assert "hung" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ctl", "1"], "needs a process id and a command"),
        (["ctl", "1", "explode"], "unknown command"),
        (["ctl", "1", "set", "keep_lost=1"], "did you mean 'keep_last'"),
        (["ctl", "2147483647", "stop"], "there is no process"),
        (["top", "2147483647"], "there is no process"),
        (["top", "pid"], "one process id"),
    ],
)
def test_bad_usage(cli, arguments, message):
    result = cli(*arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_process_that_does_not_record_or_is_stopped_is_reported(cli, converse, actor):
    process = converse([actor, "-"])
    tell(process, "pid")
    assert "nor any child of it is recording" in cli("top", process.pid, check=False).stderr
    tell(process, "start")
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    assert "has not answered" in cli("ctl", process.pid, "dump", check=False).stderr
    process.send_signal(signal.SIGCONT)
    cli("ctl", process.pid, "dump")
    finish(process)


def test_the_host_gains_no_socket_and_no_signal_handler(converse, actor, journals):
    def handlers():
        status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        caught = next(line for line in status if line.startswith("SigCgt")).split()[1]
        return int(caught, 16) & ~(0b11 << 31)  # glibc's own two come with any thread

    process = converse([actor, f"set:journal_dir={journals}", "-"])
    tell(process, "pid")
    before = handlers()
    tell(process, "start")
    assert handlers() == before
    targets = [os.readlink(path) for path in Path(f"/proc/{process.pid}/fd").iterdir()]
    assert not [target for target in targets if target.startswith("socket:")]
    (journal,) = journals.iterdir()
    assert stat.S_IMODE(journal.stat().st_mode) == 0o600
    finish(process)


@pytest.fixture
def as_nobody(run, opscope):
    """Runs a copy of the command that another user can reach."""
    if os.geteuid() != 0:
        pytest.skip("acting as another user needs root")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        copy = shutil.copy(opscope, folder)
        yield lambda *words: run([copy, *words], user=NOBODY, cwd="/", check=False)


def test_another_user_can_neither_watch_nor_drive(converse, actor, as_nobody):
    process = converse([actor, "start", "-"])
    tell(process, "open:secret")
    for words in [("top", process.pid), ("ctl", process.pid, "stop")]:
        result = as_nobody(*words)
        assert (result.returncode, result.stdout) == (2, "")
        assert "another user's" in result.stderr
    finish(process)


@pytest.mark.parametrize("disguise", ["link", "owner", "mode"])
def test_a_journal_that_is_not_privately_ours_is_not_used(
    cli, run, actor, tmp_path, journals, disguise
):
    if disguise == "owner" and os.geteuid() != 0:
        pytest.skip("giving a file away needs root")
    opening = ["set:filename=t.ops", f"set:journal_dir={journals}", "start"]
    run([actor, *opening, "spans:1:job", "raise:9"], check=False)
    (journal,) = journals.iterdir()
    if disguise == "link":
        journal.symlink_to(journal.rename(journals / "elsewhere"))
    elif disguise == "owner":
        os.chown(journal, NOBODY, NOBODY)
    else:
        journal.chmod(0o666)
    before = (tmp_path / "t.ops").read_bytes()
    cli("recover", "t.ops", "--journal-dir", journals, check=False)
    assert (tmp_path / "t.ops").read_bytes() == before
    assert os.path.lexists(journal)


@pytest.mark.parametrize("work", ["threads", "counter"])
def test_a_child_forked_while_paused_loses_nothing_after_resume(
    cli, converse, opscope, c_program, work
):
    program = c_program(
        r"""
        #include <opscope/opscope.h>
        #include <pthread.h>
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>

        static void *record(void *unused)
        {
            for (int i = 0; i < 1000; i++) {
                OPSCOPE_SCOPE("test", "job");
            }
            return unused;
        }

        int main(int argc, char **argv)
        {
            pthread_t threads[4];
            opscope_counter *counter = opscope_counter_create(opscope_domain_create("test"), "job");
            if (fork())
                return wait(NULL) < 0;
            puts("forked");
            fflush(stdout);
            getchar();
            for (int i = 0; argv[argc - 1][0] == 'c' && i < 4000; i++)
                opscope_counter_add(counter, 1);
            for (int i = 0; argv[argc - 1][0] == 't' && i < 4; i++)
                pthread_create(&threads[i], NULL, record, NULL);
            for (int i = 0; argv[argc - 1][0] == 't' && i < 4; i++)
                pthread_join(threads[i], NULL);
        }
        """
    )
    launcher = converse([opscope, "run", "--paused", program, work])
    assert launcher.stdout.readline() == "forked\n"
    cli("ctl", launcher.pid, "resume")
    finish(launcher)
    stats = stats_of(cli, "profile.ops")
    assert sum(row["count"] for row in stats["spans"] + stats["counters"]) == 4000
