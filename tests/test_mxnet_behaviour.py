"""What MXNet's own tests ask of its profiler, and the rest of its Python interface.

Those that need operators are in test_mxnet_engine.py.
"""

import pytest

from support import chrome
from support.python_api import file_names, read_counts, read_samples, read_spans, with_prelude


@pytest.fixture
def python(python):
    return with_prelude(python)


def test_create_domain(python, tmp_path):
    python("""
        profiler.set_config(profile_all=True, filename="a.json", continuous_dump=False)
        profiler.set_state("run")
        domain = profiler.Domain(name="PythonDomain")
        assert str(domain) == domain.name == "PythonDomain" and domain.handle
        profiler.set_state("stop")
    """)
    assert read_counts(tmp_path / "a.json") == {}


def test_deprecated_functions_warn_and_work(python, tmp_path):
    python("""
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            profiler.profiler_set_config(mode="symbolic", filename="a.json")
            profiler.profiler_set_state("run")
            with profiler.Domain(name="d").new_task("task"), opscope.operator_span("eager"):
                pass
            profiler.dump_profile()
            profiler.profiler_set_state("stop")
        assert [w.category for w in caught] == [UserWarning] * 4
        assert all(w.filename == __file__ and "deprecated" in str(w.message) for w in caught)
    """)
    assert read_counts(tmp_path / "a.json") == {"task": 1, "eager": 1}


def test_deprecated_functions_then_a_dump_after_the_stop(python, tmp_path):
    python("""
        profiler.profiler_set_config(mode="symbolic", filename="a.json")
        profiler.set_state("run")
        assert str(profiler.Domain(name="PythonDomain")) == "PythonDomain"
        profiler.set_state("stop")
        profiler.dump()
    """)
    assert read_counts(tmp_path / "a.json") == {}


def test_one_process_takes_a_new_file_and_mode_for_each_test(python, tmp_path):
    python("""
        for number, continuous in enumerate([False, True, True, False, False, True]):
            profiler.set_config(profile_all=True, filename=f"{number}.json",
                                continuous_dump=continuous, aggregate_stats=number % 2)
            profiler.set_state("run")
            record(f"test {number}")
            if number % 3:
                profiler.dump(number % 3 == 1)
            profiler.set_state("stop")
    """)
    assert {name: read_counts(tmp_path / name) for name in file_names(tmp_path)} == {
        f"{number}.json": {f"test {number}": 1} for number in range(6)
    }


def test_each_ranks_file_parses_after_a_stop_with_no_dump(python, tmp_path):
    for rank in range(2):
        script = """
            profiler.set_config(filename="rank%r_worker.json", profile_process="worker")
            profiler.set_state("run", profile_process="worker")
            record("push")
            profiler.set_state("stop", profile_process="worker")
            os._exit(0)
        """
        python(script, env={"RANK": rank})
        assert read_counts(tmp_path / f"rank{rank}_worker.json") == {"push": 1}


def test_counter_takes_a_hundred_thousand_steps(python, tmp_path):
    python("""
        profiler.set_config(filename="a.json")
        profiler.set_state("run")
        counter = profiler.Counter(profiler.Domain("d"), "c")
        counter.set_value(5)
        for _ in range(50_000):
            counter += 1
        for _ in range(50_000):
            counter -= 1
        profiler.set_state("stop")
    """)
    expected = [*range(5, 50_005), *range(50_005, 4, -1)]
    assert read_samples(tmp_path / "a.json") == {"c": expected}


@pytest.mark.parametrize(
    ("construct", "category"),
    [("Task(domain, 'x')", "d"), ("Frame(domain, 'x')", "d,frame"), ("Event('x')", "event")],
)
def test_durations_start_stop_and_are_context_managers(python, tmp_path, construct, category):
    python(f"""
        profiler.set_config(filename="a.json")
        profiler.set_state("run")
        domain = profiler.Domain("d")
        duration = profiler.{construct}
        assert str(duration) == duration.name == "x" and duration.handle
        duration.start()
        time.sleep(0.01)
        duration.stop()
        with raises(ZeroDivisionError), duration as entered:
            assert entered is duration
            1 / 0
        profiler.set_state("stop")
    """)
    spans = read_spans(tmp_path / "a.json")
    assert [(span.category, span.name) for span in spans] == [(category, "x")] * 2
    assert spans[0].duration_ns >= 9_900_000


