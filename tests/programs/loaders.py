"""DataLoaders of every kind: loaders.py START_METHOD planted|others. Prints a digest of results."""

import hashlib
import pickle
import random
import sys
import time

import torch
from torch.profiler import record_function as marked
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, get_worker_info


class Quick(Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        with marked(f"item {index}"):
            return index, random.random(), torch.rand(()).item()


class Slow(Quick):
    def __getitem__(self, index):
        time.sleep(0.1)
        return super().__getitem__(index)


class Ignored(Quick):
    def __getitem__(self, index):
        time.sleep(0.1)
        return index


class Uneven(IterableDataset):
    def __iter__(self):
        return (Quick()[index] for index in [[0], [1, 2, 3, 4]][get_worker_info().id])


class Closing(IterableDataset):
    """Yields how many of its iterators have been closed."""

    closed = 0

    def __iter__(self):
        try:
            while True:
                yield self.closed
        finally:
            self.closed += 1


class Faulty(Quick):
    def __getitem__(self, index):
        return super().__getitem__(index) if index else 1 / 0


def loader(dataset, workers=2, **options):
    return DataLoader(
        dataset, None, num_workers=workers, multiprocessing_context=sys.argv[1], **options
    )


def take(batches, most=100):
    """Each batch is followed by a range that says which it was."""
    taken = []
    for batch in batches:
        with marked(f"got {batch[0]}"):
            taken.append(batch)
        if len(taken) == most:
            break
    return taken


def planted():
    other = iter(loader(Ignored(), 1, prefetch_factor=6))
    slow = loader(Subset(Slow(), range(6)), 1, shuffle=True, persistent_workers=True)
    return [take(slow, 1), take(slow)], other


def slow_start(worker):
    time.sleep(0.2)


def other_kinds():
    uneven = loader(Uneven(), persistent_workers=True, worker_init_fn=slow_start)
    results = [take(loader(Quick())), take(loader(Quick())), take(uneven), take(uneven)]
    results.append(sorted(batch[0] for batch in take(loader(Quick(), in_order=False))))
    closing = loader(Closing(), 1, persistent_workers=True)
    results.append([next(iter(closing)) for _ in range(3)])
    faulty = iter(loader(Faulty()))
    try:
        next(faulty)
    except ZeroDivisionError as error:
        results.append(str(error))
    return results, take(faulty)


def main():
    torch.manual_seed(0)
    results = planted()[0] if sys.argv[2] == "planted" else other_kinds()
    print(hashlib.sha256(pickle.dumps((results, torch.rand(()).item()))).hexdigest())


if __name__ == "__main__":
    main()
