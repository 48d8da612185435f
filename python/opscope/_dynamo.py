"""Lets torch.compile trace through spans. One that is inside a graph records nothing.

Dynamo cannot look into a C type, so it would break the graph there. It is shown nullcontext instead:
unlike a context manager of our own, that also allows the program's own graph breaks within it.
"""

import contextlib
import sys
from typing import Any

from opscope import _native


class _Entered:
    def set(self, /, **args: object) -> None:
        pass


def teach() -> None:
    """Call once torch._dynamo has been imported."""
    substitute = sys.modules["torch._dynamo"].substitute_in_graph
    for make in (_native.span, _native.operator_span, _native.api_span):

        def stand_in(*args: object, **keywords: object) -> object:
            return contextlib.nullcontext(_Entered())

        substitute(make, is_embedded_type=make is _native.span)(stand_in)

    # A span that was made outside the graph, such as a decorator's.
    variables = sys.modules["torch._dynamo.variables.builder"]

    def trace_span(builder: Any, span: object) -> object:
        builder.install_guards(variables.GuardBuilder.TYPE_MATCH)
        entered = variables.SourcelessBuilder.create(builder.tx, _Entered)
        entered = entered.call_function(builder.tx, [], {})
        return variables.NullContextVariable(entered, source=builder.source)

    variables.VariableBuilder._type_dispatch()[_native.span] = trace_span
