"""The same scripts on real MXNet 1.9.1 and on opscope, changing only the import.

A difference is allowed only through `listed`, which looks for it in docs/from-mxnet.md.
"""

import json

import pytest

from support import mxnet
from support.mxnet import listed, on_both

API = "MXNET_C_API"
SORT_COLUMNS = {"count": 0, "total": -4, "min": -3, "max": -2, "avg": -1}


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    script = """
        seen["dumps when off"] = [profiler.dumps(), profiler.dumps(format="json")]
        for bad in ({"nonsense": 1}, {"profile_all": "yes"}, {"profile_api": 2}, {"dump_period": 0},
                    {"profile_process": "server"}, {"profile_process": "scheduler"}):
            attempt(f"refuses {bad}", profiler.set_config, **bad)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            profiler.profiler_set_config("all", "never.json")
            profiler.set_config(filename="a.json", aggregate_stats="TRUE", profile_api=0, __x__=1)
            profiler.profiler_set_state("run")
        seen["empty"] = [profiler.dumps(), profiler.dumps(format="json")]

        domain, storage = profiler.Domain("pipeline"), profiler.Domain(name="Device Storage")
        task = domain.new_task("decode")
        timed = [task, profiler.Task(domain, "augment"), profiler.Task(profiler.Domain("Z"), "z"),
                 domain.new_frame("epoch"), profiler.Frame(domain, "batch"),
                 *map(profiler.Event, ["tie a", "tie b", "a name that is longer than its column"])]
        for duration, times in zip(timed, (3, 1, 2, 1, 4, 2, 2, 1)):
            repeat(duration, times, 0.001 * (5 - times))
        gauges = profiler.Domain("gauges")
        for name, values in {"a": (1, 9, 2), "b": (7, 3), "c": (5,), "d": (4, 8, 6, 8)}.items():
            for counter in (gauges.new_counter(name), profiler.Counter(storage, "Memory: " + name)):
                for value in values:
                    counter.set_value(1000 * value)
        depth = profiler.Domain("queue").new_counter("depth", 10)
        depth.increment(); depth.increment(5); depth.decrement(); depth.decrement("2")
        depth += 7
        depth -= 4
        for scope in ("global", "process", "thread", "task", "marker"):
            domain.new_marker(scope).mark(scope)
        profiler.Marker(domain, "default").mark()
        seen["names"] = [[str(o), o.name, bool(o.handle)] for o in (domain, depth, *timed)]

        profiler.pause()
        repeat(task, 5)
        depth += 100
        domain.new_marker("paused").mark()
        profiler.resume()
        depth += 1
        profiler.dump(finished=False)
        profiler.set_state("stop")
        repeat(task, 7)
        profiler.set_state("run")
        repeat(task)
        profiler.set_state("stop")
        profiler.set_state()

        for sort_by in ("total", "avg", "min", "max", "count"):
            for ascending in (False, True):
                for format in ("table", "json"):
                    seen[f"{format} {sort_by} {ascending}"] = profiler.dumps(
                        format=format, sort_by=sort_by, ascending=ascending)
        seen["reset"] = [profiler.dumps(True, "table", "count"), profiler.dumps()]

        attempt("refuses a state", profiler.set_state, "go")
        attempt("refuses a scope", domain.new_marker("m").mark, "galaxy")
        for function in (profiler.set_state, profiler.pause, profiler.resume, profiler.dump):
            for process in ("server", "scheduler"):
                attempt(f"refuses {function.__name__} {process}", function, profile_process=process)
        for bad in ({"format": "xml"}, {"sort_by": "p50"}, {"ascending": "yes"}, {"reset": None}):
            attempt(f"refuses {bad}", profiler.dumps, **bad)
        with warnings.catch_warnings(record=True) as more:
            warnings.simplefilter("always")
            profiler.dump_profile()
        seen["warnings"] = [[w.category.__name__, str(w.message)] for w in caught + more]
        seen["files"] = sorted(os.listdir())

        import inspect
        def parameters(function):
            found = inspect.signature(function).parameters.values()
            return [[p.name, repr(p.default)] for p in found if p.kind is not p.POSITIONAL_ONLY]
        seen["interface"] = interface = {}
        for name, member in vars(profiler).items():
            if name[0] != "_" and getattr(member, "__module__", "").startswith(
                ("mxnet.profiler", "opscope.profiler", "opscope._objects")
            ):
                interface[name] = parameters(member)
                for method, function in inspect.getmembers(member, inspect.isfunction):
                    if method[0] != "_":
                        interface[f"{name}.{method}"] = parameters(function)
    """
    return on_both(tmp_path_factory.mktemp("objects"), script)


