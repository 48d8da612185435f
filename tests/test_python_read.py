"""opscope.read(), with the real PyArrow, pandas, Polars and DuckDB."""

import gzip
import json
import os
import random
import re
import signal
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from support import processes
from support.paths import DOCS, PROGRAMS

duckdb, pandas, polars, pyarrow = (
    pytest.importorskip(name, reason="scripts/setup dataframes")
    for name in ("duckdb", "pandas", "polars", "pyarrow")
)

import opscope  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

EPOCH_NS = 1_700_000_000_123_456_789
JOB = """
import os, sys, threading
import opscope
from opscope import profiler

def load():
    with opscope.span("load", "io"):
        opscope.set_thread_name("named late")

with opscope.profile(sys.argv[1], profile_all=True, profile_layers=True):
    opscope.set_process_name("trainer")
    domain = profiler.Domain("loop")
    step, loss = domain.new_frame("step"), domain.new_counter("loss")
    for number in range(3):
        with step:
            with opscope.span("fc", "layer"):
                with opscope.operator_span("mm", "cpu/0", shapes="[2,3]", dtypes="float"):
                    pass
            with opscope.span("fc", "layer,backward"):
                with opscope.span("naïve", n=2**62, x=0.5, bad=float("inf"), ok=True, s='"\\n'):
                    pass
            loss.set_value(number + 0.5)
    thread = threading.Thread(target=load)
    thread.start()
    thread.join()
    opscope.span("never ends").__enter__()
    with opscope.span("within"):
        pass
"""


@pytest.fixture(scope="module", params=["job.ops", "job.json"])
def job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    processes.run([sys.executable, "-c", JOB, request.param], cwd=folder)
    (path,) = folder.iterdir()
    return path


def span(name, ts, dur, **rest):
    return {"ph": "X", "name": name, "cat": "c", "ts": ts, "dur": dur, "pid": 1, "tid": 1} | rest


def write(path, events):
    path.write_text(json.dumps({"traceEvents": events}))
    return path


def rows_of(columns):
    table = pyarrow.table(columns)
    table.validate(full=True)
    assert table.num_rows == len(columns)
    return table.to_pylist()


def pick(row, keys):
    return tuple(row[key] for key in keys.split())


def totals_in(statistics):
    keys = "category name count total_ns self_ns"
    return sorted(pick(row, keys) for row in statistics["spans"])


def totals_by_duckdb(spans):
    sums = "count(*), sum(duration_ns), sum(self_ns)"
    return sorted(duckdb.sql(f"select category, name, {sums} from spans group by all").fetchall())


def check_tree(rows):
    children_ns = Counter()
    for number, row in enumerate(rows):
        assert row["id"] == number
        if row["parent_id"] is None:
            assert row["depth"] == 0
            continue
        parent = rows[row["parent_id"]]
        assert parent["id"] < number and row["depth"] == parent["depth"] + 1
        assert pick(parent, "pid tid") == pick(row, "pid tid")
        assert (
            0 <= row["start_ns"] - parent["start_ns"] <= parent["duration_ns"] - row["duration_ns"]
        )
        children_ns[parent["id"]] += row["duration_ns"]
    assert [r["self_ns"] for r in rows] == [r["duration_ns"] - children_ns[r["id"]] for r in rows]


def test_statistics_are_the_commands(job, cli):
    trace, bare = opscope.read(job), opscope.read(job, columns=False)
    assert trace.stats() == bare.stats() == json.loads(cli("stats", job, "-f", "json").stdout)
    assert [row["name"] for row in trace.stats()["unfinished"]] == ["never ends"]
    assert trace.table("count", ascending=True, format="csv") == (
        cli("stats", job, "--sort=count", "--ascending", "--format=csv").stdout
    )
    by_layer = cli("stats", job, "--by=layer", "--skip-steps=1", "--format=json").stdout
    assert trace.stats(by="layer", skip_steps=1) == json.loads(by_layer)
    with pytest.raises(opscope.Error, match=r"^cannot group by 'colour'[^\n]*$"):
        trace.table(by="colour")
    with pytest.raises(opscope.Error, match="columns=False"):
        len(bare.spans)


def test_columns_of_a_recording(job):
    trace = opscope.read(job)
    rows = rows_of(trace.spans)
    check_tree(rows)
    last = {row["name"]: row for row in rows}
    assert "never ends" not in last and last["within"]["parent_id"] is None
    assert pick(last["mm"], "category device step") == ("operator", "cpu/0", 2)
    assert pick(last["mm"], "layer layer_pass") == ("fc", "forward")
    assert pick(last["mm"], "shapes dtypes args") == ("[2,3]", "float", None)
    assert rows[last["mm"]["parent_id"]]["name"] == "fc"
    assert pick(last["naïve"], "device layer layer_pass shapes") == (None, "fc", "backward", None)
    arguments = {"n": 2**62, "x": 0.5, "bad": "inf", "ok": True, "s": '"\n'}
    assert json.loads(last["naïve"]["args"]) == arguments
    assert [row["step"] for row in rows if row["name"] == "mm"] == [0, 1, 2]
    assert pick(last["load"], "thread process layer step") == ("named late", "trainer", None, None)
    assert pick(last["mm"], "host tid thread") == (
        os.uname().nodename,
        last["mm"]["pid"],
        "MainThread",
    )
    samples = [pick(row, "value step") for row in rows_of(trace.counters) if row["name"] == "loss"]
    assert samples == [(0.5, 0), (1.5, 1), (2.5, 2)]


