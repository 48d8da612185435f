"""Two parameter servers and two workers, of which the first profiles the servers from afar:

torchrun --nproc-per-node 4 examples/parameter_server.py
opscope stats rank2_server.json rank3_server.json
"""

import os

import torch
from torch.distributed import rpc

import opscope
from opscope import profiler

NAMES = ["worker0", "worker1", "server0", "server1"]
SERVERS = NAMES[2:]

shard = torch.zeros(8)  # on a server, its half of the weights


def pull() -> torch.Tensor:
    return shard.clone()


def push(gradient: torch.Tensor) -> None:
    shard.sub_(gradient, alpha=0.1)


def train(steps: int) -> float:
    for _ in range(steps):
        weights = torch.cat([rpc.rpc_sync(server, pull) for server in SERVERS]).requires_grad_()
        loss = (weights - 1).square().sum()
        loss.backward()
        for server, gradient in zip(SERVERS, weights.grad.chunk(2), strict=True):
            rpc.rpc_sync(server, push, (gradient,))
    return loss.item()


def work(name: str) -> None:
    profiler.set_kvstore_handle(opscope.RpcTransport(SERVERS, only_from="worker0"))
    profiler.set_config(filename="server.json", profile_process="server")
    profiler.set_config(filename="rank%r_worker.json")
    for process in ("worker", "server"):
        profiler.set_state("run", profile_process=process)
    print(f"{name}: loss {train(20):.4f}")
    for process in ("worker", "server"):
        profiler.set_state("stop", profile_process=process)


def main() -> None:
    rank = int(os.environ["RANK"])
    rpc.init_rpc(NAMES[rank], rank=rank, world_size=len(NAMES))
    if NAMES[rank] not in SERVERS:  # a server needs no code for the profiler
        work(NAMES[rank])
    rpc.shutdown()


if __name__ == "__main__":
    main()
