"""Whatever goes wrong, the host runs on, one warning names the cause, what was written stays
readable, and every lost event is counted."""

import json
import os
import resource
import shutil
import tempfile

import pytest

from support import chrome
from support.jobs import autostart, counts, files_in, finish, stats_of, tell, warnings_in

FORMATS = ["t.ops", "t.json"]


def accounted(stats):
    """Every event that was made is in the trace, or counted as dropped."""
    return sum(counts(stats).values()) + stats["dropped"]


@pytest.fixture
def host(run, c_program, journals):
    """host(name) runs one of hostile_host.c's, and returns the numbers that it prints."""

    def run_host(name, filename="t.ops", **settings):
        env = autostart(filename, journals, **{"full_timeout": 60} | settings)
        result = run([c_program("hostile_host.c"), name], env=env)
        assert (result.stderr, files_in(journals)) == ("", [])
        return [int(word) for word in result.stdout.split()]

    return run_host


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("room_returns", [False, True])
def test_a_full_disk(cli, in_namespace, actor, tmp_path, journals, name, room_returns):
    later = "system:'rm disk/ballast' spans:50:later" if room_returns else ""
    result = in_namespace(
        f"""
        mkdir disk
        mount -t tmpfs -o size=128k none disk
        head -c 100000 /dev/zero > disk/ballast
        {actor} set:filename=disk/{name} set:journal_dir={journals} set:full_timeout=60 \\
            set:buffer_size=256KiB start \\
            spans:10:early dump spans:400000:job system:'$OPSCOPE ctl $PPID dump 2>&- || true' \\
            {later}
        cp disk/{name} .
        """
    )
    (warning,) = warnings_in(result.stderr)
    assert "No space left on device" in warning
    stats = stats_of(cli, name)
    assert stats["dropped"] > 0
    assert accounted(stats) == 400010 + 50 * room_returns
    assert counts(stats)["early"] == 10
    assert counts(stats).get("later", 0) == 50 * room_returns
    if name == "t.json":
        assert chrome.totals(chrome.load_events(tmp_path / name)) == chrome.stats_totals(stats)


@pytest.mark.parametrize("name", FORMATS)
def test_a_limit_on_file_size_kills_nobody(cli, converse, actor, journals, name):
    process = converse([actor, "-"], env=autostart(name, journals))
    tell(process, "spans:10:early")
    tell(process, "dump")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (8192, 8192))
    tell(process, "spans:100000:job")
    assert "File too large" in tell(process, "stop")
    assert len(warnings_in(finish(process))) == 1
    stats = stats_of(cli, name)
    assert (counts(stats)["early"], accounted(stats)) == (10, 100010)


@pytest.fixture
def stalling(converse, actor, c_program, tmp_path_factory, journals):
    """An actor whose disk has stalled, and the function that lets the disk go on."""
    pipe = tmp_path_factory.mktemp("stall") / "pipe"
    shim = c_program("stall.c", "-shared -fPIC", link=False)

    def start(name, **settings):
        env = autostart(name, journals, buffer_size="256KiB", **settings)
        process = converse([actor, "-"], env=env | {"LD_PRELOAD": shim, "STALL_PIPE": pipe})
        for command in ["spans:10:early", "open:outer", "dump"]:
            tell(process, command)
        os.mkfifo(pipe)
        return process

    def release():
        writer = os.open(pipe, os.O_WRONLY)  # waits until the drain is stuck
        pipe.unlink()
        os.close(writer)

    return start, release


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("on_full", ["wait", "drop"])
def test_a_stalled_disk_that_comes_back(cli, stalling, name, on_full):
    start, release = stalling
    process = start(name, on_full=on_full, full_timeout="50ms")
    tell(process, "spans:1000000:job")
    tell(process, "close")  # ends have room kept for them
    release()
    tell(process, "dump")
    tell(process, "spans:10:later")
    (warning,) = warnings_in(finish(process))
    assert "journal is full" in warning

    stats = stats_of(cli, name)
    assert stats["dropped"] > 900000
    assert accounted(stats) == 1000021
    assert {"early": 10, "outer": 1, "later": 10}.items() <= counts(stats).items()
    assert (stats["unfinished"], stats["complete"]) == ([], True)
    waits = [row for row in stats["spans"] if row["name"] == "journal full"]
    assert len(waits) == (on_full == "wait")
    assert all(row["max_ns"] >= 50_000_000 for row in waits)


def test_a_disk_that_never_comes_back_holds_up_neither_stop_nor_exit(cli, stalling):
    start, _ = stalling
    process = start("t.json", on_full="drop")
    tell(process, "spans:100:job")
    assert "stalled" in tell(process, "stop")
    (warning,) = warnings_in(finish(process))
    assert "stalled" in warning
    cli("recover", "t.json")
    assert counts(stats_of(cli, "t.json")) == {"early": 10, "job": 100}


