"""A reader of .ops files made from docs/ops-format.md, which shares no code with the product.

It is strict: it steps over damaged blocks, but raises on a block that breaks the specification.
"""

import ctypes
import struct
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

FILE_MAGIC = b"\x89OPS\r\n\x1a\n"
BLOCK_MAGIC = b"\xb1OPB"
FILE_HEADER_SIZE = 16
BLOCK_FIELDS = struct.Struct("<4sBBHIIQQI")
BLOCK_HEADER_SIZE = BLOCK_FIELDS.size + 4
WHOLE, EVENTS_MISSING = 1, 2

BlockType = IntEnum("BlockType", "HEAD EVENTS SUMMARY CLOCK")
Record = IntEnum(
    "Record",
    "PADDING PROCESS INTERVAL NAME TRACK OPEN_SPAN RUN SUMMARY JOURNAL LOSS CLOCK",
    start=0,
)
Extra = IntEnum(
    "Extra",
    "SELECT ARG END_DETACHED ABANDON COUNTER INSTANT GAP TRACK_END ALLOCATION FLOW REPORTED",
)
WITHOUT_MOMENT = (Extra.SELECT, Extra.ARG, Extra.ABANDON, Extra.TRACK_END)


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, size):
        assert self.at + size <= len(self.data), "a field is cut short"
        self.at += size
        return self.data[self.at - size : self.at]

    def rest(self):
        return self.take(len(self.data) - self.at)

    def varint(self):
        value = 0
        for shift in range(0, 70, 7):
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise AssertionError("a varint has more than ten bytes")

    def signed(self):
        value = self.varint()
        return (value >> 1) ^ -(value & 1)

    def bytes(self):
        return self.take(self.varint())

    def string(self):
        return self.bytes().decode("utf-8")

    def record(self):
        return self.varint(), Cursor(self.bytes())

    def records(self):
        while self:
            yield self.record()

    def value(self):
        """None if its type is unknown."""
        kind, body = self.record()
        if kind in (0, 2):
            return body.signed() if kind == 0 else bool(body.signed())
        if kind == 1:
            return struct.unpack("<d", body.take(8))[0]
        return body.rest().decode("utf-8") if kind == 3 else None


def decompress(stored, size):
    zstd = ctypes.CDLL("libzstd.so.1")
    zstd.ZSTD_decompress.restype = ctypes.c_size_t
    zstd.ZSTD_decompress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
    raw = ctypes.create_string_buffer(size)
    assert zstd.ZSTD_decompress(raw, size, stored, len(stored)) == size
    return raw.raw


class Block(NamedTuple):
    type: int
    stream: int
    sequence: int
    payload: bytes
    start: int  # in the file
    end: int

    def bodies(self, wanted):
        return [body for kind, body in Cursor(self.payload).records() if kind == wanted]


def block_at(data, start):
    """None unless a sound block begins there."""
    fields_end, header_end = start + BLOCK_FIELDS.size, start + BLOCK_HEADER_SIZE
    if header_end > len(data) or not data.startswith(BLOCK_MAGIC, start):
        return None
    fields = data[start:fields_end]
    if data[fields_end:header_end] != struct.pack("<I", zlib.crc32(fields)):
        return None
    _, kind, codec, _, size, raw_size, stream, sequence, crc = BLOCK_FIELDS.unpack(fields)
    stored = data[header_end : header_end + size]
    if len(stored) < size or zlib.crc32(stored) != crc:
        return None
    payload = decompress(stored, raw_size) if codec == 1 else stored
    assert kind not in list(BlockType) or (codec in (0, 1) and len(payload) == raw_size)
    return Block(kind, stream, sequence, payload, start, header_end + size)


def file_header_at(data, start):
    header = data[start : start + FILE_HEADER_SIZE]
    sound = header[:8] == FILE_MAGIC and header[12:] == struct.pack("<I", zlib.crc32(header[:12]))
    assert not sound or header[8:12] == struct.pack("<I", 1), "the version is not 1"
    return sound


def scan(data):
    """The sound blocks, and whether there was anything else."""
    blocks, at, damaged = [], 0, not file_header_at(data, 0)
    while 0 <= at < len(data):
        if file_header_at(data, at):
            at += FILE_HEADER_SIZE
        elif block := block_at(data, at):
            blocks.append(block)
            at = block.end
        else:
            damaged = True
            at = data.find(BLOCK_MAGIC, at + 1)
    return blocks, damaged


