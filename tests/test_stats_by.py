"""`opscope stats --by`, and the choice of steps: on real recordings, and on written traces."""

import csv
import io
import json
import os
import re

import pytest

from support import processes

GROUPINGS = ["name", "layer", "shape", "thread", "step"]
SPAN_KEYS = {"category", "name", "count", "total_ns", "self_ns", "min_ns", "max_ns", "p50_ns"}
SLOW, SLOW_NS = "encoder.layers.1.attn", 20_000_000
STEPS = 4


@pytest.fixture(scope="session")
def record(c_program, tmp_path_factory):
    """record(filename, *arguments) runs programs/trainer.c, and returns the trace's path."""
    folder = tmp_path_factory.mktemp("trainer")

    def record_once(filename, *arguments, **settings):
        settings = {"filename": filename, "profile_all": 1, "profile_layers": 1} | settings
        if not (folder / filename).exists():
            environment = {f"OPSCOPE_{key.upper()}": value for key, value in settings.items()}
            processes.run([c_program("trainer.c"), *arguments], cwd=folder, env=environment)
        return folder / filename

    return record_once


@pytest.fixture(params=["ops", "json"])
def training(request, record):
    return record(f"training.{request.param}", STEPS, "optimizer")


@pytest.fixture
def stats(cli):
    return lambda *args, **options: json.loads(cli("stats", *args, "-f", "json", **options).stdout)


@pytest.fixture
def rows(stats):
    """rows(path, by, *options) returns the rows by name."""
    return lambda path, by, *options: {
        row["name"]: row for row in stats(path, "--by", by, *options)["spans"]
    }


@pytest.fixture
def table(cli):
    return lambda *args, width=120: cli("stats", *args, env={"COLUMNS": str(width)}).stdout


@pytest.fixture
def trace(tmp_path):
    def write(events):
        path = tmp_path / "written.json"
        path.write_text(json.dumps(events))
        return path

    return write


def span(name, ts, dur, cat="layer", pid=7, tid=9, **args):
    where = {"pid": pid, "tid": tid}
    return {"ph": "X", "cat": cat, "name": name, "ts": ts, "dur": dur, "args": args} | where


def frame(ts, dur, name="batch", **fields):
    return span(name, ts, dur, cat="train,frame", **fields)


def column(rows, key):
    return {name: row[key] for name, row in rows.items()}


def tree_of(text):
    lines = re.split(r"\nlayer .*\n-+\n", text)[1].split("\n\n")[0].splitlines()
    return [re.match(r" *(\.\.\. \d+ more|\S+)", line)[0] for line in lines]


# ---- Layers ----


def test_the_slow_layer_and_the_memory_hog_are_named_first(training, stats, table):
    assert stats(training, "--by", "layer")["spans"][0]["name"] == SLOW
    for width in (80, 120):
        text = table(training, "--by", "layer", width=width)
        assert text.split("--\n")[1].startswith(SLOW + " ")
        assert "Allocates the most itself: heads.0, 1.00 MB" in text
        assert f"means per step, over {STEPS} steps." in text


def test_the_tree_has_containers_and_a_root(training, rows, table):
    assert tree_of(table(training, "--by", "layer")) == [
        "Net",
        "  encoder",
        "    encoder.layers",
        "      encoder.layers.1",
        "        encoder.layers.1.attn",
        "      encoder.layers.0",
        "        encoder.layers.0.attn",
        "  heads",
        "    heads.0",
    ]
    assert tree_of(table(training, "--by", "layer", "--top", 1, width=60)) == [
        "Net",
        "  encoder",
        "    .layers",
        "      .1",
        "        .attn",
        "      ... 1 more",
        "  ... 1 more",
    ]
    layers = rows(training, "layer")
    assert [layers[name]["parent"] for name in ("Net", "heads", "heads.0")] == [
        None,
        "Net",
        "heads",
    ]
    assert (layers["heads"]["count"], layers["heads"]["self_ns"]) == (0, 0)


