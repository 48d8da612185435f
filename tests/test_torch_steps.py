"""Optimizer steps as Frames, and the warm-up that they let a recording skip."""

# ruff: noqa: F811 - a test names the fixtures that are imported

import sys

import pytest

from support import chrome, viewers
from support.torch_cases import Cases
from test_torch import interpreter, pytestmark, python  # noqa: F401 - fixtures

SCRIPT = """
    import gc

    x = torch.ones(1, 2, requires_grad=True)

    def model():
        return nn.Sequential(nn.Linear(2, 2), nn.Tanh())

    def optimizer():
        return torch.optim.SGD(model().parameters())

    @case
    def first_step():
        block, sgd = model(), optimizer()
        torch.ones(1).sinh()
        for _ in range(3):
            block(x).sum().backward()
            sgd.step()

    @case
    def rivals():
        critic, generator = optimizer(), optimizer()
        for _ in range(20):
            critic.step()
            generator.step()

    @case
    def nested():
        class Outer(torch.optim.SGD):
            def step(self, closure=None):
                inner.step()
                return super().step(closure)

        gc.collect()
        inner, outer = optimizer(), Outer(model().parameters())
        outer.step()
        try:
            outer.step(lambda: 1 / 0)
        except ZeroDivisionError:
            outer.step()

    @case
    def idle():
        gc.collect()
        old, new = optimizer(), optimizer()
        old.step()
        for _ in range(20):
            new.step()
"""


@pytest.fixture(scope="module")
def cases(prefix, interpreter, tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    return Cases(prefix, interpreter, folder, SCRIPT, "--set", "profile_layers=true")


def steps(cases, case):
    frames = [span for span in chrome.spans(cases.events) if span.category == "Optimizer,frame"]
    return [frame for frame in frames if frame.end_ns in cases.extent(case)]


def test_the_first_step_starts_with_the_model(cases):
    frames = steps(cases, "first_step")
    assert [frame.args["frame"] for frame in frames] == [0, 1, 2]
    (setup,) = [span for span in cases.spans("first_step") if span.name == "aten::sinh"]
    assert setup.end_ns < frames[0].start_ns <= cases.spans("first_step", "layer")[0].start_ns


@pytest.mark.parametrize(("case", "count"), [("rivals", 20), ("nested", 2), ("idle", 6)])
def test_one_optimizer_at_a_time_marks_the_steps(cases, case, count):
    assert len(steps(cases, case)) == count


def test_a_block_skips_warm_up_and_leaves_torch_as_it_was(python, tmp_path):
    python("""
        import torch
        from torch.optim.optimizer import _global_optimizer_post_hooks as hooks
        model = torch.nn.Sequential(torch.nn.Linear(2, 2))
        optimizer, call = torch.optim.SGD(model.parameters()), torch.nn.Module.__call__
        from torch.utils.checkpoint import CheckpointFunction, _CheckpointFrame
        methods = CheckpointFunction.forward, _CheckpointFrame.__init__

        def train(steps, **settings):
            with opscope.profile("/dev/null", **settings) as block:
                assert (torch.nn.Module.__call__ is call) == ("profile_layers" not in settings)
                for _ in range(steps):
                    model(torch.ones(1, 2)).sum().backward()
                    optimizer.step()
            assert torch.nn.Module.__call__ is call and not hooks
            assert methods == (CheckpointFunction.forward, _CheckpointFrame.__init__)
            return {(row["category"], row["name"]): row["count"] for row in block.stats()["spans"]}

        assert ("layer", "0") not in train(1)
        seen = train(5, profile_layers=True, skip_steps=2)
        assert seen["layer", "0"] == seen["operator", "aten::addmm"] == 3, seen
        assert seen["Optimizer,frame", "step"] == 3

        seen = train(1, profile_layers=True, profile_imperative=False, profile_symbolic=False)
        assert seen["layer,backward", "0"] == 4 and ("operator", "aten::addmm") not in seen

        seen = train(5, skip_steps=2)
        assert seen["operator", "aten::addmm"] == 3 and ("Optimizer,frame", "step") not in seen

        with opscope.profile("later.json", profile_layers=True):
            torch.ones(1).sinh()
            for _ in range(2):
                model(torch.ones(1, 2)).sum().backward()
                optimizer.step()

        with opscope.profile("forward.json", profile_layers=True):
            loss = model(torch.ones(1, 2)).sum()
        with opscope.profile("backward.json", profile_layers=True):
            loss.backward()
    """)
    assert viewers.perfetto_totals(tmp_path / "backward.json")["layer,backward", "0"].count == 4
    later = chrome.spans(chrome.load_events(tmp_path / "later.json"))
    frames = [span for span in later if span.category == "Optimizer,frame"]
    (idle,) = [span for span in later if span.name == "aten::sinh"]
    assert [frame.args["frame"] for frame in frames] == [0, 1] and idle.end_ns < frames[0].start_ns


def test_an_optimizer_drives_the_schedule_of_a_run_without_layers(cli, python_script, tmp_path):
    script = python_script("""
        import torch
        x = torch.ones(2, requires_grad=True)
        optimizer = torch.optim.SGD([x])
        for _ in range(10):
            x.sinh().sum().backward()
            optimizer.step()
    """)
    cli("run", "-o", "a.json", "--set", "skip_steps=2", "--", sys.executable, script)
    totals = chrome.totals(chrome.load_events(tmp_path / "a.json"))
    assert totals["operator", "aten::sinh"].count == 8
    assert {category for category, _ in totals} == {"operator"}
