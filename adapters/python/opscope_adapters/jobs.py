"""The calls for jobs and waits, through ctypes."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Sequence

from . import library
from .torch_calls import bind


class Span(ctypes.Structure):
    _fields_ = (("first", c_uint64), ("second", c_uint64))


class Job(ctypes.Structure):
    """All zero is a job that is not known."""

    _fields_ = (("opaque", c_uint64 * 3),)


class Wait(ctypes.Structure):
    _fields_ = (("opaque", c_uint64 * 3),)


class Calls:
    def __init__(self) -> None:
        recorder, name = library.load(), c_uint32
        self.wants = bind(recorder, "opscope_adapter_wants", ctypes.c_uint)
        self.intern = bind(recorder, "opscope_intern", name, c_char_p, c_char_p)
        self.begin = bind(recorder, "opscope_begin", Span, name)
        self.end = bind(recorder, "opscope_end", None, Span)
        self.new_ids = bind(recorder, "opscope_adapter_new_job_ids", c_uint64, c_uint64)
        self.submit = bind(
            recorder, "opscope_adapter_job_submit", Job, c_uint64, name, name, c_void_p, c_size_t
        )
        self.job = bind(recorder, "opscope_adapter_job", Job, c_uint64, name, name, c_int64)
        self.begin_job = bind(recorder, "opscope_job_begin", Span, Job)
        self.report = bind(recorder, "opscope_job_report", None, Job, c_int64, c_int64)
        self.intern_stream = bind(recorder, "opscope_intern_stream", name, c_char_p, ctypes.c_int)
        self.end_wait = bind(recorder, "opscope_wait_end", None, Wait)
        self._waits_for = bind(
            recorder, "opscope_adapter_waits_for", Wait, Span, c_void_p, c_size_t
        )

    def waits_for(self, span: Span, jobs: Sequence[Job]) -> Wait:
        wait: Wait = self._waits_for(span, b"".join(map(bytes, jobs)), len(jobs))
        return wait
