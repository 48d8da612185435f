"""`opscope stats --by rank`."""

import csv
import io
import json
import re

import pytest

from support.large_jobs import as_ops, troubled_job
from support.rank_simulation import Job


def rows_of(cli, *words):
    return json.loads(cli("stats", "-f", "json", *words).stdout)["spans"]


def uneven_job(size):
    job = Job(size, ranks_a_host=2)
    job.work("mlp", lambda rank: 9000 if rank == 2 else 1000 + rank)
    job.work("embed", 300)
    job.work("save", 700, ranks=[1])
    return job


def cells(table, name):
    return re.split(r"\s{2,}", next(line for line in table.splitlines() if line.startswith(name)))


@pytest.mark.parametrize("options", [[], ["--name", "mlp"], ["--skip-steps", "2"]], ids=" ".join)
def test_a_ranks_rows_are_those_of_its_own_file(cli, tmp_path, options):
    files = troubled_job(4).write(tmp_path / "job")
    files[0] = as_ops(cli, files[0])
    rows = rows_of(cli, "--by", "rank", *options, *files)
    for rank, path in enumerate(files):
        place = {"rank": rank, "host": f"node{rank // 2}"}
        own = {row["name"]: row for row in rows if row["rank"] == rank}
        expected = {row["name"]: row | place for row in rows_of(cli, *options, path)}
        assert own.keys() == expected.keys()
        assert all(row.items() <= expected[name].items() for name, row in own.items())
    assert [row["total_ns"] for row in rows] == sorted(row["total_ns"] for row in rows)[::-1]


def test_a_ranks_processes_are_together_and_so_are_those_of_none(cli, tmp_path):
    files = [*uneven_job(2).write(tmp_path / "a"), *uneven_job(2).write(tmp_path / "b")]
    plain = tmp_path / "plain.json"
    plain.write_text('[{"ph": "X", "name": "mlp", "ts": 1, "dur": 5, "pid": 1, "tid": 1}]')
    text = cli("stats", "--by", "rank", "-f", "csv", "--name", "mlp", plain, *files).stdout
    rows = csv.DictReader(io.StringIO(text))
    assert [(row["rank"], row["host"], row["count"], row["total_ns"]) for row in rows] == [
        ("1", "node0", "2", "2002000"),
        ("0", "node0", "2", "2000000"),
        ("", "", "1", "5000"),
    ]
    assert "\nno rank " in cli("stats", "--by", "rank", plain, *files).stdout
    assert "has a rank" in cli("stats", "--by", "rank", plain).stdout


def test_a_few_ranks_are_compared_and_then_listed(cli, tmp_path):
    table = cli("stats", "--by", "rank", *uneven_job(4).write(tmp_path / "job")).stdout
    assert cells(table, "mlp") == ["mlp", "4", "1.00 ms", "1.00 ms", "9.00 ms", "2"]
    assert cells(table, "embed") == ["embed", "4", "300 us", "300 us", "300 us", "-"]
    assert cells(table, "save") == ["save", "1", "700 us", "700 us", "700 us", "1"]
    assert re.findall(r"^rank \S+ on \S+", table, re.M) == [
        f"rank {n} on node{n // 2}" for n in range(4)
    ]


def test_many_ranks_are_only_compared(cli, tmp_path):
    uneven_job(200).write(tmp_path / "job")
    table = cli("stats", "--by", "rank", "job", env={"COLUMNS": 80}).stdout
    assert cells(table, "mlp") == ["mlp", "200", "1.00 ms", "1.10 ms", "9.00 ms", "2"]
    assert "200 ranks" in table
    assert len(table.splitlines()) < 12
    counts = cli("stats", "--by", "rank", "job", "--sort", "count", "--top", "1").stdout
    assert cells(counts, "embed") == ["embed", "200", "1", "1", "1", "-"]
    assert "... 2 more" in counts


def test_from_python(python):
    source = """
        import opscope
        opscope.set_rank(3, 8)
        with opscope.profile("p.ops") as p, opscope.span("step"):
            pass
        print([(row["name"], row["rank"]) for row in p.stats(by="rank")["spans"]])
    """
    assert python(source).stdout == "[('step', 3)]\n"
