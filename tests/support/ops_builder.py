"""Writes the pieces of an .ops file, for the cases that no recorder produces."""

import struct
import zlib

from .ops_reader import BLOCK_FIELDS, BLOCK_MAGIC, FILE_MAGIC, WHOLE, BlockType, Extra, Record


def varint(value):
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def signed(value):
    return varint((value << 1) ^ (value >> 63))


def sized(data):
    return varint(len(data)) + data


def fields(*values):
    """An int becomes a varint and a str a string. Bytes are taken as encoded."""
    encoders = {str: lambda text: sized(text.encode()), bytes: bytes}
    return b"".join(encoders.get(type(value), varint)(value) for value in values)


def record(kind, *values):
    """A record, an extra or a value: all have one shape."""
    return varint(kind) + sized(fields(*values))


def integer(value):
    return record(0, signed(value))


def with_crc(data):
    return data + struct.pack("<I", zlib.crc32(data))


def file_header(version=1):
    return with_crc(FILE_MAGIC + struct.pack("<I", version))


def block(kind, sequence, *records, stream=1, codec=0, raw_size=None):
    payload = b"".join(records)
    sizes = len(payload), len(payload) if raw_size is None else raw_size
    crc = zlib.crc32(payload)
    header = BLOCK_FIELDS.pack(BLOCK_MAGIC, kind, codec, 0, *sizes, stream, sequence, crc)
    return with_crc(header) + payload


def process(pid=7, host="host", name="job"):
    return record(Record.PROCESS, signed(pid), host, name, 0)


def interval(start, end, flags=WHOLE):
    return record(Record.INTERVAL, start, start, end, 0, flags)


def name(text, category="c"):
    return record(Record.NAME, category, text, "", 0)


def track(track_id=1, tid=7, thread_name="main"):
    return record(Record.TRACK, track_id, signed(tid), thread_name)


def open_span(distance, name_number, start, children=0, flags=0):
    return record(Record.OPEN_SPAN, 0, distance, name_number, start, children, flags, 0)


def begin(name_number, delta):
    return name_number + 2, varint(delta), b""


def end(delta):
    return 0, varint(delta), b""


def extra(kind, *values):
    return 1, b"", record(kind, *values)


def select(distance):
    return extra(Extra.SELECT, distance)


def run(base, *steps, track_number=0):
    """Each step is from begin(), end() or extra()."""
    codes = b"".join(varint(step[0]) for step in steps)
    deltas, extras = (b"".join(step[column] for step in steps) for column in (1, 2))
    return record(Record.RUN, track_number, base, sized(codes), sized(deltas), sized(extras))


def events(sequence, *records, start=1000, until=10**6, flags=WHOLE, stream=1, pid=7):
    """An events block with track 0 and the names a, b and c, and then `records`."""
    opening = process(pid), interval(start, until, flags), track(), *map(name, "abc")
    return block(BlockType.EVENTS, sequence, *opening, *records, stream=stream)


def clock(sequence, at, offset, drift, stream=1):
    correction = record(Record.CLOCK, at, signed(offset), signed(drift))
    return block(BlockType.CLOCK, sequence, correction, stream=stream)


def uncompressed(blocks):
    """A file of these blocks from the reader, with every payload in the clear."""
    rebuilt = (block(b.type, b.sequence, b.payload, stream=b.stream) for b in blocks)
    return file_header() + b"".join(rebuilt)


def every_rare_record():
    """A file with what a recorder writes seldom or never: a loss, a clock, a gap, an abandon.

    It has one span `b` of 20 ns, and 12 events dropped.
    """
    loss = record(Record.LOSS, struct.pack("<Qqq", 5, 2000, 3000))
    steps = begin(1, 0), select(2), extra(Extra.ABANDON), end(20)
    gap = run(0, extra(Extra.GAP, signed(1500), 100, 7), track_number=1)
    return (
        file_header()
        + block(BlockType.HEAD, 0, loss, record(Record.JOURNAL, "/no/such/journal"))
        + clock(0, at=1000, offset=500, drift=1000)
        + events(0, track(0, 7, ""), open_span(1, 0, 1100, children=50), run(1200, *steps), gap)
    )
