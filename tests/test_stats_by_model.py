"""Random training runs, against a model that gives each microsecond to its innermost span."""

import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest

PARENTS = {
    "Net": None,
    "embed": "Net",
    "blocks": "Net",
    "blocks.0": "blocks",
    "blocks.0.attn": "blocks.0",
    "blocks.0.mlp": "blocks.0",
    "blocks.0.mlp.fc": "blocks.0.mlp",
    "blocks.1": "blocks",
    "blocks.1.attn": "blocks.1",
}
CALLED = [path for path in PARENTS if path != "blocks"]
CALLEES = {path: [child for child in CALLED if PARENTS[child] == path] for path in CALLED}
CALLEES["Net"] += ["blocks.0", "blocks.1"]
STEPS = 5


@dataclass(eq=False)
class Span:
    category: str
    name: str
    tid: int
    start: int
    end: int = 0
    shapes: str | None = None


class Run:
    """A main thread that runs forward, and either of two that run backward."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now, self.tid = 0, 1
        self.spans, self.blocks = [], []
        for _ in range(STEPS):
            self.span("train,frame", "batch", self.step)

    def tick(self):
        self.now += self.random.randint(1, 3)
        return self.now

    def span(self, category, name, body, shapes=None):
        span = Span(category, name, self.tid, self.tick(), shapes=shapes)
        body()
        span.end = self.tick()
        self.spans.append(span)

    def some(self, most, action):
        for _ in range(self.random.randint(0, most)):
            action()

    def operator(self, depth=0):
        def body():
            self.some(1, self.block)
            self.some(depth < 2, lambda: self.operator(depth + 1))

        shapes = self.random.choice([None, "[[2]]", "[[3, 4]]"])
        self.span("operator", self.random.choice("fg"), body, shapes)

    def block(self):
        size = self.random.randint(1, 999) * self.random.choice([1, 1, -1])
        self.blocks.append((self.tick(), self.tid, self.random.choice(["cpu/0", "gpu/1"]), size))

    def forward(self, path):
        def body():
            self.some(2, self.operator)
            for child in CALLEES[path]:
                self.forward(child)
                self.some(1, lambda child=child: self.forward(child))

        self.span("layer", path, body)

    def backward(self, depth=0):
        def body():
            self.some(2, self.operator)
            if depth < 2 and self.random.random() < 0.3:
                self.forward(self.random.choice(CALLED[1:]))
                self.some(2, lambda: self.backward(depth + 1))

        self.span("layer,backward", self.random.choice(CALLED), body)

    def step(self):
        self.forward("Net")
        self.tid = self.random.choice([1, 2])
        self.some(6, self.backward)
        self.tid = 1
        self.some(2, self.operator)

    def events(self):
        events = [
            {"ph": "X", "cat": s.category, "name": s.name, "tid": s.tid, "ts": s.start}
            | {"dur": s.end - s.start, "args": {"shapes": s.shapes} if s.shapes else {}}
            for s in self.spans
        ]
        events += [
            {"ph": "C", "cat": "Device Storage", "name": f"Memory: {device}", "tid": tid, "ts": ts}
            | {"args": {f"Memory: {device}": 0}}
            | {"block": {"address": "0x10", "bytes" if size > 0 else "freed": abs(size)}}
            for ts, tid, device, size in self.blocks
        ]
        self.random.shuffle(events)
        return [event | {"pid": 7} for event in events]


def expectations(run, steps):
    """Figures by (grouping, row), over the given steps."""
    expected = defaultdict(Counter)

    def add_to_ancestors(path, key, amount):
        while path:
            expected["layer", path][key] += amount
            path = PARENTS[path]

    for number, step in steps.items():
        spans = [span for span in run.spans if step.start <= span.start < step.end]
        open_at = defaultdict(list)
        for span in sorted(spans, key=lambda span: span.start):
            for moment in range(span.start, span.end):
                open_at[moment, span.tid].append(span)
            for row in rows_of(span):
                expected[row].update(count=1, total_ns=1000 * (span.end - span.start))

        for stack in open_at.values():
            for row in rows_of(stack[-1]):
                expected[row]["self_ns"] += 1000
            if any(span.category == "operator" for span in stack):
                expected["step", number]["operator_ns"] += 1000
            path, is_backward = layer_of(stack)
            if path:
                key = "backward_ns" if is_backward else "forward_ns"
                add_to_ancestors(path, key, 1000)
                expected["layer", path]["self_ns"] += 1000
                expected["step", number][key] += 1000

        for moment, tid, device, size in run.blocks:
            if step.start <= moment < step.end:
                expected["step", number]["allocated_bytes"] += max(size, 0)
                path, is_backward = layer_of(open_at.get((moment, tid), []))
                for prefix in ["", "gpu_"] if device == "gpu/1" else [""]:
                    add_to_ancestors(path, f"{prefix}allocated_bytes", max(size, 0))
                    add_to_ancestors(path, f"{prefix}kept_bytes", 0 if is_backward else size)
    return expected


def rows_of(span):
    rows = [("name", span.category, span.name), ("thread", span.category, span.name, span.tid)]
    return rows + [("shape", span.name, span.shapes)] * (span.category == "operator")


def layer_of(stack):
    layers = [span for span in stack if span.category.startswith("layer")]
    is_backward = any(span.category == "layer,backward" for span in layers)
    return (layers[-1].name if layers else None), is_backward


TIMES = ["count", "total_ns", "self_ns"]
PASSES = ["forward_ns", "backward_ns", "allocated_bytes"]
CHECKS = {
    "name": (["category", "name"], TIMES),
    "thread": (["category", "name", "tid"], TIMES),
    "shape": (["name", "shapes"], TIMES),
    "step": (["step"], [*PASSES, "operator_ns"]),
    "layer": (
        ["name"],
        [*PASSES, "self_ns", "kept_bytes", "gpu_allocated_bytes", "gpu_kept_bytes"],
    ),
}


@pytest.mark.parametrize("seed", range(12))
def test_every_grouping_agrees_with_the_model(cli, tmp_path, seed):
    run = Run(seed)
    (tmp_path / "run.json").write_text(json.dumps(run.events()))
    cli("convert", "run.json", "-o", "run.ops")
    steps = dict(enumerate(span for span in run.spans if span.category == "train,frame"))
    first = run.random.randrange(STEPS)
    last = run.random.randrange(first, STEPS)
    options, chosen = [
        ([], range(STEPS)),
        (["--skip-steps", first], range(first, STEPS)),
        (["--steps", f"{first}-{last}"], range(first, last + 1)),
    ][seed % 3]
    expected = expectations(run, {number: steps[number] for number in chosen})

    for by, (identity, keys) in CHECKS.items():
        wanted = {
            row: [sums[key] for key in keys] for row, sums in expected.items() if row[0] == by
        }
        for path in ("run.json", "run.ops"):
            spans = json.loads(cli("stats", path, "--by", by, *options, "-f", "json").stdout)[
                "spans"
            ]
            found = {(by, *map(row.get, identity)): [row[key] for key in keys] for row in spans}
            assert found == wanted
            if by == "layer":
                assert {row["name"]: row["parent"] for row in spans} == PARENTS
