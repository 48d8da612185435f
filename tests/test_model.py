"""Random calls from several threads: the files, the tables and a simple model must all agree.

A failing seed leaves its calls in script.txt, in the test's folder. OPSCOPE_TEST_SEEDS=1000 tries
more seeds.
"""

import json
import os
import random
from collections import Counter, defaultdict

import pytest

from support import chrome
from support.model import NO_FILE, OBJECTS, SPAN_NAMES, SWITCHES, Model

SEEDS = range(int(os.environ.get("OPSCOPE_TEST_SEEDS", "25")))
THREADS = 4
STEPS = 500
FILENAMES = ["profile.json", "other.json", "profile.ops", "other.ops"]


def end_some_span(model, rng):
    """Most often the thread's own latest, so that spans nest as well as tangle."""
    own = [slot for slot, span in model.open_spans.items() if span.thread[0] == model.thread]
    if own and rng.random() < 0.7:
        model.end(own[-1])
    elif model.open_spans and rng.random() < 0.6:
        model.end(rng.choice(list(model.open_spans)))


def annotate_some_span(model, rng):
    if model.open_spans:
        model.annotate(rng.choice(list(model.open_spans)), "x" * rng.randrange(200))


def random_program(seed, under_run):
    rng = random.Random(seed)
    model = Model(under_run)
    filenames = FILENAMES + [NO_FILE] * (seed % 5 == 0)
    # A file can be copied soundly only while no timer may be writing to it.
    has_timer = seed % 2 == 0
    model.call("set", "dump_period", 0.001 if has_timer else 3600)

    def coin(chance=0.5):
        return rng.random() < chance

    def flush_and_look(flush):
        idle = not model.bursting and not has_timer
        flush()
        if idle:
            model.snapshot()

    recording = [
        (30, lambda: model.begin(rng.choice(list(SPAN_NAMES)))),
        (36, lambda: end_some_span(model, rng)),
        (4, lambda: annotate_some_span(model, rng)),
        (8, lambda: model.start_object(rng.choice(list(OBJECTS)))),
        (10, lambda: model.stop_object(rng.choice(list(OBJECTS)))),
        (5, lambda: model.add_to_counter(rng.randint(-(2**40), 2**40))),
        (3, lambda: model.sample_memory(rng.randrange(2**34))),
        (3, lambda: model.mark(rng.randrange(5))),
        (2, lambda: model.burst(rng.choice([1, 30, 30, 1500]))),
        (1, model.exit_thread),
    ]
    control = [
        (6, model.start),
        (2, lambda: flush_and_look(model.stop)),
        (2, model.pause),
        (3, model.resume),
        (4, lambda: flush_and_look(lambda: model.dump(finished=coin(0.3)))),
        (3, lambda: model.set_filename(rng.choice([model.filename, *filenames]))),
        (4, lambda: model.set_flag(rng.choice(SWITCHES), coin(0.6))),
        (1, lambda: model.set_flag("profile_all", coin(0.3))),
        (2, lambda: model.set_flag("continuous_dump", coin())),
        (2, lambda: model.set_flag("aggregate_stats", coin())),
        (1, model.save_table),
        (1, lambda: model.call("table", 0, os.devnull)),
        (1, lambda: model.call("refuse_set", *rng.choice([("nope", 1), ("on_full", 1)]))),
    ]
    control_share = rng.choice([0.05, 0.15, 0.4])
    for step in range(STEPS):
        if coin(0.25):
            model.thread = rng.randrange(THREADS)
        weights, actions = zip(*(control if coin(control_share) else recording), strict=True)
        (action,) = [model.start] if step == 20 else rng.choices(actions, weights)
        action()
    model.finish()
    return model


def key_of(row):
    return row["category"], row["name"]


def assert_table_holds(table, ledger, label):
    assert {key_of(row): row["count"] for row in table["spans"]} == ledger.spans, label
    assert Counter(map(key_of, table["unfinished"])) == ledger.unfinished, label
    counters = {key_of(r): (r["count"], r["min"], r["max"], r["last"]) for r in table["counters"]}
    assert counters == {
        key: (len(values), min(values), max(values), values[-1])
        for key, values in ledger.samples.items()
    }, label
    assert (table["dropped"], table["complete"]) == (0, True), label


def self_times(events):
    """From the timeline alone: a span's time less that of the spans drawn directly under it."""
    result, enclosing = Counter(), defaultdict(list)
    for span in sorted(chrome.spans(events), key=lambda span: (span.start_ns, -span.duration_ns)):
        stack = enclosing[span.pid, span.tid]
        while stack and stack[-1].end_ns <= span.start_ns:
            stack.pop()
        if stack:
            assert span.end_ns <= stack[-1].end_ns, "spans on one track must nest"
            result[stack[-1].category, stack[-1].name] -= span.duration_ns
        result[span.category, span.name] += span.duration_ns
        stack.append(span)
    return result


def add_up(tables, column, *, without=()):
    sums = Counter()
    for row in (row for table in tables for row in table["spans"]):
        if key_of(row) not in without:
            sums[key_of(row)] += row[column]
    return sums


def check_file(cli, path, ledger):
    """Returns the file's table."""
    table = json.loads(cli("stats", "--format", "json", path).stdout)
    assert_table_holds(table, ledger, path.name)
    if path.suffix == ".json":
        events = chrome.load_events(path)
        assert chrome.totals(events) == chrome.stats_totals(table), path.name
        assert self_times(events) == add_up([table], "self_ns"), path.name
        assert chrome.counter_samples(events) == ledger.samples, path.name
        assert len(chrome.instants(events)) == ledger.markers, path.name
    return table


def check_programs_capture(cli, folder, model):
    assert {path.name for path in folder.iterdir() if path.is_file()} == set(model.files)
    for path, ledger in model.snapshots.items():
        check_file(cli, folder / path, ledger)
    files = [
        check_file(cli, folder / path, ledger)
        for path, ledger in (model.files | model.replaced_files).items()
    ]
    tables = [json.loads((folder / path).read_text()) for path in model.tables]
    for table, (path, ledger) in zip(tables, model.tables.items(), strict=True):
        assert_table_holds(table, ledger, path)

    # A file cannot know of the children that a span had in an earlier file.
    for column, unknown in ("total_ns", model.unwritten), ("self_ns", model.crossed):
        without = model.unwritten | unknown
        assert add_up(files, column, without=without) == add_up(tables, column, without=without)


@pytest.fixture
def perform(c_program, run, tmp_path):
    """Returns the folder that the program worked in."""

    def perform_script(model, *launcher):
        script = "\n".join(model.script) + "\n"
        (tmp_path / "script.txt").write_text(script)
        folder = tmp_path / "work"
        (folder / "kept").mkdir(parents=True)
        run([*launcher, c_program("puppet.c")], input=script, cwd=folder)
        return folder

    return perform_script


@pytest.mark.parametrize("seed", SEEDS)
def test_files_and_tables_agree_with_the_model(seed, perform, cli):
    model = random_program(seed, under_run=False)
    check_programs_capture(cli, perform(model), model)


@pytest.mark.parametrize("seed", SEEDS)
def test_run_records_everything_whatever_the_program_does(seed, perform, cli, prefix, tmp_path):
    model = random_program(1_000_000 + seed, under_run=True)
    whole_run = tmp_path / ("whole.ops" if seed % 3 == 0 else "whole.json")
    folder = perform(model, prefix / "bin/opscope", "run", "-o", whole_run, "--")
    check_file(cli, whole_run, model.whole_run)
    check_programs_capture(cli, folder, model)
