"""`opscope memory`: on programs that allocate through the C API, and on traces made by hand."""

import csv
import gzip
import io
import json
import random
import re
import signal
from collections import Counter

import pytest

from support.jobs import autostart, stats_of

EARLIER, NOBODY, NO_SCOPE = "(allocated earlier)", "(none)", "<unk>:"
NODE = "autograd::engine::evaluate_function: "
LISTS = {"scope": "", "layer": "layers_", "operator": "operators_", "process": "processes_"}
LARGEST = 2**63 - 1


def held(device, by, moment="peak"):
    """[(name, bytes)], largest first. A backward layer's name ends in "<"."""
    rows = device[f"{LISTS[by]}at_{moment}"]
    return [(row[by] + "<" * (row.get("pass") == "backward"), row["bytes"]) for row in rows]


@pytest.fixture
def memory(cli):
    """memory(*paths) returns the JSON, in which every list must be in order and add up."""

    def analyse(*paths, **options):
        report = json.loads(cli("memory", "--format", "json", *paths, **options).stdout)
        for device in report["devices"]:
            for by in LISTS:
                for moment in ("peak", "end"):
                    sizes = [size for _, size in held(device, by, moment)]
                    assert sum(sizes) == device[f"{moment}_bytes"]
                    assert sizes == sorted(sizes, reverse=True) and all(s > 0 for s in sizes)
        return report

    return analyse


# ---- Real programs ----


def script(*commands):
    """For memory_puppet.c. A command is a tuple of words, or has spaces between them."""
    words = (c.split() if isinstance(c, str) else c for c in commands)
    return "".join("\t".join(map(str, command)) + "\n" for command in words)


@pytest.fixture
def record(run, c_program, journals):
    def record_commands(name, commands, check=True, **settings):
        env = autostart(name, journals, profile_layers=1, **settings)
        return run([c_program("memory_puppet.c")], input=script(*commands), env=env, check=check)

    return record_commands


def within(spans, *commands):
    return [*(("begin", *span) for span in spans), *commands, *["end"] * len(spans)]


CONVOLUTION = [("layer", "Net"), ("layer", "conv"), ("operator", "conv2d"), ("operator", "empty")]
TRAINING = [
    *("scope weights:", "allocate cpu/0 1 4000", "scope", "frame", "frame", "begin user train"),
    *within(CONVOLUTION, "scope hog:", "allocate cpu/0 2 90000", "scope"),
    *within([("layer", "Net"), ("operator", "relu")], "allocate cpu/0 3 6000"),
    *("thread 1", "free cpu/0 2", "free cpu/0 99", "thread 0", "end", "frame", "free cpu/0 3"),
]


@pytest.mark.parametrize("name", ["t.ops", "t.json"])
def test_a_hog_is_named_first_by_scope_layer_and_operator(record, memory, name):
    record(name, TRAINING)
    report = memory(name)
    (device,) = report["devices"]
    assert (device["device"], device["peak_bytes"], device["end_bytes"]) == ("cpu/0", 100000, 4000)
    assert held(device, "scope") == [("hog:", 90000), (NO_SCOPE, 6000), ("weights:", 4000)]
    assert held(device, "layer") == [("conv", 90000), ("Net", 6000), (NOBODY, 4000)]
    assert held(device, "operator") == [("conv2d", 90000), ("relu", 6000), (NOBODY, 4000)]
    assert device["at_end"] == [{"scope": "weights:", "bytes": 4000, "blocks": 1}]
    assert (device["allocations"], device["frees"], device["processes"]) == (3, 2, 1)
    running = {"frame": "step", "frame_number": 1, "span": "train", "layer": "Net"}
    running |= {"pass": "forward", "operator": "relu"}
    assert running.items() <= device["peak_in"].items()
    assert 0 < device["peak_after_ns"] < report["to_ns"] - report["from_ns"]
    assert report["complete"] and report["dropped"] == 0


