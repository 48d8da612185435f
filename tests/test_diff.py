"""`opscope diff` on generated traces, whose noise is seeded. No test here reads a real timing."""

import csv
import gzip
import io
import json
import random
import re

import pytest

from support import ops_builder as build
from support.ops_reader import Extra

MODEL = {"conv": 400, "matmul": 900, "relu": 30, "norm": 80, "pool": 60, "add": 20, "copy": 45}
MODEL |= {"softmax": 70, "sum": 25, "dropout": 15}


def span(name, start, duration, category="operator"):
    start, end = round(start, 3), round(start + duration, 3)
    times = {"ts": start, "dur": round(end - start, 3)}
    return {"ph": "X", "name": name, "cat": category, "pid": 1, "tid": 1} | times


def job(seed, steps=60, *, model=MODEL, factor=None, calls=None, jitter=0.03, frame="step"):
    """Each step is `forward`, which calls each operator. factor(name, step) scales a duration."""
    rng, events, now = random.Random(seed), [], 0.0
    for step in range(steps):
        start, now = now, now + 5
        for name, usual in model.items():
            for _ in range((calls or {}).get(name, 1)):
                duration = usual * rng.lognormvariate(0, jitter)
                duration *= factor(name, step) if factor else 1
                events.append(span(name, now, duration))
                now += duration + 1
        events.append(span("forward", start + 2, now - start - 2, "user"))
        now += 3
        if frame:
            events.append(span(frame, start, now - start, "train,frame"))
        now += 1
    return events


def slowed(culprit, by):
    return lambda name, step: by if name == culprit else 1


@pytest.fixture
def diff(cli, tmp_path):
    """diff(a_events, b_events, *options)"""

    def run_diff(a, b, *options, **keywords):
        for name, events in (("a.json", a), ("b.json", b)):
            (tmp_path / name).write_text(json.dumps({"traceEvents": events}))
        return cli("diff", "a.json", "b.json", *options, check=False, **keywords)

    return run_diff


@pytest.fixture
def gate(diff):
    """gate(a_events, b_events, *options) returns the status at 10%, and the rows by name."""

    def run_gate(a, b, *options):
        result = diff(a, b, "--fail-above", "10%", "--format", "json", *options)
        report = json.loads(result.stdout)
        assert report["failed"] == (result.returncode == 1)
        return result.returncode, {row["name"]: row for row in report["rows"]}

    return run_gate


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items() if row["verdict"] != "same"}


# ---- What changed ----


@pytest.mark.parametrize("frame", ["step", None])
def test_the_culprit_comes_before_its_parents_whatever_the_lengths(gate, frame):
    status, rows = gate(job(1, 40, frame=frame), job(2, 300, frame=frame, factor=slowed("conv", 2)))
    assert status == 1
    assert next(iter(rows)) == "conv"
    parents = {"forward": "slower_within"} | ({"step": "slower_within"} if frame else {})
    assert verdicts(rows) == {"conv": "slower"} | parents
    assert rows["conv"]["per_step"] == bool(frame)
    assert rows["conv"]["change"] == pytest.approx(1, abs=0.04)
    assert rows["conv"]["self_cost_ns"] == pytest.approx(400e3 * (1 if frame else 300), rel=0.04)
    assert (rows["conv"]["a_count"], rows["conv"]["b_count"]) == (40, 300)
    assert rows["conv"]["calls_changed"] == (not frame)


def test_rows_are_in_the_order_of_what_they_cost(gate):
    factors = {"relu": 3, "matmul": 1.3, "conv": 0.5}
    _, rows = gate(job(1), job(2, factor=lambda name, step: factors.get(name, 1)))
    assert list(rows)[:2] == ["matmul", "relu"]
    assert rows["conv"]["verdict"] == "faster"


def test_the_table_leads_with_the_answer(diff):
    model = {"gelu" if name == "relu" else name: usual for name, usual in MODEL.items()}
    b = job(2, 90, model=model, jitter=0, factor=slowed("conv", 1.5), calls={"add": 3})
    result = diff(job(1, jitter=0), b, "--fail-above", "10%", env={"COLUMNS": 80})
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[0] == "conv got slower: from 400 us to 600 us a step (+50.0%)."
    assert "B b.json: 172 ms, 90 steps of 1.91 ms" in lines
    for heading, row in [("Slower A", "conv"), ("New", "gelu - 30.0 us"), ("Gone", "relu 30.0 us")]:
        at = next(i for i, line in enumerate(lines) if line.startswith(heading))
        assert lines[at + 2].startswith(row)
    assert lines[-1] == "add 1 3 x3.00"
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert "failed: 4 rows grew past 10% and past the noise, led by conv (+50.0%)" in result.stderr


