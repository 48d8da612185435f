"""Jobs and waits for one executor of concurrent.futures, with nothing patched for the others.

The executor and its futures each become a subclass of what they were. Unlike a proxy, that keeps
their types and all their methods. Unlike methods set on the instance, it makes no reference cycle,
which would keep results and idle threads alive.
"""

import functools
import itertools
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from opscope import _native

if TYPE_CHECKING:  # it imports `logging`, which is slow
    from concurrent.futures import Executor

_Executor = TypeVar("_Executor", bound="Executor")

_CATEGORY = "concurrent.futures"


def traced(executor: _Executor) -> _Executor:
    """Record an executor's calls as jobs, and whatever blocks on them as waits. Returns it."""
    from concurrent.futures import Executor

    if not isinstance(executor, Executor):
        raise TypeError(f"expected a concurrent.futures.Executor, not {executor!r}")
    if not hasattr(executor, "_opscope_pool"):
        vars(executor)["_opscope_pool"] = _Pool(type(executor).__name__)
        base: Any = type(executor)
        executor.__class__ = _traced_executor(base)
    return executor


class _Pool:
    """Names are never freed, so one is reused once its executor and all its futures are gone."""

    _by_name: ClassVar["weakref.WeakValueDictionary[str, _Pool]"] = weakref.WeakValueDictionary()

    def __init__(self, kind: str) -> None:
        names = (f"{kind} {number}" for number in itertools.count())
        name = next(name for name in names if self._by_name.setdefault(name, self) is self)
        self.stream = _native.Stream(name, in_order=False)


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        is_chunk = getattr(function.func, "__module__", None) == "concurrent.futures.process"
        function = function.args[0] if is_chunk and function.args else function.func
    name = getattr(function, "__qualname__", None)
    return (name if isinstance(name, str) else type(function).__name__).rpartition("<locals>.")[2]


def _run(job: _native.Job, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with job.run():
        return function(*args, **kwargs)


def _named_as(base: Any, subclass: Any) -> Any:
    subclass.__name__, subclass.__qualname__ = base.__name__, base.__qualname__
    return subclass


@functools.cache
def _traced_executor(base: Any) -> Any:
    from concurrent.futures import Future

    class Traced(base):  # type: ignore[misc]
        def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            pool = self._opscope_pool
            job = _native.submit(_name_of(function), _CATEGORY, stream=pool.stream)
            future = super().submit(_run, job, function, *args, **kwargs)
            if isinstance(future, Future):
                _follow(future, job, pool)
            return future

        def shutdown(self, wait: bool = True, *args: Any, **kwargs: Any) -> Any:
            if not wait:
                return super().shutdown(wait, *args, **kwargs)
            with _native.wait_span("Executor.shutdown", self._opscope_pool.stream, _CATEGORY, {}):
                return super().shutdown(wait, *args, **kwargs)

    return _named_as(base, Traced)


def _follow(future: Any, job: _native.Job, pool: _Pool) -> None:
    future._opscope_job, future._opscope_pool = job, pool
    future.__class__ = _traced_future(future.__class__)
    if getattr(future, "_waiters", None) == []:
        future._waiters = _Waiters()


@functools.cache
def _traced_future(base: Any) -> Any:
    from concurrent.futures import CancelledError, TimeoutError

    def block(future: Any, call: str, timeout: float | None) -> BaseException | None:
        """Raises only if the future has no outcome, as result() would."""
        with _native.wait_span(call, future._opscope_job, _CATEGORY, {}) as span:
            try:
                error: BaseException | None = base.exception(future, timeout)
            except BaseException as reason:
                _native.drop_arrow(span)
                if isinstance(reason, CancelledError):
                    span.set(cancelled=True)
                elif isinstance(reason, TimeoutError):
                    span.set(timed_out=True)
                raise
        return error

    class Traced(base):  # type: ignore[misc]
        def cancel(self) -> bool:
            was_cancelled = self.cancelled()
            is_cancelled: bool = base.cancel(self)
            if is_cancelled and not was_cancelled:
                _native.cancelled(self._opscope_job)
            return is_cancelled

        def result(self, timeout: float | None = None) -> Any:
            try:
                if not self.done():
                    block(self, "Future.result", timeout)
                return base.result(self, timeout)
            finally:
                del self  # its exception's traceback has this frame

        def exception(self, timeout: float | None = None) -> Any:
            if self.done():
                return base.exception(self, timeout)
            return block(self, "Future.exception", timeout)

    return _named_as(base, Traced)


class _Waiters(list[Any]):
    """wait() and as_completed() put a waiter here while they hold the lock of each of its futures,
    so its event is not yet in use. Should that ever change, they are only left out of the trace."""

    def append(self, waiter: Any) -> None:
        event = getattr(waiter, "event", None)
        if type(event) is threading.Event and hasattr(waiter, "finished_futures"):
            waiter.event = _WaiterEvent(waiter)
        super().append(waiter)


class _WaiterEvent(threading.Event):
    """Whatever the waiter's condition, the future that sets this is the one that held it up."""

    def __init__(self, waiter: Any) -> None:
        super().__init__()
        self._waiter = weakref.ref(waiter)
        self._call = "as_completed" if "AsCompleted" in type(waiter).__name__ else "wait"
        self._cause: _native.Job | None = None

    def set(self) -> None:
        finished = getattr(self._waiter(), "finished_futures", None)
        if finished and not self.is_set():
            last = finished[-1]
            self._cause = None if last.cancelled() else getattr(last, "_opscope_job", None)
        super().set()

    def wait(self, timeout: float | None = None) -> bool:
        if self.is_set():
            return True
        with _native.span(f"futures.{self._call}", _CATEGORY) as span:
            is_set = False
            try:
                is_set = super().wait(timeout)
                if not is_set:
                    span.set(timed_out=True)
            finally:
                _native.waited_for(span, self._cause if is_set else None)
        return is_set