@pytest.mark.parametrize("name", ["t.ops", "t.json"])
def test_an_interval_has_its_own_peak_and_end(record, memory, name):
    warm_up = ["allocate cpu/0 1 4000", "allocate cpu/0 2 90000", "free cpu/0 2"]
    steady = ["scope steady:", "allocate cpu/0 3 600", "free cpu/0 3", "allocate cpu/0 4 50"]
    record(name, ["frame", *warm_up, "frame", *steady, "frame", "allocate cpu/0 5 7"])
    (first,) = memory(name, "--steps", "0")["devices"]
    assert (first["peak_bytes"], first["end_bytes"]) == (94000, 4000)
    (second,) = memory(name, "--steps", "1")["devices"]
    assert held(second, "scope") == [(EARLIER, 4000), ("steady:", 600)]
    assert held(second, "scope", "end") == [(EARLIER, 4000), ("steady:", 50)]
    (rest,) = memory(name, "--skip-steps", "1")["devices"]
    assert (rest["peak_bytes"], rest["allocations"]) == (4600, 3)
    whole = memory(name)["devices"][0]
    (after,) = memory(name, "--from", f"{whole['peak_after_ns'] + 1}ns")["devices"]
    assert held(after, "scope") == [(EARLIER, 94000)] and after["end_bytes"] == 4057


def test_a_block_belongs_to_the_operator_that_a_user_would_name(record, memory):
    node, mm = ("operator", NODE + "MmBackward0"), ("operator", "mm")
    cases = [
        ([node, ("operator", "MmBackward0"), ("backward", "fc"), mm], "MmBackward0", "fc<"),
        ([("backward", "fc"), node, ("operator", "sum")], "MmBackward0", "fc<"),
        ([("custom", "X"), ("operator", "zeros")], "X::pure_python", NOBODY),
        ([("operator", "lib::X"), ("custom", "X"), mm], "X::pure_python", NOBODY),
        ([node, ("custom", "X")], "X::pure_python", NOBODY),
        ([("operator", "checkpoint"), ("layer", "fc"), ("operator", "linear"), mm], "linear", "fc"),
        ([("operator", "checkpoint"), ("layer", "fc")], "checkpoint", "fc"),
        ([("operator", NODE + "Outer"), ("operator", "Outer"), node, mm], "MmBackward0", NOBODY),
        ([("user", "load"), ("io", "decode"), ("layer", "fc")], "decode", "fc"),
        ([("user", "load"), mm, ("user", "inner")], "mm", NOBODY),
    ]
    commands = (within(case[0], f"allocate gpu/{i} 1 8") for i, case in enumerate(cases, 5))
    record("t.ops", [command for some in commands for command in some])
    devices = memory("t.ops")["devices"]
    assert [device["device"] for device in devices] == [f"gpu/{i}" for i in range(5, 15)]
    found = [(held(d, "operator")[0][0], held(d, "layer")[0][0]) for d in devices]
    assert found == [case[1:] for case in cases]


@pytest.mark.parametrize("name", ["t.ops", "t.json"])
def test_a_killed_job_says_what_it_held(record, memory, cli, journals, name):
    last_words = [("begin", *span) for span in CONVOLUTION] + ["allocate cpu/0 4 500000", "kill"]
    assert record(name, [*TRAINING, "dump", *last_words], check=False).returncode == -signal.SIGKILL
    before = cli("memory", name)
    assert f"opscope recover {name}" in before.stderr and "not yet whole" in before.stdout
    assert not memory(name)["complete"]

    cli("recover", name, env={"OPSCOPE_JOURNAL_DIR": journals})
    (device,) = memory(name)["devices"]
    assert held(device, "layer", "end") == [("conv", 500000), (NOBODY, 4000)]
    assert (device["peak_in"]["operator"], device["peak_in"]["frame"]) == ("conv2d", "step")


def test_a_block_freed_in_a_pause_is_not_blamed(record, memory):
    before = ["scope kept:", "allocate cpu/0 1 10", "scope gone:", "allocate cpu/0 2 500"]
    paused = ["pause", "free cpu/0 2", "allocate cpu/0 3 7", "resume", "free cpu/0 3"]
    record("t.ops", [*before, *paused, "scope new:", "allocate cpu/0 4 900"])
    assert held(memory("t.ops")["devices"][0], "scope") == [("new:", 900), ("kept:", 10)]