class Name(NamedTuple):
    category: str
    name: str
    device: str = ""
    flags: int = 0


class Allocation(NamedTuple):
    counter: str
    time: int
    total: int
    address: int
    bytes: int  # negative for a free
    actual: int | None = None
    scope: str | None = None
    label: str | None = None
    reused: bool = False


class Flow(NamedTuple):
    name: Name
    time: int
    phase: int
    id: int
    within: str | None


@dataclass
class Span:
    name: Name
    track: "Track"
    ordinal: int
    start: int
    mark: int
    detached: bool = False
    args: dict = field(default_factory=dict)
    end: int | None = None
    self_ns: int | None = None


@dataclass
class Track:
    id: int
    tid: int = 0
    names: list = field(default_factory=list)
    open: list = field(default_factory=list)
    begun: int = 0
    covered: int = 0
    chosen: Span | None = None
    exited: bool = False

    def current(self):
        return self.chosen or self.open[-1]

    def take_current(self):
        """The span, and those that began after it."""
        span, self.chosen = self.current(), None
        index = next(i for i in reversed(range(len(self.open))) if self.open[i] is span)
        del self.open[index]
        return span, self.open[index:]


@dataclass
class Totals:
    """Rows by (category, name), in the units of `opscope stats --format json`."""

    spans: dict = field(default_factory=dict)  # count, total, self, min, max
    counters: dict = field(default_factory=dict)  # count, min, max, last, time of last, sum
    markers: dict = field(default_factory=dict)
    dropped: int = 0
    gaps: int = 0

    def add_spans(self, key, count, total, own, least, most):
        old = self.spans.get(key, (0, 0, 0, least, most))
        sums = old[0] + count, old[1] + total, old[2] + own
        self.spans[key] = (*sums, min(old[3], least), max(old[4], most))

    def add_samples(self, key, count, least, most, last, time, total):
        old = self.counters.get(key, (0, least, most, last, time, 0))
        latest = (last, time) if time >= old[4] else old[3:5]
        extremes = min(old[1], least), max(old[2], most)
        self.counters[key] = (old[0] + count, *extremes, *latest, old[5] + total)

    def add_markers(self, key, count):
        self.markers[key] = self.markers.get(key, 0) + count

    def add(self, other):
        for key, row in other.spans.items():
            self.add_spans(key, *row)
        for key, row in other.counters.items():
            self.add_samples(key, *row)
        for key, count in other.markers.items():
            self.add_markers(key, count)
        self.dropped += other.dropped
        self.gaps += other.gaps


def summary_number(body):
    return struct.unpack("<d", body.take(8))[0] if body.varint() else body.signed()


def summary_sum(body):
    sign, first = (-1) ** body.varint(), body.varint()
    words = [body.varint() for _ in range(body.varint())]
    return sign * sum(word * Fraction(2) ** (64 * (first + i - 17)) for i, word in enumerate(words))


def read_summary(summary):
    totals = Totals()
    for kind, body in summary.records():
        if kind in (1, 2, 3):
            key, count = (body.string(), body.string()), body.varint()
        if kind == 1:
            totals.add_spans(key, count, *(body.varint() for _ in range(4)))
        elif kind == 2:
            numbers = [summary_number(body) for _ in range(3)]
            totals.add_samples(key, count, *numbers, body.varint(), summary_sum(body))
        elif kind == 3:
            totals.add_markers(key, count)
        elif kind == 4:
            totals.dropped += body.varint()
            totals.gaps += body.varint()
    return totals


