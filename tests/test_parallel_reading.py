"""`stats` and `ranks` on several cores say just what they say on one."""

import gzip
import json
import os
import resource

import pytest

from support import ops_builder as build
from support.large_jobs import QUESTIONS, as_ops, blocks_of, troubled_job, write_blocks
from support.ops_samples import record  # noqa: F401 - a fixture


def on_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


@pytest.fixture
def either_way(cli):
    def ask(*words):
        results = [cli(*words, check=False, preexec_fn=start) for start in (on_one_core, None)]
        one, several = ((each.returncode, each.stdout, each.stderr) for each in results)
        assert one == several
        return results[0]

    return ask


@pytest.fixture
def mixed(cli, tmp_path, record):  # noqa: F811
    """Files with faults, and a stream whose blocks are spread over three files and overlap."""
    files = troubled_job(10).write(tmp_path / "job")
    files[:4] = [as_ops(cli, path) for path in files[:4]]
    files[3].write_bytes(files[3].read_bytes() + b"rubbish" * 10)
    files[2].write_bytes(gzip.compress(files[2].read_bytes()))
    for path in files[6:]:
        path.write_bytes(path.read_bytes()[:-300])
    blocks = blocks_of(record("whole.ops", rounds=6))
    parts = {"c": blocks[4:], "a": blocks[:3], "b": blocks[2:5]}
    files += [write_blocks(tmp_path / f"{name}.ops", part) for name, part in parts.items()]
    malformed = [build.events(0, b"\x06\x01\x09", stream=n, pid=n) for n in range(9, 0, -1)]
    (tmp_path / "malformed.ops").write_bytes(build.file_header() + b"".join(malformed))
    return [*files, tmp_path / "malformed.ops"]


@pytest.mark.parametrize("words", QUESTIONS, ids=" ".join)
def test_results_and_warnings_do_not_depend_on_the_cores(either_way, cli, mixed, words):
    result = either_way(*words, "-f", "json", *mixed)
    assert result.returncode == 0
    assert result.stderr.count("is malformed") == 9
    assert all(path.name in result.stderr for path in mixed[6:10])
    if words[0] == "stats":
        # A selection goes through the files in turn, with one sink.
        in_turn = cli(*words, "-f", "json", "--min-duration", "1ns", *mixed)
        assert in_turn.stderr == result.stderr
        found, expected = (json.loads(each.stdout) for each in (result, in_turn))
        for key in ("counters", "markers", "unfinished", "from_ns", "to_ns", "complete"):
            assert found[key] == expected[key]
        assert sum(row["total_ns"] for row in found["spans"]) == sum(
            row["total_ns"] for row in expected["spans"]
        )


def test_a_stream_in_several_files_counts_once(either_way, mixed):
    assert either_way("stats", *mixed[10:13]).stdout == either_way("stats", "whole.ops").stdout


def test_damage_is_charged_to_the_ranks_of_its_own_file(either_way, mixed):
    answer = json.loads(either_way("ranks", "-f", "json", *mixed[:6]).stdout)
    assert [row["rank"] for row in answer["ranks"] if row["damaged"]] == [3]


def test_the_first_unreadable_file_ends_stats_and_later_ones_are_not_heard_of(either_way, mixed):
    result = either_way("stats", *mixed[:7], "absent.json", *mixed[7:], "also-absent.json")
    assert (result.returncode, result.stdout) == (2, "")
    assert "rank6" in result.stderr
    assert result.stderr.endswith("cannot read 'absent.json': No such file or directory\n")
    assert "rank7" not in result.stderr


def test_an_unreadable_file_does_not_wait_for_a_pipe_after_it(cli, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert cli("stats", "absent.json", "pipe", check=False).returncode == 2


def test_more_files_than_descriptors(cli, tmp_path):
    for n in range(300):
        spans = build.run(2000, build.begin(0, 0), build.end(10))
        block = build.events(0, spans, stream=n + 1, pid=n)
        (tmp_path / f"{n}.ops").write_bytes(build.file_header() + block)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    (row,) = json.loads(cli("stats", "-f", "json", ".", preexec_fn=limit).stdout)["spans"]
    assert (row["count"], row["total_ns"]) == (300, 3000)