@pytest.mark.parametrize(("name", "is_slight"), [("add", True), ("conv", False)])
def test_a_change_that_costs_next_to_nothing_is_called_so(diff, name, is_slight):
    table = diff(job(1, jitter=0), job(2, jitter=0, factor=slowed(name, 1.2))).stdout
    assert table.startswith(f"{name} got slower")
    assert ("That adds under 1% to a step." in table) == is_slight


@pytest.mark.parametrize(("limit", "status"), [("10%", 1), ("19.5%", 1), ("20.5%", 0), (None, 0)])
def test_the_limit(diff, limit, status):
    options = ["--fail-above", limit] if limit else []
    result = diff(job(1, jitter=0), job(2, jitter=0, factor=slowed("pool", 1.2)), *options)
    assert result.returncode == status
    assert result.stdout.startswith("pool got slower")


def test_a_new_operator_is_named_when_it_slows_its_parents(diff):
    result = diff(job(1), job(2, model=MODEL | {"sync": 800}), "--fail-above", "10%")
    assert result.returncode == 1
    assert re.search(r"^sync is new, and takes \d+ us a step\.$", result.stdout, re.M)
    assert not re.search(r"^Slower +A", result.stdout, re.M)


def test_more_calls_cost_more_a_step_but_not_a_call(gate):
    status, rows = gate(job(1), job(2, calls={"norm": 2}))
    assert (status, rows["norm"]["verdict"], rows["norm"]["b_calls_per_step"]) == (1, "slower", 2)
    _, rows = gate(job(1, frame=None), job(2, frame=None, calls={"norm": 2}))
    assert (rows["norm"]["verdict"], rows["norm"]["calls_changed"]) == ("same", True)


def test_steps_of_different_kinds_are_not_compared(gate):
    _, rows = gate(job(1, frame="epoch", calls={"conv": 5}), job(2, frame="batch"))
    assert (rows["conv"]["per_step"], rows["conv"]["verdict"]) == (False, "same")


def test_what_is_outside_steps_is_compared_by_call(gate):
    def saves(duration):
        return [span("save", 1e6 + 1000 * i, duration + i) for i in range(8)]

    status, rows = gate(job(1) + saves(200), job(2, 200) + saves(400))
    assert (status, verdicts(rows)) == (1, {"save": "slower"})
    assert not rows["save"]["per_step"]
    assert not rows["save"]["calls_changed"]


def test_time_that_only_moves_into_a_parent_is_no_change(gate):
    inlined = [event for event in job(2) if event["name"] != "conv"]
    status, rows = gate(job(1), inlined)
    assert (status, verdicts(rows)) == (0, {"conv": "gone"})


def test_by_layer(gate):
    def net(second):
        events = []
        for now in range(0, 30_000, 1000):
            events += [span("Net", now, 120 + second, "layer"), span("a", now + 5, 100, "layer")]
            events += [span("b", now + 110, second, "layer"), span("mm", now + 111, second - 2)]
        return events

    status, rows = gate(net(100), net(300), "--by", "layer")
    assert (status, list(rows)) == (1, ["b", "Net", "a"])
    assert verdicts(rows) == {"b": "slower", "Net": "slower_within"}
    assert rows["b"]["b_mean_self_ns"] == 300_000


def test_sentences_say_which_layer_and_which_pass(diff):
    a, b = (
        [e | {"name": "3", "cat": "layer,backward"} if e["name"] == "conv" else e for e in events]
        for events in (job(1), job(2, factor=slowed("conv", 2)))
    )
    result = diff(a, b, "--fail-above", "10%")
    assert result.stdout.startswith("layer 3 (backward) got slower")
    assert "led by layer 3 (backward) (+" in result.stderr


def test_pytorchs_steps_are_one_row_and_its_operators_match_ours(gate):
    theirs = job(2, 30, factor=slowed("conv", 2))
    for number, event in enumerate(e for e in theirs if e["name"] == "step"):
        event |= {"name": f"ProfilerStep#{number}", "cat": "user_annotation"}
    for event in theirs:
        event["cat"] = event["cat"].replace("operator", "cpu_op")
    status, rows = gate(job(1), theirs)
    assert (status, next(iter(rows)), rows["conv"]["per_step"]) == (1, "conv", True)
    assert rows["ProfilerStep"]["b_count"] == 30