def test_recomputed_and_reentrant_work_counts_once_as_backward(training, stats, rows):
    plain = {(row["category"], row["name"]): row["total_ns"] for row in stats(training)["spans"]}
    layers = rows(training, "layer")
    assert layers["Net"]["forward_ns"] == plain["layer", "Net"]
    outermost = plain["layer,backward", "encoder"] + plain["layer,backward", "heads.0"]
    assert layers["Net"]["backward_ns"] == outermost
    assert sum(column(layers, "self_ns").values()) == layers["Net"]["total_ns"]
    assert layers["encoder.layers.0.attn"]["count"] == STEPS
    assert layers[SLOW]["forward_per_step_ns"] >= SLOW_NS


def test_memory_by_layer(training, rows):
    layers = rows(training, "layer")
    expected = {
        "allocated_bytes": 1_004_300,
        "kept_bytes": 4000,
        "gpu_allocated_bytes": 4300,
        "gpu_kept_bytes": 4000,
    }
    for key, size in expected.items():
        assert [layers[name][key] for name in ("heads.0", "Net")] == [STEPS * size] * 2
        assert layers["encoder"][key] == 0
    assert layers["Net"]["self_allocated_bytes"] == 0


def test_layers_and_steps_that_span_many_blocks(record, stats, rows):
    path = record("long.ops", 3, "frame", 150_000)
    assert column(rows(path, "layer"), "count")["heads.0"] == 3
    layers, plain = rows(path, "layer", "--steps", 1), stats(path, "--steps", 1)
    assert plain["unfinished"] == []
    plain = {row["name"]: row for row in plain["spans"] if row["category"] != "layer,backward"}
    assert plain["filler"]["count"] == 150_000
    assert layers["Net"]["forward_ns"] == plain["Net"]["total_ns"]
    assert layers["Net"]["kept_bytes"] == 4000


def test_the_leaders_share_is_of_their_own_time(trace, table):
    text = table(trace([span("Net", 0, 100), span("fc", 10, 40)]), "--by", "layer", width=120)
    assert re.findall(r"^Net .* (\S+%)", text, re.M) == ["60.0%", "100.0%"]


def test_layers_outside_steps_are_in_no_mean(trace, rows, table):
    calls = [span("Net", 1, 400), span("Net", 1001, 600), span("Net", 3000, 10)]
    path = trace([frame(0, 1000), frame(1000, 1000), *calls, span("Other", 4000, 10)])
    net = rows(path, "layer")["Net"]
    assert (net["forward_ns"], net["forward_per_step_ns"]) == (1_010_000, 500_000)
    text = table(path, "--by", "layer")
    assert "leave out 20.0 us of layers that ran outside any step" in text
    assert re.search(r"^Net +2 +500 us", text, re.M)
    assert re.search(r"^Other +- +no step +-", text, re.M) and " 0 ns" not in text


def test_the_table_has_sums_when_much_is_outside_steps(trace, rows, table):
    calls = [span("Net", 1, 4), span("Net", 11, 6), span("Big", 30, 990)]
    path = trace([frame(0, 10), frame(10, 10), *calls])
    text = table(path, "--by", "layer")
    assert "sums, not means per step: 99.0% of the time in layers is outside any step" in text
    assert re.search(r"of their own.*\n-+\nBig +1 +990 us", text)
    assert next(iter(rows(path, "layer"))) == "Big"
    assert re.search(r"^Net +2 +5.00 us", table(path, "--by", "layer", "--steps", "0-"), re.M)


def test_an_unfinished_layer_adds_nothing_of_its_own(trace, stats):
    begin = {"ph": "B", "cat": "layer", "name": "Net", "pid": 7, "tid": 9, "ts": 0}
    result = stats(trace([begin, span("fc", 5, 3)]), "--by", "layer")
    assert [(row["name"], row["count"], row["forward_ns"]) for row in result["spans"]] == [
        ("fc", 1, 3000),
        ("Net", 0, 3000),
    ]
    assert [row["name"] for row in result["unfinished"]] == ["Net"]
    assert result["spans"][0]["forward_per_step_ns"] is None


