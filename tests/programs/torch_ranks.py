"""A job for torchrun: even steps, then steps in which rank 2 is slow, and then rank 1 dies."""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

STEPS = int(sys.argv[1])  # of each kind


class Augment(torch.autograd.Function):
    """It sleeps, so that ranks which share cores still take equal times."""

    @staticmethod
    def forward(context, batch, step):
        if step == 2 * STEPS and dist.get_rank() == 1:
            time.sleep(1)  # for the others to enter the all-reduce
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.15 if step >= STEPS and dist.get_rank() == 2 else 0.05)
        return batch + 1


dist.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(nn.Linear(16, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(2 * STEPS + 1):
    model(Augment.apply(torch.ones(8, 16), step)).sum().backward()
    optimizer.step()