def test_a_selection_applies_to_both_runs(gate):
    a, b = job(1), job(2, factor=lambda name, step: 2 if name == "relu" and step < 40 else 1)
    assert gate(a, b)[1]["relu"]["verdict"] != "same"
    status, rows = gate(a, b, "--skip-steps", "40")
    assert (status, verdicts(rows), rows["relu"]["a_count"]) == (0, {}, 20)
    assert "relu" not in gate(a, b, "--exclude-name", "relu")[1]


# ---- Noise ----


def heavy_tails(rng):
    return lambda name, step: rng.lognormvariate(0, 1)


def interruptions(rng):
    return lambda name, step: 50 if rng.random() < 0.03 else 1


def warm_up(rng):
    cost = rng.uniform(5, 500)
    return lambda name, step: cost if step < 2 else 1


def wandering_machine(rng):
    levels = [rng.gauss(0, 0.2)]
    for _ in range(1000):
        levels.append(0.95 * levels[-1] + rng.gauss(0, 0.06))
    return lambda name, step: 2.718 ** levels[step]


def rows_that_drift(rng):
    levels = {name: rng.lognormvariate(0, 0.04) for name in MANY}
    return lambda name, step: levels[name]


MANY = {f"op{i}": 5 + 3 * i for i in range(40)}


@pytest.mark.parametrize(
    "noise", [heavy_tails, interruptions, warm_up, wandering_machine, rows_that_drift]
)
def test_noise_alone_fails_no_gate_and_hides_no_large_change(gate, noise):
    def run(seed, steps, by=1):
        factor = noise(random.Random(-seed))
        planted = slowed("op30", by)
        return job(seed, steps, model=MANY, factor=lambda *at: factor(*at) * planted(*at))

    a = run(1, 60)
    for seed, steps in [(2, 60), (3, 25), (4, 60), (5, 500)]:
        assert gate(a, run(seed, steps))[0] == 0
    status, rows = gate(a, run(6, 80, by=4))
    assert (status, next(iter(rows))) == (1, "op30")


def test_sharing_a_processor_is_no_change_and_hides_none(gate):
    def run(seed, rivals, by=1):
        rng = random.Random(-seed)

        def factor(name, step):
            is_preempted = rng.random() < MODEL[name] / 1000
            wait = rivals * 1000 * rng.uniform(0.5, 1.5) if is_preempted else 0
            return slowed("relu", by)(name, step) + wait / MODEL[name]

        return job(seed, 100, factor=factor)

    status, rows = gate(run(1, 1), run(2, 5))
    assert (status, rows["matmul"]["verdict"]) == (0, "unsure")
    status, rows = gate(run(1, 1), run(2, 5, by=2))
    assert (status, next(iter(rows))) == (1, "relu")


def test_a_name_of_many_shapes_shows_a_small_change(gate):
    def shapes(seed, by):
        sizes = iter([1, 10, 300, 2, 40] * 60)
        return job(
            seed, calls={"add": 5}, factor=lambda n, _: by * next(sizes) if n == "add" else 1
        )

    status, rows = gate(shapes(1, 1), shapes(2, 1.15))
    assert (status, next(iter(rows))) == (1, "add")


def test_a_stall_in_one_step_of_ten_is_a_change(gate):
    def stalls(name, step):
        return 11 if name == "copy" and step % 10 == 0 else 1

    status, rows = gate(job(1, 400), job(2, 400, factor=stalls))
    assert (status, next(iter(rows))) == (1, "copy")
    assert rows["copy"]["change"] == pytest.approx(1, abs=0.1)


def test_a_steady_machine_is_not_blamed_when_everything_is_slower(gate):
    status, rows = gate(job(1), job(2, factor=lambda *_: 1.25))
    assert (status, next(iter(rows))) == (1, "matmul")


def test_one_call_is_no_evidence_but_is_shown(gate):
    status, rows = gate([*job(1), span("load", 1e6, 1e3)], [*job(2), span("load", 1e6, 9e3)])
    assert (status, verdicts(rows), rows["load"]["noise"]) == (0, {"load": "unsure"}, None)


