"""Traces as people save, send and damage them, and files that are made to hurt."""

import fcntl
import gzip
import io
import json
import os
import re
import resource
import select
import struct
import subprocess
import tarfile
import termios
import time

import pytest

from support.foreign import event, pair, reader, span  # noqa: F401 - a fixture

# ruff: noqa: F811 - tests name that fixture

EVENTS = [span("outer é\U0001f600", 0, 10), *pair("BE", "inner", 2, 5)]
TIMES = {"outer é\U0001f600": (1, 10, 7), "inner": (1, 3, 3)}
LINES = [json.dumps(one, ensure_ascii=False) for one in EVENTS]
TEXT = json.dumps({"traceEvents": EVENTS}, ensure_ascii=False, indent="\t")
MIB = 1 << 20


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TEXT.replace("\n", "\r\n").encode("utf-8-sig"), id="Notepad"),
        pytest.param(TEXT.encode("utf-16"), id="PowerShell"),
        pytest.param(("\ufeff" + TEXT).encode("utf-16-be"), id="big-endian"),
        pytest.param(TEXT.encode("utf-16-le"), id="little-endian, no mark"),
        pytest.param(TEXT.encode("utf-16-be"), id="big-endian, no mark"),
        pytest.param(gzip.compress(TEXT.encode("utf-16")), id="gzipped UTF-16"),
        pytest.param(b"".join(gzip.compress(c.encode()) for c in TEXT), id="many gzip members"),
        pytest.param("\n".join(LINES), id="one event a line"),
        pytest.param(",\r\n".join(LINES) + ",\r\n", id="lines with commas"),
        pytest.param("[" + "\n".join(LINES) + "]", id="no commas"),
        pytest.param("[" + ",".join(LINES) + ",]", id="a last comma"),
        pytest.param(json.dumps({"meta": ["]}\\"] * 99_999, "traceEvents": EVENTS}), id="header"),
    ],
)
def test_another_spelling_reads_the_same(reader, content):
    reading = reader.stats(reader.save(content, "misleading.ops"))
    assert (reading.times, reading.warnings, reading.result["complete"]) == (TIMES, "", True)


def test_utf16_characters_that_straddle_a_read(reader):
    name = "a\U0001f600" * 100_000
    text = json.dumps([span(name, 0, 1)], ensure_ascii=False)
    assert list(reader.stats(text.encode("utf-16")).times) == [name]


@pytest.fixture
def ops(reader):
    reader.cli("convert", reader.save(EVENTS), "-o", "trace.ops")
    return (reader.folder / "trace.ops").read_bytes()


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_either_format_comes_from_a_pipe_or_a_file_of_any_name(reader, ops, encode):
    for content in map(encode, (TEXT.encode(), ops)):
        path = reader.save(content, "trace.txt")
        expected = reader.stats(path)
        assert expected.times == TIMES
        with path.open("rb") as file:
            for source in ({"input": content}, {"stdin": file}):
                done = reader.cli("stats", "-", "--format", "json", text=False, **source)
                assert json.loads(done.stdout) == expected.result


@pytest.mark.parametrize("options", [[], ["--from", "0"]])
def test_messages_call_an_input_what_the_user_did(reader, ops, options):
    def said(path, **source):
        return reader.cli(
            "stats", path, *options, check=False, text=False, **source
        ).stderr.decode()

    damaged = ops + b"cut"
    assert "'standard input' is cut short" in said("-", input=damaged)
    with reader.save(damaged).open("rb") as file:
        assert "'standard input' is cut short" in said("-", stdin=file)
    assert "a.gz' is cut short" in said(reader.save(gzip.compress(damaged), "a.gz"))
    assert "'/dev/stdin' is cut short" in said("/dev/stdin", input=damaged)
    assert "cannot read '/dev/stdin': at byte 1" in said("/dev/stdin", input=b"[1]")


def test_a_file_counts_once_however_often_it_is_named(reader):
    path = reader.save(TEXT, "job/a.json")
    (path.parent / "latest.json").symlink_to("a.json")
    assert reader.stats(path.parent).times == TIMES
    assert reader.stats(path, path, path.parent).times == TIMES


def test_a_folder_stands_for_the_traces_below_it(reader, ops):
    ranks = {"distributedInfo": {"ranks": list(range(20_000))}, "traceEvents": EVENTS}
    files = {"a.json": json.dumps(ranks), "deep/b": gzip.compress(TEXT.encode()), "c.ops": ops}
    files |= {"config.json": '{"lr": 1}', "log.txt": "hello", "c.prev.ops": ops, ".git/d": TEXT}
    for name, content in files.items():
        reader.save(content, f"job/{name}")
    os.mkfifo(reader.folder / "job" / "pipe")
    (reader.folder / "job" / "loop").symlink_to(".")
    reading = reader.stats(reader.folder / "job")
    assert reading.times["inner"] == (3, 9, 9)
    assert "reading 3 of its 8 files" in reading.warnings
    assert "no trace in the folder" in reader.refusal(reader.save("{}", "none/a.json").parent)