@pytest.mark.parametrize("name", ["t.ops", "t.json"])
def test_threads_that_free_each_others_blocks_leave_nothing_unexplained(record, memory, cli, name):
    record(name, ["scope kept:", "allocate cpu/0 1 8", "scope", "begin user all", "race 10000"])
    (device,) = memory(name)["devices"]
    assert (device["allocations"], device["frees"]) == (40001, 40000)
    assert device["peak_bytes"] == stats_of(cli, name)["counters"][0]["max"]
    assert EARLIER not in dict(held(device, "scope"))
    assert held(device, "scope", "end") == [("kept:", 8)]


def test_a_long_trace_is_sorted_on_disk(record, memory, cli, tmp_path):
    late = ["thread 1", "churn 200000", "thread 0", "allocate cpu/0 2 9000"]
    record("t.ops", ["allocate cpu/0 1 700", *within(CONVOLUTION, *late)])
    (device,) = memory("t.ops", env={"TMPDIR": tmp_path})["devices"]
    assert held(device, "layer") == [("conv", 9000), (NOBODY, 700)]
    assert [path.name for path in tmp_path.iterdir()] == ["t.ops"]
    refused = cli("memory", "t.ops", env={"TMPDIR": tmp_path / "missing"}, check=False)
    assert (refused.returncode, refused.stdout) == (2, "") and "TMPDIR" in refused.stderr


def test_what_keep_last_deleted_was_allocated_earlier(record, memory):
    late = ["churn 200000", "allocate cpu/0 2 9000"]
    commands = ["scope old:", "allocate cpu/0 1 700", "scope new:", *within(CONVOLUTION, *late)]
    record("t.ops", commands, keep_last="64kB", buffer_size="256KiB")
    (device,) = memory("t.ops")["devices"]
    assert held(device, "scope") == [("new:", 9000), (EARLIER, 700)]
    assert held(device, "layer") == [("conv", 9000), (EARLIER, 700)]


@pytest.mark.parametrize("name", ["t.ops", "t.json"])
def test_processes_add_up_while_they_live(cli, c_program, memory, journals, name):
    workers = [f"fork,allocate cpu/0 2 {size},exit".split(",") for size in (500, 400)]
    # The span shows that the parent outlived its workers: exec leaves no event of its own.
    waiting = within([("user", "wait")], *workers[0], *workers[1])
    commands = ["allocate cpu/0 1 100", *waiting, "exec", "allocate cpu/0 1 550"]
    settings = ["--set", f"journal_dir={journals}"]
    cli("run", "-o", name, *settings, "--", c_program("memory_puppet.c"), input=script(*commands))
    (device,) = memory(name)["devices"]
    assert held(device, "process") == [("memory_puppet", 500), ("memory_puppet", 100)]
    assert device["peak_in"]["pid"] == device["processes_at_peak"][0]["pid"]
    assert [size for _, size in held(device, "process", "end")] == [550, 500, 400]
    assert device["processes"] == 3


