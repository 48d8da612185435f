"""A strict and exact reader of our Chrome traces, which shares no code with the product."""

import gzip
import json
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple


class Total(NamedTuple):
    count: int
    total_ns: int


class Span(NamedTuple):
    category: str
    name: str
    pid: int
    tid: int
    start_ns: int
    duration_ns: int
    args: dict

    @property
    def end_ns(self):
        return self.start_ns + self.duration_ns


def _refuse_constant(text):
    raise ValueError(f"{text} is not JSON")


def _refuse_repeated_keys(pairs):
    result = dict(pairs)
    assert len(result) == len(pairs), f"a key is repeated in {pairs}"
    return result


def load_document(path):
    """The whole file, which must be strict JSON in valid UTF-8. Fractions become Decimals."""
    data = Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    return json.loads(
        data.decode("utf-8"),
        parse_float=Decimal,
        parse_constant=_refuse_constant,
        object_pairs_hook=_refuse_repeated_keys,
    )


def load_events(path):
    return load_document(path)["traceEvents"]


def nanoseconds(microseconds):
    exact = Decimal(microseconds) * 1000
    assert exact == int(exact), f"{microseconds} us is not a whole number of nanoseconds"
    return int(exact)


def spans(events, *, unfinished=False):
    """The finished spans, or else the unfinished ones."""
    return [
        Span(
            event["cat"],
            event["name"],
            event["pid"],
            event["tid"],
            nanoseconds(event["ts"]),
            nanoseconds(event["dur"]),
            event.get("args", {}),
        )
        for event in events
        if event["ph"] == "X" and (event["cat"] == "unfinished") == unfinished
    ]


def totals(events):
    """{(category, name): Total} of the finished spans."""
    durations = defaultdict(list)
    for span in spans(events):
        durations[span.category, span.name].append(span.duration_ns)
    return {key: Total(len(values), sum(values)) for key, values in durations.items()}


def stats_totals(stats):
    """The same as totals(), from the parsed output of `opscope stats --format json`."""
    return {
        (row["category"], row["name"]): Total(row["count"], row["total_ns"])
        for row in stats["spans"]
    }


def counter_samples(events):
    """{(category, name): [value, ...]} in time order."""
    samples = defaultdict(list)
    for event in sorted((e for e in events if e["ph"] == "C"), key=lambda e: e["ts"]):
        (value,) = event["args"].values()
        samples[event["cat"], event["name"]].append(value)
    return dict(samples)


def instants(events):
    return [event for event in events if event["ph"] == "i"]


def thread_names(events):
    """{(pid, tid): name}, with the last name of each."""
    return {
        (event["pid"], event["tid"]): event["args"]["name"]
        for event in events
        if event["ph"] == "M" and event["name"] == "thread_name"
    }