def tar_of(content):
    archive, member = io.BytesIO(), tarfile.TarInfo("trace.json")
    member.size = len(content)
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\3\4", "zip archive"),
        (b"\x28\xb5\x2f\xfd", "zstd -dc"),
        (b"<!DOCTYPE html>", "HTML"),
        (b"version https://git-lfs", "git lfs pull"),
        (b"\n\x04\x50\x01\x68\x01", "protobuf"),
        (b"name,ts\n", "neither JSON nor .ops"),
        pytest.param(gzip.compress(gzip.compress(b"[]")), "gzipped twice", id="twice"),
        pytest.param(tar_of(b"[]"), "tar archive", id="tar"),
    ],
)
def test_what_is_mistaken_for_a_trace_is_named(reader, content, cause):
    assert re.search(f"trace.json': at byte 0: .*{cause}", reader.refusal(content))


def test_joined_files_are_named_as_such(reader):
    assert "a second trace follows the first" in reader.refusal(TEXT + "\n" + TEXT)


# ---- Malformed events ----

GOOD = '{"ph": "X", "name": "good\\n\\n", "ts": 1, "dur": 1, "args": {"dims": "[1, {2}]"}}'


@pytest.mark.parametrize("separator", [",\n", "\n"])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"ph": "X", "name": "say "hi"", "ts": 1, "dur": 1}', "expected ',' or '}', found 'h'"),
        ('{"ph": "X", "name": "bad", "ts": nan, "dur": 1}', "expected a value, found 'n'"),
        ('{"ph": "X", "name": "bad", "ts": 1, "dur": 1, "args": {"a": "6" wide"}}', "a string"),
        ('{"ph": "X", "name": "bad", "ts": 1, "args": {"a": {"b": {"c": 1', "never closed"),
        ("WARNING: a line of the log", "expected an event, found 'W'"),
    ],
)
def test_a_malformed_event_costs_only_itself(reader, separator, bad, cause):
    events = separator.join([GOOD, GOOD, bad, GOOD, GOOD, bad, GOOD])
    reading = reader.stats(f"[{events}]" if "," in separator else events)
    assert (reading.times, reading.result["complete"]) == ({"good\n\n": (5, 5, 1)}, False)
    assert "skipped events: 2 malformed" in reading.warnings
    found = re.search(r"trace.json': at byte (\d+): (.*) \(line (\d+)\)", reading.warnings)
    assert cause in found[2]
    assert int(found[3]) == events[: int(found[1])].count("\n") + 1
    assert int(found[3]) in (3, 4)  # a stray quote shows at the next event


def test_a_position_far_into_a_file(reader):
    before = "[" + (GOOD + ",\n") * 20_000 + '{"ph": '
    warnings = reader.stats(before + "X},\n" + GOOD + "]").warnings
    assert f"at byte {len(before)}: " in warnings
    assert "(line 20001)" in warnings


# ---- Size ----


def bomb(start, piece, megabytes, end=""):
    """Members of a gzip file add up, so it takes no time to make."""
    count = MIB // len(piece)
    middle = gzip.compress(piece.encode() * count, 1) * megabytes
    return gzip.compress(start.encode()) + middle + gzip.compress(end.encode()), count * megabytes


@pytest.fixture
def within(prefix):
    """within(mib) gives options for a command. AddressSanitizer needs all the address space."""
    cache = prefix / "CMakeCache.txt"
    if cache.exists() and re.search(r"^OPSCOPE_SANITIZE:\w+=.", cache.read_text(), re.M):
        return lambda _: {}
    return lambda mib: {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (mib * MIB,) * 2)
    }


ONE = '{"ph":"X","ts":1,"dur":1}'


@pytest.mark.parametrize(
    "parts",
    [("[", " ", ONE + "]"), ('{"a":"', "x", f'","traceEvents":[{ONE}]}}')],
    ids=["space", "a string that is not needed"],
)
def test_a_bomb_of_nothing(reader, within, parts):
    content, _ = bomb(parts[0], parts[1], 128, parts[2])
    assert reader.stats(content, **within(32)).times == {"": (1, 1, 1)}


@pytest.mark.parametrize(
    ("start", "piece", "cause"),
    [
        ('[{"ph":"X","args":', "[", "nesting is over the limit of 512"),
        ('{"meta":', '{"a":', "nesting is over the limit of 512"),
        (f'[{ONE},{{"ph":"X","name":"', "x", "over the limit of 64 MiB"),
        (f'[{ONE},{{"ph":"X",', '"a":1,', "over the limit of 64 MiB"),
        (f"[{ONE},", '{"ph":"X","args":[{},', "nesting is over the limit"),
    ],
)
def test_a_bomb_past_a_limit_is_refused_without_reading_on(reader, within, start, piece, cause):
    content, _ = bomb(start, piece, 80)
    assert cause in reader.refusal(content + gzip.compress(b"a")[:10] + b"\xff" * 9, **within(128))


