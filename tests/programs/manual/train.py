"""Stands for the reader's own script in the manual's examples, under a launcher or not."""

import os
import time

import torch

model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(int(os.environ.get("STEPS", 5))):
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
    time.sleep(0.01)
if "RANK" in os.environ:
    torch.distributed.destroy_process_group()