class Stream:
    """One stream's blocks, decoded. Times are as written: correct() applies the clock."""

    def __init__(self, blocks):
        self.tracks, self.spans, self.samples, self.instants = {}, [], [], []
        self.allocations, self.flows = [], []
        self.totals = Totals()
        self.summaries = []  # (what a summary says, what the blocks before it add up to)
        self.seen = set()  # the types of the records and extras
        self.clock = (0, 0, 0)
        self.pid = self.host = self.name = self.start = self.end = self.journal = None
        self.flags, self.complete, self.lost = 0, True, 0

        by_sequence = {(block.type, block.sequence): block for block in blocks}
        ordered = sorted(by_sequence.values(), key=lambda block: block.sequence)
        for kind in (BlockType.HEAD, BlockType.CLOCK):
            for block in [block for block in ordered if block.type == kind][-1:]:
                self._decode(block)
        self.blocks = [b for b in ordered if b.type in (BlockType.EVENTS, BlockType.SUMMARY)]
        self.starts_late = bool(self.blocks) and self.blocks[0].type == BlockType.SUMMARY
        expected = self.blocks[0].sequence if self.starts_late else 0
        for block in self.blocks:
            self.complete &= block.sequence == expected
            expected = block.sequence + 1
            self._decode(block)
        self.complete &= bool(self.flags & WHOLE)

    def correct(self, time):
        at, offset, drift = self.clock
        return time + offset + int(Fraction((time - at) * drift, 10**9))

    def unfinished(self):
        return [span for track in self.tracks.values() for span in track.open]

    def _decode(self, block):
        self._block, self._names, self._numbered = block, [], []
        for track in self.tracks.values():
            track.open, track.begun, track.covered, track.chosen = [], 0, 0, None
        for kind, body in Cursor(block.payload).records():
            if kind in list(Record):
                self.seen.add(Record(kind).name)
                getattr(self, f"_{Record(kind).name.lower()}")(body)

    def _padding(self, body):
        body.rest()

    def _journal(self, body):
        self.journal = body.string()

    def _loss(self, body):
        self.lost, _, _ = struct.unpack("<Qqq", body.take(24))

    def _clock(self, body):
        self.clock = body.varint(), body.signed(), body.signed()

    def _process(self, body):
        self.pid, self.host, self.name = body.signed(), body.string(), body.string()

    def _interval(self, body):
        self.start, _, self.end, self.folded, self.flags = (body.varint() for _ in range(5))
        self.complete &= not self.flags & EVENTS_MISSING

    def _name(self, body):
        self._names.append(Name(body.string(), body.string(), body.string(), body.varint()))

    def _track(self, body):
        track_id = body.varint()
        track = self.tracks.setdefault(track_id, Track(track_id))
        track.tid, name = body.signed(), body.string()
        if name not in track.names[-1:]:
            track.names.append(name)
        self._numbered.append(track)

    def _argument(self, body, span):
        key, value = self._names[body.varint()].name, body.value()
        if value is not None:
            span.args[key] = value

    def _open_span(self, body):
        track, distance = self._numbered[body.varint()], body.varint()
        name, start, children = self._names[body.varint()], body.varint(), body.varint()
        span = Span(name, track, -distance, start, -children, bool(body.varint() & 1))
        for _ in range(body.varint()):
            self._argument(body, span)
        track.open.append(span)

    def _summary(self, body):
        stated = read_summary(body)
        if self.starts_late and self._block is self.blocks[0]:
            self.totals = stated
        else:
            decoded = Totals()
            decoded.add(self.totals)
            self.summaries.append((stated, decoded))

    def _run(self, body):
        track, clock = self._numbered[body.varint()], body.varint()
        codes, deltas, extras = (Cursor(body.bytes()) for _ in range(3))
        self._moment = self._address = self._total = self._flow = 0
        while codes:
            code = codes.varint()
            if code == 1:
                self._extra(track, *extras.record())
                continue
            clock += deltas.varint()
            if code == 0:
                self._end(track, clock)
            else:
                name = self._names[code - 2]
                track.open.append(Span(name, track, track.begun, clock, track.covered))
                track.begun += 1
        assert not deltas and not extras

    def _end(self, track, time):
        span, later = track.take_current()
        assert not span.detached
        for other in later:
            other.detached = True
        self._finish(span, time, track.covered - span.mark)
        track.covered = span.mark + time - span.start

    def _finish(self, span, time, children):
        duration = time - span.start
        assert 0 <= children <= duration
        span.end, span.self_ns = time, duration - children
        self.spans.append(span)
        self.totals.add_spans(span.name[:2], 1, duration, span.self_ns, duration, duration)

    def _optional_name(self, body):
        number = body.varint()
        return self._names[number - 1].name if number else None

    def _allocation(self, body, time):
        key, flags = self._names[body.varint()][:2], body.varint()
        self._address = (self._address + body.signed()) % 2**64
        change = body.varint() * (-1 if flags & 1 else 1)
        self._total = total = self._total + change + body.signed()
        rest = ()
        if not flags & 1:
            actual = change + body.varint()
            rest = actual, self._optional_name(body), self._optional_name(body), bool(flags & 2)
        self.allocations.append(Allocation(key[1], time, total, self._address, change, *rest))
        self.totals.add_samples(key, 1, total, total, total, time, Fraction(total))

    def _extra(self, track, kind, body):
        if kind not in list(Extra):
            return
        self.seen.add(Extra(kind).name)
        if kind not in WITHOUT_MOMENT:
            self._moment += body.signed()
        time = self._moment
        if kind == Extra.SELECT:
            ordinal = track.begun - body.varint()
            (track.chosen,) = (span for span in track.open if span.ordinal == ordinal)
        elif kind == Extra.ARG:
            self._argument(body, track.current())
        elif kind == Extra.END_DETACHED:
            span, _ = track.take_current()
            span.detached = True
            self._finish(span, time, 0)
        elif kind == Extra.ABANDON:
            track.take_current()
        elif kind == Extra.COUNTER:
            key, value = self._names[body.varint()][:2], body.value()
            if value is not None:
                self.samples.append((key, time, value))
                self.totals.add_samples(key, 1, value, value, value, time, Fraction(value))
        elif kind == Extra.INSTANT:
            key = self._names[body.varint()][:2]
            self.instants.append((key, time, body.varint()))
            self.totals.add_markers(key, 1)
        elif kind == Extra.GAP:
            body.varint()
            self.totals.dropped += body.varint()
            self.totals.gaps += 1
        elif kind == Extra.ALLOCATION:
            self._allocation(body, time)
        elif kind == Extra.FLOW:
            name, phase = self._names[body.varint()], body.varint()
            self._flow = (self._flow + body.signed()) % 2**64
            within = track.open[-1].name.name if track.open else None
            self.flows.append(Flow(name, time, phase, self._flow, within))
        elif kind == Extra.REPORTED:
            span = Span(self._names[body.varint()], track, None, time - body.varint(), 0, True)
            for _ in range(body.varint()):
                self._argument(body, span)
            self._finish(span, time, 0)
        else:
            assert not track.open
            track.exited = True