class Model:
    """Copies everything at each new peak, and searches the stack at each allocation."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.stacks, self.scopes = [[] for _ in range(4)], [NO_SCOPE] * 4
        self.live = {"cpu/0": {}, "gpu/0": {}}
        self.peak = {device: [] for device in self.live}
        self.commands = []

    def step(self):
        choose = self.random.choice
        thread, device, address = choose(range(4)), choose(list(self.live)), choose(range(1, 60))
        stack, live = self.stacks[thread], self.live[device]
        action = choose(["begin", "end", "scope", "block", "block", "block"])
        self.commands.append(("thread", thread))
        if action == "begin" and len(stack) < 6:
            stack.append((choose(["layer", "backward", "operator", "user"]), choose("abcd")))
            self.commands.append(("begin", *stack[-1]))
        elif action == "end" and stack:
            stack.pop()
            self.commands.append("end")
        elif action == "scope":
            self.scopes[thread] = choose([NO_SCOPE, "a:", "a:b:"])
            self.commands.append(("scope", self.scopes[thread]))
        elif live.pop(address, None):
            self.commands.append(("free", device, address))
        else:
            size = choose([8, 64, self.random.randrange(1, 10**10)])
            live[address] = {"bytes": size, "scope": self.scopes[thread], **self.owners(stack)}
            self.commands.append(("allocate", device, address, size))
            if sum(b["bytes"] for b in live.values()) > sum(b["bytes"] for b in self.peak[device]):
                self.peak[device] = list(live.values())

    @staticmethod
    def owners(stack):
        layer, operator, span, is_fresh = NOBODY, None, NOBODY, True
        for kind, name in stack:
            if kind in ("layer", "backward"):
                layer = name + "<" * (kind == "backward")
                is_fresh = kind == "layer" or not operator
            elif kind == "user":
                span = name
            elif is_fresh:
                operator, is_fresh = name, False
        return {"layer": layer, "operator": operator or span}


def totals(pairs):
    sums = Counter()
    for name, size in pairs:
        sums[name] += size
    return sums


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_agree_with_the_model(record, memory, seed):
    model, name = Model(seed), ["t.ops", "t.json"][seed % 2]
    for _ in range(800):
        model.step()
    record(name, model.commands)
    devices = memory(name)["devices"]
    assert [device["device"] for device in devices] == list(model.live)
    for device in devices:
        key = device["device"]
        for moment, blocks in [("peak", model.peak[key]), ("end", model.live[key].values())]:
            for by in ("scope", "layer", "operator"):
                assert totals(held(device, by, moment)) == totals(
                    (b[by], b["bytes"]) for b in blocks
                )
            assert sum(row["blocks"] for row in device[f"at_{moment}"]) == len(blocks)


# ---- Traces made by hand ----


def sample(ts, total, address=None, size=0, scope=None, device="cpu/0", pid=7, tid=7):
    """A negative size is a free."""
    name = f"Memory: {device}"
    event = {"ph": "C", "cat": "Device Storage", "name": name, "pid": pid, "tid": tid, "ts": ts}
    event["args"] = {name: total}
    if address is not None:
        event["block"] = {"address": hex(address), "bytes" if size >= 0 else "freed": abs(size)}
        event["block"] |= {"scope": scope} if scope else {}
    return event


def span(category, name, ts, dur, pid=7):
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": pid, "ts": ts, "dur": dur}


def process(pid, host):
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": "job", "host": host}}


@pytest.fixture
def trace(tmp_path):
    def write(*events, name="t.json"):
        (tmp_path / name).write_text(json.dumps(events))
        return name

    return write


SMALL = [
    span("user", "train", 0, 2000),
    span("layer", "features.0", 400, 200),
    span("operator", "aten::conv2d", 450, 100),
    sample(100, 5000, 1, 4000, "weights:"),
    sample(500, 100000, 2, 95000),
    sample(900, 5000, 2, -95000),
]


def test_the_table(cli, trace):
    assert cli("memory", trace(*SMALL), "--top", "2").stdout == (
        """\
cpu/0: peak 100 kB, at 500 us of 2.00 ms
  in span     train
  in layer    features.0 (forward)
  in operator aten::conv2d
2 allocations and 1 free. 5.00 kB was still live at the end.

At the peak, by scope        size  share  blocks
------------------------------------------------
<unk>:                    95.0 kB  95.0%       1
weights:                  4.00 kB   4.0%       1
... 1 more                1.00 kB   1.0%       -

At the peak, by layer        size  share  blocks
------------------------------------------------
features.0 (forward)      95.0 kB  95.0%       1
(none)                    4.00 kB   4.0%       1
... 1 more                1.00 kB   1.0%       -

At the peak, by operator     size  share  blocks
------------------------------------------------
aten::conv2d              95.0 kB  95.0%       1
train  [user]             4.00 kB   4.0%       1
... 1 more                1.00 kB   1.0%       -

