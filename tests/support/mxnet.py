"""Runs a script on real MXNet and on opscope, and reduces the output to what must be the same."""

import json
import os
import re
import sys
import textwrap
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from support import chrome, paths, processes

PRELUDE = """
import json, os, shutil, time, warnings

seen = {}

def attempt(label, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
        seen[label] = "works"
    except Exception as error:
        seen[label] = next(k.__name__ for k in type(error).__mro__ if k.__module__ == "builtins")

def repeat(duration, times=1, seconds=0):
    for _ in range(times):
        duration.start()
        time.sleep(seconds)
        duration.stop()
"""


def real_python():
    return os.environ.get("OPSCOPE_TEST_MXNET_PYTHON") or pytest.skip(
        "OPSCOPE_TEST_MXNET_PYTHON does not name a Python with mxnet: run `scripts/setup mxnet`"
    )


def real_package():
    """The folder with libmxnet.so and include/."""
    (folder,) = Path(real_python()).parents[1].glob("lib/python3.??/site-packages/mxnet")
    return folder


class Outcome(NamedTuple):
    seen: dict
    folder: Path


def on_both(folder, script, *, real="", ours="", env=None):
    """(real, ours). Each may have a preamble of its own, for tensors."""
    outcomes = []
    for package, python, preamble in (
        ("mxnet", real_python(), real),
        ("opscope", sys.executable, ours),
    ):
        parts = [f"from {package} import profiler", PRELUDE, preamble, script]
        source = "\n".join(map(textwrap.dedent, [*parts, "print(json.dumps(seen))"]))
        place = folder / f"on_{package}"
        place.mkdir()
        (place / "script.py").write_text(source)
        result = processes.run([python, "script.py"], cwd=place, env=env)
        outcomes.append(Outcome(json.loads(result.stdout), place))
    return outcomes


def listed(words):
    """Allow a difference, which docs/from-mxnet.md must describe in these words."""
    page = " ".join((paths.DOCS / "from-mxnet.md").read_text().split())
    assert words in page, f"docs/from-mxnet.md does not list this difference: {words}"


def without_figures(table):
    """The table to the byte, with '#' over each figure but the counts, in its whole column."""
    return re.sub(r" +-?\d+\.\d{4}\b", lambda figure: "#".rjust(len(figure[0])), table)


def sections(table):
    """{title: {name: [count, figure, ...]}}, in the table's order."""
    found = {}
    for title, body in re.findall(r"^(.+)\n={17}\nName .*\n-{4} .*\n((?:.+\n)*)", table, re.M):
        rows = re.findall(r"^(.+?) +(\d+)((?: +-?\d+\.\d{4})+)$", body, re.M)
        assert len(rows) == body.count("\n"), body
        found[title] = {name: [int(n), *map(float, rest.split())] for name, n, rest in rows}
    return found


def row_counts(table):
    return {
        title: {name: row[0] for name, row in rows.items()}
        for title, rows in sections(table).items()
    }


def json_outline(text):
    """dumps(format="json") as nested pairs, in order, with None for each figure but the counts."""
    figures = ("Total", "Min", "Max", "Avg")
    return json.loads(
        text, object_pairs_hook=lambda pairs: [(k, None if k in figures else v) for k, v in pairs]
    )


def trace_outline(path):
    """The spans, markers and samples of either profiler's trace, by category and name."""
    listed("one `X` event")
    listed("an `i` event")
    events = chrome.load_events(path)
    listed("An operator is in the trace twice")
    copied = {(e["cat"], e["name"]) for e in events if e["ph"] == "B"}
    spans = [e for e in events if e["ph"] in "XB("]
    spans += [e for e in events if e["ph"] == "b" and (e["cat"], e["name"]) not in copied]
    return {
        "spans": Counter((e["cat"], e["name"]) for e in spans),
        "markers": sorted((e["cat"], e["name"], e["s"]) for e in events if e["ph"] in "in"),
        "samples": chrome.counter_samples(events),
    }
