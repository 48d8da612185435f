"""profiler.scope(), seen through the blocks that it labels."""

import textwrap

import pytest

from support import chrome
from support.python_api import with_prelude

# An allocator whose blocks are labelled with the scope that they should get.
ALLOCATOR = """
import asyncio, ctypes, itertools

library = ctypes.CDLL("libopscope.so")
memory = library.opscope_intern_memory(b"cpu/0")
addresses = itertools.count(64, 64)

def expect(scope):
    label = library.opscope_intern(b"", f"{scope} line {sys._getframe(1).f_lineno}".encode())
    size = ctypes.c_size_t(8)
    library.opscope_allocated(memory, ctypes.c_void_p(next(addresses)), size, size, False, label)

NONE = "<unk>:"
profiler.set_state("run")
"""


@pytest.fixture
def check(python, tmp_path):
    """check(script, blocks): it allocates that many, and each is in the scope that it expects."""

    def run_script(source, blocks):
        with_prelude(python)(ALLOCATOR + textwrap.dedent(source))
        events = [e for e in chrome.load_events(tmp_path / "profile.json") if e["ph"] != "M"]
        assert [e["ph"] for e in events] == ["C"] * blocks
        found = [(e["block"]["label"], e["block"].get("scope", "<unk>:")) for e in events]
        assert [(label, got) for label, got in found if label.split()[0] != got] == []

    return run_script


def test_names_nest_as_in_mxnet_and_survive_exceptions(check):
    script = """
        expect(NONE)
        with profiler.scope("a") as name:
            expect("a:"), expect(name)
            with profiler.scope("b:"):
                expect("a:b:")
                with profiler.scope("c", append_mode=False), profiler.scope("d"):
                    expect("c:d:")
                with profiler.scope(append_mode=False):
                    expect(NONE)
                    with profiler.scope("é"):
                        expect("é:")
            with raises(ZeroDivisionError), profiler.scope("failing"):
                1 / 0
            expect("a:")
        expect(NONE)
        with raises(TypeError, "str"):
            profiler.scope(expect)
        with raises(RuntimeError, "without having been entered"):
            profiler.scope("a").__exit__(None, None, None)
    """
    check(script, 9)


def test_a_scope_from_before_the_recording_holds(check):
    script = """
        profiler.set_state("stop")
        with profiler.scope("early"):
            profiler.set_state("run")
            expect("early:")
    """
    check(script, 1)


def test_threads_share_one_object_and_no_scope(check):
    script = """
        shared, barrier = profiler.scope("shared"), threading.Barrier(4)

        def work(name):
            expect(NONE)
            for _ in range(50):
                with profiler.scope(name), shared:
                    barrier.wait()
                    expect(f"{name}:shared:")
            expect(NONE)

        with profiler.scope("main"):
            threads = [threading.Thread(target=work, args=[name]) for name in "abcd"]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
            expect("main:")
    """
    check(script, 4 * 52 + 1)


def test_decorated_functions_and_exit_stacks(check):
    script = """
        @profiler.scope("f")
        def recurse(depth):
            "Its docstring."
            expect("f:" * depth)
            return depth if depth == 3 else recurse(depth + 1)

        class Model:
            @profiler.scope("static")
            @staticmethod
            def build():
                expect("static:")

        assert recurse(1) == 3 and recurse.__doc__ == "Its docstring."
        Model().build()
        again = profiler.scope("again")
        with contextlib.ExitStack() as stack:
            stack.enter_context(again)
            with again:
                expect("again:again:")
            expect("again:")
        expect(NONE)
        with raises(TypeError, "decorate"):
            again(Model)
    """
    check(script, 7)


def test_generators_leave_in_any_order_and_on_any_thread(check):
    script = """
        def holding(scope):
            with scope:
                yield

        shared = profiler.scope("s")
        first, second = holding(shared), holding(shared)
        next(first), next(second)
        first.close()
        expect("s:s:")
        second.close()
        expect(NONE)

        moved = holding(profiler.scope("moved"))
        next(moved)
        def finish():
            with profiler.scope("other"):
                moved.close()
                expect("other:")
        in_thread(finish)
        with profiler.scope("later"):
            expect("later:")
        expect(NONE)
    """
    check(script, 5)


def test_a_decorated_generator_keeps_its_scopes_to_itself(check):
    script = """
        @profiler.scope("g")
        def produce():
            with profiler.scope("inner"):
                assert (yield 1) == "sent"
                expect("g:inner:")
                with raises(KeyError):
                    yield 2
            try:
                yield 3
            finally:
                expect("g:")

        items = produce()
        assert next(items) == 1
        expect(NONE)
        in_thread(lambda: (items.send("sent"), expect(NONE)))
        with profiler.scope("consumer"):
            assert items.throw(KeyError()) == 3
            items.close()
            expect("consumer:")
    """
    check(script, 5)


def test_asyncio_tasks_each_have_their_own(check):
    script = """
        async def work(name, expected):
            with profiler.scope(name) if name else contextlib.nullcontext():
                for _ in range(3):
                    await asyncio.sleep(0)
                    expect(expected)

        async def cancelled():
            with profiler.scope("cancelled"):
                await asyncio.Event().wait()

        async def main():
            waiting = asyncio.create_task(cancelled())
            await asyncio.gather(work("a", "a:"), work(None, NONE), work("b", "b:"))
            waiting.cancel()
            with profiler.scope("parent"):
                children = asyncio.gather(work(None, "parent:"), work("c", "parent:c:"))
            expect(NONE)
            await children

        asyncio.run(main())
        expect(NONE)
        with profiler.scope("outer"):
            asyncio.run(work("d", "outer:d:"))
            expect("outer:")
    """
    check(script, 21)


def test_decorated_coroutines_need_no_help_from_their_loop(check):
    script = """
        class Turn:
            def __await__(self):
                yield

        @profiler.scope("items")
        async def items():
            for number in range(2):
                await Turn()
                expect("task:items:")
                yield number

        @profiler.scope("task")
        async def task():
            async for number in items():
                expect("task:")
            return number

        assert asyncio.iscoroutinefunction(task)
        running = task()
        with raises(StopIteration, "1"):
            while True:
                running.send(None)
                expect(NONE)
    """
    check(script, 6)


def test_a_scope_that_c_code_set_comes_back(check):
    script = """
        async def main():
            with profiler.scope("task"):
                await asyncio.sleep(0)
                expect("task:")

        library.opscope_set_memory_scope(library.opscope_intern(b"", b"host:"))
        with profiler.scope("script"):
            expect("script:")
        expect("host:")
        asyncio.run(main())
        expect("host:")
    """
    check(script, 4)
