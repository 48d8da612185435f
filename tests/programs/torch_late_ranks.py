"""Ranks that record only parts of their job, each with its own opscope.profile()."""

import multiprocessing
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.testing._internal.distributed import fake_pg  # noqa: F401 - registers the backend

import opscope

NO_OPERATORS = {"profile_imperative": False, "profile_symbolic": False}


def numbered_round(rank, number):
    """The sizes tell which collective or message a span is of."""
    dist.all_reduce(torch.ones(number))
    if rank < 2:
        time.sleep(0.1 if rank == 0 else 0)
        (dist.recv if rank else dist.send)(torch.ones(number), 1 - rank)


def gloo_rank(rank):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=3)
    if rank:  # neither of them is recording yet
        (dist.recv if rank == 2 else dist.send)(torch.ones(1), 3 - rank)
    with opscope.profile("early.%r.json", **NO_OPERATORS) if rank == 0 else opscope.span("idle"):
        numbered_round(rank, 1)
    with opscope.profile("late.%r.json", **NO_OPERATORS):
        numbered_round(rank, 2)
        if rank == 0:
            opscope.profiler.pause()
        numbered_round(rank, 3)
        if rank == 0:
            opscope.profiler.resume()
        numbered_round(rank, 4)
    dist.barrier()
    dist.destroy_process_group()


def restart_on_one_store():
    store = dist.HashStore()
    with opscope.profile("restarts.json", **NO_OPERATORS):
        for _ in range(2):
            dist.init_process_group("fake", store=store, rank=1, world_size=2)
            dist.all_reduce(torch.ones(5))
            dist.destroy_process_group()


def lack_a_compiler():
    os.environ.update(CXX="no-such-compiler", OPSCOPE_CACHE_DIR="empty-cache")
    with opscope.profile("bare.json", **NO_OPERATORS):
        for _ in range(2):
            dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
            with opscope.span("sum"):
                dist.all_reduce(torch.ones(5))
            dist.destroy_process_group()


fork = multiprocessing.get_context("fork")
processes = [fork.Process(target=gloo_rank, args=[rank]) for rank in range(3)]
processes += [fork.Process(target=job) for job in (restart_on_one_store, lack_a_compiler)]
for process in processes:
    process.start()
for process in processes:
    process.join()
sys.exit(any(process.exitcode for process in processes))