At the end, by scope         size  share  blocks
------------------------------------------------
weights:                  4.00 kB  80.0%       1
(allocated earlier)       1.00 kB  20.0%       -

At the end, by operator      size  share  blocks
------------------------------------------------
train  [user]             4.00 kB  80.0%       1
(allocated earlier)       1.00 kB  20.0%       -
"""
    )
    for width in (20, 33, 45):
        lines = cli("memory", "t.json", env={"COLUMNS": width}).stdout.splitlines()
        assert max(map(len, lines)) <= width


def test_csv_has_what_json_has(cli, trace, memory):
    (device,) = memory(trace(*SMALL))["devices"]
    rows = list(csv.DictReader(io.StringIO(cli("memory", "t.json", "-f", "csv").stdout)))
    assert all(None not in row and None not in row.values() for row in rows)
    assert [(row["kind"], row["bytes"], row["count"], row["after_ns"]) for row in rows[:4]] == [
        ("peak", "100000", "", "500000"),
        ("end", "5000", "", ""),
        ("allocations", "", "2", ""),
        ("frees", "", "1", ""),
    ]
    for by in LISTS:
        for moment in ("peak", "end"):
            some = [row for row in rows if (row["kind"], row["by"]) == (f"at_{moment}", by)]
            assert [(row["name"], int(row["bytes"])) for row in some] == held(device, by, moment)


def test_a_gzipped_pipe_in_any_order_reads_the_same(memory, trace):
    piped = gzip.compress(json.dumps(SMALL[::-1]).encode())
    assert memory("-", input=piped, text=False) == memory(trace(*SMALL))


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        (5, {"a": 10, "b": 300, "c": 300, "d": 4000, EARLIER: 15}),  # too little for any block
        (10, {"b": 300, "c": 300, "d": 4000, EARLIER: 20}),  # a, or older memory
        (300, {"d": 4000, EARLIER: 330}),  # b or c
        (4000, {"a": 10, "b": 300, "c": 300, EARLIER: 20}),  # it can only be d
        (4600, {"a": 10, EARLIER: 20}),
    ],
)
def test_blocks_that_may_have_been_freed_unseen_are_not_blamed(memory, trace, lost, expected):
    events, total = [], 20
    for number, (scope, size) in enumerate({"a": 10, "b": 300, "c": 300, "d": 4000}.items()):
        total += size
        events.append(sample(10 * number, total, number, size, scope))
    late = sample(100, total - lost + 9000, 9, 9000, "new")
    (device,) = memory(trace(*events, late))["devices"]
    assert dict(held(device, "scope")) == expected | {"new": 9000}


def test_unknown_frees_and_reused_addresses_are_harmless(memory, trace):
    events = [sample(0, 60, 1, 10, "a"), sample(10, 30, 8, -30), sample(20, 35, 2, 5, "lost")]
    (device,) = memory(trace(*events, sample(30, 130, 2, 100, "b")))["devices"]
    assert held(device, "scope") == [("b", 100), (EARLIER, 20), ("a", 10)]


@pytest.mark.parametrize("seed", range(8))
def test_stamps_a_few_nanoseconds_out_of_order_lose_nobody(memory, trace, seed):
    chance, live, events, peak = random.Random(seed), {}, [], 0
    skews = [chance.randrange(-8, 8) for _ in range(3)]
    for step in range(1500):
        thread, address = chance.randrange(3), chance.randrange(12)
        size = -live.pop(address) if address in live else live.setdefault(address, 8 << address)
        peak = max(peak, sum(live.values()))
        ts = (100 + step * 3 + skews[thread]) / 1000
        events.append(sample(ts, sum(live.values()), address, size, f"{address}:", tid=thread))
    (device,) = memory(trace(*events))["devices"]
    assert device["peak_bytes"] == peak and EARLIER not in dict(held(device, "scope"))
    assert dict(held(device, "scope", "end")) == {f"{key}:": size for key, size in live.items()}


def test_a_tie_between_blocks_of_one_size_is_untangled(memory, trace):
    kept, waits = sample(0, 4, 1, 4, "kept", tid=1), sample(5, 12, 2, 8, "later", tid=1)
    brief = [sample(5, 12, 3, 8, "brief", tid=2), sample(5.001, 4, 3, -8, tid=2)]
    (device,) = memory(trace(kept, waits, *brief))["devices"]
    assert held(device, "scope", "end") == [("later", 8), ("kept", 4)]


def test_a_counter_without_blocks_gives_a_peak(memory, trace, cli):
    name = trace(*(sample(ts, total) for ts, total in enumerate([4000, 6000.0, -5, 6000, 4000])))
    (device,) = memory(name)["devices"]
    assert (device["peak_bytes"], device["peak_after_ns"], device["end_bytes"]) == (
        6000,
        1000,
        4000,
    )
    assert held(device, "scope") == [(EARLIER, 6000)]
    assert "totals only" in cli("memory", name).stdout


def test_hosts_are_kept_apart(memory, trace, cli):
    files = [
        trace(process(pid, host), sample(1, size, pid=pid), sample(5, 0, pid=pid), name=f"{size}")
        for host, pid, size in [("n10", 7, 1), ("n2", 7, 20), ("n2", 8, 300)]
    ]
    devices = memory(*files)["devices"]
    assert [(d["host"], d["peak_bytes"]) for d in devices] == [("n2", 320), ("n10", 1)]
    assert "cpu/0 on n2: peak 320 B" in cli("memory", *files).stdout


def test_sums_do_not_overflow(memory, trace):
    events = [sample(ts, LARGEST, ts, LARGEST, pid=ts % 3) for ts in range(9)]
    events += [sample(20, 0, 1, LARGEST), sample(21, 1e300), sample(22, LARGEST, 5, -LARGEST)]
    (device,) = memory(trace(*events))["devices"]
    assert device["peak_bytes"] == device["end_bytes"] == LARGEST


def test_names_cannot_command_a_terminal_or_a_spreadsheet(cli, trace, memory):
    odd = '=1+"\x1b[2J\x9b\u202e\n'
    spans = [span(category, odd, 0, 9) for category in (odd, "a,frame", "layer", "operator")]
    samples = [sample(5, 8, 1, 8, odd, device=odd), sample(5, 8, pid=8)]
    name = trace(process(7, odd), *spans, *samples)
    for form in ("table", "json", "csv"):
        assert not re.search("[\x1b\x9b\u202e]", cli("memory", name, "-f", form).stdout)
    cells = csv.reader(io.StringIO(cli("memory", name, "-f", "csv").stdout))
    assert not [cell for row in cells for cell in row if cell.startswith("=")]
    assert held(memory(name)["devices"][1], "scope") == [(odd, 8)]


def test_dropped_events_are_shown_in_every_format(cli, trace, memory):
    gap = {"ph": "i", "cat": "opscope", "name": "gap", "pid": 7, "tid": 7, "ts": 700, "s": "p"}
    report = memory(trace(*SMALL, gap | {"args": {"dropped": 1234, "since_ts": 600}}))
    assert (report["dropped"], report["gaps"]) == (1234, 1)
    assert cli("memory", "t.json").stdout.startswith("Warning: 1,234 events dropped in 1 gap,")
    assert cli("memory", "t.json", "-f", "csv").stdout.endswith("dropped,,,,,,,,1234,\n")


def test_a_trace_without_memory_events_says_how_to_record_them(cli, trace, memory):
    result = cli("memory", trace(span("user", "train", 0, 5)))
    assert result.stdout == "" and "profile_memory" in result.stderr and "--malloc" in result.stderr
    assert memory("t.json")["devices"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs a trace"),
        (["missing.ops"], "cannot read 'missing.ops'"),
        (["t.json", "-f", "mxnet"], "choose table, json or csv"),
        (["t.json", "--top", "many"], "a number of rows"),
    ],
)
def test_bad_usage(cli, arguments, message):
    result = cli("memory", *arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr
