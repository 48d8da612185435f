"""torch.compile and TorchScript. One script has run for each torch, and printed what it saw."""

# ruff: noqa: F811 - a test names the fixtures that are imported

import importlib.util
import json
import os
import sys
import textwrap

import pytest

from support import processes
from test_torch import interpreter, pytestmark  # noqa: F401 - fixtures

SCRIPT = """
    import json, sys, time, warnings
    import opscope, torch
    from torch import nn
    from torch._dynamo.utils import counters

    torch.set_num_threads(1)
    x, seen = torch.ones(3, 2, requires_grad=True), {}

    def record(name, work, **settings):
        with opscope.profile("/dev/null", **settings) as block:
            work()
        assert block.stats()["unfinished"] == []
        seen[name] = {f"{r['category']}/{r['name']}": r["count"] for r in block.stats()["spans"]}

    def switches(name, compiled):
        def work():
            compiled(x).cosh().sum().backward()
            with torch.no_grad():
                compiled(x)

        for _ in range(4):
            work()
        record(f"{name} both", work)
        record(f"{name} symbolic", work, profile_imperative=False)
        record(f"{name} imperative", work, profile_symbolic=False)

    def sine(x):
        return x.sin().sin()

    switches("aot_eager", torch.compile(sine, backend="aot_eager"))
    switches("eager", torch.compile(sine, backend="eager"))
    unit = torch.jit.CompilationUnit('''
    def sine(x):
        return x.sin().sin()

    def forks(x):
        return torch.jit._wait(torch.jit._fork(sine, x))
    ''')
    switches("script", unit.sine)

    with opscope.profile("/dev/null", profile_symbolic=False) as block:
        [unit.forks(x) for _ in range(20)]
        # The other thread hands over the result a moment before it ends the range.
        deadline = time.monotonic() + 30
        while "aten::cosh" not in block.table() and time.monotonic() < deadline:
            x.cosh()
    seen["forks"] = [row["name"] for row in block.stats()["spans"]]

    graphs = []

    def keep(graph, inputs):
        graphs.append([str(node.target) for node in graph.graph.nodes if "call" in node.op])
        return graph.forward

    def graphs_of(function, **options):
        graphs.clear()
        compiled = torch.compile(function, backend=keep, **options)
        assert all(torch.equal(compiled(x), function(x)) for _ in range(2))
        return list(graphs)

    kept = opscope.span("kept")

    @opscope.span("decorated")
    def decorated(x):
        return x.tan()

    def spans(x):
        with opscope.span("block", size=3) as span, opscope.operator_span("o"):
            span.set(size=4)
            x = x.sin()
        with kept as span, opscope.api_span("a"):
            span.set(size=4)
            kept.set(size=5)
            return decorated(x.cos())

    def breaks(x):
        with opscope.span("block") as span, kept:
            x = x.sin()
            torch._dynamo.graph_break()
            span.set(size=4)
            kept.set(size=5)
            return x.cos()

    seen["spans"] = graphs_of(spans, fullgraph=True)
    seen["breaks"] = graphs_of(breaks)
    many = [eval(f"lambda x: x + {number}") for number in range(10)]
    seen["many"] = [len(graphs_of(kept(function), fullgraph=True)) for function in many]

    class Eager(nn.Module):
        @torch.compiler.disable
        def forward(self, x):
            return x.cos()

    class Net(nn.Module):
        def __init__(self, *middle):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(2, 2), *middle, nn.Tanh())

        def forward(self, x):
            return self.body(x).sin()

    def layers(name, model, **options):
        torch._dynamo.reset()
        before = graphs_of(model, **options)
        graphs.clear()
        compiled = torch.compile(model, backend=keep, **options)
        record(name, lambda: compiled(x).sum().backward(), profile_layers=True)
        recompiled = list(graphs)
        torch._dynamo.reset()
        with opscope.profile("/dev/null", profile_layers=True):
            during = graphs_of(model, **options)
        seen[f"{name} graphs"] = before, during, recompiled + graphs_of(model, **options)

    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(hook|opscope|ctypes)")
        layers("whole", Net(), fullgraph=True)
        layers("broken", Net(Eager()))

    regional = nn.Sequential(Net(), torch.fx.symbolic_trace(nn.Tanh()))
    regional[0].compile(backend="aot_eager")
    record("regional", lambda: [regional(x).sum().backward() for _ in "ab"], profile_layers=True)

    class Plain(torch.optim.Optimizer):
        def step(self):
            self.param_groups[0]["params"][0].data.add_(1)

    sgd, plain = torch.optim.SGD([x]), Plain([x], {})
    step = torch.compile(lambda: sgd.step(), backend="eager")
    record("steps", lambda: [step() for _ in range(3)], profile_layers=True)
    record("schedule", lambda: [(x.sinh(), step()) for _ in range(3)], skip_steps=1)
    step = torch.compile(lambda: plain.step(), backend="eager", fullgraph=True)
    record("whole step", step, profile_layers=True)

    if sys.argv[1] == "inductor":
        fused = torch.compile(sine)
        fused(x.detach())
        record("fused", lambda: fused(x.detach()), profile_imperative=False)
    print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def seen(interpreter, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compile")
    (folder / "script.py").write_text(textwrap.dedent(SCRIPT))
    # The package suits any Python, so conda's borrows it.
    (folder / "opscope").symlink_to(
        importlib.util.find_spec("opscope").submodule_search_locations[0]
    )
    environment = {
        "TORCHINDUCTOR_CPP_ENABLE_KERNEL_PROFILE": 1,
        "TORCHINDUCTOR_CACHE_DIR": os.path.join(os.environ["OPSCOPE_CACHE_DIR"], "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": 1,
        "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": 0,
        "ATEN_CPU_CAPABILITY": "default",  # or Inductor compiles a probe for each instruction set
    }
    argv = [interpreter, "script.py", "inductor" if interpreter == sys.executable else "none"]
    result = processes.run(argv, cwd=folder, env=environment, timeout=600)
    assert "opscope: cannot" not in result.stderr and "will not be rec" not in result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("kind", ["aot_eager", "eager", "script"])
def test_compiled_operators_are_symbolic_in_both_passes(seen, kind):
    def operators(switch):
        names = ["sin", "cos", "cosh", "sinh"]  # each is followed by its derivative
        return [seen[f"{kind} {switch}"].get(f"operator/aten::{name}", 0) for name in names]

    sines, *others = operators("both")
    assert sines >= 4 and others == [2, 1, 1]
    assert operators("symbolic") == [sines, 2, 0, 0]
    assert operators("imperative") == [0, 0, 1, 1]
    symbolic, imperative = seen[f"{kind} symbolic"], seen[f"{kind} imperative"]
    for name, count in seen[f"{kind} both"].items():
        assert symbolic.get(name, 0) + imperative.get(name, 0) == count, name


def test_a_script_that_ends_on_another_thread_leaves_this_one_imperative(seen):
    assert "aten::cosh" in seen["forks"]


@pytest.mark.parametrize("interpreter", ["pypi"], indirect=True)
def test_one_setting_names_fused_kernels(seen):
    (kernel,) = [name for name in seen["fused"] if "cpp_fused_sin" in name]
    assert seen["fused"][kernel] == 1


def test_spans_break_no_graph_and_allow_the_programs_breaks(seen):
    assert seen["spans"] == [["sin", "cos", "tan"]]
    assert seen["breaks"] == [["sin"], ["cos"]]
    assert seen["many"] == [1] * 10


@pytest.mark.parametrize("model", ["whole", "broken"])
def test_layers_change_no_graph_and_cause_no_recompile(seen, model):
    before, during, recompiled = seen[f"{model} graphs"]
    assert before == during and recompiled == []
    assert before and (model == "broken" or len(before) == 1)


def test_a_compiled_model_is_one_layer_and_its_eager_parts_keep_their_paths(seen):
    assert {name for name in seen["whole"] if name.startswith("layer")} == {
        "layer/Net",
        "layer,backward/Net",
    }
    assert seen["whole"]["layer/Net"] == seen["broken"]["layer/Net"] == 1
    assert seen["broken"]["layer/body.1"] == seen["broken"]["layer,backward/body.1"] == 1


def test_a_backends_graph_module_is_no_layer_but_the_programs_is(seen):
    layers = {name: count for name, count in seen["regional"].items() if name.startswith("layer/")}
    assert layers == {"layer/Sequential": 2, "layer/0": 2, "layer/1": 2}


def test_a_compiled_optimizer_marks_steps_unless_that_would_fail_it(seen):
    assert seen["steps"]["Optimizer,frame/step"] == 3
    assert seen["schedule"]["operator/aten::sinh"] == 2
    assert "Optimizer,frame/step" not in seen["whole step"]