def test_pause_resume_reconfigure_and_stop_twice(python, tmp_path):
    python("""
        profiler.set_config(profile_all=True, filename="a.json")
        profiler.set_state("run")
        record("before")
        profiler.pause()
        record("paused")
        profiler.set_config(profile_all=True, filename="a.json", aggregate_stats=True)
        profiler.resume()
        record("after")
        profiler.pause()
        profiler.set_state("stop")
        profiler.set_state("stop")
    """)
    assert read_counts(tmp_path / "a.json") == {"before": 1, "after": 1}


def test_continuous_profile_and_instant_marker(python, tmp_path):
    python("""
        profiler.set_config(filename="a.json", continuous_dump=True, aggregate_stats=True)
        profiler.set_state("run")
        domain, size = profiler.Domain("d"), 0
        for number in range(5):
            profiler.Marker(domain, "mark").mark("process")
            with profiler.Event("event"):
                domain.new_counter("counter", number)
            profiler.dump(False)
            assert os.path.getsize("a.json") > size
            size = os.path.getsize("a.json")
        assert "event" in profiler.dumps()
        profiler.set_state("stop")
    """)
    assert len(chrome.instants(chrome.load_events(tmp_path / "a.json"))) == 5
    assert read_samples(tmp_path / "a.json") == {"counter": [0, 1, 2, 3, 4]}


def test_json_statistics_parse_while_running(python):
    python("""
        profiler.set_config(aggregate_stats=True)
        profiler.set_state("run")
        assert dumped() == {"Time": {}, "Memory": {}, "Unit": {"Time": "ms", "Memory": "kB"}}
        record("step", 3)
        row = dumped()["Time"]["user"]["step"]
        assert list(row) == ["Count", "Total", "Min", "Max", "Avg"] and row["Count"] == 3
    """)


def test_every_section_sorts_by_the_printed_value(python):
    python("""
        profiler.set_config(aggregate_stats=True)
        profiler.set_state("run")
        domain, storage = profiler.Domain("d"), profiler.Domain("Device Storage")
        for number, name in enumerate("cadbe"):
            for _ in range(1 + number * 2 % 5):
                with opscope.operator_span(name), opscope.api_span(name), domain.new_task(name):
                    time.sleep(0.0002 * number)
                domain.new_counter("counter " + name, number * 3 % 5)
                storage.new_counter("Memory: " + name, 1000 * (number * 4 % 5))
        for key in ("total", "avg", "min", "max", "count"):
            for ascending in (False, True):
                stats = dumped(sort_by=key, ascending=ascending)
                sections = [*stats["Time"].values()]
                sections += [] if key == "total" else stats["Memory"].values()
                assert len(sections) == (3 if key == "total" else 4)
                for section in sections:
                    values = [row[key.capitalize()] for row in section.values()]
                    assert len(values) >= 5 and values == sorted(values, reverse=not ascending)
    """)


def test_table_has_mxnets_layout_and_resets_as_opperf_needs(python):
    python(r"""
        for name in ("first", "second"):
            profiler.set_config(profile_all=True, aggregate_stats=True)
            profiler.set_state("run")
            with opscope.operator_span(name, "cpu/0"):
                time.sleep(0.002)
            profiler.set_state("stop")
            lines = profiler.dumps(reset=True).splitlines()
            assert lines[:2] == ["", "Profile Statistics:"]
            rows = [line.split() for line in lines[lines.index("operator") + 4 :] if line]
            assert [row[:2] for row in rows] == [[name, "1"]], lines
            assert len(rows[0]) == 6 and float(rows[0][-1]) >= 1.99
    """)


