"""The block `with opscope.profile()`."""

import json
import sys
from collections import Counter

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
        with opscope.profile() as second:
            record("second")
        assert (table_counts(first), table_counts(second)) == ({"first": 1}, {"second": 1})
    """)
    assert read_counts(tmp_path / "a.1.json") == {"earlier": 1}  # it had had no finished dump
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


def all_counts(folder):
    return sum((Counter(read_counts(path)) for path in folder.rglob("*.json")), Counter())


def test_a_block_that_cannot_start_costs_a_stopped_recording_nothing(python, tmp_path):
    python("""
        profiler.set_config(filename="a.json", aggregate_stats=True)
        profiler.set_state("run")
        record("before")
        profiler.set_state("stop")
        with raises(opscope.Error, "No such file"), opscope.profile("missing/b.json"):
            pass
        assert "before" in profiler.dumps()
        profiler.set_state("run")
        record("after")
    """)
    assert file_names(tmp_path) == ["a.json"]
    assert read_counts(tmp_path / "a.json") == {"before": 1, "after": 1}


def test_a_block_after_chdir_leaves_the_programs_recording_where_it_was(python, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    python("""
        profiler.set_config(filename="a.json")
        profiler.set_state("run")
        os.chdir("elsewhere")
        with opscope.profile():
            record("borrowed")
        with opscope.profile("b.json"):
            record("own")
        record("after")
    """)
    assert file_names(tmp_path / "elsewhere") == ["b.json"]
    assert read_counts(tmp_path / "a.1.json") == {"borrowed": 1}
    assert read_counts(tmp_path / "a.json") == {"after": 1}


def test_a_dump_does_not_let_blocks_replace_a_recording_that_never_stopped(python, tmp_path):
    python("""
        profiler.set_config(filename="a.json")
        profiler.set_state("run")
        for _ in range(4):
            record("kept")
            profiler.dump()
            with opscope.profile("/dev/null"):
                pass
    """)
    assert all_counts(tmp_path) == {"kept": 4}


def test_no_discrete_dump_is_ever_replaced(python, tmp_path):
    python("""
        for name in "ab" * 4:
            profiler.set_config(filename=f"{name}.json", continuous_dump=False)
            profiler.set_state("run")
            record("dumped")
            profiler.set_state("stop")
            profiler.dump()
        for _ in range(3):
            with opscope.profile("c.json", continuous_dump=False):
                record("in a block")
    """)
    assert all_counts(tmp_path) == {"dumped": 8, "in a block": 3}


def test_each_block_counts_its_own_folded_names_and_sets_its_journal_quietly(python):
    result = python("""
        for round in "ab":
            with opscope.profile(max_names=1, journal_dir=".") as block:
                assert any(name.endswith("journal") for name in os.listdir())
                for name in ["kept", round + "1", round + "2"]:
                    record(name)
            assert block.stats()["folded_names"] == 2
    """)
    assert result.stderr == ""


def test_coroutines_that_share_a_task_each_end_their_own_start(python, tmp_path):
    python("""
        import asyncio
        task = profiler.Domain("d").new_task("shared")

        async def work(may_end):
            with task:
                await may_end.wait()

        async def main():
            gates = [asyncio.Event(), asyncio.Event()]
            jobs = [asyncio.create_task(work(gate)) for gate in gates]
            await asyncio.sleep(0)
            for gate, job in zip(gates, jobs):
                gate.set()
                await job

        with opscope.profile("a.json"):
            asyncio.run(main())
    """)
    first, second = read_spans(tmp_path / "a.json")
    assert first.start_ns < second.start_ns < first.end_ns < second.end_ns


def test_a_model_that_holds_profiler_objects_can_be_copied(python, tmp_path):
    python("""
        import copy, pickle
        task, span = profiler.Domain("d").new_task("task"), opscope.span("span")
        assert copy.deepcopy([task, span]) == [task, span]
        with opscope.profile("a.json"), pickle.loads(pickle.dumps(task)):
            pass
    """)
    assert read_totals(tmp_path / "a.json").keys() == {("d", "task")}


def test_children_that_exit_inside_a_block_leave_the_parents_files_alone(python, tmp_path):
    python("""
        profiler.set_config(filename="a.json")
        profiler.set_state("run")
        record("before")
        with opscope.profile("b.json"):
            for _ in range(2):
                if os.fork() == 0:
                    sys.exit()
                os.wait()
    """)
    assert file_names(tmp_path) == ["a.1.json", "a.json", "b.json"]
    assert read_counts(tmp_path / "a.1.json") == {"before": 1}


def test_other_groupings_read_the_file_that_the_block_really_wrote(python):
    source = """
        import opscope
        from opscope import profiler

        frame = profiler.Frame(profiler.Domain("train"), "batch")
        with opscope.profile("trace-%p.ops") as p:
            for step in range(4):
                with frame, opscope.span("work"):
                    pass
            try:
                p.table(by="step")
            except opscope.Error as error:
                print(error)
        print([row["step"] for row in p.stats(by="step", skip_steps=1)["spans"]])
        print({row["name"]: row["count"] for row in p.stats(skip_steps=3)["spans"]}["work"])
    """
    refusal, steps, count = python(source).stdout.splitlines()
    assert "after the block" in refusal
    assert (steps, count) == ("[1, 2, 3]", "1")
