"""`opscope.span` as a decorator. A wrapper is the same kind of function as what it wraps, and its
span covers the work, not just the making of a coroutine or generator."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from opscope._native import span

_Function = Callable[..., Any]


def decorate(timed: span, function: Any) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(timed, function.__func__))
    if inspect.isclass(function) or not callable(function):
        raise TypeError(f"a span can decorate a function or a method, not {function!r}")
    if inspect.iscoroutinefunction(function):
        wrap = _wrap_coroutine
    elif inspect.isasyncgenfunction(function):
        wrap = _wrap_async_generator
    elif inspect.isgeneratorfunction(function):
        wrap = _wrap_generator
    else:
        wrap = _wrap_function
    wrapper = wrap(timed, function)
    # torch.compile keeps a few graphs for each code object, and fails when there are more.
    wrapper.__code__ = wrapper.__code__.replace()
    return functools.wraps(function)(wrapper)


def _wrap_function(timed: span, function: _Function) -> _Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with timed:
            return function(*args, **kwargs)

    return wrapper


def _wrap_coroutine(timed: span, function: _Function) -> _Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with timed:
            return await function(*args, **kwargs)

    return wrapper


def _wrap_generator(timed: span, function: _Function) -> _Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with timed:
            return (yield from function(*args, **kwargs))

    return wrapper


def _wrap_async_generator(timed: span, function: _Function) -> _Function:
    # There is no `yield from` for these, so values and exceptions are passed on one by one.
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with timed:
            generator = function(*args, **kwargs)
            step = generator.asend(None)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = generator.asend((yield item))
                except GeneratorExit:
                    await generator.aclose()
                    raise
                except BaseException as error:
                    step = generator.athrow(error)

    return wrapper
