"""opscope.span, and the names of spans and threads."""

import pytest

from support import chrome
from support.python_api import (
    read_counts,
    read_process_names,
    read_samples,
    read_spans,
    with_prelude,
)


@pytest.fixture
def python(python):
    return with_prelude(python)


MILLISECOND = 1_000_000


@pytest.fixture
def spans_of(python, tmp_path):
    """Runs a script under autostart, and returns its spans in order of their starts."""

    def run_recorded(source):
        __tracebackhide__ = True
        python(source, env={"OPSCOPE_AUTOSTART": 1})
        return read_spans(tmp_path / "profile.json")

    return run_recorded


def test_name_and_category_by_position_or_keyword(spans_of):
    spans = spans_of("""
        with opscope.span("a"), opscope.span("b", "io"), opscope.span(category="io", name="c"):
            pass
    """)
    assert [(s.category, s.name, s.args) for s in spans] == [
        ("user", "a", {}),
        ("io", "b", {}),
        ("io", "c", {}),
    ]


def test_arguments_keep_their_types(spans_of):
    (span,) = spans_of(r"""
        class Index:
            def __index__(self):
                return 7

        class Array:
            def __float__(self):
                raise ValueError("not a scalar")

            def __str__(self):
                return "array"

        from fractions import Fraction
        with opscope.span("a", i=-2**63, f=0.5, yes=True, s="é\0", b=b"raw", late=0) as span:
            span.set(late=1, huge=2**64, none=None, index=Index(), array=Array())
            span.set(quarter=Fraction(1, 4))
    """)
    assert span.args == {
        **{"i": -(2**63), "f": 0.5, "yes": True, "s": "é\ufffd", "b": "raw", "late": 1},
        **{"huge": str(2**64), "none": "None", "index": 7, "array": "array", "quarter": 0.25},
    }
    assert span.args["yes"] is True


def test_misuse_is_explained(spans_of):
    spans = spans_of("""
        for bad in (lambda: opscope.span(), lambda: opscope.span(print), lambda: opscope.span(n=1)):
            with raises(TypeError, "needs a name"):
                bad()
        with raises(TypeError, "str or bytes"):
            opscope.span(1)
        with raises(TypeError, "multiple"):
            opscope.span("a", name="b")
        with raises(TypeError, "function"):
            opscope.span("a")(int)
        span = opscope.span("a")
        for bad in (lambda: span.set(a=1), lambda: span.__exit__(None, None, None)):
            with raises(opscope.Error, "not open"):
                bad()
        with raises(ZeroDivisionError), span:
            1 / 0
    """)
    assert [span.name for span in spans] == ["a"]


def test_any_name_works(spans_of):
    spans = spans_of(r"""
        for name in ("", "a\0b", "lone\udc80", b"bytes\0", b"broken\xff", "x" * 1_000_000):
            record(name)
            with profiler.Event(name):
                # An empty thread name would leave its track without a label, so it is refused.
                with contextlib.nullcontext() if name else raises(opscope.Error, "empty"):
                    opscope.set_thread_name(name)
    """)
    names = [span.name for span in spans[::2]]
    assert names == [span.name for span in spans[1::2]]
    assert names[:5] == ["", "a\ufffdb", "lone\ufffd", "bytes\ufffd", "broken\ufffd"]
    assert names[5].startswith("x" * 1000)


def test_one_object_is_reused_and_reentered(spans_of):
    spans = spans_of("""
        span = opscope.span("a", fixed=1)

        def descend(depth):
            with span:
                if depth < 20:
                    descend(depth + 1)
                span.set(depth=depth)

        descend(1)
        with span, contextlib.ExitStack() as stack:
            stack.enter_context(span).set(depth=22)
            stack.close()
            span.set(depth=21)
    """)
    assert [span.args for span in spans] == [{"fixed": 1, "depth": n} for n in range(1, 23)]
    ends = [span.end_ns for span in spans[:20]]
    assert ends == sorted(ends, reverse=True) and spans[21].end_ns < spans[20].end_ns