def test_dumps_is_empty_without_aggregate_stats(python):
    python("""
        profiler.set_state("run")
        record("step")
        assert profiler.dumps() == profiler.dumps(format="json") == ""
        assert counts("profile.json") == {"step": 1}
    """)


def test_bad_arguments_raise_what_mxnet_raises(python):
    python("""
        assert profiler.MXNetError is opscope.Error and issubclass(opscope.Error, RuntimeError)
        with raises(KeyError):
            profiler.set_state("go")
        for function in (profiler.set_state, profiler.pause, profiler.resume, profiler.dump):
            with raises(KeyError):
                function(profile_process="scheduler")
        for bad in ({"format": "xml"}, {"sort_by": "p50"}, {"ascending": "yes"}, {"reset": None}):
            with raises(AssertionError, *bad):
                profiler.dumps(**bad)
        with raises(profiler.MXNetError, "galaxy", "thread"):
            profiler.Domain("d").new_marker("m").mark("galaxy")
    """)


def test_scope_yields_mxnets_names_and_survives_exceptions(python):
    python("""
        def name_of(*args):
            with profiler.scope(*args) as name:
                return name

        assert name_of() == "<unk>:" and name_of("a:") == "a:"
        with profiler.scope("a"):
            assert name_of("b") == "a:b:" and name_of("b", False) == "b:"
            with raises(ZeroDivisionError), profiler.scope("failing"):
                1 / 0
            assert name_of("c") == "a:c:"
            seen = []
            in_thread(lambda: seen.append(name_of("t")))
            assert seen == ["t:"]
        assert name_of("d") == "d:"
    """)


def test_marker_scopes(python, tmp_path):
    python("""
        with opscope.profile("a.json"):
            domain = profiler.Domain("d")
            for scope in ("global", "process", "thread", "task", "marker"):
                marker = domain.new_marker(scope)
                assert marker.domain is domain and marker.name == scope
                marker.mark(scope)
    """)
    marks = chrome.instants(chrome.load_events(tmp_path / "a.json"))
    assert [mark["name"] for mark in marks] == ["global", "process", "thread", "task", "marker"]
    assert [mark["s"] for mark in marks[:3]] == ["g", "p", "t"]
    assert {mark["cat"] for mark in marks} == {"d,instant_marker"}


def test_frames_are_numbered_and_have_a_rate(python, tmp_path):
    python("""
        frame = profiler.Domain("d").new_frame("step")
        assert (frame.number, frame.rate) == (0, 0)
        with opscope.profile("a.json"):
            started = time.monotonic()
            for number in range(3):
                with frame:
                    assert frame.number == number
                    time.sleep(0.01)
            slowest = 3 / (time.monotonic() - started)
        assert frame.number == 3 and slowest * 0.99 <= frame.rate <= 101
    """)
    assert [span.args["frame"] for span in read_spans(tmp_path / "a.json")] == [0, 1, 2]


def test_counter_keeps_counting_while_off_and_keeps_floats(python, tmp_path):
    python("""
        from fractions import Fraction
        counter = profiler.Domain("d").new_counter("c", 10)
        with opscope.profile("a.json"):
            counter.increment()
            profiler.pause()
            counter.increment(100)
            profiler.resume()
            counter.decrement("11")
            counter += 0.5
            counter -= Fraction(1, 4)
            counter.set_value(True)
            with raises(opscope.Error):
                counter.set_value(float("nan"))
            with raises(TypeError):
                counter.set_value(None)
    """)
    assert read_samples(tmp_path / "a.json") == {"c": [11, 100, 100.5, 100.25, 1]}


def test_collected_objects_keep_their_events(python, tmp_path):
    python("""
        import copy
        with opscope.profile("a.json"):
            for _ in range(1000):
                task = copy.copy(profiler.Domain("d").new_task("t"))
                task.start()
                task.stop()
    """)
    assert read_counts(tmp_path / "a.json") == {"t": 1000}
