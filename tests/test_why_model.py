"""`opscope why` gives exactly the causes that a simulation knows."""

import os
import random

import pytest

from support import why
from support.job_simulation import Simulation

SEEDS = 4 * int(os.environ.get("OPSCOPE_TEST_SEEDS", 25))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_job_graphs(cli, tmp_path, seed):
    simulation = Simulation(seed)
    path = simulation.trace.write(tmp_path / "trace.json")
    if seed % 4 == 0:
        cli("convert", path, "-o", "trace.ops")
        path = "trace.ops"
    answer = why.ask(cli, path)
    assert why.causes_us(answer) == simulation.causes
    assert {wait["name"]: wait["count"] for wait in answer["waits"]} == simulation.calls
    assert why.reasons(answer) <= {"not_submitted"}


def tangle(seed):
    """Jobs that overlap, repeat, never end and follow anything, and waits that fit none of them."""
    chance, trace = random.Random(seed), why.Trace()
    horizon, job_count = chance.choice([30, 300, 3000]), chance.choice([4, 15, 60])

    def jobs(most):
        return [chance.randint(0, job_count) for _ in range(chance.randint(0, most))]

    for _ in range(5 * job_count):
        thread = chance.randint(1, 2), chance.randint(1, 4)
        job, start = chance.randint(1, job_count), chance.randrange(horizon)
        end = start + chance.randrange(horizon // chance.choice([1, 5, 15]))
        end = None if chance.random() < 0.02 else end
        queue = chance.choice([{}, {}, {"job_stream": "a"}, {"job_pool": "b"}])
        kind, call = chance.randrange(10), f"wait{chance.randrange(2)}"
        if kind < 2:
            trace.submit(thread, job, chance.choice([0, start]), jobs(3), **queue)
        elif kind < 5:
            also = chance.choice([{}, {}, {"queued_ns": 1000 * start}, {"waits_for": job + 1}])
            trace.run(thread, job, f"job{job % 5}", start, end, **queue, **also)
        elif kind < 8:
            trace.wait(thread, call, start, end, jobs(2))
        elif kind < 9:
            group = chance.choice([{"waits_for_all": True}, {"waits_for_stream": "a"}])
            trace.wait(thread, call, start, end, **group)
        else:
            name = chance.choice(["depend", "cancel"])
            trace.span(thread, "job", name, start, start, job_id=job, job_after=why.ids(jobs(2)))
    return trace


@pytest.mark.parametrize("seed", range(SEEDS))
def test_causes_sum_to_the_total_however_ill_formed_the_trace(cli, tmp_path, seed):
    path = tangle(seed).write(tmp_path / "trace.json")
    answer = why.ask(cli, path, *(["--from", "7us"] if seed % 5 == 0 else []))
    assert answer["waits"]
    for wait in answer["waits"]:
        assert sum(cause["ns"] for cause in wait["causes"]) == wait["total_ns"]
