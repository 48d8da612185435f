"""MXNet's Domain, Task, Frame, Event, Counter and Marker. `opscope.profiler` exports them."""

from __future__ import annotations

import operator
import sys
from types import FrameType
from typing import Any, SupportsFloat, SupportsIndex, TypeVar

from opscope import _native

_Name = str | bytes
_Number = SupportsIndex | SupportsFloat
_AnyNamed = TypeVar("_AnyNamed", bound="_Named")
_AnyDuration = TypeVar("_AnyDuration", bound="_Duration")

# In the order of opscope_mark_scope.
_MARK_SCOPES = ("global", "process", "thread", "task", "marker")

_SUSPENDABLE = 0x20 | 0x80 | 0x200  # CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR


def _handle_of(domain: Domain) -> _native._Handle:
    if not isinstance(domain, Domain):
        raise _native.Error(f"expected a profiler.Domain, not {domain!r}")
    return domain.handle


def _int_or_float(value: Any) -> float:
    if isinstance(value, int | float):
        return value
    if isinstance(value, str | bytes):
        return int(value)  # as MXNet does
    try:
        return operator.index(value)
    except TypeError:
        return float(value)


def _suspendable_caller() -> FrameType | None:
    """The frame of a `with` statement, if others can run on its thread in the middle of it."""
    frame = sys._getframe(2)
    return frame if frame.f_code.co_flags & _SUSPENDABLE else None


class _Named:
    def __init__(self, name: _Name) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name.decode(errors="replace") if isinstance(self.name, bytes) else self.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    # A model that holds one must still be copied, saved and sent to a worker.
    def __deepcopy__(self: _AnyNamed, memo: object) -> _AnyNamed:
        return self

    def __reduce__(self) -> tuple[type[_Named], tuple[object, ...]]:
        domain = getattr(self, "domain", None)
        return type(self), (self.name,) if domain is None else (domain, self.name)


class Domain(_Named):
    """A group of tasks, frames, counters and markers. Its name is their category."""

    def __init__(self, name: _Name) -> None:
        super().__init__(name)
        self.handle = _native.create(_native.DOMAIN, name)

    def new_task(self, name: _Name) -> Task:
        return Task(self, name)

    def new_frame(self, name: _Name) -> Frame:
        return Frame(self, name)

    def new_counter(self, name: _Name, value: _Number | None = None) -> Counter:
        return Counter(self, name, value)

    def new_marker(self, name: _Name) -> Marker:
        return Marker(self, name)


class _Duration(_Named):
    handle: _native._Handle

    def start(self) -> None:
        """Begin a span. It may be called again before `stop`, from any thread."""
        _native.duration_start(self.handle)

    def stop(self) -> None:
        """End this thread's latest start or, if it has none, the oldest of any thread."""
        _native.duration_stop(self.handle)

    def __enter__(self: _AnyDuration) -> _AnyDuration:
        _native.duration_start(self.handle, _suspendable_caller())
        return self

    def __exit__(self, *exception: object) -> None:
        _native.duration_stop(self.handle, _suspendable_caller())


class Task(_Duration):
    """A unit of work. Tasks may recurse, overlap, and stop on another thread."""

    def __init__(self, domain: Domain, name: _Name) -> None:
        super().__init__(name)
        self.handle = _native.create(_native.TASK, name, _handle_of(domain))
        self.domain = domain


class Frame(_Duration):
    """A numbered, repeated unit of work, such as a training step."""

    def __init__(self, domain: Domain, name: _Name) -> None:
        super().__init__(name)
        self.handle = _native.create(_native.FRAME, name, _handle_of(domain))
        self.domain = domain

    @property
    def number(self) -> int:
        """How many frames have stopped, which is the number of the current or next one."""
        return _native.frame_rate(self.handle)[0]

    @property
    def rate(self) -> float:
        """Frames a second, from the first start to the last stop."""
        return _native.frame_rate(self.handle)[1]


class Event(_Duration):
    """A span with no domain, in the category "event"."""

    def __init__(self, name: _Name) -> None:
        super().__init__(name)
        self.handle = _native.create(_native.EVENT, name)


class Counter(_Named):
    """A 64-bit signed integer, or a double once given a float. Each change is one sample."""

    def __init__(self, domain: Domain, name: _Name, value: _Number | None = None) -> None:
        super().__init__(name)
        self.handle = _native.create(_native.COUNTER, name, _handle_of(domain))
        self.domain = domain
        if value is not None:
            self.set_value(value)

    def set_value(self, value: _Number) -> None:
        _native.counter_set(self.handle, _int_or_float(value))

    def increment(self, delta: _Number = 1) -> None:
        _native.counter_add(self.handle, _int_or_float(delta))

    def decrement(self, delta: _Number = 1) -> None:
        _native.counter_add(self.handle, -_int_or_float(delta))

    def __iadd__(self, delta: _Number) -> Counter:
        self.increment(delta)
        return self

    def __isub__(self, delta: _Number) -> Counter:
        self.decrement(delta)
        return self


class Marker(_Named):
    """A moment with no duration."""

    def __init__(self, domain: Domain, name: _Name) -> None:
        super().__init__(name)
        _handle_of(domain)
        self.domain = domain

    def mark(self, scope: str = "process") -> None:
        """`scope` is "global", "process", "thread", "task" or "marker"."""
        if scope not in _MARK_SCOPES:
            raise _native.Error(f"unknown marker scope {scope!r}; use {', '.join(_MARK_SCOPES)}")
        _native.mark(_handle_of(self.domain), self.name, _MARK_SCOPES.index(scope))
