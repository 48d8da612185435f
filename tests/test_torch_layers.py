"""nn.Modules as layers, and their backward passes."""

# ruff: noqa: F811 - a test names the fixtures that are imported

import json

import pytest

from support import chrome, viewers
from support.torch_cases import Cases
from test_torch import interpreter, pytestmark  # noqa: F401 - fixtures

ENGINE = "autograd::engine::evaluate_function: "

SCRIPT = """
    import copy, gc, io, pickle, threading, time, weakref
    from torch.utils.checkpoint import checkpoint

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.act = nn.Linear(2, 2), nn.Tanh()

        def forward(self, x):
            return self.act(self.fc(x)).sin()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList([Block(), Block()])
            self.heads = nn.ModuleDict({"a": nn.Sigmoid()})

        def forward(self, x):
            for block in self.blocks:
                x = block(x)
            return self.heads["a"](x).exp()

    class Calls(nn.Module):
        def __init__(self, function, **children):
            super().__init__()
            self.function = function
            for name, child in children.items():
                self.add_module(name, child)

        def forward(self, x):
            return self.function(self, x)

    x = torch.ones(3, 2)

    @case
    def plain():
        Net()(x).sum().backward()

    @case
    def retained():
        loss = Block()(x).sum()
        loss.backward(retain_graph=True)
        loss.backward()

    @case
    def no_grad():
        with torch.no_grad():
            Block()(x)

    @case
    def second_order():
        block = Block()
        (slope,) = torch.autograd.grad(block(x).sum(), block.fc.bias, create_graph=True)
        with torch.profiler.record_function("again"):
            slope.sum().backward()

    @case
    def threads():
        block, losses = Block(), []
        block(x)
        workers = [threading.Thread(target=lambda: losses.append(block(x).sum())) for _ in "abc"]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
        sum(losses).backward()

    @case
    def raises():
        block = Block()
        try:
            block(torch.ones(5))
        except RuntimeError:
            torch.ones(2, requires_grad=True).cos().sum().backward()
        block(x)

    @case
    def direct_and_shared():
        net = Net()
        net.blocks[1].act = net.blocks[0].act
        net.blocks[1](x)
        net(x)
        net.blocks[1](x)

    @case
    def changed():
        block = Block()
        block(x)
        block.fc = nn.Sequential(block.fc)
        block(x)

    @case
    def on_the_fly():
        made = []

        def forward(self, x):
            softmax = nn.Softmax(1)
            made.append(weakref.ref(softmax))
            return softmax(self.body[:1](x))

        model = nn.Sequential(Calls(forward, body=nn.Sequential(nn.ReLU(), nn.Tanh())))
        for _ in range(50):
            nn.MSELoss()(model(x), x)
        made.append(weakref.ref(model))
        del model
        assert not any(reference() for reference in made)

    def in_turn(self, x):
        for child in self.children():
            x = child(x)
        return x

    def calling(module):
        return Calls(lambda self, x: module(x))

    @case
    def strangers():
        def helper():
            return calling(Calls(lambda self, x: nn.Tanh()(self.fc(x)), fc=nn.Linear(2, 2)))

        model = Calls(lambda s, x: nn.ReLU()(s.b(s.a(x))), a=helper(), b=helper())
        for _ in range(2):
            model(x)

    class Ping(nn.Module):
        def __init__(self, other):
            super().__init__()
            self.part = Calls(lambda s, n: n and other(other)(n - 1))

        def forward(self, n):
            return self.part(n)

    class Deep(nn.Module):
        def __init__(self):
            super().__init__()
            self.act = nn.Tanh()

        def forward(self, n):
            self.act(x)
            return n and Deep()(n - 1)

    @case
    def recursion():
        nn.Sequential(calling(Deep()))(30)
        model = Calls(lambda s, n: s.a(n), a=Calls(lambda s, n: n and s.root[0](n - 1)))
        model.a.root = [model]
        model(30)

    @case
    def shallow():
        Ping(Ping)(20)

    @case
    def deep():
        Ping(Ping)(40)

    @case
    def shared():
        gc.collect()
        block = Block()
        enc, dec = Calls(in_turn, embed=block), Calls(in_turn, embed=block)
        model = Calls(in_turn, enc=enc, dec=dec, lent=calling(block.act), tied=block.fc)
        model(x).sum().backward()

    @case
    def namesake():
        act = nn.Tanh()
        Calls(in_turn, act=act, b=Calls(lambda s, x: act(s.act(x)), act=nn.ReLU()))(x)

    @case
    def pruned():
        def forward(self, x):
            for layer in self.body.layers:
                layer(x)

        body = Calls(None, layers=nn.ModuleList([nn.Sequential(nn.Tanh()) for _ in range(3)]))
        model = Calls(forward, body=body)
        model(x)
        dropped = body.layers[0]
        del body.layers[0]
        body.layers[0](x)
        model(x)
        body.layers.append(nn.ReLU())
        model(x)
        body.layers.insert(0, body.layers.pop(2))
        model(x)
        dropped(x)

    class Keeps(nn.Module):
        def __init__(self, width=2):
            kept = locals()
            before = dict(kept)
            super().__init__()
            self.fc = nn.Linear(2, width)
            self.fc(x)
            assert kept == before

        def step(self, x):
            kept = locals()
            x = self.fc(x)
            assert list(kept) == ["self", "x"] and kept["x"] is not x

    @case
    def kept_locals(rate=0.1):
        kept = locals()
        model = Keeps()
        model.step(x)
        assert kept == {"rate": 0.1}

    @case
    def two_models():
        first, second = nn.Sequential(nn.ReLU()), nn.Sequential(nn.Tanh())
        for model in (first, second, copy.deepcopy(first)):
            model(x)

    @case
    def two_sizes():
        def mlp(first, width):
            return nn.Sequential(first, nn.Linear(width, 2))

        teacher, student = mlp(nn.Linear(2, 8), 8), mlp(nn.Linear(2, 4), 4)
        lazy = [nn.Sequential(nn.LazyLinear(width)) for width in (3, 5)]
        for model in (teacher, student, copy.deepcopy(student), *lazy, *lazy):
            model(x)

    @case
    def lone_layers():
        encoder, decoder = nn.Linear(2, 2), nn.Linear(2, 2)
        decoder(encoder(decoder(encoder(x))))

    class Trained(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.Linear(2, 2)
            self.probe()
            self.decoder = nn.Sequential(nn.Linear(2, 2))

        def probe(self):
            self.encoder(x)

        def training_step(me, x):
            scratch = torch.ones(1)
            reference = weakref.ref(scratch)
            y = me.decoder.forward(me.encoder(x))
            del scratch
            assert reference() is None
            mine = locals()
            loss = nn.MSELoss()(y, x)
            assert mine["y"] is y
            return loss

    @case
    def methods():
        model = Trained()
        model.training_step(x).backward()
        model.encoder = nn.Linear(2, 2)
        model.training_step(x)

    @case
    def bare_forward():
        Block().forward(x)

    @case
    def no_trace():
        block = Block()
        before = pickle.dumps(block), [dict(vars(module)) for module in block.modules()]
        block(x)
        assert before == (pickle.dumps(block), [vars(module) for module in block.modules()])

    @case
    def fused():
        layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
        with torch.no_grad():
            layer(torch.ones(1, 3, 4))

    def checkpointed(reentrant):
        model = Calls(lambda s, x: checkpoint(s.inner, x, use_reentrant=reentrant), inner=Block())
        model(torch.ones(3, 2, requires_grad=True)).sum().backward()

    @case
    def reentrant():
        checkpointed(True)

    @case
    def not_reentrant():
        checkpointed(False)

    class Repeats(nn.Module):
        def __init__(self, reentrant):
            super().__init__()
            self.reentrant, self.fc = reentrant, nn.Linear(2, 2)

        def inner(self, x):
            return self.fc(nn.Tanh()(x.cosh()))

        def forward(self, x):
            return checkpoint(self.inner, x, use_reentrant=self.reentrant)

    def checkpointed_method(reentrant):
        gc.collect()
        nn.Sequential(Repeats(reentrant))(torch.ones(3, 2, requires_grad=True)).sum().backward()

    @case
    def reentrant_method():
        checkpointed_method(True)

    @case
    def not_reentrant_method():
        checkpointed_method(False)

    @case
    def distributed():
        gc.collect()
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        nn.parallel.DistributedDataParallel(Block())(x).sum().backward()
        torch.distributed.destroy_process_group()
"""


