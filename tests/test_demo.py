"""The examples and the manual's programs build, run and record what they say."""

import json
import re

import pytest

from support import chrome
from support.paths import DOCS, EXAMPLES

MANUAL = (DOCS / "c-api.md").read_text() + (DOCS / "jobs.md").read_text()
MANUAL_PROGRAMS = re.findall(r"^```(c|cpp)\n(.*?)^```", MANUAL, flags=re.MULTILINE | re.DOTALL)


def counts(events):
    return {key: total.count for key, total in chrome.totals(events).items()}


def test_demo_trains_and_prints_its_table(c_program, cli, run, tmp_path):
    demo = c_program(EXAMPLES / "matrix_demo.c")
    alone = run([demo])
    assert list(tmp_path.iterdir()) == []
    first_loss, last_loss = map(float, re.search(r"from (\S+) to (\S+)", alone.stdout).groups())
    assert last_loss < first_loss / 2

    profiled = cli("run", "-o", "demo.json", "--", demo)
    assert profiled.stdout == alone.stdout
    assert re.search(r"matmul +1,?000 ", profiled.stderr)

    events = chrome.load_events(tmp_path / "demo.json")
    stats = json.loads(cli("stats", "--format", "json", "demo.json").stdout)
    assert chrome.stats_totals(stats) == chrome.totals(events)
    assert counts(events)["training,frame", "step"] == 100
    assert len(chrome.counter_samples(events)["training", "loss"]) == 100
    threads = chrome.thread_names(events)
    matmuls = [span for span in chrome.spans(events) if span.name == "matmul"]
    assert {threads[span.pid, span.tid] for span in matmuls} == {"worker 0", "worker 1"}


def test_job_queue_records_each_job_from_queue_to_worker(c_program, run, tmp_path):
    result = run([c_program(EXAMPLES / "job_queue.cpp", "-std=c++11")])
    assert re.search(r"sort +20 ", result.stdout)
    events = chrome.load_events(tmp_path / "job_queue.json")
    assert counts(events) == {
        ("jobs", "fill"): 1,
        ("jobs", "drain"): 1,
        ("jobs", "queued"): 20,
        ("operator", "sort"): 20,
    }
    assert chrome.counter_samples(events)["jobs", "depth"] == [*range(1, 21), *range(19, -1, -1)]


@pytest.mark.parametrize(
    ("language", "source"), MANUAL_PROGRAMS, ids=map(str, range(len(MANUAL_PROGRAMS)))
)
def test_each_program_in_the_manual_records_its_events(c_program, cli, run, language, source):
    suffix = f".{language}"
    cli("run", "-o", "whole.ops", "--", c_program(source, suffix=suffix))
    stats = json.loads(cli("stats", "--format", "json", "whole.ops").stdout)
    assert stats["counters" if "opscope_freed" in source else "spans"]
    run([c_program(source, "-DOPSCOPE_DISABLE", suffix=suffix, link=False)])


def test_the_manual_names_only_real_functions_and_every_one(prefix):
    header = (prefix / "include/opscope/opscope.h").read_text()
    real = set(re.findall(r"\bopscope_(?!private_)\w+(?=\()", header))
    types = set(re.findall(r"\b(opscope_\w+);", header))
    assert MANUAL_PROGRAMS
    assert set(re.findall(r"\bopscope_\w+", MANUAL)) - types == real