class Trace:
    def __init__(self, *files):
        """From the contents of each file."""
        scanned = [scan(data) for data in files]
        self.blocks = [block for blocks, _ in scanned for block in blocks]
        by_stream = defaultdict(list)
        for block in self.blocks:
            if block.type in list(BlockType):
                by_stream[block.stream].append(block)
        self.streams = [Stream(blocks) for blocks in by_stream.values()]
        self.damaged = any(damaged for _, damaged in scanned)
        whole = all(stream.complete for stream in self.streams)
        self.complete = bool(self.streams) and whole and not self.damaged

    def stats(self):
        """In the form that comparable() gives."""
        totals = Totals()
        for stream in self.streams:
            totals.add(stream.totals)
        return {
            "spans": totals.spans,
            "counters": {key: row[:4] for key, row in totals.counters.items()},
            "markers": totals.markers,
            "unfinished": sorted(
                (*span.name[:2], stream.pid, span.track.tid, stream.correct(span.start))
                for stream in self.streams
                for span in stream.unfinished()
            ),
            "dropped": totals.dropped + sum(stream.lost for stream in self.streams),
            "complete": self.complete,
        }


def read(path):
    """The trace in `path` and its parts."""
    folder = Path(f"{path}.parts")
    skipped = []
    if (folder / "gathered").exists() and not (folder / "gathering").exists():
        skipped = (folder / "gathered").read_text().splitlines()
    files = [Path(path), *(p for p in sorted(folder.glob("*.ops")) if p.name not in skipped)]
    return Trace(*(file.read_bytes() for file in files if file.exists() and file.stat().st_size))


def comparable(stats):
    """What Trace.stats() works out, from the parsed output of `opscope stats --format json`."""

    def rows(kind, *keys):
        return {(r["category"], r["name"]): tuple(r[key] for key in keys) for r in stats[kind]}

    return {
        "spans": rows("spans", "count", "total_ns", "self_ns", "min_ns", "max_ns"),
        "counters": rows("counters", "count", "min", "max", "last"),
        "markers": {key: count for key, (count,) in rows("markers", "count").items()},
        "unfinished": sorted(
            tuple(row[key] for key in ("category", "name", "pid", "tid", "start_ns"))
            for row in stats["unfinished"]
        ),
        "dropped": stats["dropped"],
        "complete": stats["complete"],
    }
