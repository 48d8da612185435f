"""Random traces, carried through every format and spelling that we read, keep their statistics."""

import gzip
import json
import os
import random
import re
from collections import defaultdict
from typing import NamedTuple

import pytest

from support.foreign import reader  # noqa: F401 - a fixture

NAMES = ["a", "aten::mm", 'q"uote\\', "é\U0001f600", "line\nbreak", '}, {"ph": ', "x" * 70]
IDS = [1, 2, 77, -3, 2**40, 2**64 - 1, "main", "wörker"]
EPOCH_NS = 1_798_170_000_000_000_000


class Span(NamedTuple):
    category: str
    name: str
    thread: tuple
    start_ns: int
    end_ns: int
    self_ns: int


def grow(rng, spans, category, thread, start_ns, end_ns, depth):
    """Adds spans between two times, and returns how much of that they cover."""
    times = sorted(rng.sample(range(start_ns + 1, end_ns), 2 * rng.randrange(4)))
    for start, end in zip(times[::2], times[1::2], strict=True):
        has_room = depth < 5 and end - start > 10
        inner = grow(rng, spans, category, thread, start, end, depth + 1) if has_room else 0
        spans.append(Span(category, rng.choice(NAMES), thread, start, end, end - start - inner))
    return sum(times[1::2]) - sum(times[::2])


def random_spans(rng):
    """A thread keeps to one category, as async spans of two would not nest."""
    spans, origin = [], rng.choice([0, EPOCH_NS])
    for thread in rng.sample([(pid, tid) for pid in IDS for tid in IDS], 8):
        category = rng.choice(["", "operator", "cpu_op", "kernel", "c,d"])
        grow(rng, spans, category, thread, origin, origin + 10 ** rng.randint(3, 12), 0)
    return spans


def spell_time(rng, ns):
    """Between @ signs it will lose its quotes, so that no float rounds it."""
    plain = f"{ns // 1000}.{ns % 1000:03}"
    return rng.choice([plain, f"@{plain}@", f"@{plain}00@", f"@{ns}e-3@", f"@{ns}.0E-3@"])


def events_of(rng, spans, samples):
    events, ways = [], defaultdict(lambda: rng.choice(["X", "BE", "X BE", "be"]))
    for span in spans:
        pid, tid = span.thread
        common = {"cat": span.category, "name": span.name, "pid": pid, "tid": tid}
        if rng.random() < 0.5:
            common["args"] = {"text": rng.choice(NAMES), "deep": [{"a": [1.5, None]}, {"ph": "]"}]}
        phases = rng.choice(ways[span.thread].split())
        if phases == "be":
            common["id"] = f"{pid}/{tid}"
        if phases == "X":
            common["dur"] = spell_time(rng, span.end_ns - span.start_ns)
        for phase, ns in zip(phases, (span.start_ns, span.end_ns), strict=False):
            events.append({**common, "ph": phase, "ts": spell_time(rng, ns)})
    for ns, value in samples:
        events.append({"ph": "C", "name": "n", "ts": spell_time(rng, ns), "args": {"v": value}})
    rng.shuffle(events)
    return [dict(rng.sample(list(one.items()), len(one))) for one in events]


def spell(rng, events):
    style = {"ensure_ascii": rng.random() < 0.5, "indent": rng.choice([None, 0, 2, "\t"])}
    style["separators"] = rng.choice([(",", ":"), (", ", ": "), (" , ", " : ")])
    lines = [re.sub(r'"@(.*?)@"', r"\1", json.dumps(one, **style)) for one in events]
    start, separator, end = rng.choice(
        [
            ('{"traceEvents": [', ",", '], "displayTimeUnit": "ns"}'),
            ("[\n", ",\n", "\n]\n"),
            ("[", ",\n", rng.choice(["", ","])),
            ("", "\n", "\n"),
        ]
    )
    text = (start + separator.join(lines) + end).replace("\n", rng.choice(["\n", "\r\n"]))
    data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]))
    return gzip.compress(data) if rng.random() < 0.3 else data


@pytest.mark.parametrize("seed", range(int(os.environ.get("OPSCOPE_TEST_SEEDS", 25))))
def test_every_format_and_spelling_gives_the_same_statistics(reader, seed):  # noqa: F811
    rng = random.Random(seed)
    spans = random_spans(rng)
    samples = [(span.start_ns + 1, rng.randrange(-(2**62), 2**62)) for span in spans[:5]]
    groups = defaultdict(list)
    for span in spans:
        groups[span.category, span.name].append(span)

    def figures(path):
        result = reader.stats(path).result
        return {key: result[key] for key in ("spans", "counters", "unfinished", "from_ns", "to_ns")}

    path = reader.save(spell(rng, events_of(rng, spans, samples)))
    expected = figures(path)
    assert len(expected["spans"]) == len(groups)
    for row in expected["spans"]:
        group = groups[row["category"], row["name"]]
        lengths = [span.end_ns - span.start_ns for span in group]
        assert (row["count"], row["total_ns"]) == (len(group), sum(lengths))
        assert (row["min_ns"], row["max_ns"]) == (min(lengths), max(lengths))
        assert row["self_ns"] == sum(span.self_ns for span in group)
    assert expected["counters"][0]["max"] == max(value for _, value in samples)

    for _ in range(3):
        assert figures(reader.save(spell(rng, events_of(rng, spans, samples)))) == expected
    for number, extension in enumerate(rng.sample(["ops", "json", "json.gz", "ops"], 4)):
        reader.cli("convert", path, "-o", path := reader.folder / f"{number}.{extension}")
        assert figures(path) == expected
