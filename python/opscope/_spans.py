"""Spans for a runtime that is written in Python."""

from collections.abc import Iterable
from typing import Literal

from opscope import _native


def operator_span(
    name: str | bytes, device: str | bytes | None = None, *, symbolic: bool = False, **args: object
) -> _native.span:
    """Return a span in the category "operator".

    `device` is like "cpu/0" or "gpu/1". The span follows the setting `profile_symbolic` if it is
    `symbolic` (run from a compiled graph), and `profile_imperative` otherwise.
    """
    return _native.operator_span(name, device, symbolic, args)


def api_span(
    name: str | bytes, category: str | bytes = "MXNET_C_API", **args: object
) -> _native.span:
    """Return a span for a call into a runtime's API.

    It follows the setting `profile_api`, and drives MXNet's call and concurrency counters.
    """
    return _native.api_span(name, category, args)


def wait_span(
    name: str | bytes,
    on: _native.Job | Iterable[_native.Job | None] | _native.Stream | Literal["all"] | None,
    category: str | bytes = "user",
    **args: object,
) -> _native.span:
    """Return a span for a call that blocks until some jobs have ended.

    `on` is a job, several, a stream for all that has been submitted to it, or "all" for all that
    the process has submitted. None stands for a job that is not known.
    """
    return _native.wait_span(name, on, category, args)
