"""What needs operators: MXNet's own tests of its profiler, on PyTorch beside real MXNet.

One script runs on both. Only the import and a few lines that make tensors differ.
"""

import importlib.util

import pytest

from support import mxnet
from support.mxnet import listed, on_both

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")

ND = """
    import mxnet as mx
    from mxnet.autograd import record as with_gradients
    from mxnet.ndarray import dot, ones, sqrt, waitall, zeros

    def needs_gradient(x):
        x.attach_grad()
        return x

    def custom(name, forward, backward):
        class Operator(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.assign(out_data[0], req[0], forward(in_data[0]))
            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                self.assign(in_grad[0], req[0], backward(out_grad[0]))

        @mx.operator.register(name)
        class Properties(mx.operator.CustomOpProp):
            def create_operator(self, *context):
                return Operator()

        return lambda x: (mx.sym if isinstance(x, mx.sym.Symbol) else mx.nd).Custom(x, op_type=name)

    def custom_for_graphs(name, forward):
        return custom(name, forward, None)

    def compiled(function, x):
        return function(mx.sym.Variable("x")).bind(mx.cpu(), {"x": x}).forward
"""

TORCH = """
    import torch
    from torch import enable_grad as with_gradients, mm as dot, ones, sqrt, zeros

    def waitall():
        pass

    def needs_gradient(x):
        return x.requires_grad_()

    def custom(name, forward, backward):
        return type(name, (torch.autograd.Function,), {
            "forward": staticmethod(lambda context, x: forward(x)),
            "backward": staticmethod(lambda context, gradient: backward(gradient)),
        }).apply

    def custom_for_graphs(name, forward):
        operator = torch.library.custom_op(
            f"test::{name}", forward, mutates_args=(), schema="(Tensor x) -> Tensor")
        operator.register_fake(torch.empty_like)
        return operator

    def compiled(function, x):
        graph = torch.compile(function, backend="aot_eager", fullgraph=True)
        return lambda: graph(x)
"""

SCRIPT = """
    def measure(label, work, filename="a.json", **settings):
        work()
        waitall()
        profiler.set_config(filename=filename, aggregate_stats=True, **settings)
        profiler.set_state("run")
        result = work()
        waitall()
        profiler.set_state("stop")
        seen[label] = profiler.dumps(sort_by="count")
        seen[label + " json"] = json.loads(profiler.dumps(reset=True, format="json"))

    x, square = ones((1000,)), ones((32, 32))
    def allocate():
        kept = [sqrt(x), sqrt(x), sqrt(square)]
        waitall()
        del kept[1]
        waitall()
        return kept
    measure("memory", allocate)
    measure("memory again", allocate)
    measure("duplication", lambda: sqrt(x) + 1 + 1)
    measure("products", lambda: [dot(square, square) for _ in range(5)])
    measure("no memory", allocate, profile_memory=False)
    measure("no operators", allocate, profile_imperative=False, profile_symbolic=False)

    sigmoid = custom("MySigmoid", lambda x: zeros((1000,)), lambda gradient: sqrt(gradient))
    def train(leaf=needs_gradient(ones((1000,)))):
        with with_gradients():
            y = sigmoid(leaf)
        y.backward(x)
    measure("custom", train)

    add1, add2 = (custom(name, lambda x: x + 1, None) for name in ("MyAdd1", "MyAdd2"))
    measure("imperative", lambda: [add1(x), add2(x), add2(x)])
    add3, add4 = (custom_for_graphs(name, lambda x: x + 1) for name in ("MyAdd3", "MyAdd4"))
    graph = compiled(lambda x: add4(add3(x)), x)
    measure("symbolic", graph)
    measure("symbolic alone", graph, profile_imperative=False)
    measure("all", lambda: [sqrt(x) + 1, dot(square, square), train(), graph()], "all.json")
    profiler.dump(True)
    profiler.set_state("stop")
"""

