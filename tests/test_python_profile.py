"""The block `with opscope.profile()`."""

import json
import sys

import pytest

from support import chrome
from support.python_api import file_names, read_counts, read_spans, read_totals, with_prelude


@pytest.fixture
def python(python):
    return with_prelude(python)


def test_the_table_agrees_with_the_file(python, cli, tmp_path):
    result = python("""
        with opscope.profile("a.json") as block:
            record("often", 3)
            assert table_counts(block) == {"often": 3}
            with opscope.span("slow"):
                time.sleep(0.05)
        record("outside")
        by_count, ascending = block.table(sort_by="count"), block.table("count", ascending=True)
        assert by_count.index("often") < by_count.index("slow")
        assert ascending.index("slow") < ascending.index("often")
        with raises(opscope.Error, "colour"):
            block.table(sort_by="colour")
        print(json.dumps(block.stats()))
    """)
    stats = json.loads(result.stdout)
    assert chrome.stats_totals(stats) == read_totals(tmp_path / "a.json")
    assert stats["spans"] == json.loads(cli("stats", "--format", "json", "a.json").stdout)["spans"]
    assert read_counts(tmp_path / "a.json") == {"often": 3, "slow": 1}


def test_each_block_has_its_own_statistics_and_file(python, tmp_path):
    python("""
        profiler.set_config(filename="a.json")
        profiler.set_state("run")
        record("earlier")
        profiler.set_state("stop")
        with opscope.profile("a.json") as first:
            record("first")
        assert counts("a.prev.json") == {"earlier": 1}
        with opscope.profile() as second:
            record("second")
        assert (table_counts(first), table_counts(second)) == ({"first": 1}, {"second": 1})
    """)
    assert read_counts(tmp_path / "a.prev.json") == {"first": 1}
    assert read_counts(tmp_path / "a.json") == {"second": 1}


def test_an_exception_ends_the_block_and_the_settings_come_back(python, tmp_path):
    python("""
        profiler.set_config(filename="own.json", profile_api=False)
        block = opscope.profile("a.json", profile_all=True, aggregate_stats=True)
        with raises(ZeroDivisionError), block, opscope.api_span("inside"):
            1 / 0
        assert counts("a.json") == table_counts(block) == {"inside": 1}
        record("stopped")
        profiler.set_state("run")
        with opscope.api_span("switched off"):
            record("own")
        assert profiler.dumps() == ""
    """)
    assert read_counts(tmp_path / "own.json") == {"own": 1}


def test_blocks_do_not_nest(python, tmp_path):
    python("""
        def nest():
            with raises(opscope.Error, "does not nest"), opscope.profile("inner.json"):
                pass

        with opscope.profile("outer.json") as block:
            nest()
            in_thread(nest)
            with raises(opscope.Error, "does not nest"), block:
                pass
            record("a")
        with raises(opscope.Error, "nothing was recorded"):
            opscope.profile().table()
    """)
    assert file_names(tmp_path) == ["outer.json"]
    assert read_counts(tmp_path / "outer.json") == {"a": 1}


def test_dev_null_keeps_statistics_only(python, tmp_path):
    python("""
        for _ in range(2):
            with opscope.profile("/dev/null") as block:
                record("a")
            assert table_counts(block) == {"a": 1}
    """)
    assert file_names(tmp_path) == []


def test_a_running_capture_is_resumed_and_loses_nothing(python, tmp_path):
    python(
        """
        for number in range(3):
            record("outside")
            with opscope.profile(f"block{number}.json") as block:
                record("inside")
            assert table_counts(block) == counts(f"block{number}.json") == {"inside": 1}
        record("outside")
        """,
        env={"OPSCOPE_AUTOSTART": 1},
    )
    names = [span.name for path in tmp_path.glob("profile*.json") for span in read_spans(path)]
    assert names == ["outside"] * 4


def test_a_paused_capture_is_paused_again(python, tmp_path):
    python("""
        profiler.set_state("run")
        profiler.pause()
        with opscope.profile("a.json"):
            record("inside")
        record("paused")
        profiler.resume()
        record("resumed")
    """)
    assert read_counts(tmp_path / "a.json") == {"inside": 1}
    assert read_counts(tmp_path / "profile.json") == {"resumed": 1}


def test_a_block_with_no_name_borrows_the_running_file(python, tmp_path):
    python(
        """
        record("before")
        with opscope.profile() as block:
            record("inside")
        record("after")
        assert table_counts(block) == {"inside": 1}
        """,
        env={"OPSCOPE_AUTOSTART": 1},
    )
    assert file_names(tmp_path) == ["profile.json"]
    assert read_counts(tmp_path / "profile.json") == {"before": 1, "inside": 1, "after": 1}


def test_a_block_that_cannot_start_leaves_the_capture_running(python, tmp_path):
    python("""
        profiler.set_config(aggregate_stats=True)
        profiler.set_state("run")
        for bad in ({"colour": 1}, {"dump_period": -1}, {"filename": "missing/a.json"}):
            record("kept")
            with raises(opscope.Error), opscope.profile(**{"filename": "a.json", **bad}):
                pass
        record("kept")
        assert dumped()["Time"]["user"]["kept"]["Count"] == 4
    """)
    assert file_names(tmp_path) == ["profile.json"]
    assert read_counts(tmp_path / "profile.json") == {"kept": 4}


def test_a_script_under_run_has_a_capture_of_its_own(python_script, cli, tmp_path):
    script = python_script("""
        import opscope
        with opscope.span("before"):
            pass
        with opscope.profile("own.json"):
            with opscope.span("inside"):
                opscope.profiler.pause()
            with opscope.span("paused"):
                pass
        with opscope.span("after"):
            pass
    """)
    cli("run", "-o", "whole.json", "--", sys.executable, script)
    assert read_counts(tmp_path / "own.json") == {"inside": 1}
    assert set(read_counts(tmp_path / "whole.json")) == {"before", "inside", "paused", "after"}
