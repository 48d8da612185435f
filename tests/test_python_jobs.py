"""Jobs and waits from Python: by hand, and through concurrent.futures."""

import json
import sys

import pytest

from support import viewers
from support.python_api import PRELUDE, read_spans, with_prelude
from support.why_answers import ARROWS, blamed


@pytest.fixture
def python(python):
    return with_prelude(python)


def test_jobs_and_waits_say_what_they_are(python, cli, tmp_path):
    python("""
        import pickle
        stream, pool = opscope.Stream("gpu/0"), opscope.Stream("pool", in_order=False)
        with opscope.profile("a.json"):
            load = opscope.submit("load", "io", stream=pool)
            logs = opscope.submit("logs")
            sgemm = opscope.submit("sgemm", stream=stream, after=load)
            last = opscope.submit("last", after=iter([load, sgemm]))
            last.depend_on(logs)

            def work():
                with raises(KeyError), pickle.loads(pickle.dumps(load)).run(rows=3) as span:
                    span.set(more=True)
                    time.sleep(0.2)
                    raise KeyError
                for job in logs, last:
                    with job.run():
                        pass

            with opscope.wait_span("sync", stream, size=1):
                in_thread(work)
                start_ns = time.monotonic_ns()
                sgemm.report(start_ns, start_ns + 1000)
            for name, on in {"one": load, "two": [load, None], "every": "all"}.items():
                with opscope.wait_span(name, on):
                    pass
    """)
    spans = read_spans(tmp_path / "a.json")
    args = {span.name: span.args for span in spans}
    ids = {name: args[name]["job_id"] for name in ("load", "logs", "sgemm", "last")}
    submitted = {span.args["job_name"]: span.args for span in spans if span.name == "submit"}
    assert {name: found["job_id"] for name, found in submitted.items()} == ids
    assert submitted["last"]["job_after"] == f"{ids['load']},{ids['sgemm']}"
    assert args["depend"] == {"job_id": ids["last"], "job_after": str(ids["logs"])}
    assert args["load"].pop("queued_ns") > 0
    assert args["load"] == {"job_id": ids["load"], "job_pool": "pool", "rows": 3, "more": True}
    assert args["sync"] == {"waits_for_stream": "gpu/0", "size": 1}
    assert args["one"] == {"waits_for": str(ids["load"])}
    assert args["two"] == {"waits_for": f"{ids['load']},0"}
    assert args["every"] == {"waits_for_all": True}
    assert blamed(cli, "a.json")["sync"][0] == "load"


def test_a_late_report_reaches_only_a_recording_that_is_still_open(python, tmp_path):
    python("""
        def report(job):
            job.report(time.monotonic_ns() - 1000, time.monotonic_ns())

        with opscope.profile("a.json"):
            paused, closed = opscope.submit("paused"), opscope.submit("closed")
            opscope.profiler.pause()
            report(paused)
            report(opscope.submit("unseen"))
        report(closed)
        with opscope.profile("b.json") as later:
            pass
        assert later.stats()["spans"] == []
        report(closed)
    """)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "b.json"]
    assert [s.name for s in read_spans(tmp_path / "a.json") if s.name != "submit"] == ["paused"]
    assert read_spans(tmp_path / "b.json") == []


def test_bad_arguments_raise_and_nothing_needs_a_recording(python, tmp_path):
    python("""
        import copy
        job = copy.deepcopy(opscope.submit("a\\0\\ud800", b"b", stream=opscope.Stream(b"\\xff")))
        with job.run(), opscope.wait_span("wait", [job] * 1000):
            job.depend_on(job)
            job.report(0, 1)
        for bad in (
            lambda: opscope.Job(),
            lambda: opscope.Stream(1),
            lambda: opscope.submit(None),
            lambda: opscope.submit("a", 1),
            lambda: opscope.submit("a", stream="gpu"),
            lambda: opscope.submit("a", after=[job, 1]),
            lambda: opscope.wait_span("a", 1),
            lambda: opscope.traced(object()),
            lambda: job.depend_on("a"),
            lambda: job.report(0.5, 1.5),
            lambda: job.run(print),
        ):
            with raises(TypeError):
                bad()
        with raises(ValueError, "'all'"):
            opscope.wait_span("a", "gpu")
    """)
    assert list(tmp_path.iterdir()) == []


