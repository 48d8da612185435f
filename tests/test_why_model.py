"""`opscope why` gives exactly the causes that a simulation knows."""

import os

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