@pytest.mark.parametrize(
    ("preparation", "cause"),
    [
        ("mount -t tmpfs -o size=64k none /dev/shm", "too small or too full"),
        (
            "mount -t tmpfs -o size=8m none /dev/shm; cat /dev/zero >/dev/shm/x 2>&- || true",
            "too small or too full",
        ),
        ("mount -t tmpfs -o ro none /dev/shm", "not writable"),
        ("mount -t tmpfs none /dev", "does not exist"),
        ("ulimit -f 20000", "private memory"),
    ],
)
def test_no_usable_shared_memory(cli, in_namespace, actor, journals, preparation, cause):
    result = in_namespace(
        f"{preparation}; {actor} set:filename=t.ops set:full_timeout=60 start spans:1000000:job",
        env={"XDG_RUNTIME_DIR": journals},  # in /tmp, another test's `opscope top` would find it
    )
    (warning,) = warnings_in(result.stderr)
    assert "/dev/shm" in warning
    assert cause in warning
    stats = stats_of(cli, "t.ops")
    assert (counts(stats), stats["dropped"]) == ({"job": 1000000}, 0)


def test_shared_memory_that_fills_up_later(cli, in_namespace, actor):
    new_names = " ".join(f"spans:1:{'n' * 1000}{i}" for i in range(20))
    result = in_namespace(
        f"""
        mount -t tmpfs -o size=16m none /dev/shm
        {actor} set:filename=t.ops set:full_timeout=60 start spans:1:job \\
            system:'cat /dev/zero >/dev/shm/x 2>&- || true' spans:1000000:job {new_names}
        """
    )
    (warning,) = warnings_in(result.stderr)
    assert "no more room" in warning
    stats = stats_of(cli, "t.ops")
    assert (counts(stats)["job"], len(counts(stats)), stats["dropped"]) == (1000001, 21, 0)


def test_it_takes_a_small_share_of_a_containers_shared_memory(in_namespace, actor):
    result = in_namespace(
        f"""
        mount -t tmpfs -o size=64m none /dev/shm
        {actor} set:filename=t.ops start spans:3000000:job system:'du -sk /dev/shm'
        """
    )
    assert 0 < int(result.stdout.split()[0]) <= 64 * 1024 / 8


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("is_under_run", [False, True])
def test_the_outputs_folder_is_removed(cli, converse, opscope, actor, tmp_path, name, is_under_run):
    (tmp_path / "out").mkdir()
    own = [actor, f"set:filename=out/{name}", "start", "-"]
    process = converse([opscope, "run", "-o", f"out/{name}", actor, "-"] if is_under_run else own)
    tell(process, "spans:10:early")
    cli("ctl", process.pid, "dump")
    (tmp_path / "out").rename(tmp_path / "doomed")  # so that the drain cannot race the removal
    shutil.rmtree(tmp_path / "doomed")
    tell(process, "spans:20:later")
    (warning,) = (line for line in warnings_in(finish(process)) if " wrote " not in line)
    assert "was removed" in warning
    stats = stats_of(cli, f"out/{name}")
    assert (counts(stats), stats["complete"]) == ({"early": 10, "later": 20}, True)


def test_a_finished_trace_that_is_removed_stays_removed(run, actor, tmp_path):
    result = run([actor, "start", "spans:1:job", "stop", "system:rm profile.json"])
    assert (result.stderr, files_in(tmp_path)) == ("", [])


def test_events_with_nowhere_to_go_are_counted_once_there_is_a_file(cli, converse, actor, journals):
    process = converse([actor, "-"], env=autostart("late/t.ops", journals))
    tell(process, "spans:10:homeless")
    assert "No such file" in tell(process, "dump")
    tell(process, "system:mkdir late")
    tell(process, "spans:5:job")
    assert len(warnings_in(finish(process))) == 1
    stats = stats_of(cli, "late/t.ops")
    assert (counts(stats), stats["dropped"]) == ({"job": 5}, 10)


@pytest.mark.parametrize("name", FORMATS)
def test_a_host_that_closes_every_descriptor_and_moves(cli, run, actor, tmp_path, journals, name):
    result = run(
        [
            *(actor, f"set:filename={name}", f"set:journal_dir={journals}", "start"),
            *("spans:10:job", "dump", "close-all", "chdir:/", "spans:100000:job", "fork:1:child"),
        ]
    )
    assert (result.stderr, files_in(journals)) == ("", [])
    assert (tmp_path / "hosts-own-file").read_bytes() == b""
    assert counts(stats_of(cli, name)) == {"job": 100010}
    assert counts(stats_of(cli, *tmp_path.glob("t.*.*"))) == {"child": 1}