@pytest.mark.parametrize(
    ("calls", "parents"),
    [
        ("Net(a(Softmax))", {"Softmax": "a"}),
        ("Net(a(relu) b(relu))", {"relu": "Net"}),
        ("a(relu) Net(a(relu) b(relu))", {"a": "Net", "relu": "Net"}),
        ("Net(a(relu) b(relu)) a(relu)", {"a": "Net", "relu": "Net"}),
        ("Net(a(b.tied) b(b.tied))", {"b": "Net", "b.tied": "b"}),
        ("G(fc) D(fc)", {"fc": None, "G": None, "D": None}),
        ("Net(Net(a))", {"Net": None, "a": "Net"}),
    ],
)
def test_parents_are_learnt_from_calls(trace, rows, calls, parents):
    events = []
    for ts, token in enumerate(re.findall(r"[\w.]+\(?|\)", calls)):
        phases = "E" if token == ")" else "B" if token.endswith("(") else "BE"
        for i, phase in enumerate(phases):
            events.append(span(token.rstrip("("), 2 * ts + i, 0) | {"ph": phase})
    found = column(rows(trace(events), "layer"), "parent")
    assert {name: found[name] for name in parents} == parents


def test_layers_that_call_each_other_still_make_a_tree(trace, rows, table):
    path = trace([span("a.x", 0, 10), span("b.y", 1, 3), span("b.y", 20, 10), span("a.x", 21, 4)])
    roots = [row for row in rows(path, "layer").values() if row["parent"] is None]
    assert [row["total_ns"] for row in roots] == [20_000]
    assert len(tree_of(table(path, "--by", "layer"))) == 4


def test_deep_and_odd_trees(trace, rows, table):
    depth = 20_000
    nested = [span(f"m{i}", i, 2 * (depth - i)) for i in range(depth)]
    odd = ["", ".", "a..b.", "x." * 200_000, "\x1b[2J.\n"]
    path = trace(nested + [span(name, 10 * depth + i, 1) for i, name in enumerate(odd)])
    layers = rows(path, "layer")
    assert layers["m0"]["forward_ns"] == 2000 * depth
    assert layers[f"m{depth - 1}"]["parent"] == f"m{depth - 2}"
    assert set(odd) < set(layers) and len(layers) < depth + 50
    text = table(path, "--by", "layer", width=80)
    assert len(tree_of(text)) == len(layers)
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 80


# ---- Shapes and threads ----


def test_a_row_for_each_operator_and_shape(training, stats, table):
    spans = stats(training, "--by", "shape")["spans"]
    assert {(row["name"], row["shapes"], row["dtypes"]): row["count"] for row in spans} == {
        ("matmul", "[[8, 16], [16, 512], []]", "[Float, Float, -]"): STEPS,
        ("matmul", "[[8, 16], [16, 16], []]", "[Float, Float, -]"): 2 * STEPS,
        ("matmul_backward", None, None): STEPS,
        ("warm_up", None, None): 1,
    }
    first_line = table(training, "--by", "shape", width=80).split("--\n")[1]
    assert first_line.startswith("matmul [8,16] [16,512] Float  ")


def test_dtypes_tell_rows_apart(trace, table):
    shapes = "[[[2, 3], [4]], [], [5], []]"
    kinds = ["[[Half, Half], -, Long, -]", "[[Half, Half], -, Half, -]"]
    path = trace([span("cat", i, 1, shapes=shapes, dtypes=kind) for i, kind in enumerate(kinds)])
    text = table(path, "--by", "shape")
    assert "\ncat [[2,3],[4]] [] [5] Half,Half,Long  " in text
    assert "\ncat [[2,3],[4]] [] [5] Half  " in text


def test_shapes_past_the_cap_are_folded(trace, cli):
    path = trace([span("add", i, 1, cat="operator", shapes=f"[[{i}]]") for i in range(50_100)])
    result = cli("stats", path, "--by", "shape", "-f", "json")
    spans = json.loads(result.stdout)["spans"]
    assert (len(spans), spans[0]["shapes"], spans[0]["count"]) == (50_001, "(other)", 100)
    assert "too many shapes" in result.stderr


def test_rows_for_each_thread(training, stats, table):
    spans = stats(training, "--by", "thread")["spans"]
    products = [(row["thread_name"], row["count"]) for row in spans if row["name"] == "matmul"]
    assert sorted(products) == [("autograd", 1)] * STEPS + [("trainer", 2 * STEPS)]
    for key in ("count", "total_ns", "self_ns"):
        assert sum(row[key] for row in spans) == sum(row[key] for row in stats(training)["spans"])
    assert (
        len(re.findall(r"^autograd \d+ +count", table(training, "--by", "thread"), re.M)) == STEPS
    )