# MXNet's names for the operators that the script calls, and torch's.
NAMES = {"sqrt": "sqrt", "_plus_scalar": "add", "dot": "mm", "_zeros": "zeros"}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    return on_both(tmp_path_factory.mktemp("engine"), SCRIPT, real=ND, ours=TORCH)


def called(rows):
    """The rows of the script's own calls, under MXNet's names."""
    listed("torch's own: `aten::sqrt`")
    listed("Operators call operators, and each is a row")
    listed("Engine chores")
    listed("the `custom_op`'s name")
    kept = {}
    for name, count in rows.items():
        for theirs, torchs in NAMES.items():
            name = name.replace(f"aten::{torchs}", theirs) if name.endswith(torchs) else name
        if name.rpartition("::")[2] in (*NAMES, "pure_python"):
            kept[name.replace("test::", "")] = count
    return kept


def rows_of(outcome, label, section):
    counts = mxnet.row_counts(outcome.seen[label]).get(section, {})
    as_json = outcome.seen[f"{label} json"]["Time"].get(section, {})
    assert {name: row["Count"] for name, row in as_json.items()} == counts
    return called(counts)


def once_each(*names):
    return dict.fromkeys(names, 1)


@pytest.mark.parametrize(
    ("label", "operators", "custom"),
    [
        ("duplication", {"sqrt": 1, "_plus_scalar": 2}, {}),
        ("products", {"dot": 5}, {}),
        ("no operators", {}, {}),
        (
            "custom",
            {},
            once_each("MySigmoid::pure_python", "MySigmoid::_zeros")
            | once_each("_backward_MySigmoid::pure_python", "_backward_MySigmoid::sqrt"),
        ),
        (
            "imperative",
            {},
            once_each("MyAdd1::pure_python", "MyAdd1::_plus_scalar")
            | {"MyAdd2::pure_python": 2, "MyAdd2::_plus_scalar": 2},
        ),
        (
            "symbolic",
            {},
            once_each("MyAdd3::pure_python", "MyAdd3::_plus_scalar")
            | once_each("MyAdd4::pure_python", "MyAdd4::_plus_scalar"),
        ),
        ("symbolic alone", {}, {}),
    ],
)
def test_operators_and_custom_operators_are_counted_once(both, label, operators, custom):
    for outcome in both:
        assert rows_of(outcome, label, "operator") == operators
        assert rows_of(outcome, label, "Custom Operator") == custom


@pytest.mark.parametrize("label", ["duplication", "no memory", "no operators", "imperative"])
def test_sections_come_in_the_same_order(both, label):
    listed("holds those that a runtime reports, and PyTorch reports none")
    real, ours = (
        [title for title in mxnet.sections(outcome.seen[label]) if title != "MXNET_C_API"]
        for outcome in both
    )
    if label == "imperative":
        listed("Engine chores")
        real.remove("operator")
    assert ours == real


def test_memory_has_the_same_samples_and_extremes(both):
    real, ours = (mxnet.sections(outcome.seen["memory"])["Device Storage"] for outcome in both)
    listed("the mean of its samples")
    assert real == {"Memory: cpu/0": [4, 4, 12.096, 4.048]}
    assert ours == {"Memory: cpu/0": [4, 4, 12.096, 8.048]}
    listed("so the counter stays too high")
    peaks = [o.seen["memory again json"]["Memory"]["Device Storage"]["Memory: cpu/0"] for o in both]
    assert [peak["Max"] for peak in peaks] == [20.19, 12.096]
    for outcome in both:
        assert outcome.seen["no memory json"]["Memory"] == {}


def test_finished_traces_hold_the_same_operators(both):
    listed("may raise, or leave a broken file")  # only MXNet's first file has a beginning
    headless = both[0].folder / "all.json"
    headless.write_text('{"traceEvents": [' + headless.read_text().lstrip(", \n"))
    real, ours = (mxnet.trace_outline(o.folder / "all.json")["spans"].items() for o in both)
    for category in ("operator", "Custom Operator"):
        expected = called({name: count for (cat, name), count in real if cat == category})
        assert called({name: count for (cat, name), count in ours if cat == category}) == expected
        assert len(expected) >= 3
