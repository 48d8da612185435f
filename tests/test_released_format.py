"""released/version1.ops opens whole in every later opscope. Never change it or version1.json.

It joins two ranks of a small job, their reduction, and records that a recorder seldom writes.
An answer may gain keys, but not lose one. Counts and times may not change; judgements may.
"""

import json
from collections import Counter

import pytest

from support import ops_reader, paths

TRACE = paths.RELEASED / "version1.ops"
EXPECTED = json.loads((paths.RELEASED / "version1.json").read_text())


def only_what_is_in(expected, found):
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: only_what_is_in(expected[key], found[key]) for key in expected if key in found}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(only_what_is_in, expected, found))
    return found


def test_it_uses_every_block_codec_record_and_extra():
    data = TRACE.read_bytes()
    blocks, records, extras = set(), set(), set()
    for block in ops_reader.scan(data)[0]:
        blocks.add((block.type, data[block.start + 5]))
        records |= {kind for kind, _ in ops_reader.Cursor(block.payload).records()}
        for run in block.bodies(ops_reader.Record.RUN):
            run.varint(), run.varint(), run.bytes(), run.bytes()
            extras |= {kind for kind, _ in ops_reader.Cursor(run.bytes()).records()}
    assert {kind for kind, _ in blocks} == set(range(1, 5))
    assert {codec for _, codec in blocks} == {0, 1}
    assert records == set(range(13))
    assert extras == set(range(1, 12))


@pytest.mark.parametrize("command", EXPECTED["answers"])
def test_answers(cli, command):
    expected = EXPECTED["answers"][command]
    found = json.loads(cli(*command.split(), TRACE, "--format", "json").stdout)
    assert only_what_is_in(expected, found) == expected


def key_paths(value, path=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from key_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, path)


@pytest.mark.parametrize("verb", EXPECTED["keys"])
def test_keys(cli, verb):
    traces = [TRACE] * (2 if verb == "diff" else 1)
    found = json.loads(cli(verb, *traces, "--format", "json").stdout)
    assert set(EXPECTED["keys"][verb]) - set(key_paths(found)) == set()


def events_of(path):
    kept = ("ph", "cat", "name", "ts", "dur", "args")
    events = json.loads(path.read_text(), parse_float=str)["traceEvents"]
    return [[event.get(key) for key in kept] for event in events if event["ph"] != "M"]


def test_every_event_is_read(cli, tmp_path):
    cli("convert", TRACE, "-o", "events.json")
    found = Counter(map(json.dumps, events_of(tmp_path / "events.json")))
    assert found == Counter(map(json.dumps, EXPECTED["events"]))
