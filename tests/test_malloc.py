"""`opscope run --malloc`, on programs that know nothing of opscope."""

import collections
import json
import signal
import sys

import pytest

from support import chrome
from support.jobs import stats_of

COUNTER = "Memory: cpu/0"
THREADS, ROUNDS, FORKS, CHILD_BLOCKS = 4, 20_000, 10, 30_000  # as in programs/allocating.c


@pytest.fixture
def allocating(c_program):
    return c_program("allocating.c", link=False)


@pytest.fixture
def record(cli, tmp_path):
    """record(*command) returns its result, and the changes in each process's counter, in order."""

    def record_command(*command, **options):
        result = cli("run", "--malloc", "-o", "out.json", *command, **options)
        stats = stats_of(cli, "out.json")
        assert (stats["dropped"], stats["complete"]) == (0, True)
        events = chrome.load_events(tmp_path / "out.json")
        samples = [event for event in events if event["ph"] == "C" and event["name"] == COUNTER]
        totals, changes = collections.Counter(), collections.defaultdict(list)
        for sample in sorted(samples, key=lambda sample: sample["ts"]):
            total = sample["args"][COUNTER]
            changes[sample["pid"]].append(total - totals[sample["pid"]])
            totals[sample["pid"]] = total
        return result, list(changes.values())

    return record_command


def test_each_function_is_one_change_and_a_failure_is_none(record, allocating):
    result, changes = record(allocating, "every")
    sizes = [1001, 1002, 1003, 1024, 1005, 1006, 1007]
    resized = [1008, -1008, 500_000, -500_000, 3000, -3000]
    assert changes == [[*sizes, *resized, *(-size for size in sizes)]]
    assert "opscope memory out.json" in result.stderr


def test_a_block_has_its_address_and_its_usable_size(record, c_program, tmp_path):
    source = """
        #include <malloc.h>
        #include <stdio.h>
        int main(void)
        {
            void *block = malloc(1001);
            printf("%p %zu", block, malloc_usable_size(block));
        }
    """
    address, usable = record(c_program(source, link=False))[0].stdout.split()
    events = chrome.load_events(tmp_path / "out.json")
    block = next(event["block"] for event in events if event["ph"] == "C")
    assert block == {"address": address, "bytes": 1001, "actual": int(usable)}
    assert int(usable) > 1001


def test_without_the_option_nothing_is_seen(cli, allocating):
    assert "nothing was recorded" in cli("run", allocating, "every").stderr


def test_blocks_that_pass_between_threads_are_all_counted_once(cli, allocating):
    cli("run", "--malloc", allocating, "threads")
    stats = stats_of(cli, "profile.ops")
    (counter,) = stats["counters"]
    # pthread_create() keeps a small block for each thread, and one block is left in their hands.
    assert (counter["count"], stats["dropped"]) == (4 * THREADS * ROUNDS - 1 + THREADS, 0)
    assert 0 < counter["last"] - 9001 < 2001
    assert counter["max"] <= counter["last"] + THREADS * 9001


def test_children_forked_among_threads_outrun_their_journals_and_lose_nothing(cli, allocating):
    cli("run", "--malloc", "--set", "buffer_size=256KiB", allocating, "forks")
    stats = stats_of(cli, "profile.ops")
    in_parent = 4 * THREADS * ROUNDS - 1 + THREADS
    assert (stats["dropped"], stats["complete"]) == (0, True)
    assert stats["counters"][0]["count"] == in_parent + 2 * (CHILD_BLOCKS + FORKS - 1)


def test_an_address_that_realloc_lets_go_of_is_not_confused_with_its_next_owner(record, c_program):
    # Inside realloc(), this allocator has another thread take the old address and keep it.
    allocator = """
        #include <pthread.h>
        #include <stdlib.h>
        #include <unistd.h>
        void *__libc_malloc(size_t), *__libc_realloc(void *, size_t);
        static void *volatile released;
        void *malloc(size_t size)
        {
            return size == 3003 ? __atomic_exchange_n(&released, NULL, __ATOMIC_SEQ_CST)
                                : __libc_malloc(size);
        }
        void *realloc(void *block, size_t size)
        {
            if (size != 2002)
                return __libc_realloc(block, size);
            for (released = block; released;)
                usleep(1000);
            usleep(20000);
            return malloc(size);
        }
    """
    program = """
        #include <pthread.h>
        #include <stdlib.h>
        static void *take(void *taken)
        {
            while (!taken)
                taken = malloc(3003);
            return taken;
        }
        int main(void)
        {
            pthread_t thread;
            void *taken;
            pthread_create(&thread, NULL, take, NULL);
            void *volatile moved = realloc(malloc(5005), 2002);
            pthread_join(thread, &taken);
            return !moved || !taken;
        }
    """
    env = {"LD_PRELOAD": c_program(allocator, "-shared -fPIC -fno-builtin", link=False)}
    _, (changes,) = record(c_program(program, "-fno-builtin", link=False), env=env)
    assert changes[1:3] == [5005, -5005]
    assert sorted(changes[3:]) == [2002, 3003]


def test_a_killed_process_keeps_its_blocks(cli, record, allocating):
    result, changes = record(allocating, "killed", check=False)
    assert (result.returncode, changes) == (-signal.SIGKILL, [100 * [30_001]])
    (device,) = json.loads(cli("memory", "--format", "json", "out.json").stdout)["devices"]
    assert (device["device"], device["peak_bytes"]) == ("cpu/0", 3_000_100)


def test_new_and_delete(record, c_program):
    source = """
        #include <new>
        struct alignas(128) Wide { char bytes[1280]; };
        int main()
        {
            char *volatile bytes = new char[4001];
            Wide *volatile wide = new Wide;
            delete[] bytes;
            delete wide;
        }
    """
    _, (changes,) = record(c_program(source, "-std=c++17", suffix=".cpp", link=False))
    assert changes == [4001, 1280, -4001, -1280]


def test_the_recorders_own_blocks_are_not_the_programs(record, c_program):
    source = """
        #include <opscope/opscope.h>
        #include <stdlib.h>
        int main(void)
        {
            opscope_set("filename", "own.ops");
            opscope_start();
            opscope_span span = opscope_begin(opscope_intern("a", "b"));
            void *volatile block = malloc(1001);
            opscope_end(span);
            opscope_stats_render(opscope_stats_take(false), "json", NULL, false);
            return opscope_stop() || !block;
        }
    """
    assert record(c_program(source))[1] == [[1001]]


def test_python_in_a_shell_pipeline(record, python_script):
    script = python_script("""
        import os
        if child := os.fork():
            os.waitpid(child, 0)
        print(len(bytearray(7_000_000 if child else 5_000_000)), flush=True)
    """)
    result, changes = record("sh", "-c", f"{sys.executable} -S {script} | sort -r | head -n 2")
    assert result.stdout == "7000000\n5000000\n"
    for size in [5_000_001, 7_000_001]:
        assert sum(size in process and -size in process for process in changes) == 1