def test_every_library_gets_the_same_totals_twice(job):
    trace = opscope.read(job)
    expected, spans = totals_in(trace.stats()), trace.spans
    del trace
    for _ in range(2):
        assert totals_by_duckdb(spans) == expected
        sums = polars.len(), polars.sum("duration_ns"), polars.sum("self_ns")
        assert (
            sorted(polars.DataFrame(spans).group_by("category", "name").agg(sums).rows())
            == expected
        )
        groups = pandas.DataFrame.from_arrow(spans).groupby(["category", "name"], observed=True)
        found = [(*key, len(g), g.duration_ns.sum(), g.self_ns.sum()) for key, g in groups]
        assert sorted(found) == expected
    assert pyarrow.schema(spans) == pyarrow.table(spans).schema
    pairs = duckdb.sql(
        "select distinct a.name from spans a join spans b on b.parent_id = a.id where b.name = 'mm'"
    )
    assert pairs.fetchall() == [("fc",)]


def test_overlapping_spans_of_several_files_form_the_tree_that_self_times_imply(tmp_path):
    rng = random.Random(5)
    for pid in (1, 2, 3):
        events = [
            span(
                rng.choice("abcdef"),
                rng.randrange(9000),
                int(2 ** rng.uniform(-1, 12)),
                pid=pid,
                tid=rng.randrange(3),
            )
            for _ in range(1000)
        ]
        events += [{"ph": "B", "name": "open", "ts": ts, "pid": pid, "tid": 1} for ts in (0, 4000)]
        write(tmp_path / f"{pid}.json", events)
    trace = opscope.read(tmp_path)
    rows = rows_of(trace.spans)
    assert len(rows) == 3000 and max(row["depth"] for row in rows) > 2
    check_tree(rows)
    assert totals_by_duckdb(trace.spans) == totals_in(trace.stats())
    listed = opscope.read(bytes(tmp_path / "1.json"), sorted(tmp_path.glob("[23].json")))
    assert rows_of(listed.spans) == rows


def test_spans_that_end_in_any_order(python, tmp_path):
    python("""
        import random, opscope
        rng, open_spans = random.Random(7), []
        with opscope.profile("out.ops"):
            for _ in range(6000):
                if not open_spans or rng.random() < 0.52:
                    open_spans.append(opscope.span(rng.choice("abc")).__enter__())
                else:
                    at = -1 if rng.random() < 0.8 else rng.randrange(len(open_spans))
                    open_spans.pop(at).__exit__(None, None, None)
        """)
    trace = opscope.read(tmp_path / "out.ops")
    assert trace.stats()["unfinished"]
    check_tree(rows_of(trace.spans))
    assert totals_by_duckdb(trace.spans) == totals_in(trace.stats())


def test_a_foreign_file_keeps_its_nanoseconds_and_shapes(tmp_path):
    arguments = {"Input Dims": [[8, 4]], "Input type": ["float"], "External id": 7}
    event = json.dumps(span("aten::relu", "TS", 0.003, cat="cpu_op", args=arguments))
    path = tmp_path / "kineto.json.gz"
    text = '{"schemaVersion":1,"distributedInfo":{"rank":3},"traceEvents":[' + event + "]}"
    path.write_bytes(gzip.compress(text.replace('"TS"', "1700000000123456.789").encode()))
    spans = opscope.read(path).spans
    (row,) = rows_of(spans)
    assert pick(row, "start_ns duration_ns rank dtypes") == (EPOCH_NS, 3, 3, "[Float]")
    assert row["shapes"] == "[[8, 4]]" and json.loads(row["args"]) == {"External id": 7}
    assert pandas.DataFrame.from_arrow(spans).start_ns[0] == EPOCH_NS


def test_many_rows_come_in_batches(python, tmp_path):
    python("""
        import opscope
        with opscope.profile("out.ops"), opscope.span("all"):
            for i in range(140_000):
                with opscope.span("a", i=i) if i % 1000 == 1 else opscope.span("b"):
                    pass
        """)
    trace = opscope.read(tmp_path / "out.ops")
    spans = trace.spans
    table = pyarrow.table(spans)
    table.validate(full=True)
    assert table["name"].num_chunks == 2
    assert totals_by_duckdb(spans) == totals_in(trace.stats())
    found = polars.DataFrame(spans).drop_nulls("args").select("name", "parent_id", "args").rows()
    assert found == [("a", 0, f'{{"i":{i}}}') for i in range(1, 140_000, 1000)]


def test_long_arguments_end_a_batch_early(tmp_path):
    path = tmp_path / "long.json"
    write(path, [span("a", i, 1, args={"s": "x" * 200_000}) for i in range(340)])
    column = pyarrow.table(opscope.read(path).spans)["args"]
    path.unlink()
    assert column.num_chunks == 2 and len(column) == 340
    assert len(json.loads(column[339].as_py())["s"]) == 200_000


