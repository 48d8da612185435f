"""Fixtures that make real recordings of programs/ops_workload.c, and read their statistics."""

import json
import signal

import pytest

from . import ops_reader


@pytest.fixture
def record(c_program, run, tmp_path):
    """record(filename, rounds, burst, killed=False, **settings) returns the trace's path.

    A killed process leaves its journal in the folder `journals`.
    """
    program = c_program("ops_workload.c")
    (tmp_path / "journals").mkdir()

    def record_workload(filename, rounds=3, burst=2, *, killed=False, **settings):
        settings |= {"filename": filename, "journal_dir": tmp_path / "journals"}
        # With so long a period, only the program's dumps and a filling journal end a block.
        settings.setdefault("dump_period", 3600)
        environment = {f"OPSCOPE_{key.upper()}": value for key, value in settings.items()}
        argv = [program, rounds, burst, *["kill"] * killed]
        result = run(argv, env=environment, check=not killed)
        assert result.returncode == (-signal.SIGKILL if killed else 0)
        return tmp_path / filename

    return record_workload


@pytest.fixture
def stats(cli):
    """stats(*files) returns ops_reader.comparable() of the product's statistics."""

    def read_stats(*files, **options):
        result = cli("stats", "--format", "json", *files, **options)
        return ops_reader.comparable(json.loads(result.stdout))

    return read_stats