def test_nanoseconds_are_no_change(gate):
    a, b = (job(1, model=MODEL | {"tiny": usual}, jitter=0) for usual in (0.04, 0.09))
    assert gate(a, b)[0] == 0


# ---- What must not pass ----


@pytest.mark.parametrize(
    ("b", "options", "problem"),
    [
        ([], [], "B has no spans"),
        (job(2), ["--by", "layer"], "A has no layers"),
        (job(2), ["--name", "absent"], "A has no spans"),
        ([span("other", 10 * i, 5) for i in range(9)], [], "no name in common"),
        (job(2, model={"other": 900, "add": 20}), [], "most of each run's time"),
        (job(2, 2), [], "nothing was called 3 times"),
    ],
)
def test_runs_that_cannot_be_compared_pass_no_gate(diff, b, options, problem):
    result = diff(job(1), b, "--fail-above", "10%", *options)
    assert result.returncode == 2
    assert problem in result.stderr
    assert result.stdout.startswith("No answer: ")


def test_a_cut_off_run_passes_no_gate(cli, diff, tmp_path):
    assert diff(job(1), job(2), "--fail-above", "10%").returncode == 0
    text = (tmp_path / "b.json").read_text()
    (tmp_path / "b.json").write_text(text[: text.index("dur", len(text) // 2)])
    result = cli("diff", "a.json", "b.json", "--fail-above", "10%", check=False)
    assert result.returncode == 2
    assert "B is missing events" in result.stderr
    assert "Warning: B is damaged" in result.stdout


def test_a_run_that_dropped_events_passes_no_gate(cli, tmp_path):
    calls = [step for _ in range(5) for step in (build.begin(0, 10), build.end(500))]
    gap = build.extra(Extra.GAP, build.signed(0), 100, 7)
    for name, gaps in (("a.ops", []), ("b.ops", [gap])):
        block = build.events(0, build.name("op"), build.track(), build.run(1000, *calls, *gaps))
        (tmp_path / name).write_bytes(build.file_header() + block)
    cli("diff", "a.ops", "a.ops", "--fail-above", "10%")
    result = cli("diff", "a.ops", "b.ops", "--fail-above", "10%", check=False)
    assert result.returncode == 2
    assert "Warning: B dropped 7 events." in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a.json"], "needs two traces"),
        (["a.json", "absent.json"], "cannot read 'absent.json'"),
        (["-", "-"], "only one"),
        (["a.json", "a.json", "--by", "shape"], "choose name or layer"),
        (["a.json", "a.json", "--format", "mxnet"], "choose table, json or csv"),
        *[
            (["a.json", "a.json", f"--fail-above={limit}"], "takes a percentage")
            for limit in ("0.1", "-5%", "nan%", "%", "1e999%", "10%%", "")
        ],
    ],
)
def test_bad_usage(cli, tmp_path, words, message):
    (tmp_path / "a.json").write_text(json.dumps(job(1, 3)))
    result = cli("diff", *words, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


# ---- Inputs and outputs ----


def test_folders_pipes_and_formats_read_alike(cli, diff, tmp_path):
    expected = diff(job(1), job(2, factor=slowed("conv", 2)), "--format", "csv").stdout
    (tmp_path / "before").mkdir()
    (tmp_path / "before/a.json.gz").write_bytes(gzip.compress((tmp_path / "a.json").read_bytes()))
    cli("convert", "b.json", "-o", "b.ops")
    piped = (tmp_path / "b.json").read_text()
    assert cli("diff", "before", "b.ops", "-f", "csv").stdout == expected
    assert cli("diff", "a.json", "-", "-f", "csv", input=piped).stdout == expected


def test_names_stay_text_and_csv_has_the_fields_of_json(diff):
    name = '=cmd("\x1b[2J")'
    a, b = job(1, model={name: 50}), job(2, model={name: 100})
    results = [diff(a, b, "--fail-above=5%", "-f", form) for form in ("table", "json", "csv")]
    assert not any("\x1b" in result.stdout + result.stderr for result in results)
    in_json = json.loads(results[1].stdout)["rows"][0]
    in_csv = next(csv.DictReader(io.StringIO(results[2].stdout)))
    assert list(in_csv) == list(in_json)
    assert (in_json["name"], in_csv["name"]) == (name, '\'=cmd("\\x1b[2J")')
    assert int(in_csv["b_mean_ns"]) == in_json["b_mean_ns"]