# ---- Steps ----


def test_a_row_for_each_optimizer_step(training, stats, rows):
    steps = stats(training, "--by", "step")["spans"]
    assert [(row["category"], row["step"]) for row in steps] == [
        ("Optimizer,frame", number) for number in range(STEPS)
    ]
    assert [row["operator_count"] for row in steps] == [5, 4, 4, 4]
    assert {row["allocated_bytes"] for row in steps} == {1_004_300}
    assert all(row["total_ns"] > row["operator_ns"] > SLOW_NS for row in steps)
    for key in ("forward_ns", "backward_ns"):
        assert sum(row[key] for row in steps) == rows(training, "layer")["Net"][key]


@pytest.mark.parametrize("extension", ["ops", "json"])
def test_the_programs_own_frames_win(record, stats, extension):
    steps = stats(record(f"framed.{extension}", 2, "frame"), "--by", "step")["spans"]
    assert [(row["name"], row["step"]) for row in steps] == [("batch", 0), ("batch", 1)]


@pytest.mark.parametrize(
    ("numbers", "expected"), [([100, 101, 205], [100, 101, 205]), ([0, 0, 0], [0, 1, 2])]
)
def test_steps_are_those_of_the_first_frame_to_stop(trace, stats, numbers, expected):
    batches = [frame(10 * i + 1, 5, tid=10, frame=number) for i, number in enumerate(numbers)]
    path = trace([frame(0, 100, name="epoch", frame=0), *batches])
    assert [row["step"] for row in stats(path, "--by", "step")["spans"]] == expected
    assert stats(path, "--steps", expected[1])["from_ns"] == 11_000


def test_the_step_table_points_at_warm_up(trace, table):
    path = trace([frame(0, 100), frame(100, 10), frame(110, 12)])
    text = table(path, "--by", "step", width=200)
    assert "The slowest is step 0, at 100 us. If that is warm-up, --steps 1- leaves it out." in text
    text = table(path, "--by", "step", "--steps", "1-", "--sort", "total")
    assert "warm-up" not in text and re.findall(r"^(\d) +1", text, re.M) == ["2", "1"]


@pytest.mark.parametrize(
    ("choice", "count"),
    [("--skip-steps=1", 3), ("--steps=1-2", 2), ("--steps=3", 1), ("--steps=2-", 2)],
)
def test_warm_up_is_left_out_of_every_grouping(training, stats, choice, count):
    slow_rows = {
        "name": lambda row: row["name"] == SLOW,
        "layer": lambda row: row["name"] == SLOW,
        "thread": lambda row: row["name"] == SLOW,
        "shape": lambda row: "512" in (row["shapes"] or ""),
        "step": lambda row: True,
    }
    for by, is_slow in slow_rows.items():
        spans = stats(training, "--by", by, choice)["spans"]
        assert sum(row["count"] for row in spans if is_slow(row)) == count
        assert "warm_up" not in {row["name"] for row in spans}
    result = stats(training, choice)
    (epoch,) = [row for row in result["spans"] if row["name"] == "epoch"]
    assert count * SLOW_NS < epoch["total_ns"] <= result["to_ns"] - result["from_ns"]


def test_skipping_steps_when_reading_is_as_when_recording(record, stats):
    def counts(*args):
        return {(row["category"], row["name"]): row["count"] for row in stats(*args)["spans"]}

    skipped = record("skipped.ops", STEPS, "frame", skip_steps=2)
    read_later = counts(record("whole.ops", STEPS, "frame"), "--skip-steps", 2)
    assert read_later[("layer", SLOW)] == 2
    assert read_later.pop(("user", "epoch")) == 1  # clipped, where a recording never saw it begin
    assert {key: n for key, n in counts(skipped).items() if key[0] != "Optimizer,frame"} == {
        key: n for key, n in read_later.items() if key[0] != "Optimizer,frame"
    }


