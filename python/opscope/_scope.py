"""`profiler.scope`: whose memory is being allocated.

The open scopes are a context variable, so each thread and each asyncio task has its own. The
recorder keeps one scope a thread, and `_publish` tells it whenever the answer may have changed.
"""

import contextlib
import contextvars
import dataclasses
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from opscope import _decorator, _native

_Decorated = TypeVar("_Decorated", bound=Callable[..., Any])

_NO_SCOPE = "<unk>:"


@dataclasses.dataclass(eq=False)
class _Entry:
    """One entry into a scope."""

    name: str
    interned: int
    abandoned: bool = False  # it was left in another context, which cannot change this one


_Stack = tuple[_Entry, ...]

_stack = contextvars.ContextVar[_Stack]("opscope.profiler.scope", default=())

# While a scope of ours is published, `hidden` is the one that C code had set, or 0.
_thread = threading.local()


def _innermost() -> _Entry | None:
    return next((entry for entry in reversed(_stack.get()) if not entry.abandoned), None)


def _publish() -> None:
    entry = _innermost()
    hidden = getattr(_thread, "hidden", None)
    if entry:
        before = _native.set_memory_scope(entry.interned)
        _thread.hidden = before if hidden is None else hidden
    elif hidden is not None:
        _thread.hidden = None
        _native.set_memory_scope(hidden)


def _new_entry(name: str, append_mode: bool) -> _Entry:
    _follow_asyncio()
    outer = _innermost()
    if append_mode and outer and outer.name != _NO_SCOPE:
        name = outer.name + name
    return _Entry(name, 0 if name == _NO_SCOPE else _native.intern_scope(name))


def _follow_asyncio() -> None:
    """Make asyncio's loops publish a task's scope for each of its steps, once one is running.

    They switch contexts with no hook before Python 3.14, so the method that does it is wrapped.
    """
    events = sys.modules.get("asyncio.events")
    find_loop = getattr(events, "_get_running_loop", None)
    if events is None or find_loop is None or find_loop() is None:
        return
    run = events.Handle._run
    if hasattr(run, "publishes_scope"):
        return

    @functools.wraps(run)
    def run_in_scope(handle: Any) -> None:
        # A copy, since entering the context itself is an error if it is already entered.
        handle._context.copy().run(_publish)
        try:
            run(handle)
        finally:
            _publish()

    cast(Any, run_in_scope).publishes_scope = True
    events.Handle._run = run_in_scope


class _Confined:
    """A generator or coroutine whose scopes hold only while it runs, whoever resumes it."""

    def __init__(self, resumable: Any, stack: list[_Stack]) -> None:
        self._resumable = resumable
        self._stack = stack  # a cell, shared by the steps of an asynchronous generator

    def _resume(self, method: Callable[..., Any], *args: Any) -> Any:
        token = _stack.set(self._stack[0])
        _publish()
        try:
            return method(*args)
        finally:
            self._stack[0] = _stack.get()
            _stack.reset(token)
            _publish()

    def __iter__(self) -> "_Confined":
        return self

    __await__ = __iter__

    def __next__(self) -> Any:
        return self.send(None)

    def send(self, value: Any) -> Any:
        return self._resume(self._resumable.send, value)

    def throw(self, *exception: Any) -> Any:
        return self._resume(self._resumable.throw, *exception)

    def close(self) -> None:
        self._resume(self._resumable.close)

    def asend(self, value: Any) -> "_Confined":
        return _Confined(self._resumable.asend(value), self._stack)

    def athrow(self, exception: BaseException) -> "_Confined":
        return _Confined(self._resumable.athrow(exception), self._stack)

    def aclose(self) -> "_Confined":
        return _Confined(self._resumable.aclose(), self._stack)


class scope:
    """Label the memory that is allocated inside. It adds no span to the trace.

    `with` yields MXNet's name for it: "b" inside "a" is "a:b:", unless `append_mode` is false. It
    also decorates functions, coroutines and generators. One object may be reused and shared.
    """

    def __init__(self, name: str = _NO_SCOPE, append_mode: bool = True) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a scope's name must be a str, not {name!r}")
        self._name = name if name.endswith(":") else name + ":"
        self._append_mode = append_mode
        self._open: dict[_Entry, int] = {}  # with the id of the frame of its `with` statement

    def __enter__(self) -> str:
        entry = _new_entry(self._name, self._append_mode)
        self._open[entry] = id(sys._getframe(1))
        _stack.set((*(outer for outer in _stack.get() if not outer.abandoned), entry))
        _publish()
        return entry.name

    def __exit__(self, *exception: object) -> None:
        entry = self._entry_to_leave(id(sys._getframe(1)))
        del self._open[entry]
        stack = _stack.get()
        entry.abandoned = entry not in stack
        # Not a reset, since generators may leave their scopes in any order.
        _stack.set(tuple(other for other in stack if other is not entry))
        _publish()

    def _entry_to_leave(self, frame: int) -> _Entry:
        """The latest of that frame or, as with an ExitStack, of this context, or of any."""
        entries = self._open.copy()
        if not entries:
            raise RuntimeError(f"the scope {self._name!r} was left without having been entered")
        stack = _stack.get()
        return max(reversed(entries), key=lambda entry: (entries[entry] == frame, entry in stack))

    def __call__(self, function: _Decorated) -> _Decorated:
        if isinstance(function, staticmethod | classmethod):
            return cast(_Decorated, type(function)(self(function.__func__)))
        if inspect.isclass(function) or not callable(function):
            raise TypeError(f"a scope can decorate a function or a method, not {function!r}")

        def confined(*args: Any, **kwargs: Any) -> _Confined:
            entry = _new_entry(self._name, self._append_mode)
            return _Confined(function(*args, **kwargs), [(entry,)])

        nothing: Any = contextlib.nullcontext()
        if inspect.iscoroutinefunction(function):
            wrapper = _decorator._wrap_coroutine(nothing, confined)
        elif inspect.isasyncgenfunction(function):
            wrapper = _decorator._wrap_async_generator(nothing, confined)
        elif inspect.isgeneratorfunction(function):
            wrapper = _decorator._wrap_generator(nothing, confined)
        else:
            wrapper = _decorator._wrap_function(cast(Any, self), function)
        return cast(_Decorated, functools.wraps(function)(wrapper))
