"""Jobs whose files are of every kind, for parallel reading and for `opscope reduce`."""

import json
import random

from . import ops_builder, ops_reader
from .rank_simulation import training_job

QUESTIONS = (["ranks"], ["stats"], ["stats", "--by", "rank"])


def troubled_job(size=6, steps=12, seed=0, style="buckets"):
    """Rank 2 is slow. In the end rank 1 stops, and the others hang."""

    def extra(rank, _, name):
        return 5000 * (rank == 2 and name == "mlp")

    job = training_job(random.Random(seed), size, steps, style, extra=extra, ranks_a_host=2)
    job.stop(1, inside="load")
    job.hang("all_reduce", 90_000)
    return job


def as_ops(cli, path):
    cli("convert", path, "-o", path.with_suffix(".ops"))
    path.unlink()
    return path.with_suffix(".ops")


def answers(cli, *files, formats=("json",)):
    """What each question prints."""
    return [cli(*words, "-f", form, *files).stdout for words in QUESTIONS for form in formats]


def are_complete(cli, *files):
    return [json.loads(text)["complete"] for text in answers(cli, *files)]


def blocks_of(path):
    return ops_reader.scan(path.read_bytes())[0]


def write_blocks(path, blocks):
    path.write_bytes(ops_builder.uncompressed(blocks))
    return path