def without_our_empty_api_section(table):
    listed("An `MXNET_C_API` section always follows `Device Storage`")
    before, _, rest = table.partition(f"{API}\n")
    assert mxnet.sections(table)[API] == {}
    return before + rest.split("\n\n", 1)[1]


def test_every_function_and_method_has_the_same_parameters(objects):
    real, ours = (outcome.seen["interface"] for outcome in objects)
    assert len(real) == 30
    assert ours == real


def test_results_warnings_errors_and_files_are_the_same(objects):
    real, ours = (outcome.seen for outcome in objects)
    refusals = [label for label in real if label.startswith("refuses")]
    assert len(refusals) == 20 and "works" not in map(real.get, refusals)
    for label in ("dumps when off", "names", "warnings", "files", *refusals):
        assert (label, ours[label]) == (label, real[label])
    assert ours["empty"][0] == real["empty"][0] == ours["reset"][1] == real["reset"][1]
    assert mxnet.json_outline(ours["empty"][1]) == mxnet.json_outline(real["empty"][1])


@pytest.mark.parametrize("ascending", [False, True])
def test_table_and_json_by_count_are_the_same_but_for_their_figures(objects, ascending):
    real, ours = (outcome.seen[f"table count {ascending}"] for outcome in objects)
    assert mxnet.without_figures(without_our_empty_api_section(ours)) == mxnet.without_figures(real)
    assert mxnet.row_counts(ours)["pipeline"] == {"decode": 4, "augment": 1}

    real, ours = (mxnet.json_outline(o.seen[f"json count {ascending}"]) for o in objects)
    ours[0][1].remove((API, []))
    assert ours == real


@pytest.mark.parametrize("ascending", [False, True])
@pytest.mark.parametrize("sort_by", SORT_COLUMNS)
def test_every_sort_gives_the_same_rows_in_the_order_of_their_figures(objects, sort_by, ascending):
    tables = []
    for outcome in objects:
        table = mxnet.sections(outcome.seen[f"table {sort_by} {ascending}"])
        table.pop(API, None)
        as_json = json.loads(outcome.seen[f"json {sort_by} {ascending}"])
        for title, rows in table.items():
            assert list((as_json["Time"] | as_json["Memory"])[title]) == list(rows)
            if (title, sort_by) != ("Device Storage", "total"):  # which has no such column
                figures = [row[SORT_COLUMNS[sort_by]] for row in rows.values()]
                assert figures == sorted(figures, reverse=not ascending)
        tables.append(table)
    real, ours = tables
    assert [(title, set(rows)) for title, rows in ours.items()] == [
        (title, set(rows)) for title, rows in real.items()
    ]
    if sort_by == "avg":
        listed("the mean of its samples")
    else:  # times are never the same twice, but counters are
        for title in ("gauges", "Device Storage"):
            assert list(ours[title]) == list(real[title])


def test_counter_figures_differ_only_as_listed(objects):
    real, ours = (mxnet.sections(outcome.seen["table count False"]) for outcome in objects)
    listed("the mean of its samples")
    assert real["Device Storage"]["Memory: a"] == [3, 1, 9, 4]
    assert real["Device Storage"]["Memory: b"] == [2, 3, 7, 2]
    assert ours["Device Storage"]["Memory: b"] == [2, 3, 7, 5]
    for name, row in real["Device Storage"].items():
        assert ours["Device Storage"][name][:3] == row[:3]
    listed("not divided by 1000")
    for name, (count, *figures, _) in real["gauges"].items():
        assert ours["gauges"][name][:4] == [count, *(1000 * figure for figure in figures)]


