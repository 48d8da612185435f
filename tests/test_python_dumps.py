"""Which events land in which file, in both dump modes."""

import pytest

from support.python_api import file_names, read_counts, with_prelude


@pytest.fixture
def python(python):
    return with_prelude(python)


def test_continuous_file_is_valid_after_every_flush(python, tmp_path):
    python("""
        profiler.set_state("run")
        assert counts("profile.json") == {}
        for number in range(1, 21):
            record("a", 500)
            profiler.dump(number % 5 == 0)
            assert counts("profile.json") == {"a": 500 * number}
    """)
    assert file_names(tmp_path) == ["profile.json"]


def test_the_timer_flushes_an_idle_thread(python):
    python("""
        profiler.set_config(dump_period=0.02)
        profiler.set_state("run")
        idle = threading.Thread(target=lambda: (record("idle"), time.sleep(600)), daemon=True)
        idle.start()
        wait_for_span("profile.json", "idle")
    """)


def test_stop_then_start_appends(python, tmp_path):
    python("""
        for name in "ab":
            profiler.set_state("run")
            record(name)
            profiler.set_state("stop")
            record("stopped")
    """)
    assert file_names(tmp_path) == ["profile.json"]
    assert read_counts(tmp_path / "profile.json") == {"a": 1, "b": 1}


def test_each_discrete_dump_is_a_file_and_earlier_ones_are_numbered(python, tmp_path):
    python("""
        profiler.set_config(filename="t.json", continuous_dump=False)
        profiler.set_state("run")
        for name in "abc":
            record(name)
            profiler.dump(False)
            assert counts("t.json") == {name: 1}
            profiler.dump(False)  # nothing is new, so nothing moves
            assert counts("t.json") == {name: 1}
    """)
    assert file_names(tmp_path) == ["t.1.json", "t.2.json", "t.json"]
    assert [read_counts(tmp_path / name) for name in file_names(tmp_path)] == [
        {"a": 1},
        {"b": 1},
        {"c": 1},
    ]


def test_a_span_counts_in_the_file_where_it_ends(python, tmp_path):
    python("""
        profiler.set_config(filename="t.json", continuous_dump=False)
        profiler.set_state("run")
        with opscope.span("across"):
            record("first")
            profiler.dump()
    """)
    assert read_counts(tmp_path / "t.1.json") == {"first": 1}
    assert read_counts(tmp_path / "t.json") == {"across": 1}


def test_a_new_recording_moves_the_earlier_trace_aside(python, tmp_path):
    for name in "abc":
        python(f"profiler.set_state('run'); record({name!r})")
    assert file_names(tmp_path) == ["profile.json", "profile.prev.json"]
    assert read_counts(tmp_path / "profile.prev.json") == {"b": 1}
    assert read_counts(tmp_path / "profile.json") == {"c": 1}


def test_the_same_name_after_a_finished_dump_is_a_new_recording(python, tmp_path):
    python("""
        for name in "ab":
            profiler.set_config(filename="t.json")
            profiler.set_state("run")
            record(name)
            profiler.set_state("stop")
            profiler.dump()
    """)
    assert read_counts(tmp_path / "t.prev.json") == {"a": 1}
    assert read_counts(tmp_path / "t.json") == {"b": 1}


def test_nothing_is_touched_or_started_before_recording(python, tmp_path):
    python("""
        profiler.set_config(filename="t.json", aggregate_stats=True)
        opscope.set_thread_name("thread")
        opscope.set_process_name("process")
        record("off")
        profiler.dump()
        assert dumped()["Time"] == {}
        assert len(os.listdir("/proc/self/task")) == 1
    """)
    assert file_names(tmp_path) == []


def test_a_bad_new_filename_costs_no_data(python, tmp_path):
    python("""
        profiler.set_config(filename="t.json")
        profiler.set_state("run")
        record("a")
        with raises(opscope.Error, "missing"):
            profiler.set_config(filename="missing/t.json")
        record("b")
    """)
    assert read_counts(tmp_path / "t.json") == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    "call",
    [
        "profiler.set_config(dump_period=2)",
        "profiler.set_state('run')",
        "profiler.set_state('stop')",
        "profiler.dump(False)",
        "opscope._native.stats_take(False)",
        "opscope._native.leave(opscope._native.enter())",
        "opscope.set_process_name('name')",
    ],
)
def test_calls_that_wait_release_the_gil(python, call):
    python(f"""
        ticks = 0

        def tick():
            global ticks
            while True:
                ticks += 1
                time.sleep(0.0001)

        def other_thread_runs_during(call, seconds):
            before, deadline = ticks, time.monotonic() + seconds
            while ticks == before and time.monotonic() < deadline:
                call()
            return ticks != before

        profiler.set_state("run")
        sys.setswitchinterval(1000)  # the GIL now changes hands only when it is given up
        threading.Thread(target=tick, daemon=True).start()
        assert not other_thread_runs_during(time.monotonic, 0.02)
        assert other_thread_runs_during(lambda: {call}, 20)
    """)
