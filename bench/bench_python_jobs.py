"""What jobs cost in Python: by hand, through a traced executor, and in a DataLoader."""

import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor

from torch.utils.data import DataLoader, Dataset

import opscope
from rows import report

ROUNDS = 9
JOBS = 20_000
CALLS = 5_000
BATCHES = 2_000


class Numbers(Dataset[int]):
    def __len__(self) -> int:
        return BATCHES

    def __getitem__(self, index: int) -> int:
        return index


def by_hand() -> float:
    start_ns = time.perf_counter_ns()
    for _ in range(JOBS):
        job = opscope.submit("job")
        with opscope.wait_span("wait", job), job.run():
            pass
    return (time.perf_counter_ns() - start_ns) / JOBS


def through(executor: Executor) -> float:
    with executor:
        start_ns = time.perf_counter_ns()
        for _ in range(CALLS):
            executor.submit(int).result()
        return (time.perf_counter_ns() - start_ns) / CALLS


def from_loader() -> float:
    """Of one batch that is a bare number, once the worker has started."""
    loader = DataLoader(Numbers(), None, num_workers=1, multiprocessing_context="fork")
    batches = iter(loader)
    next(batches)
    start_ns = time.perf_counter_ns()
    for _ in range(BATCHES - 1):
        next(batches)
    return (time.perf_counter_ns() - start_ns) / (BATCHES - 1)


def recorded(work: Callable[[], float], jobs: int) -> float:
    with opscope.profile("jobs.ops", profile_imperative=False, profile_memory=False) as block:
        cost_ns = work()
    if sum(row["count"] for row in block.stats()["spans"] if row["name"] == "submit") != jobs:
        raise SystemExit(f"jobs were lost, so the figures would be wrong:\n{block.table()}")
    return cost_ns


def best(work: Callable[[], float]) -> float:
    return min(work() for _ in range(ROUNDS))


def compare(label: str, plain_ns: float, recording_ns: float) -> None:
    report(f"{label}, without opscope", f"{plain_ns / 1000:.1f} us")
    added_us = (recording_ns - plain_ns) / 1000
    report(f"{label}, recording", f"{recording_ns / plain_ns:.2f}x, {added_us:+.1f} us")


def traced_calls() -> float:
    return through(opscope.traced(ThreadPoolExecutor(1)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        plain_batch_ns = best(from_loader)  # first, as a recording hooks the loader for good
        report("Python job and wait, not recording", f"{best(by_hand):.0f} ns")
        report("Python job and wait, recording", f"{best(lambda: recorded(by_hand, JOBS)):.0f} ns")
        compare(
            "executor call",
            best(lambda: through(ThreadPoolExecutor(1))),
            best(lambda: recorded(traced_calls, CALLS)),
        )
        compare("DataLoader batch", plain_batch_ns, best(lambda: recorded(from_loader, BATCHES)))


if __name__ == "__main__":
    main()