@pytest.fixture(scope="module")
def cases(prefix, interpreter, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        folder = tmp_path_factory.mktemp("layers")
        return Cases(prefix, interpreter, folder, SCRIPT, "--set", "profile_layers=true")


def charges(cases, case):
    """(node, the innermost backward layer around it) for each autograd node that ran."""
    layers = cases.spans(case, "layer,backward")
    found = []
    for span in cases.spans(case, "operator"):
        if span.name.startswith(ENGINE):
            around = [
                s.name for s in layers if s.start_ns <= span.start_ns < span.end_ns <= s.end_ns
            ]
            node = span.name.removeprefix(ENGINE).removeprefix("torch::autograd::")
            found.append((node, around[-1] if around else None))
    return found


def block_charges(block, prefix):
    fc = ["AddmmBackward0", "AccumulateGrad", "TBackward0", "AccumulateGrad"]
    return [("SinBackward0", block), ("TanhBackward0", f"{prefix}act")] + [
        (node, f"{prefix}fc") for node in fc
    ]


BLOCK = ["Block", "fc", "act"]
BLOCK_BACKWARD = [("SumBackward0", None), *block_charges("Block", "")]


def test_layers_are_named_by_path(cases):
    blocks = [f"blocks.{n}{part}" for n in "01" for part in ("", ".fc", ".act")]
    assert cases.names("plain", "layer") == ["Net", *blocks, "heads.a"]


def test_each_node_is_charged_to_the_layer_that_made_it(cases):
    assert charges(cases, "plain") == [
        ("SumBackward0", None),
        ("ExpBackward0", "Net"),
        ("SigmoidBackward0", "heads.a"),
        *block_charges("blocks.1", "blocks.1."),
        *block_charges("blocks.0", "blocks.0."),
    ]
    assert len(cases.spans("plain", "layer,backward")) == 14
    assert charges(cases, "retained") == BLOCK_BACKWARD * 2
    assert cases.names("no_grad", "layer") == BLOCK


def test_nodes_that_backward_makes_stay_with_their_layer(cases):
    assert {("CosBackward0", "Block"), ("TanhBackwardBackward0", "act")} < {
        *charges(cases, "second_order")
    }


def test_backward_finds_nodes_of_other_threads(cases):
    assert cases.counts("threads", "layer") == dict.fromkeys(BLOCK, 4)
    assert charges(cases, "threads").count(("TanhBackward0", "act")) == 3


def test_perfetto_joins_each_forward_operator_to_its_node_once(cases):
    query = """select a.name, b.name from flow join slice a on a.id = slice_out
        join slice b on b.id = slice_in where a.ts between {0.start} and {0.stop} order by a.ts"""
    errors, bad_slices, retained, threads = viewers.perfetto_sql(
        cases.path,
        viewers.IMPORT_ERRORS,
        viewers.BAD_SLICES,
        query.format(cases.extent("retained")),
        query.format(cases.extent("threads")),
    )
    assert errors == bad_slices == []
    operators = ["t", "addmm", "tanh", "sin", "sum"]
    assert retained == [[f"aten::{name}", f"{name.title()}Backward0"] for name in operators]
    assert threads.count(["aten::tanh", "TanhBackward0"]) == 3
    flows = [chrome.nanoseconds(event["ts"]) for event in cases.events if event["ph"] in "sf"]
    assert not any(time_ns in cases.extent("no_grad") for time_ns in flows)


def test_an_exception_ends_the_layers_that_it_leaves(cases):
    assert cases.names("raises", "layer") == ["Block", "fc", *BLOCK]
    assert [layer for _, layer in charges(cases, "raises")] == [None] * 3


def test_a_part_is_a_root_until_its_model_is_called(cases):
    names = cases.names("direct_and_shared", "layer")
    assert names[:4] == [*BLOCK, "Net"]
    assert names[-3:] == ["blocks.1", "blocks.1.fc", "blocks.1.act"]


def test_a_model_may_change(cases):
    assert cases.names("changed", "layer") == [*BLOCK, "Block", "fc", "fc.0", "act"]


def test_modules_made_on_the_fly_share_a_name_and_are_not_kept(cases):
    names = ["Sequential", "0", "0.body.0", "0.Softmax", "MSELoss"]
    assert cases.names("on_the_fly", "layer") == names * 50


def test_an_unregistered_module_is_under_its_caller_at_any_depth(cases):
    parts = ["", ".Calls", ".Calls.fc", ".Calls.Tanh"]
    names = ["Calls", *(caller + part for caller in "ab" for part in parts), "Calls.ReLU"]
    assert cases.names("strangers", "layer") == names * 2


def test_recursion_makes_few_names(cases):
    assert cases.counts("recursion", "layer") == {
        **dict.fromkeys(["Sequential", "0", "0.Deep", "Calls", "a"], 1),
        "0.Deep.act": 31,
    }
    assert {*cases.names("deep", "layer")} == {*cases.names("shallow", "layer")}


def test_a_shared_module_has_a_path_under_each_caller(cases):
    parts = ["", ".embed", ".embed.fc", ".embed.act"]
    names = [caller + part for caller in ("enc", "dec") for part in parts]
    assert cases.names("shared", "layer") == ["Calls", *names, "lent", "lent.enc.embed.act", "tied"]
    nodes = [layer for node, layer in charges(cases, "shared") if node == "TanhBackward0"]
    assert nodes == ["lent.enc.embed.act", "dec.embed.act", "enc.embed.act"]
    assert cases.names("namesake", "layer") == ["Calls", "act", "b", "b.act", "b.Calls.act"]


def test_a_layers_total_is_the_time_within_its_calls(cases, cli):
    rows = json.loads(cli("stats", cases.path, "--by", "layer", "-f", "json").stdout)["spans"]
    forward = {row["name"]: row["forward_ns"] for row in rows}
    spans = {span.name: span for span in cases.spans("shared", "layer")}
    for name in ("enc", "dec", "lent", "tied"):
        assert forward[name] == spans[name].end_ns - spans[name].start_ns


def test_paths_follow_layers_that_move(cases):
    def layers(*paths):
        return [f"body.layers.{path}" for path in paths]

    assert cases.names("pruned", "layer") == [
        *["Calls", *layers("0", "0.0", "1", "1.0", "2", "2.0")],
        *layers("0", "0.0"),
        *["Calls", *layers("0", "0.0", "1", "1.0")],
        *["Calls", *layers("0", "0.0", "1", "1.0", "2")],
        *["Calls", *layers("0", "1", "1.0", "2", "2.0")],
        *["Sequential", "0"],
    ]


def test_what_locals_gave_the_program_stays_as_it_was(cases):
    assert cases.names("kept_locals", "layer") == ["Linear", "fc"]


def test_two_models_keep_their_paths_apart_unless_they_are_copies(cases):
    first, second = ["Sequential", "0"], ["Sequential#2", "Sequential#2.0"]
    assert cases.names("two_models", "layer") == first + second + first


def test_models_of_other_sizes_or_of_unknown_size_are_not_copies(cases):
    teacher = ["Sequential", "0", "1"]
    student = ["Sequential#2", "Sequential#2.0", "Sequential#2.1"]
    lazy = ["Sequential#3", "Sequential#3.0", "Sequential#4", "Sequential#4.0"]
    assert cases.names("two_sizes", "layer") == teacher + student * 2 + lazy * 2


def test_lone_layers_of_one_class_are_numbered(cases):
    assert cases.names("lone_layers", "layer") == ["Linear", "Linear#2"] * 2


def test_parts_have_their_paths_in_any_method_of_their_model(cases):
    step = ["encoder", "decoder.0", "MSELoss"]
    assert cases.names("methods", "layer") == ["Linear", *step, *step]
    nodes = [layer for node, layer in charges(cases, "methods") if node == "AddmmBackward0"]
    assert nodes == ["decoder.0", "encoder"]
    assert cases.names("bare_forward", "layer") == ["fc", "act"]


def test_modules_are_left_as_they_were_and_keep_their_fused_paths(cases):
    assert cases.names("no_trace", "layer") == BLOCK
    assert "aten::_transformer_encoder_layer_fwd" in cases.names("fused", "operator")


@pytest.mark.parametrize("case", ["reentrant", "not_reentrant"])
def test_checkpointing(cases, case):
    assert cases.counts(case, "layer")["inner.fc"] == 2
    assert {*block_charges("inner", "inner.")} < {*charges(cases, case)}
    assert cases.spans(case, "Custom Operator") == []


@pytest.mark.parametrize("case", ["reentrant_method", "not_reentrant_method"])
def test_a_checkpointed_method_is_repeated_within_its_own_layer(cases, case):
    assert cases.counts(case, "layer") == {"Sequential": 1, "0": 1, "0.Tanh": 2, "0.fc": 2}
    _, again = [span for span in cases.spans(case, "operator") if span.name == "aten::cosh"]
    layers = cases.spans(case, "layer,backward")
    assert [s.name for s in layers if s.start_ns <= again.start_ns < s.end_ns][-1] == "0"


def test_distributed_data_parallel_adds_nothing_to_a_path(cases):
    assert cases.names("distributed", "layer") == BLOCK
    assert charges(cases, "distributed") == BLOCK_BACKWARD