def test_fork_while_other_threads_record(cli, host, tmp_path):
    *_, made = host("forks")
    assert counts(stats_of(cli, "t.ops")) == {"work": made, "parent's": 1}
    children = stats_of(cli, *tmp_path.glob("t.*.ops"))
    assert (counts(children), children["unfinished"]) == ({"child's": 500}, [])


@pytest.mark.parametrize(
    "name",
    [
        "live_threads",
        "raw_fork",
        "first_event_in_handler",
        "late_destructors",
        "main_thread_exits",
        "exits_from_a_handler",
        "blocks_a_handled_signal",
    ],
)
def test_hosts_that_lose_nothing(cli, host, tmp_path, name):
    *_, made = host(name)
    stats = stats_of(cli, "t.ops")
    assert (counts(stats), stats["dropped"], stats["complete"]) == ({"work": made}, 0, True)
    assert files_in(tmp_path) == ["t.ops"]


def test_a_hundred_thousand_short_threads(cli, host):
    added_kib, made = host("short_threads")
    assert counts(stats_of(cli, "t.ops")) == {"work": made} == {"work": 100000}
    assert added_kib <= 32 * 1024


def test_recording_from_a_signal_handler(cli, host):
    """A handler that lands inside a record cannot write its own, so that span is counted."""
    (made,) = host("signals")
    stats = stats_of(cli, "t.ops")
    assert made > 3000000
    assert counts(stats)["work"] >= 3000000
    assert (accounted(stats), stats["unfinished"]) == (made, [])


def test_exit_while_another_thread_records(cli, host):
    (made,) = host("exit_while_recording")
    stats = stats_of(cli, "t.ops")
    assert (counts(stats)["work"], stats["complete"]) == (made, True)


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_a_full_journal_makes_the_producer_wait_and_shows_it(cli, host, clock):
    (made,) = host("flat_out", buffer_size="256KiB", clock=clock)
    stats = stats_of(cli, "t.ops")
    assert (counts(stats), stats["dropped"]) == ({"work": made}, 0)
    assert ("opscope", "journal full") in chrome.stats_totals(stats)


def test_dlclose(cli, run, c_program, prefix, journals):
    plugin = c_program(
        """
        #include <opscope/opscope.h>
        __attribute__((constructor)) static void hello(void)
        {
            opscope_set("filename", "t.json");
            opscope_start();
        }
        __attribute__((destructor)) static void goodbye(void) { OPSCOPE_SCOPE("test", "goodbye"); }
        void work(void) { OPSCOPE_SCOPE("test", "work"); }
        """,
        "-shared -fPIC",
    )
    loader = c_program(
        """
        #include <dlfcn.h>
        int main(int argc, char **argv)
        {
            for (int i = 0; i < 3; i++) {
                void *plugin = dlopen(argv[argc - 1], RTLD_NOW);
                ((void (*)(void))dlsym(plugin, "work"))();
                if (i < 2)
                    dlclose(plugin);
            }
        }
        """,
        link=False,
    )
    result = run([loader, plugin], env={"OPSCOPE_JOURNAL_DIR": journals})
    assert (result.stderr, files_in(journals)) == ("", [])
    assert counts(stats_of(cli, "t.json")) == {"work": 3, "goodbye": 3}


def test_the_live_table_counts_drops_too(stalling):
    start, release = stalling
    process = start("t.ops", on_full="drop")
    tell(process, "spans:100000:job")
    release()
    assert accounted(json.loads(tell(process, "stats"))) == 100010
    finish(process)


def test_a_worker_that_becomes_another_user_leaves_the_trace_incomplete(cli, c_program):
    if os.geteuid() != 0:
        pytest.skip("changing user needs root")
    program = c_program(
        """
        #include <opscope/opscope.h>
        #include <sys/wait.h>
        #include <unistd.h>

        int main(void)
        {
            opscope_end(opscope_begin(opscope_intern("test", "master")));
            if (fork() == 0 && setuid(65534) == 0)
                opscope_end(opscope_begin(opscope_intern("test", "worker")));
            wait(NULL);
        }
        """
    )
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.chmod(folder, 0o1777)
        result = cli("run", "--set", f"journal_dir={folder}", "--", program)
    assert "some processes became another user" in result.stderr
    stats = stats_of(cli, "profile.ops")
    assert (counts(stats), stats["complete"]) == ({"master": 1}, False)


