"""`opscope ranks` on real processes, which record their collectives through the C API."""

import os
import signal

import pytest

from support.rank_simulation import ask

RANKS = 4


@pytest.fixture
def start(spawn, c_program, tmp_path):
    def start_job(steps, fault_of_rank_2="none"):
        program = c_program("barrier_rank.c")
        settings = {"WORLD_SIZE": RANKS, "OPSCOPE_AUTOSTART": 1, "OPSCOPE_JOURNAL_DIR": tmp_path}
        return [
            spawn(
                [program, "arrivals", steps, fault_of_rank_2 if rank == 2 else "none"],
                env=settings | {"RANK": rank, "OPSCOPE_FILENAME": f"rank{rank}.ops"},
            )
            for rank in range(RANKS)
        ]

    return start_job


def answer_of(cli, job):
    assert [process.wait(timeout=300) for process in job] == [0] * RANKS
    return ask(cli, *(f"rank{rank}.ops" for rank in range(RANKS)))


def test_a_slow_rank_is_named_with_its_operator(cli, start):
    answer = answer_of(cli, start(30, "slow"))
    assert (answer["matched"], answer["stragglers"], answer["complete"]) == (30, [2], True)
    assert answer["ranks"][2]["causes"][0]["name"] == "load"


def test_equal_ranks_that_compete_for_cores_have_no_straggler(cli, start):
    answer = answer_of(cli, start(200))
    assert (answer["matched"], answer["stragglers"], answer["stuck"]) == (200, [], [])


def test_a_job_that_hung_and_was_killed_names_the_rank_that_never_came(cli, start):
    job = start(5, "hang")
    for process in job:
        assert [process.stdout.readline() for _ in range(5)][-1] == "4\n"
    for rank, process in enumerate(job):
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        cli("recover", f"rank{rank}.ops")
    (stuck,) = ask(cli, *(f"rank{rank}.ops" for rank in range(RANKS)))["stuck"]
    assert (stuck["collective"], stuck["sequence"], stuck["entered"]) == ("meet", 4, [0, 1, 3])
    assert stuck["absent"] == [{"rank": 2, "trace": "whole", "inside": "load", "after": None}]
