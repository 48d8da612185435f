"""A profiler for programs that run operators.

    with opscope.profile("out.json") as p:
        with opscope.span("step"):
            ...
    print(p.table())

`opscope.profiler` is MXNet's interface to the same recorder. `opscope.read()` reads any trace.
"""

from opscope import nvtx, profiler
from opscope._futures import traced
from opscope._native import (
    Error,
    Job,
    Stream,
    set_process_name,
    set_rank,
    set_thread_name,
    span,
    step,
    submit,
)
from opscope._native import version as __version__
from opscope._profile import profile
from opscope._read import Columns, Trace, read
from opscope._rpc import RpcTransport
from opscope._servers import Transport, apply_command
from opscope._spans import api_span, operator_span, wait_span

__all__ = [
    "Columns",
    "Error",
    "Job",
    "RpcTransport",
    "Stream",
    "Trace",
    "Transport",
    "__version__",
    "api_span",
    "apply_command",
    "nvtx",
    "operator_span",
    "profile",
    "profiler",
    "read",
    "set_process_name",
    "set_rank",
    "set_thread_name",
    "span",
    "step",
    "submit",
    "traced",
    "wait_span",
]
