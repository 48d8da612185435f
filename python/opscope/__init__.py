"""A profiler for programs that run operators.

    with opscope.profile("out.json") as p:
        with opscope.span("step"):
            ...
    print(p.table())

`opscope.profiler` is MXNet's interface to the same recorder.
"""

from opscope import profiler
from opscope._native import Error, set_process_name, set_thread_name, span, step
from opscope._native import version as __version__
from opscope._profile import profile
from opscope._spans import api_span, operator_span

__all__ = [
    "Error",
    "__version__",
    "api_span",
    "operator_span",
    "profile",
    "profiler",
    "set_process_name",
    "set_thread_name",
    "span",
    "step",
]
