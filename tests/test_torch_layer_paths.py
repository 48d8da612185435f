"""Layers' paths over a whole job: bounded in number, and apart from those of its workers."""

# ruff: noqa: F811 - a test names the fixtures that are imported

import json
import sys

import pytest

from test_torch import interpreter, pytestmark, python  # noqa: F401 - fixtures

TANGLED = """
    import gc, random, torch, opscope
    from torch import nn

    class Step(nn.Module):
        def forward(self, net, program):
            return net.run(program)

    class Net(nn.Module):
        def __init__(self, size):
            super().__init__()
            self.steps = nn.ModuleList(Step() for _ in range(size))

        def run(self, program):
            return program and self.steps[program[0]](self, program[1:])

        def forward(self, program):
            Calling()(self.steps[0], self, [])
            return self.run(program)

    class Calling(nn.Module):
        def forward(self, module, *arguments):
            return module(*arguments)

    chance = random.Random(0)
"""


def test_modules_that_call_one_another_at_random_take_bounded_memory(cli, python):
    growing = """
    net = Net(12)
    gc.disable()
    with opscope.profile("out.ops", profile_layers=True):
        for _ in range(2):
            for _ in range(3000):
                net([chance.randrange(12) for _ in range(8)])
            print(len(gc.get_objects()))
    """
    first, second = map(int, python(TANGLED + growing).stdout.split())
    assert second - first < 3000
    spans = json.loads(cli("stats", "out.ops", "--category=layer", "--format=json").stdout)["spans"]
    assert 12 * 12 < len(spans) < 500


def test_a_model_with_many_outermost_layers_leaves_names_for_the_rest(cli, python):
    through_a_method = """
    net = Net(100)
    with opscope.profile("out.ops", profile_layers=True):
        for _ in range(8000):
            net.run([chance.randrange(100) for _ in range(4)])
        nn.Sequential(nn.Linear(2, 2))(torch.ones(2))
    """
    python(TANGLED + through_a_method)
    spans = json.loads(cli("stats", "out.ops", "--category=layer", "--format=json").stdout)["spans"]
    assert len(spans) == 100 + 10_240 + 2


RECURSIVE = """
    import torch, opscope
    from torch import nn

    class Branch(nn.Module):
        def forward(self, tree, x, depth):
            return tree(x, depth - 1)

    class Tree(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right, self.fc = Branch(), Branch(), nn.Linear(2, 2)

        def forward(self, x, depth):
            if depth:
                x = self.left(self, x, depth) + self.right(self, x, depth)
            return self.fc(x)

    class Shrub(Tree):
        pass

    class Loss(nn.Module):
        def forward(self, tree, x):
            return tree(x, 1)

    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.tree = Tree()

        def forward(self, x):
            return Loss()(self.tree, x)

    x, outer, shrub = torch.ones(2), Outer(), Shrub()
"""


def calls_of_linear_layers(cli, file):
    spans = json.loads(cli("stats", file, "--category=layer", "--format=json").stdout)["spans"]
    return sum(span["count"] for span in spans if span["name"].endswith("fc"))


def test_recursion_under_a_temporary_module_keeps_its_rows_at_every_step(cli, python):
    steps = """
    with opscope.profile("out.ops", profile_layers=True):
        for _ in range(1500):
            outer(x)
    """
    assert "too many paths" not in python(RECURSIVE + steps).stderr
    assert calls_of_linear_layers(cli, "out.ops") == 1500 * 3


def test_a_model_that_meets_a_bound_says_so_and_costs_no_other_its_rows(cli, python):
    both = """
    with opscope.profile("deep.ops", profile_layers=True):
        Tree()(x, 11)
    with opscope.profile("shallow.ops", profile_layers=True):
        shrub(x, 2)
    """
    assert python(RECURSIVE + both).stderr.count("too many paths") == 1
    assert calls_of_linear_layers(cli, "shallow.ops") == 7


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_loaders_modules_keep_apart_from_the_models(cli, python_script, method):
    script = python_script(f"""
        import torch
        from torch import nn

        class Data(torch.utils.data.Dataset):
            transform = nn.Sequential(nn.Tanh())

            def __len__(self):
                return 3

            def __getitem__(self, index):
                return self.transform(torch.ones(2))

        class Epoch(nn.Module):
            def forward(self, loader):
                list(loader)

        if __name__ == "__main__":
            model = nn.Sequential(nn.Linear(2, 2))
            loader = torch.utils.data.DataLoader(
                Data(), num_workers=1, multiprocessing_context={method!r}
            )
            for x in loader:
                model(x)
            Data()[0]
            Epoch()(loader)
    """)
    cli("run", "-o", "a.ops", "--set", "profile_layers=true", "--", sys.executable, script)
    rows = json.loads(cli("stats", "a.ops", "--by", "layer", "-f", "json").stdout)["spans"]
    assert {row["name"]: (row["parent"], row["count"]) for row in rows} == {
        "Sequential": (None, 3),
        "0": ("Sequential", 3),
        "Sequential#2": (None, 1),
        "Sequential#2.0": ("Sequential#2", 1),
        "Epoch": (None, 1),
        "DataLoader": (None, 0),
        "DataLoader.Sequential": ("DataLoader", 6),
        "DataLoader.Sequential.0": ("DataLoader.Sequential", 6),
    }