POOLS = """
import concurrent.futures as futures, multiprocessing

def slow(number=0):
    time.sleep(0.3)
    return number

def ignored():
    time.sleep(0.3)

def quick(job=1, function=2):
    return job + function

def make(workers):
    if sys.argv[1] == "thread":
        return opscope.traced(futures.ThreadPoolExecutor(workers))
    context = multiprocessing.get_context(sys.argv[1])
    return opscope.traced(futures.ProcessPoolExecutor(workers, context))

if __name__ == "__main__":
    with make(1) as other, make(1) as pool:
        for each in other, pool:
            each.submit(quick).exception()
        for _ in range(3):
            other.submit(ignored)
        pool.submit(slow)
        assert pool.submit(quick, job=3, function=4).result() == 7
        assert list(pool.map(slow, [5], chunksize=2)) == [5]
        assert not futures.wait([pool.submit(slow), pool.submit(quick)]).not_done
        assert [each.result() for each in futures.as_completed([pool.submit(slow, 6)])] == [6]
        pool.submit(slow)
"""


@pytest.mark.parametrize("kind", ["thread", "fork", "spawn"])
def test_an_executors_waits_blame_the_slow_job(cli, python_script, tmp_path, kind):
    cli("run", "-o", "a.json", "--", sys.executable, python_script(PRELUDE + POOLS), kind)
    causes = blamed(cli, "a.json")
    for call in ("Future.result", "futures.wait", "futures.as_completed", "Executor.shutdown"):
        assert causes[call][0] == "slow"
        assert call == "Executor.shutdown" or "ignored" not in causes[call]
    errors, arrows = viewers.perfetto_sql(tmp_path / "a.json", viewers.IMPORT_ERRORS, ARROWS)
    assert errors == []
    assert ["submit", "slow", 5] in arrows
    assert ["slow", "futures.as_completed", 1] in arrows


def test_a_cancelled_call_leaves_the_answer_whole(python, cli):
    python("""
        import concurrent.futures as futures
        gate = threading.Event()
        with opscope.profile("a.json"), opscope.traced(futures.ThreadPoolExecutor(1)) as pool:
            pool.submit(gate.wait)
            never = pool.submit(print)
            assert never.cancel() and never.cancel()
            gate.set()
    """)
    answer = json.loads(cli("why", "a.json", "--format", "json").stdout)
    assert ([wait["name"] for wait in answer["waits"]], answer["partial"]) == (
        ["Executor.shutdown"],
        [],
    )


def test_futures_behave_as_before_and_giving_up_is_told(python, cli, tmp_path):
    python("""
        import asyncio, concurrent.futures as futures, gc, weakref
        gc.disable()
        plain = futures.ThreadPoolExecutor(1)
        with opscope.profile("a.json"), opscope.traced(opscope.traced(plain)) as pool:
            assert pool is plain and isinstance(pool, futures.ThreadPoolExecutor)
            gate, started = threading.Event(), threading.Event()

            def held():
                started.set()
                gate.wait()

            first, never = pool.submit(held), pool.submit(print)
            assert isinstance(first, futures.Future) and repr(first).startswith("<Future ")
            started.wait()
            with raises(futures.TimeoutError):
                first.result(0.05)
            assert not futures.wait([first], 0.01).done
            threading.Timer(0.3, never.cancel).start()
            with raises(futures.CancelledError):
                never.exception()
            gate.set()

            failed = pool.submit(int, "x")
            with raises(ValueError, "'x'"):
                failed.result()
            assert isinstance(failed.exception(), ValueError)

            async def in_loop():
                return await asyncio.get_running_loop().run_in_executor(pool, abs, -1)

            assert asyncio.run(in_loop()) == 1
        with raises(RuntimeError, "shutdown"):
            pool.submit(print)

        pool = opscope.traced(futures.ThreadPoolExecutor(1))
        future = pool.submit(time.sleep, 0.05)
        futures.wait([future])
        pool.shutdown()
        references = weakref.ref(pool), weakref.ref(future)
        del pool, future
        assert [reference() for reference in references] == [None, None]
    """)
    spans = read_spans(tmp_path / "a.json")
    ids = {span.args["job_name"]: span.args["job_id"] for span in spans if span.name == "submit"}
    first = {span.name: span.args for span in reversed(spans)}
    assert first["Future.result"] == {"waits_for": str(ids["held"]), "timed_out": True}
    assert first["Future.exception"] == {"waits_for": str(ids["print"]), "cancelled": True}
    assert first["futures.wait"] == {"waits_for": "0", "timed_out": True}
    assert "print" not in first
    assert [span.name for span in spans].count("held") == 1
    waits = json.loads(cli("why", "a.json", "--format", "json").stdout)["waits"]
    kinds = {wait["name"]: {cause["kind"] for cause in wait["causes"]} for wait in waits}
    assert kinds["Future.exception"] == kinds["futures.wait"] == {"unknown"}
    (arrows,) = viewers.perfetto_sql(tmp_path / "a.json", ARROWS)
    assert [arrow for arrow in arrows if {"held", "Future.exception"} & {*arrow}] == [
        ["submit", "held", 1]
    ]