def test_each_process_has_its_own_steps_and_a_worker_follows_them(trace, rows):
    early = [frame(0, 10, pid=1), frame(10, 10, pid=1), span("early", 12, 1, pid=1)]
    late = [frame(0, 50, pid=2), frame(50, 10, pid=2), span("late", 12, 1, pid=2)]
    worker = [span("load", ts, 1, pid=3) for ts in (5, 15, 55, 65)]
    counts = column(rows(trace(early + late + worker), "name", "--steps", 1), "count")
    assert counts == {"batch": 2, "early": 1, "load": 2}


def test_a_pipe_is_read_twice(training, cli, run, prefix, tmp_path):
    options = ["--by", "layer", "--skip-steps", "1", "-f", "csv"]
    expected = cli("stats", training, *options).stdout
    (tmp_path / "spool").mkdir()
    for command in ['cat "$1" | "$0" stats -', '"$0" stats - <"$1"', '"$0" stats <(cat "$1")']:
        argv = ["bash", "-c", f"{command} {' '.join(options)}", prefix / "bin/opscope", training]
        assert run(argv, env={"TMPDIR": tmp_path / "spool"}).stdout == expected
    assert os.listdir(tmp_path / "spool") == []
    result = cli("stats", "-", *options, input="[]", env={"TMPDIR": "/absent"}, check=False)
    assert result.returncode == 2 and "temporary file in '/absent'" in result.stderr


def test_a_fault_in_the_trace_is_told_once(trace, cli):
    path = trace([frame(0, 10), span("Net", 1, 2)])
    path.write_text(path.read_text()[:-1])
    result = cli("stats", path, "--by", "layer")
    assert result.stderr.count("cut short") == 1
    assert "Warning: the trace is damaged" in result.stdout


# ---- What all groupings share ----


@pytest.mark.parametrize("by", GROUPINGS[1:])
def test_formats_agree_and_keep_every_key(training, cli, stats, table, by):
    plain, grouped = stats(training), stats(training, "--by", by)
    assert grouped | {"spans": None} == plain | {"spans": None}
    lines = list(
        csv.DictReader(io.StringIO(cli("stats", training, "--by", by, "-f", "csv").stdout))
    )
    assert all(None not in line and None not in line.values() for line in lines)
    for row, line in zip(grouped["spans"], [x for x in lines if x["kind"] == "span"], strict=True):
        assert SPAN_KEYS | {"p99_ns"} < set(row)
        assert {key: line[key] for key in row} == {
            key: "" if value is None else str(value) for key, value in row.items()
        }
    for width in (20, 47, 80):
        assert max(map(len, table(training, "--by", by, width=width).splitlines())) <= width


@pytest.mark.parametrize("by", GROUPINGS[1:])
def test_sorting(training, stats, by):
    spans = stats(training, "--by", by, "--sort", "max", "--ascending")["spans"]
    assert [row["max_ns"] for row in spans] == sorted(row["max_ns"] for row in spans)


@pytest.mark.parametrize(
    ("by", "advice"),
    [("layer", "profile_layers=true"), ("shape", "record_shapes=true"), ("step", "a Frame")],
)
def test_a_trace_without_them_says_how_to_get_them(trace, cli, by, advice):
    path = trace([span("add", 0, 1, cat="operator")])
    assert advice in cli("stats", path, "--by", by).stdout
    result = cli("stats", path, "--by", by, "-f", "json")
    assert advice in result.stderr and json.loads(result.stdout)["spans"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by colour", "choose name, layer, shape, thread, rank or step"),
        ("--by layer -f mxnet", "rows by name only"),
        ("--steps 3-2", "such as 5, 5-9 or 5-"),
        ("--steps -2", "such as 5, 5-9 or 5-"),
        ("--skip-steps x", "a number of steps"),
        ("--steps 1 --skip-steps 1", "either"),
        ("--steps 7", "the trace's first is 0 and its last 1"),
        ("--skip-steps 2", "leaves no step"),
    ],
)
def test_bad_choices(trace, cli, options, message):
    result = cli("stats", trace([frame(0, 1), frame(1, 1)]), *options.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_steps_cannot_be_skipped_without_any(record, cli):
    result = cli("stats", record("stepless.ops", 1, "none"), "--skip-steps", 1, check=False)
    assert result.returncode == 2 and "the trace has no steps" in result.stderr
