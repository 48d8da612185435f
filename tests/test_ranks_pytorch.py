"""`opscope ranks` on torch.profiler's own files."""

import importlib.util
import json
import os
import random
import sys
from pathlib import Path

import pytest

from support import paths
from support.large_jobs import answers
from support.rank_simulation import ask

STEPS, SLOW_RANK = 12, 1


def gpu_job(folder, described, skew_us=0, lost=()):
    """Three ranks whose kernels meet once a step. Newer versions of PyTorch describe them."""
    chance = random.Random(0)
    events, now = [[], [], []], 10**9
    for step in range(STEPS):
        works = [1000 + chance.randrange(50) + 3000 * (rank == SLOW_RANK) for rank in range(3)]
        length = max(works) + 300
        for rank, work in enumerate(works):
            base = now + skew_us * rank

            def add(category, name, start, duration, pid=50, tid=50, rank=rank, base=base, **args):
                place = {"pid": pid, "tid": tid, "ts": base + start, "dur": duration}
                events[rank].append(
                    {"ph": "X", "cat": category, "name": name, "args": args} | place
                )

            add("user_annotation", f"ProfilerStep#{step + 5}", 0, length)
            add("user_annotation", "nccl:all_reduce", 20, 30)
            add("cuda_runtime", "cudaLaunchKernel", 25, 10, correlation=step)
            add("cuda_runtime", "cudaDeviceSynchronize", 60, length - 70)
            add("kernel", "sgemm", 100, work, rank, 7)
            facts = {
                "Collective name": "allreduce",
                "Process Group Name": "0",
                "Process Group Ranks": "[0, 1, 2]",
                "Seq": step,
                "In msg nelems": 100,
                "dtype": "BFloat16",
            }
            if (rank, step) not in lost:
                args = {"correlation": step} | (facts if described else {})
                kernel = "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclWork*)"
                add("kernel", kernel, 100 + work, length - work - 120, rank, 20, **args)
        now += length
    for rank in range(3):
        trace = {"distributedInfo": {"rank": rank, "world_size": 3}, "traceEvents": events[rank]}
        (folder / f"rank{rank}.json").write_text(json.dumps(trace))
    return folder


def test_a_process_of_several_streams_is_reduced_as_one(cli, tmp_path):
    (tmp_path / "job").mkdir()
    gpu_job(tmp_path / "job", described=False)
    cli("convert", "job", "-o", "all.ops")
    for original in ("job", "all.ops"):
        cli("reduce", original, "-o", "small.ops")
        assert answers(cli, "small.ops") == answers(cli, original)
        assert ask(cli, "small.ops")["ranks"][1]["causes"][0]["name"] == "sgemm"


@pytest.mark.parametrize("described", [True, False])
def test_kernels_are_matched_and_the_slow_one_is_named(cli, tmp_path, described):
    answer = ask(cli, gpu_job(tmp_path, described))
    slow = answer["ranks"][SLOW_RANK]
    assert (answer["matched"], answer["stragglers"]) == (STEPS, [SLOW_RANK])
    assert [cause["name"] for cause in slow["causes"]] == ["sgemm"]
    assert slow["caused_ns"] == pytest.approx(2 * 3000 * STEPS * 1000, rel=0.02)
    assert slow["bytes"] == described * 200 * STEPS
    assert answer["delays"][0]["collective"] == ("allreduce" if described else "nccl:all_reduce")
    assert answer["delays"][0]["step"] >= 5
    assert [note["reason"] for note in answer["partial"]] == ["matched_by_time"] * (not described)


def test_hosts_and_devices_find_each_other_in_a_converted_file(cli, tmp_path):
    files = sorted(gpu_job(tmp_path, False).glob("*.json"))
    answer = ask(cli, *files)
    for merged in ("all.ops", "all.json"):
        cli("convert", *files, "-o", merged)
        assert ask(cli, merged) == answer


def test_kernels_without_numbers_are_matched_across_gaps_and_skew(cli, tmp_path):
    answer = ask(cli, gpu_job(tmp_path, False, lost=[(0, 0), (2, 4), (0, 7), (2, 7)]))
    assert (answer["matched"], answer["stragglers"]) == (STEPS - 1, [SLOW_RANK])
    assert answer["ranks"][0]["waited_ns"] == pytest.approx(3000 * (STEPS - 2) * 1000, rel=0.02)
    assert ask(cli, gpu_job(tmp_path, False, skew_us=50_000))["matched"] == STEPS


def test_a_real_gloo_job(cli, run, tmp_path):
    if not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed: scripts/setup torch")
    program = [sys.executable, paths.PROGRAMS / "gloo_profiled.py", tmp_path, "4", "2"]
    run(program, env={"GLOO_SOCKET_IFNAME": "lo"}, timeout=600)
    answer = ask(cli, *tmp_path.glob("rank*.json"))
    assert answer["stragglers"] == [2]
    assert answer["ranks"][2]["causes"][0]["name"] == "augment"
    assert answer["matched"] == answer["ranks"][0]["collectives"] >= 16


def test_the_samples_of_a_real_nccl_job_if_they_are_here(cli):
    """They are thinned: each has ten NCCL kernels, of which five end with one of the other's."""
    shared = Path(os.environ.get("OPSCOPE_TEST_SHARED", paths.ROOT.parent / "shared"))
    samples = sorted(shared.glob("traces/kineto_nccl_rank*.json.gz"))
    if samples:
        answer = ask(cli, *samples)
        assert (answer["matched"], answer["missing_ranks"]) == (5, list(range(2, 128)))
        # Rank 0 is the earlier in all five, by 31,865 us in all, and computes for much of that.
        assert 0 < answer["ranks"][0]["waited_ns"] < 31_865_000
        assert answer["ranks"][1]["waited_ns"] == 0
