"""MXNet's profiler had each of these defects. Every test shows that opscope does not."""

import signal
from decimal import Decimal

import pytest

from support import chrome
from support.python_api import (
    file_names,
    read_counts,
    read_samples,
    read_spans,
    read_totals,
    with_prelude,
)


@pytest.fixture
def python(python):
    return with_prelude(python)


def test_defect_1_autostart_sees_eager_operators(python, tmp_path):
    python(
        """
        with opscope.operator_span("eager"), opscope.operator_span("graph", symbolic=True):
            pass
        """,
        env={"MXNET_PROFILER_AUTOSTART": 1},
    )
    assert read_counts(tmp_path / "profile.json") == {"eager": 1, "graph": 1}


def test_defect_2_an_operator_is_counted_once(python, tmp_path):
    python("""
        profiler.set_config(aggregate_stats=True)
        profiler.set_state("run")
        for _ in range(2):
            with opscope.operator_span("Convolution", "cpu/0"):
                pass
        assert dumped()["Time"]["operator"]["Convolution"]["Count"] == 2
    """)
    events = chrome.load_events(tmp_path / "profile.json")
    assert [event["ph"] for event in events if event["name"] == "Convolution"] == ["X", "X"]


def test_defect_3_the_file_is_valid_after_dump_stop_and_a_crash(python, tmp_path):
    result = python(
        """
        profiler.set_state("run")
        record("a")
        profiler.dump(False)
        assert counts("profile.json") == {"a": 1}
        record("b")
        profiler.set_state("stop")
        assert counts("profile.json") == {"a": 1, "b": 1}
        profiler.set_state("run")
        record("c")
        profiler.dump(False)
        os.kill(os.getpid(), 9)
        """,
        env={"OPSCOPE_JOURNAL_DIR": tmp_path, "OPSCOPE_DUMP_PERIOD": 1000},
        check=False,
    )
    assert result.returncode == -signal.SIGKILL, result.stderr
    assert read_counts(tmp_path / "profile.json") == {"a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize("continuous", [True, False])
def test_defect_4_every_file_of_a_process_is_sound(python, tmp_path, continuous):
    python(f"""
        for name in "abc":
            profiler.set_config(filename=name + ".json", continuous_dump={continuous})
            profiler.set_state("run")
            record(name)
            profiler.dump(name == "b")
    """)
    for name in "abc":
        assert read_counts(tmp_path / f"{name}.json") == {name: 1}


def test_defect_5_set_config_works_right_after_dump(python, tmp_path):
    python("""
        for number in range(50):
            profiler.set_config(filename=f"{number}.json", dump_period=0.001)
            profiler.set_state("run")
            record(str(number))
            profiler.dump()
    """)
    for number in range(50):
        assert read_counts(tmp_path / f"{number}.json") == {str(number): 1}


def test_defect_5_a_running_timer_follows_a_new_period(python):
    python("""
        profiler.set_config(dump_period=3600)
        profiler.set_state("run")
        profiler.set_config(dump_period=0.02)
        for name in "abc":
            record(name)
            wait_for_span("profile.json", name)
    """)


def test_defect_6_continuous_mode_switches_off_and_dumps_closes_nothing(python, tmp_path):
    python("""
        profiler.set_config(continuous_dump=True, aggregate_stats=True)
        profiler.set_state("run")
        profiler.set_config(continuous_dump=False, aggregate_stats=True)
        for count in (1, 2):
            record("a")
            assert dumped()["Time"]["user"]["a"]["Count"] == count
        profiler.dump()
        record("b")
        profiler.dump()
    """)
    assert read_counts(tmp_path / "profile.1.json") == {"a": 2}
    assert read_counts(tmp_path / "profile.json") == {"b": 1}


def test_defect_7_reset_without_statistics_and_an_empty_domain(python, tmp_path):
    python("""
        assert profiler.dumps(reset=True) == ""
        profiler.set_state("run")
        with profiler.Domain("").new_task(""):
            pass
        assert profiler.dumps(reset=True) == ""
    """)
    assert list(read_totals(tmp_path / "profile.json")) == [("", "")]


def test_defect_7_starting_while_a_thread_is_inside_an_api_call(python, tmp_path):
    python("""
        with opscope.api_span("began before"):
            in_thread(lambda: profiler.set_state("run"))
        with opscope.api_span("began after"):
            pass
    """)
    assert read_counts(tmp_path / "profile.json") == {"began after": 1}
    assert read_samples(tmp_path / "profile.json")["MXNet C API Concurrency"] == [1, 0]


def test_defect_7_handles_are_validated(python):
    python("""
        domain = profiler.Domain("d")
        counter, task = domain.new_counter("c"), domain.new_task("t")
        for bad in (None, 12345, task.handle):
            counter.handle = domain.handle = bad
            with raises(opscope.Error):
                counter.increment()
            with raises(opscope.Error):
                domain.new_task("t")
        with raises(opscope.Error, "Domain"):
            profiler.Task("d", "t")
    """)


def test_defect_9_names_are_escaped_and_not_cut(python, tmp_path):
    names = ['quo"te', "back\\slash", "new\nline\x01", "é" * 200, "x" * 126 + "😀"]
    python(f"""
        profiler.set_config(aggregate_stats=True)
        profiler.set_state("run")
        for name in {names!r}:
            with profiler.Domain(name).new_task(name):
                pass
            assert dumped()["Time"][name][name]["Count"] == 1
    """)
    assert set(read_totals(tmp_path / "profile.json")) == {(name, name) for name in names}


def test_defect_10_a_missing_folder_fails_at_start(python, tmp_path):
    python("""
        profiler.set_config(filename="missing/a.json")
        with raises(opscope.Error, "missing"):
            profiler.set_state("run")
        os.mkdir("missing")
        profiler.set_state("run")
        record("a")
    """)
    assert read_counts(tmp_path / "missing" / "a.json") == {"a": 1}


def test_defect_10_set_config_keeps_the_previous_trace(python, tmp_path):
    (tmp_path / "a.json").write_text("earlier")
    python("""
        profiler.set_config(filename="a.json")
        profiler.dump()
        profiler.set_state("stop")
    """)
    assert file_names(tmp_path) == ["a.json"]
    assert (tmp_path / "a.json").read_text() == "earlier"


def test_defect_11_counter_statistics_are_true(python):
    python("""
        profiler.set_config(aggregate_stats=True)
        profiler.set_state("run")
        memory = profiler.Domain("Device Storage").new_counter("Memory: cpu/0")
        for size in (4000, 6000, 4000):
            memory.set_value(size)
        profiler.Domain("d").new_counter("c", 15)
        row = dumped()["Memory"]["Device Storage"]["Memory: cpu/0"]
        assert row == {"Count": 3, "Min": 4, "Max": 6, "Avg": 4.6667}
        assert dumped()["Time"]["d"]["c"]["Total"] == 15
    """)


def test_defect_12_counters_have_64_signed_bits(python, tmp_path):
    python("""
        profiler.set_config(aggregate_stats=True)
        profiler.set_state("run")
        domain = profiler.Domain("d")
        domain.new_counter("big", 5_000_000_000)
        assert dumped()["Time"]["d"]["big"]["Min"] == 5_000_000_000
        domain.new_counter("negative").decrement()
        top = domain.new_counter("top", 2**63 - 1)
        for overflow in (top.increment, lambda: top.set_value(2**63)):
            with raises(opscope.Error):
                overflow()
        top -= 1
    """)
    assert read_samples(tmp_path / "profile.json") == {
        "big": [5_000_000_000],
        "negative": [-1],
        "top": [2**63 - 1, 2**63 - 2],
    }


def test_defect_12_table_json_and_trace_agree(python, tmp_path):
    result = python("""
        profiler.set_config(aggregate_stats=True)
        profiler.set_state("run")
        with opscope.span("long"):
            time.sleep(0.0123)
        row = dumped()["Time"]["user"]["long"]
        (line,) = [line for line in profiler.dumps().splitlines() if line.startswith("long")]
        assert [float(word) for word in line.split()[1:]] == list(row.values())
        print(row["Total"])
    """)
    (span,) = read_spans(tmp_path / "profile.json")
    assert abs(Decimal(result.stdout) * 1_000_000 - span.duration_ns) <= 50


def test_defect_13_a_task_recurses_and_crosses_threads(python, tmp_path):
    python("""
        profiler.set_state("run")
        task = profiler.Domain("d").new_task("t")
        with task:
            time.sleep(0.01)
            with task:
                in_thread(lambda: (task.start(), task.stop()))
            time.sleep(0.01)
        task.start()
        in_thread(task.stop)
    """)
    outer, inner, threaded, handed_over = read_spans(tmp_path / "profile.json")
    assert outer.start_ns + 9_900_000 < inner.start_ns < threaded.start_ns
    assert threaded.end_ns < inner.end_ns < outer.end_ns - 9_900_000
    assert handed_over.start_ns >= outer.end_ns


def test_defect_13_stop_without_start_is_an_error(python, tmp_path):
    python("""
        profiler.set_state("run")
        domain = profiler.Domain("d")
        for duration in (domain.new_task("t"), domain.new_frame("f"), profiler.Event("e")):
            with raises(opscope.Error, "start"):
                duration.stop()
    """)
    assert read_counts(tmp_path / "profile.json") == {}


def test_defect_14_plain_phases_and_small_ids(python, tmp_path):
    result = python("""
        profiler.set_state("run")
        domain = profiler.Domain("d")
        with domain.new_frame("f"), domain.new_task("t"), profiler.Event("e"):
            with opscope.api_span("call"), opscope.operator_span("op", "cpu/0"):
                domain.new_marker("m").mark()
        print(os.getpid())
    """)
    events = chrome.load_events(tmp_path / "profile.json")
    assert {event["ph"] for event in events} == {"M", "X", "i", "C"}
    assert {event["pid"] for event in events} == {int(result.stdout)}
    assert all(0 <= event.get("tid", 0) < 2**31 for event in events)


@pytest.mark.parametrize("off", ["symbolic", "imperative", "api", "memory"])
def test_defect_15_each_switch_switches(python, tmp_path, off):
    python(f"""
        profiler.set_config(profile_{off}=False)
        profiler.set_state("run")
        with opscope.operator_span("symbolic", symbolic=True), opscope.operator_span("imperative"):
            with opscope.api_span("api"):
                profiler.Domain("Device Storage").new_counter("memory", 1)
    """)
    switches = {"symbolic", "imperative", "api", "memory"}
    names = {event["name"] for event in chrome.load_events(tmp_path / "profile.json")}
    assert names & switches == switches - {off}


def test_defect_15_nothing_queues_before_run_or_after_a_finished_dump(python):
    python("""
        def resident_mib():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20

        task = profiler.Domain("d").new_task("before")
        empty = resident_mib()
        for _ in range(300_000):
            with task:
                pass
        assert resident_mib() - empty < 2
        profiler.set_config(filename="a.ops", aggregate_stats=True)
        profiler.set_state("run")
        profiler.dump(True)
        record("after", 3_000_000)
        assert resident_mib() - empty < 32
        assert {c: list(rows) for c, rows in dumped()["Time"].items()} == {"user": ["after"]}
    """)