def test_a_span_that_is_held_or_open_is_never_handed_out_again(spans_of):
    spans = spans_of("""
        record("a", 3)
        held = opscope.span("a")
        assert opscope.span("a") is not held
        record("a", 3)
        opscope.span("a").__enter__()
        with raises(opscope.Error, "not open"):
            opscope.span("a").set(x=1)
        record("b", 3)
        with opscope.span("b", "other"), opscope.span("c"), opscope.span("c") as inner:
            for number in range(2000):  # pushes out every span that was kept
                record(str(number), 2)
            inner.set(inner=True)
    """)
    assert [(s.category, s.name, s.args) for s in spans[9:12]] == [
        ("other", "b", {}),
        ("user", "c", {}),
        ("user", "c", {"inner": True}),
    ]
    assert [span.name for span in spans[12:]] == [str(number // 2) for number in range(4000)]


def test_one_object_is_shared_by_threads(spans_of):
    spans = spans_of("""
        span, barrier = opscope.span("a"), threading.Barrier(4)

        def work():
            for _ in range(200):
                with span:
                    barrier.wait()
                    span.set(tid=threading.get_native_id())

        threads = [threading.Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    """)
    assert len(spans) == 800
    assert all(span.args == {"tid": span.tid} for span in spans)


def test_decorated_functions_and_methods_look_the_same(spans_of):
    spans = spans_of('''
        import inspect, pickle

        @opscope.span("factorial")
        def factorial(n: int) -> int:
            """Its text."""
            return n * factorial(n - 1) if n else 1

        class Model:
            @opscope.span("method")
            def method(self, *, x):
                return self, x

            @opscope.span("static")
            @staticmethod
            def static(x):
                return x

            @opscope.span("class")
            @classmethod
            def of_class(cls):
                return cls

        assert factorial(4) == 24 and pickle.loads(pickle.dumps(factorial)) is factorial
        assert factorial.__doc__ == "Its text."
        assert str(inspect.signature(factorial)) == "(n: int) -> int"
        model = Model()
        assert model.method(x=1) == (model, 1) and model.static(2) == 2
        assert model.of_class() is Model
    ''')
    assert [span.name for span in spans] == ["factorial"] * 5 + ["method", "static", "class"]


def test_interleaved_coroutines_each_end_their_own_span(spans_of):
    spans = spans_of("""
        import asyncio, inspect

        @opscope.span("wait")
        async def wait(event):
            await event.wait()
            return "done"

        async def main():
            events = [asyncio.Event() for _ in range(4)]
            tasks = [asyncio.create_task(wait(event)) for event in events]
            await asyncio.sleep(0)
            for index in (1, 0, 3, 2):
                events[index].set()
                assert await tasks[index] == "done"

        assert inspect.iscoroutinefunction(wait)
        asyncio.run(main())
    """)
    assert sorted(range(len(spans)), key=lambda index: spans[index].end_ns) == [1, 0, 3, 2]


def test_a_decorated_generator_is_timed_until_it_ends(spans_of):
    spans = spans_of("""
        import asyncio

        @opscope.span("plain")
        def plain():
            return (yield 1)

        @opscope.span("async")
        async def echo(log):
            try:
                yield (yield 1)
            except KeyError:
                yield "caught"
            finally:
                log.append("closed")

        async def main():
            log = []
            generator = echo(log)
            assert await anext(generator) == 1 and await generator.asend(2) == 2
            assert await generator.athrow(KeyError()) == "caught"
            await asyncio.sleep(0.01)
            await generator.aclose()
            assert [item async for item in echo(log)] == [1, None] and log == ["closed"] * 2

        generator = plain()
        assert next(generator) == 1
        time.sleep(0.01)
        with raises(StopIteration, "sent"):
            generator.send("sent")
        asyncio.run(main())
    """)
    assert [span.name for span in spans] == ["plain", "async", "async"]
    assert all(span.duration_ns > 9 * MILLISECOND for span in spans[:2])


def test_a_span_is_kept_whole_if_it_began_while_recording(python, tmp_path):
    python("""
        with opscope.span("began before"):
            profiler.set_state("run")
        with opscope.span("began while running"):
            profiler.pause()
        with opscope.span("began while paused"):
            profiler.resume()
    """)
    assert read_counts(tmp_path / "profile.json") == {"began while running": 1}


def test_operator_and_api_spans(spans_of, tmp_path):
    spans = spans_of("""
        with opscope.api_span("outer"), opscope.api_span("inner", size=3):
            with opscope.operator_span("dot", "gpu/1", rows=2):
                pass
    """)
    assert [(span.category, span.name, span.args) for span in spans] == [
        ("MXNET_C_API", "outer", {}),
        ("MXNET_C_API", "inner", {"size": 3}),
        ("operator", "dot", {"device": "gpu/1", "rows": 2}),
    ]
    assert read_samples(tmp_path / "profile.json") == {
        "MXNet C API Calls": [1, 2],
        "MXNet C API Concurrency": [1, 2, 1, 0],
    }


def test_threads_and_the_process_have_their_names(spans_of, tmp_path):
    spans = spans_of("""
        def named_by_hand():
            opscope.set_thread_name("chosen")
            record("c")

        def task():
            with profiler.Event("b"):
                pass

        opscope.set_process_name("trainer")
        in_thread(lambda: record("a"), "a name longer than the kernel's")
        in_thread(task, "loader")
        in_thread(named_by_hand, "ignored")
        record("d")
    """)
    names = chrome.thread_names(chrome.load_events(tmp_path / "profile.json"))
    expected = ["a name longer than the kernel's", "loader", "chosen", "MainThread"]
    assert [names[span.pid, span.tid] for span in spans] == expected
    assert read_process_names(tmp_path / "profile.json")[spans[0].pid] == "trainer"


def test_spans_leak_no_memory(python):
    python(r"""
        import tracemalloc

        def use():
            record("".join(["same text, ", "new object"]), 2)
            span = opscope.span("a\0", category="c", text="x" * 100, other=[1])
            with span, span, opscope.operator_span("o", "cpu/0", a=1):
                span.set(text=b"y" * 100)
            with raises(TypeError):
                opscope.span("a", 1, text="z")

        with opscope.profile("/dev/null"):
            tracemalloc.start()
            sizes = []
            for _ in range(2):
                for _ in range(5000):
                    use()
                sizes.append(tracemalloc.get_traced_memory()[0])
            assert sizes[1] - sizes[0] < 20_000, sizes
    """)