def test_traces_have_the_same_spans_markers_and_samples(objects):
    real, ours = (mxnet.trace_outline(outcome.folder / "a.json") for outcome in objects)
    assert ours == real
    assert ours["spans"]["pipeline,frame", "batch"] == 4 and len(ours["markers"]) == 6
    assert ours["samples"]["queue", "depth"] == [10, 11, 16, 15, 13, 20, 16, 117]


def test_listed_differences_are_what_each_side_does(tmp_path):
    script = """
        def rows(section="event"):
            return json.loads(profiler.dumps(True, "json"))["Time"].get(section, {})

        def is_json(path):
            attempt("parse", lambda: json.load(open(path)))
            return seen.pop("parse") == "works"

        attempt("`dump()` before the first `run`", profiler.dump)
        attempt("`file_name`", profiler.set_config, file_name="a.json")
        attempt("a dict or a list of pairs", profiler.set_config, {"filename": "a.json"})
        open("a.json", "w").write("{}")
        profiler.set_config(filename="a.json", aggregate_stats=True, profile_api=False)
        seen["No file is touched until recording starts"] = os.path.exists("a.json")
        domain, event = profiler.Domain("d"), profiler.Event("e")
        repeat(event)
        profiler.set_state("run")
        seen["only while running and not paused"] = list(rows())

        early, late = profiler.Event("began running"), profiler.Event("began paused")
        early.start(); profiler.pause(); early.stop(); late.start(); profiler.resume(); late.stop()
        seen["kept if it began while recording"] = list(rows())
        attempt("context managers", lambda: event.__enter__().__exit__())
        rows()
        repeat(profiler.Event("n" * 200))
        seen["cut at 127 bytes"] = [len(name) for name in rows()]
        for value in (5_000_000_000, -1, 2.5):
            domain.new_counter("c", value)

        profiler.set_state("stop")
        profiler.dump(False)
        seen["valid after every write"] = is_json("a.json")
        profiler.dump()
        attempt("A second `dump()`", profiler.dump)
        events = json.load(open("a.json"))["traceEvents"]
        seen["signed 64-bit"] = [e["args"]["c"] for e in events if e["name"] == "c"]
    """
    real, ours = (outcome.seen for outcome in on_both(tmp_path, script))
    for words in ours:
        listed(words)
    assert {words: (real[words], ours[words]) for words in ours} == {
        "`dump()` before the first `run`": ("RuntimeError", "works"),
        "`file_name`": ("RuntimeError", "works"),
        "a dict or a list of pairs": ("TypeError", "works"),
        "No file is touched until recording starts": (False, True),
        "only while running and not paused": (["e"], []),
        "kept if it began while recording": (["began paused"], ["began running"]),
        "context managers": ("AttributeError", "works"),
        "cut at 127 bytes": ([127], [200]),
        "valid after every write": (False, True),
        "A second `dump()`": ("RuntimeError", "works"),
        "signed 64-bit": ([705_032_704, 2**64 - 1, 2], [5_000_000_000, -1, 2.5]),
    }


def test_discrete_mode_writes_the_same_first_file(tmp_path):
    script = """
        profiler.set_config(filename="a.json", continuous_dump=False, profile_api=False)
        profiler.set_state("run")
        repeat(profiler.Event("first"), 2)
        profiler.dump(False)
        shutil.copy("a.json", "first.json")
        repeat(profiler.Event("second"))
        attempt("again", profiler.dump, False)
    """
    real, ours = on_both(tmp_path, script)
    assert mxnet.trace_outline(ours.folder / "first.json") == mxnet.trace_outline(
        real.folder / "first.json"
    )
    listed("Each dump closes a complete file")
    assert (real.seen["again"], ours.seen["again"]) == ("RuntimeError", "works")


def test_autostart_writes_the_same_file_at_exit(tmp_path):
    env = {"MXNET_PROFILER_AUTOSTART": 1, "MXNET_PROFILER_MODE": 3}
    script = 'repeat(profiler.Domain("d").new_task("t"), 3); seen["dumps"] = profiler.dumps()'
    real, ours = on_both(tmp_path, script, env=env)
    assert ours.seen == real.seen == {"dumps": ""}
    outline = mxnet.trace_outline(ours.folder / "profile.json")
    assert outline == mxnet.trace_outline(real.folder / "profile.json")
    assert outline["spans"] == {("d", "t"): 3}