def test_a_bomb_of_events_is_sorted_on_disk(reader, within):
    piece = json.dumps([span("a", 5, 1), *pair("BE", "b", 7, 7)], separators=",:")[1:-1]
    content, count = bomb("[", piece + ",", 96, "]")
    times = reader.stats(content, **within(96)).times
    assert (times["a"][:2], times["b"]) == ((count, count), (count, 0, 0))


def test_a_bomb_of_unfinished_spans(reader, within):
    piece = "".join(f'{{"ph":"B","ts":1,"pid":{pid}}},' for pid in range(8))
    content, count = bomb("[", piece, 32, "]")
    done = reader.cli("stats", reader.save(content), **within(160))
    assert f"{8 * count - 2**20} past the limit" in done.stderr


def numbered(template, count):
    return "[" + "".join(template.replace("#", str(n)) for n in range(count)) + "]"


def test_a_bomb_of_threads(reader, within):
    reading = reader.stats(
        numbered('{"ph":"X","ts":1,"dur":1,"pid":#,"tid":"t#"},', 2**18 + 5), **within(160)
    )
    assert reading.times == {"": (2**18,) * 3}
    assert "5 past the limit" in reading.warnings


def test_a_bomb_of_names(reader, within):
    text = numbered('{"ph":"X","ts":1,"dur":0,"name":"#"},', 2**18 + 5)
    done = reader.cli("stats", reader.save(text), **within(512))
    assert re.search(r"\(other\) +5 ", done.stdout)


def test_a_bomb_of_long_names(reader, within):
    filler = gzip.compress(b"\xff" * MIB, 1)  # which repair makes three times as long
    start = '{"ph":"X","ts":1,"dur":1,"name":"%d'
    names = [gzip.compress((start % n).encode()) + filler + gzip.compress(b'"}') for n in range(99)]
    done = reader.cli("stats", reader.save(b"".join(names)), env={"COLUMNS": 80}, **within(512))
    assert re.search(r"\(other\) +77 ", done.stdout)


@pytest.fixture(scope="module")
def too_big_for_memory(tmp_path_factory):
    """More records than the sorter holds, and more arguments than the spool, backwards in time."""
    path = tmp_path_factory.mktemp("big") / "big.json"
    line = '{"ph":"X","name":"a","pid":1,"tid":%d,"ts":%d,"dur":1,"args":{"n":%d,"s":"%040d"}},\n'
    path.write_text("[" + "".join(line % (n % 3 + 1, n, n, n) for n in range(200_000, 0, -1)) + "]")
    return path


def test_arguments_come_back_from_disk_to_their_own_spans(reader, too_big_for_memory):
    reader.cli("convert", too_big_for_memory, "-o", "out.json")
    text = (reader.folder / "out.json").read_text()
    found = re.findall(r'"ts":([\d.]+),"dur":[\d.]+,"args":\{"n":(\d+),"s":"(\d+)"', text)
    assert len(found) == 200_000
    assert len({(float(ts) - int(n), int(n) - int(s)) for ts, n, s in found}) == 1


@pytest.mark.parametrize("args", [["stats"], ["convert", "-o", "out.ops"]], ids=["sorter", "spool"])
def test_no_room_for_temporary_files_is_an_error(reader, too_big_for_memory, args):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    full = {"preexec_fn": fill_disk, "restore_signals": False}  # Python ignores SIGXFSZ
    for options in (full, {"env": {"TMPDIR": reader.folder / "missing"}}):
        done = reader.cli(*args, too_big_for_memory, check=False, **options)
        assert (done.returncode != 0, done.stdout) == (True, "")
        assert "cannot keep a temporary file" in done.stderr
        assert list(reader.folder.iterdir()) == []


# ---- Progress ----


def feed_until(process, is_done):
    process.stdin.write(b"[")
    while not is_done():
        process.stdin.write(b" " * MIB)
        time.sleep(0.05)
    return process.communicate(f"{ONE}]".encode())


def test_long_work_shows_progress_on_a_terminal_and_clears_it(spawn, prefix):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 20, 0, 0))
    command = [prefix / "bin" / "opscope", "stats", "-"]
    process = spawn(command, stdin=subprocess.PIPE, stderr=theirs, text=False)
    give_up = time.monotonic() + 60
    table, _ = feed_until(
        process, lambda: select.select([ours], [], [], 0)[0] or time.monotonic() > give_up
    )
    shown = b""
    while select.select([ours], [], [], 0.2)[0]:
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert re.fullmatch(rb"(\r\d+ MB  reading [a-z ]{0,6}\x1b\[K)+\r\x1b\[K", shown)
    assert table.startswith(b"1 span")


def test_there_is_no_progress_on_a_pipe(spawn, prefix):
    process = spawn([prefix / "bin" / "opscope", "stats", "-"], stdin=subprocess.PIPE, text=False)
    end = time.monotonic() + 1
    table, messages = feed_until(process, lambda: time.monotonic() > end)
    assert (table[:6], messages) == (b"1 span", b"")
