"""Builds Chrome traces as other tools write them, and reads them through the command."""

import json
from typing import NamedTuple

import pytest

from support import chrome


def event(ph, name, ts, cat="c", pid=7, tid=9, **fields):
    return {"ph": ph, "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, **fields}


def span(name, ts, dur, **fields):
    return event("X", name, ts, dur=dur, **fields)


def pair(phases, name, start, end, **fields):
    return [event(phases[0], name, start, **fields), event(phases[1], name, end, **fields)]


def naming(what, name, pid, **fields):
    return {"ph": "M", "name": f"{what}_name", "pid": pid, "args": {"name": name}, **fields}


class Reading(NamedTuple):
    result: dict
    warnings: str

    @property
    def times(self):
        """{name: (count, total, self)}, in microseconds."""
        return {
            row["name"]: (row["count"], row["total_ns"] / 1000, row["self_ns"] / 1000)
            for row in self.result["spans"]
        }


class Reader:
    def __init__(self, cli, folder):
        self.cli, self.folder = cli, folder

    def save(self, content, name="trace.json", **keys):
        """`content` is a list of events, text or bytes. A path is left as it is."""
        if isinstance(content, list):
            content = json.dumps({"traceEvents": content, **keys})
        if not isinstance(content, str | bytes):
            return content
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def stats(self, content, *args, verb="stats", **options):
        done = self.cli(verb, self.save(content), *args, "--format", "json", **options)
        return Reading(json.loads(done.stdout), done.stderr)

    def memory(self, content):
        return self.stats(content, verb="memory").result["devices"]

    def converted(self, content):
        """The events of our own JSON for it, which show what was kept."""
        output = self.folder / "converted.json"
        output.unlink(missing_ok=True)
        self.cli("convert", self.save(content), "-o", output)
        return chrome.load_events(output)

    def refusal(self, content, **options):
        done = self.cli("stats", self.save(content), check=False, **options)
        assert (done.returncode, done.stdout) == (2, "")
        return done.stderr


@pytest.fixture
def reader(cli, tmp_path):
    return Reader(cli, tmp_path)
