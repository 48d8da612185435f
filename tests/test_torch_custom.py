"""autograd.Function and torch.library.custom_op, under MXNet's names."""

# ruff: noqa: F811 - a test names the fixtures that are imported

import pytest

from support.python_api import read_spans
from support.torch_cases import Cases
from test_torch import interpreter, pytestmark, python  # noqa: F401 - fixtures

CUSTOM = "Custom Operator"

DEFINITIONS = """
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.sin()

        @staticmethod
        def backward(ctx, gradient):
            return gradient.cos()

    @torch.library.custom_op("my::tangent", mutates_args=())
    def tangent(x: torch.Tensor) -> torch.Tensor:
        return x.tan()

    tangent.register_autograd(lambda ctx, gradient: gradient.exp())
    x = torch.ones(2, requires_grad=True)
"""

SCRIPT = """
    @case
    def function():
        Sine.apply(x).sum().backward()

    @case
    def custom_op():
        tangent(x).sum().backward()

    @case
    def no_grad():
        with torch.no_grad():
            Sine.apply(x), tangent(x), torch.ops.my.tangent(x)

    @case
    def nested():
        class Outer(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return Sine.apply(x).sinh()

        Outer.apply(x)

    @case
    def raises():
        class Fails(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                raise KeyError

        @torch.library.custom_op("my::fails", mutates_args=())
        def fails(x: torch.Tensor) -> torch.Tensor:
            raise KeyError

        for call in (Fails.apply, fails):
            try:
                call(x.data)
            except KeyError:
                x.cosh()

    @case
    def namesake():
        with torch.profiler.record_function("Sine"):
            x.sin()

    class Pure(torch.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: x.sin())
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        backward = staticmethod(lambda ctx, gradient: gradient.cos())

    @case
    def grad():
        torch.func.grad(lambda x: Pure.apply(x).sum())(x.data)

    @case
    def grad_of_vmap():
        torch.func.grad(lambda x: torch.vmap(Pure.apply)(x).sum())(x.data)

    @case
    def vmap_of_grad():
        torch.vmap(torch.func.grad(Pure.apply))(x.data)

    @case
    def in_layer():
        class Wave(nn.Module):
            def forward(self, x):
                return tangent(Sine.apply(x))

        Wave()(x).sum().backward()
"""


@pytest.fixture(scope="module")
def cases(prefix, interpreter, tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("custom"), DEFINITIONS + SCRIPT
    return Cases(prefix, interpreter, folder, source, "--set", "profile_layers=true")


@pytest.mark.parametrize(
    ("case", "name", "forward", "backward"),
    [("function", "Sine", "sin", "cos"), ("custom_op", "my::tangent", "tan", "exp")],
)
def test_both_passes_have_mxnets_names_and_count_once(cases, case, name, forward, backward):
    assert cases.names(case, CUSTOM) == [
        f"{name}::pure_python",
        f"{name}::aten::{forward}",
        f"_backward_{name}::pure_python",
        f"_backward_{name}::aten::{backward}",
    ]
    plain = {each for each in cases.names(case, "operator") if "evaluate_function" not in each}
    assert not any("Sine" in each or "tangent" in each for each in plain)
    assert "SumBackward0" in plain and not {f"aten::{forward}", f"aten::{backward}"} & plain


@pytest.mark.parametrize("case", ["grad", "grad_of_vmap", "vmap_of_grad"])
def test_torch_funcs_stand_ins_have_the_functions_name(cases, case):
    counts = cases.counts(case, CUSTOM)
    assert counts["Pure::pure_python"] == counts["_backward_Pure::pure_python"] == 1
    assert counts["Pure::aten::sin"] and counts["_backward_Pure::aten::cos"]
    assert not {"aten::sin", "aten::cos"} & {*cases.names(case, "operator")}


def test_without_autograd(cases):
    tangent = ["my::tangent::pure_python", "my::tangent::aten::tan"]
    assert cases.names("no_grad", CUSTOM) == ["Sine::pure_python", "Sine::aten::sin", *tangent * 2]
    assert cases.names("no_grad", "operator") == []


def test_an_operator_belongs_to_the_innermost(cases):
    names = ["Outer::pure_python", "Sine::pure_python", "Sine::aten::sin", "Outer::aten::sinh"]
    assert cases.names("nested", CUSTOM) == names


def test_an_exception_ends_the_operator(cases):
    assert cases.names("raises", CUSTOM) == ["Fails::pure_python", "my::fails::pure_python"]
    assert cases.counts("raises", "operator")["aten::cosh"] == 2


def test_a_range_that_only_shares_the_name_is_plain(cases):
    assert cases.names("namesake", "operator") == ["Sine", "aten::sin"]


def test_backward_is_charged_to_the_layer(cases):
    layers = cases.spans("in_layer", "layer,backward")
    backward = [s for s in cases.spans("in_layer", CUSTOM) if s.name.startswith("_backward")]
    assert len(backward) == 4 and {layer.name for layer in layers} == {"Wave"}
    assert all(any(s.start_ns < b.start_ns < s.end_ns for s in layers) for b in backward)


def test_those_defined_before_recording_and_torch_profiler_in_either_order(python, tmp_path):
    python(f"""
    import torch
    {DEFINITIONS}
    def work():
        tangent(Sine.apply(x)).sum().backward()

    def names(theirs):
        return Tally(event.name for event in theirs.events())

    work()
    with torch.profiler.profile() as alone:
        work()
    with torch.profiler.profile() as outside, opscope.profile("a.json", record_shapes=True):
        work()
    with opscope.profile("b.json", profile_layers=True), torch.profiler.profile() as inside:
        work()
    assert names(alone) == names(outside) == names(inside) and names(alone)["Sine"] == 1
    """)
    first, second = [
        [span for span in read_spans(tmp_path / name) if span.category == CUSTOM]
        for name in ("a.json", "b.json")
    ]
    assert [span.name for span in first] == [span.name for span in second] and len(first) == 8
    assert (first[0].name, first[0].args["shapes"]) == ("Sine::pure_python", "[[2]]")