def test_a_host_that_locks_its_memory_does_not_fill_the_journal(host):
    if os.geteuid() != 0:
        pytest.skip("locking all memory needs root")
    added_kib, _ = host("locks_its_memory")
    assert added_kib <= 16 * 1024


@pytest.mark.parametrize("category", ["test", "Device Storage"])
def test_a_host_that_records_from_its_allocator(cli, c_program, category):
    program = c_program(
        r"""
        #include <opscope/opscope.h>
        #include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>

        void *__libc_calloc(size_t, size_t);
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static _Thread_local opscope_name allocations;

        void *calloc(size_t count, size_t size)
        {
            pthread_mutex_lock(&lock);
            opscope_sample(allocations, 1);
            void *block = __libc_calloc(count, size);
            pthread_mutex_unlock(&lock);
            return block;
        }

        int main(int argc, char **argv)
        {
            allocations = opscope_intern(argv[argc - 1], "allocations");
            for (int i = 0; i < 1000; i++)
                free(calloc(1, 8));
            allocations = 0;
        }
        """,
        "-fno-builtin",
    )
    cli("run", program, category, timeout=60)
    assert [row["count"] for row in stats_of(cli, "profile.ops")["counters"]] == [1000]


def test_many_processes_leave_most_of_a_containers_shared_memory(cli, in_namespace, actor):
    result = in_namespace(
        f"""
        mount -t tmpfs -o size=64m none /dev/shm
        mkfifo done go
        $OPSCOPE run --set full_timeout=60 -- sh -c '
            exec 3<>done 4<>go
            for i in $(seq 24); do {actor} spans:400000:job "system:echo >&3; read x <&4" & done
            for i in $(seq 24); do read x <&3; done
            du -sm /dev/shm
            for i in $(seq 24); do echo >&4; done
            wait'
        """
    )
    assert counts(stats_of(cli, "profile.ops")) == {"job": 24 * 400000}
    assert int(result.stdout.split()[0]) <= 32


def test_a_process_that_lives_wholly_while_the_disk_is_full(cli, in_namespace, actor, journals):
    in_namespace(
        f"""
        mkdir disk
        mount -t tmpfs -o size=1m none disk
        $OPSCOPE run -o disk/t.ops --set journal_dir={journals} -- sh -c '
            {actor} spans:5:before
            cat /dev/zero >disk/ballast
            {actor} spans:1000:lost
            rm disk/ballast
            {actor} spans:7:after'
        cp disk/t.ops .
        """
    )
    stats = stats_of(cli, "t.ops")
    assert (counts(stats), stats["dropped"]) == ({"before": 5, "after": 7}, 1000)
    assert files_in(journals) == []


def test_a_removed_folder_that_held_an_ended_process_makes_the_trace_incomplete(
    cli, actor, tmp_path
):
    (tmp_path / "out").mkdir()
    script = f"{actor} spans:5:early; rm -r out; {actor} spans:7:late"
    assert "was removed" in cli("run", "-o", "out/t.ops", "sh", "-c", script).stderr
    stats = stats_of(cli, "out/t.ops")
    assert (counts(stats), stats["complete"]) == ({"late": 7}, False)


@pytest.mark.parametrize("name", FORMATS)
def test_a_removed_file_whose_descriptor_is_gone_too(cli, run, actor, tmp_path, name):
    (tmp_path / "out").mkdir()
    result = run(
        [
            *(actor, f"set:filename=out/{name}", "set:dump_period=999", "start", "spans:10:early"),
            *("dump", "close-all", "system:rm -r out", "spans:20:later"),
        ]
    )
    assert len(warnings_in(result.stderr)) == 1
    stats = stats_of(cli, f"out/{name}")
    assert (counts(stats), stats["dropped"]) == ({"later": 20}, 10)


def test_an_unwritable_folder_is_an_error_at_start(in_namespace, actor):
    script = f"mkdir ro; mount -t tmpfs -o ro none ro; {actor} set:filename=ro/t.json start || true"
    assert "Read-only file system" in in_namespace(script).stderr


def test_a_kill_with_the_journal_in_private_memory_leaves_an_incomplete_trace(
    cli, in_namespace, actor
):
    in_namespace(f"ulimit -f 20000; $OPSCOPE run {actor} spans:10:job raise:9 || true")
    assert not stats_of(cli, "profile.ops")["complete"]


def test_fork_in_a_signal_handler_that_has_interrupted_a_record(cli, run, c_program, journals):
    env = autostart("t.ops", journals, full_timeout=60)
    made = int(run([c_program("hostile_host.c"), "forks_in_a_handler"], env=env).stdout)
    assert counts(stats_of(cli, "t.ops")) == {"work": made}
