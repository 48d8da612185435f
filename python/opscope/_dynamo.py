"""Lets torch.compile trace through spans. One that is inside a graph records nothing.

Dynamo cannot look into a C type, so it would break the graph there. Given a context manager in
Python, it would instead give up on a function that has a graph break of its own within the block.
So a span is shown to it as one more kind of nullcontext, for which it has no public way.
"""

import sys
from typing import Any, TypeVar

from opscope import _native

_T = TypeVar("_T")


class _Idle:
    """What the code between two graphs gets for a span."""

    def __enter__(self) -> "_Idle":
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __call__(self, function: _T, /) -> _T:
        return function

    def set(self, /, **args: object) -> None:
        pass


_idle = _Idle()


def idle(*args: object, **keywords: object) -> _Idle:
    return _idle


def teach() -> None:
    """Call once torch._dynamo has been imported."""
    variables = sys.modules["torch._dynamo.variables.builder"]

    class SpanVariable(variables.NullContextVariable):  # type: ignore[misc,name-defined]
        def enter(self, tx: object) -> object:
            return self

        def call_method(self, tx: object, name: str, *arguments: object) -> object:
            if name == "set":
                return variables.ConstantVariable.create(None)
            return super().call_method(tx, name, *arguments)

        def python_type(self) -> type:
            return _Idle

        # These two name the function that makes it again after a graph break.
        def module_name(self) -> str:
            return __name__

        def fn_name(self) -> str:
            return idle.__name__

    def trace_span(builder: Any, span: object) -> SpanVariable:
        builder.install_guards(variables.GuardBuilder.TYPE_MATCH)
        return SpanVariable(source=builder.source)

    variables.VariableBuilder._type_dispatch().update({_native.span: trace_span, _Idle: trace_span})
    substitute = sys.modules["torch._dynamo"].substitute_in_graph
    substitute(_native.span, is_embedded_type=True)(idle)
    substitute(_native.operator_span)(idle)
    substitute(_native.api_span)(idle)
