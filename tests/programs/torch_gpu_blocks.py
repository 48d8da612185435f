"""Allocates and frees on the GPUs at random, and checks the GPU memory table against what torch's
own statistics say of each block. It runs no kernel. Prints each device's total after each change.
"""

import csv
import glob
import json
import random
import warnings

import torch

import opscope
from opscope import profiler

MIB = 2**20
DEVICES = range(min(torch.cuda.device_count(), 2))

seeded = random.Random(4)
expected = {}  # the table's row, by requested size
live = []
totals = {f"Memory: gpu/{device}": [] for device in DEVICES}

operators = torch.library.Library("gpu", "DEF")
operators.define("work(int size, int device) -> Tensor")
operators.impl(
    "work",
    lambda size, device: torch.empty(size, dtype=torch.uint8, device=device),
    "CompositeExplicitAutograd",
)


def note_total(device):
    held = sum(block.numel() for block in live if block.device.index == device)
    totals[f"Memory: gpu/{device}"].append(held)


def taken(device):
    stats = torch.cuda.memory_stats(device)
    return stats["allocated_bytes.all.current"], stats["reserved_bytes.all.current"]


def allocate():
    device = seeded.choice(DEVICES)
    size = seeded.randrange(1, seeded.choice([2000, 2 * MIB, 8 * MIB, 40 * MIB]))
    if size in expected:
        return
    before = taken(device)
    with profiler.scope("test:"):
        live.append(torch.ops.gpu.work(size, device))
    after = taken(device)
    reused = int(after[1] == before[1])
    expected[size] = ["test:gpu::work", size, device, after[0] - before[0], reused]
    note_total(device)


def free():
    block = live.pop(seeded.randrange(len(live)))
    device = block.device.index
    if seeded.random() < 0.2:  # which puts off its return to the pool
        block.record_stream(torch.cuda.Stream(device))
    del block
    note_total(device)


def table():
    profiler.dump(finished=False)
    (path,) = glob.glob("*-pid_*.csv")
    with open(path) as file:
        rows = [[name, *map(int, numbers)] for name, *numbers in list(csv.reader(file))[1:]]
    return [row for row in rows if row[0] != "nvml_amend"]


def churn():
    for step in range(1, 401):
        free() if len(live) > seeded.randrange(24) else allocate()
        if step % 10 == 0:
            rows = table()
            assert rows == [expected[row[1]] for row in rows], (rows, expected)
            assert {block.numel() for block in live} <= {row[1] for row in rows}
        if step % 90 == 0:
            torch.cuda.empty_cache()
    while live:
        free()
    assert table(), "a pooled block keeps its row"
    torch.cuda.empty_cache()
    assert table() == []


warnings.simplefilter("ignore")
with opscope.profile("/dev/null"):
    torch.ones(1)
assert not torch.cuda.is_initialized()
assert "GPU-memory" not in open("/proc/self/maps").read()  # noqa: SIM115

profiler.set_config(filename="gpu.json", profile_memory=True)
profiler.set_state("run")
torch.cuda.init()
churn()
torch.cuda.memory._set_allocator_settings("roundup_power2_divisions:4,max_split_size_mb:24")
churn()
profiler.set_state("stop")
assert {row[4] for row in expected.values()} == {0, 1}
outlives_the_interpreter = torch.empty(1, device="cuda")
print(json.dumps(totals))
