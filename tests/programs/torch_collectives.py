"""Every kind of collective, on four ranks that have no launcher. Each prints what it computed."""

import datetime
import os
import signal
import time

import torch
import torch._dynamo  # which DistributedDataParallel would import in each rank
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

RANKS = 4


def floats(count):
    return torch.full([count], dist.get_rank() + 1.0)


def several(count):
    return [floats(count) for _ in range(RANKS)]


def messages(rank):
    got = floats(3)
    if rank == 0:
        dist.send(floats(3), 1)
        dist.send(floats(3), 1, tag=7)
        dist.isend(floats(3), 1).wait()
    elif rank == 1:
        dist.recv(got, 0)
        dist.irecv(got, 0, tag=7).wait()
        assert dist.recv(got) == 0
    return [got]


def blocking(rank):
    tensors = [floats(2), floats(3), floats(4), floats(5), floats(6), floats(8), floats(8)]
    gathered, collected = several(7), several(9)
    dist.barrier()
    dist.monitored_barrier()
    with torch.inference_mode():
        dist.all_reduce(tensors[0])
    dist.broadcast(tensors[1], 2)
    dist.reduce(floats(4), 3)
    dist.scatter(tensors[3], several(5) if rank == 1 else None, 1)
    dist.reduce_scatter(tensors[4], several(6))
    dist.all_gather(gathered, floats(7))
    dist.gather(floats(9), collected if rank == 0 else None, 0)
    dist.all_to_all_single(tensors[5], floats(8))
    dist.all_to_all_single(tensors[6], floats(8), [2] * RANKS, [2] * RANKS)
    return tensors + gathered + collected


def refused(rank):
    try:
        dist.broadcast(floats(1), group_src=RANKS)
    except (RuntimeError, ValueError) as error:
        return [str(error).splitlines()[0]]


def asynchronous(rank):
    first, second = floats(10), floats(11)
    works = [dist.all_reduce(tensor, async_op=True) for tensor in (first, second)]
    for work in reversed(works):
        work.wait()
    functional = torch.ops._c10d_functional  # what compiled graphs and DTensor call
    third = functional.all_reduce(floats(12), "sum", dist.group.WORLD.group_name)
    return [first, second, functional.wait_tensor(third)]


def subgroups(rank):
    odd = dist.new_group([1, 3])
    dist.set_debug_level(dist.DebugLevel.DETAIL)  # which wraps the backend
    most = dist.new_group([1, 2, 3])
    dist.set_debug_level(dist.DebugLevel.OFF)
    tensor = floats(1)
    if rank % 2:
        dist.broadcast(tensor, 3, odd)
    if rank:
        dist.all_reduce(tensor, group=most)
    return [tensor]


def train(rank, hook=None):
    torch.manual_seed(0)
    layers = nn.Sequential(*(nn.Linear(32, 32) for _ in range(3)))
    model = DistributedDataParallel(layers, bucket_cap_mb=0.004)
    if hook:
        model.register_comm_hook(None, hook)
    for step in range(3):  # by the last, the gradients are in several buckets
        loss = model(floats(32) / 8).sum()
        time.sleep(0.5 if rank == 3 and step == 2 else 0)
        with torch.profiler.record_function(f"backward {step}"):
            loss.backward()
    return [parameter.grad.sum() for parameter in model.parameters()]


def train_with_hook(rank):
    return train(rank, fp16_compress_hook)


def hang(rank):
    """Rank 0 dies inside a collective that no other rank has entered."""
    if rank == 0:
        work = dist.all_reduce(floats(13), async_op=True)
        try:
            work.wait(datetime.timedelta(seconds=0.05))
        finally:
            os.kill(os.getpid(), signal.SIGKILL)


def main(rank, port, all_may_go):
    address = f"tcp://127.0.0.1:{port}"
    dist.init_process_group("gloo", address, rank=rank, world_size=RANKS)
    for case in (messages, blocking, refused, asynchronous, subgroups, train, train_with_hook):
        with torch.profiler.record_function(f"case {case.__name__}"):
            results = [r.tolist() if torch.is_tensor(r) else r for r in case(rank)]
        os.write(1, f"{rank} {case.__name__} {results}\n".encode())
    dist.barrier()
    hang(rank)
    all_may_go.wait()


if __name__ == "__main__":
    context = torch.multiprocessing.get_context("fork")  # torch is imported once for all
    may_go = context.Event()
    ranks = [
        context.Process(target=main, args=(rank, os.environ["PORT"], may_go))
        for rank in range(RANKS)
    ]
    for process in ranks:
        process.start()
    ranks[0].join()
    may_go.set()