def test_only_the_statistics_alone_count_what_keep_last_deleted(python, tmp_path):
    python("""
        import opscope
        with opscope.profile("out.ops", keep_last="1kB"):
            for _ in range(20):
                for _ in range(5000):
                    with opscope.span("a"):
                        pass
                opscope.profiler.dump(finished=False)
        """)
    whole = opscope.read(tmp_path / "out.ops", columns=False).stats()
    assert [row["count"] for row in whole["spans"] if row["name"] == "a"] == [100_000]
    with pytest.warns(UserWarning, match="keep_last has deleted"):
        kept = opscope.read(tmp_path / "out.ops")
    assert len(kept.spans) < 100_000
    assert totals_by_duckdb(kept.spans) == totals_in(kept.stats())


def test_a_table_without_rows_still_has_its_columns(tmp_path):
    counters = opscope.read(write(tmp_path / "a.json", [span("a", 1, 1)])).counters
    names = pyarrow.table(counters).column_names
    assert "value" in names and len(counters) == 0
    assert (
        list(pandas.DataFrame.from_arrow(counters)) == polars.DataFrame(counters).columns == names
    )
    assert duckdb.sql("select count(value) from counters").fetchall() == [(0,)]


def test_faults_are_raised_or_warned_of(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot read '.*absent\.ops'"):
        opscope.read(tmp_path / "absent.ops")
    (tmp_path / "page.json").write_text("<html>")
    with pytest.raises(opscope.Error, match=r"^cannot read '.*page\.json': at byte 0: it is HTML"):
        opscope.read(tmp_path / "page.json")
    with pytest.raises(opscope.Error, match="needs a trace"):
        opscope.read(tmp_path.glob("*.none"))
    cut = write(tmp_path / "cut.json", [span("a", 1, 1), span("b", 2, 1)])
    cut.write_text(cut.read_text()[:-20])
    with pytest.warns(UserWarning, match=r"cut\.json") as caught:
        trace = opscope.read(cut)
    assert [warning.filename for warning in caught] == [__file__]
    assert len(trace.spans) == 1 and not trace.stats()["complete"]


def test_a_trace_is_as_it_was_when_it_was_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trace = opscope.read(write(Path("-odd.json"), [span("old", 1, 1)]))
    monkeypatch.chdir("/")
    assert trace.stats(by="thread")["spans"][0]["name"] == "old"
    write(tmp_path / "-odd.json", [span("newer", 1, 1)])
    assert rows_of(trace.spans)[0]["name"] == trace.stats("self")["spans"][0]["name"] == "old"
    with pytest.warns(UserWarning, match="has changed"):
        trace.table(by="thread")


def test_a_pipe_is_read_once_while_other_threads_run():
    reading, writing = os.pipe()

    def feed():
        with open(writing, "w") as pipe:
            json.dump([span("a", i, 1) for i in range(3000)], pipe)  # more than a pipe holds

    threading.Thread(target=feed).start()
    with open(reading):
        trace = opscope.read(f"/dev/fd/{reading}")
    assert len(trace.spans) == 3000
    with pytest.raises(opscope.Error, match="pipe"):
        trace.table(by="thread")


def test_ctrl_c_ends_the_reading(spawn, tmp_path):
    os.mkfifo(tmp_path / "slow.json")
    process = spawn(
        [sys.executable, "-c", "import opscope; opscope.read('slow.json')"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open(tmp_path / "slow.json", "wb", buffering=0) as pipe:
        pipe.write(b"[" + b" " * 200_000)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        with pytest.raises(BrokenPipeError):  # no reader is left behind
            while True:
                pipe.write(b" " * 4096)


def test_reading_leaves_the_process_as_it_was(job, python, tmp_path):
    python(
        """
        import os, sys, opscope
        descriptors = os.listdir("/proc/self/fd")
        trace = opscope.read(sys.argv[1])
        trace.table(), trace.stats(by="layer"), trace.spans.__arrow_c_stream__()
        assert os.listdir("/proc/self/fd") == descriptors
        assert len(os.listdir("/proc/self/task")) == 1
        assert not {"numpy", "pyarrow"} & set(sys.modules)
        """,
        job,
        env={"OPSCOPE_JOURNAL_DIR": tmp_path, "TMPDIR": tmp_path},
    )
    assert list(tmp_path.iterdir()) == []


def test_a_consumer_may_move_and_release_in_any_order(run, tmp_path):
    path = write(tmp_path / "a.json", [span("a", 1, 1), span("b", 2, 1)])
    assert run([sys.executable, PROGRAMS / "arrow_consumer.py", path]).stdout == "a b\n"


def test_the_manuals_example(python):
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / "python.md").read_text(), re.M | re.S)
    (example,) = (block for block in blocks if "opscope.read(" in block)
    printed = python(blocks[0] + example, env={"POLARS_FMT_STR_LEN": 40}).stdout
    assert re.search(r"^step +\d+$", printed, re.M)
    assert '{"number":' in printed
    assert re.search(r"step +│ +100 │", printed)
