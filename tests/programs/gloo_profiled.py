"""A small data-parallel job under torch.profiler, which writes FOLDER/rankN.json.

Usage: gloo_profiled.py FOLDER RANKS SLOW_RANK. The ranks are forked, so torch is imported once.
"""

import multiprocessing
import sys
import time

import torch
import torch._dynamo  # which DistributedDataParallel would import in each rank
import torch.distributed as dist
from torch.profiler import ProfilerActivity, profile, record_function, schedule

STEPS = 16


def train(folder, rank, size, is_slow):
    torch.set_num_threads(1)
    store = f"file://{folder}/.store"
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=size)
    layers = torch.nn.Sequential(*(torch.nn.Linear(128, 128) for _ in range(4)))
    model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.1)
    plan = schedule(wait=0, warmup=2, active=STEPS, repeat=1)
    with profile(activities=[ProfilerActivity.CPU], schedule=plan) as profiler:
        for _ in range(STEPS + 2):
            with record_function("augment"):
                time.sleep(0.3 if is_slow else 0.001)
            model(torch.ones(16, 128)).sum().backward()
            profiler.step()
    profiler.export_chrome_trace(f"{folder}/rank{rank}.json")
    dist.destroy_process_group()


def main(folder, size, slow_rank):
    fork = multiprocessing.get_context("fork")
    ranks = [
        fork.Process(target=train, args=(folder, n, size, n == slow_rank)) for n in range(size)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    return any(rank.exitcode for rank in ranks)


sys.exit(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
