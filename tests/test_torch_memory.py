"""PyTorch's allocators. Importing torch takes seconds, so a script may check several things."""

# ruff: noqa: F811 - a test names the fixtures that are imported

import itertools
import json
import sys

import pytest

from support import chrome, paths
from support.python_api import read_process_names, read_samples, read_spans
from test_torch import LENET, interpreter, pytestmark, python  # noqa: F401 - fixtures

CPU = "Memory: cpu/0"
MIB = 2**20


def changes(samples):
    return [after - before for before, after in itertools.pairwise([0, *samples])]


def memory_events(path):
    events = [event for event in chrome.load_events(path) if event.get("name") == CPU]
    return sorted(events, key=lambda event: event["ts"])


def test_lenets_blocks_and_peak_equal_torch_profilers(cli, python_script, interpreter, tmp_path):
    script = python_script(f"""
        import runpy, torch
        torch.set_num_threads(1)  # torch.profiler does not see the others
        lenet = runpy.run_path({str(LENET)!r})["lenet"]
        with torch.profiler.profile(profile_memory=True) as theirs:
            with torch.profiler.record_function("steps"):
                model = lenet()
                optimizer = torch.optim.Adam(model.parameters())
                for _ in range(3):
                    optimizer.zero_grad()
                    model(torch.randn(64, 1, 28, 28)).sum().backward()
                    optimizer.step()
        theirs.export_chrome_trace("theirs.json")
    """)
    cli("run", "-o", "ours.json", "--", interpreter, script)
    events = json.loads((tmp_path / "theirs.json").read_text())["traceEvents"]
    theirs = [e["args"] for e in sorted(events, key=lambda e: e["ts"]) if e["name"] == "[memory]"]

    (steps,) = [span for span in read_spans(tmp_path / "ours.json") if span.name == "steps"]
    times = [chrome.nanoseconds(event["ts"]) for event in memory_events(tmp_path / "ours.json")]
    every = zip(times, changes(read_samples(tmp_path / "ours.json")[CPU]), strict=True)
    ours = [change for time, change in every if steps.start_ns <= time <= steps.end_ns]

    assert ours == [block["Bytes"] for block in theirs] and len(ours) > 500
    peak = max(itertools.accumulate(ours))
    assert peak == max(block["Total Allocated"] for block in theirs) > MIB


def test_every_way_to_get_a_block_is_seen_and_none_is_harmed(python, tmp_path):
    python("""
        import copy, torch
        BYTES = dict(dtype=torch.uint8)
        early, grown = torch.ones(100, **BYTES), torch.empty(0, **BYTES)

        with opscope.profile("off.json", profile_memory=False):
            torch.ones(10)

        with opscope.profile("ways.json"):
            copied = copy.deepcopy(early)
            del early
            storage = torch.UntypedStorage(200)
            grown.resize_(300)
            in_thread(lambda: torch.empty(400, **BYTES))
            torch.empty(0)
            with raises(RuntimeError, "alloc"):
                torch.empty(2**60, **BYTES)

        with opscope.profile("copy_on_write.json"):
            original = torch.full((500,), 7, **BYTES)
            lazy = original._lazy_clone()
            assert torch._C._is_cow_tensor(lazy)
            lazy.fill_(8)
            assert (original.tolist(), lazy.tolist()) == ([7] * 500, [8] * 500)
            del original, lazy

        with opscope.profile("shared.json"):
            shared = torch.full((600,), 9, **BYTES).share_memory_()
            assert shared.tolist() == [9] * 600

        with opscope.profile("paused.json"):
            first = torch.empty(700, **BYTES)
            profiler.pause()
            del first
            unseen = torch.empty(800, **BYTES)
            profiler.resume()
            del unseen
            outlives_the_interpreter = torch.empty(900, **BYTES)

        # oneDNN takes its blocks through raw_allocate().
        with opscope.profile("raw.json"):
            dense = torch.empty(1000)
            blocked = dense.to_mkldnn()
            del blocked, dense
    """)

    def samples(name):
        return read_samples(tmp_path / f"{name}.json").get(CPU, [])

    def later_changes(name):
        """Blocks from the recordings before may be in the first sample."""
        return changes(samples(name))[1:]

    assert samples("off") == []
    assert samples("ways") == [100, 101, 100, 300, 600, 1000, 600]  # deepcopy() makes a scalar
    assert len({event["tid"] for event in memory_events(tmp_path / "ways.json")}) == 2
    assert later_changes("copy_on_write") == [500, -500, -500]
    assert later_changes("shared") == [-600]
    assert samples("paused")[-1] - samples("paused")[0] == 900 - 700
    assert later_changes("raw") == [4000, -4000, -4000]


def test_forked_workers_report_their_own_blocks(cli, python_script, tmp_path):
    script = python_script("""
        import torch

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 4

            def __getitem__(self, index):
                inherited.clear()
                for _ in range(2000):  # more than the journal holds, and no span to start a drain
                    torch.empty(1)
                return torch.full((12345,), index, dtype=torch.uint8)

        inherited = [torch.empty(10**6, dtype=torch.uint8)]
        loader = torch.utils.data.DataLoader(
            Data(), batch_size=2, num_workers=2, multiprocessing_context="fork"
        )
        print([batch[:, -1].tolist() for batch in loader])
    """)
    settings = ["profile_imperative=false", "profile_symbolic=false", "buffer_size=262144"]
    options = [f"--set={setting}" for setting in settings]
    result = cli("run", "-o", "a.json", *options, "--", sys.executable, script)
    assert result.stdout == "[[0, 1], [2, 3]]\n"
    names, events = read_process_names(tmp_path / "a.json"), memory_events(tmp_path / "a.json")
    workers = [pid for pid, name in names.items() if name.startswith("DataLoader worker")]
    assert len(workers) == 2
    for pid in workers:
        (samples,) = chrome.counter_samples(e for e in events if e["pid"] == pid).values()
        assert changes(samples).count(12345) == 2 and min(samples) >= 0
        assert changes(samples).count(4) == 2 * 2000


def test_under_run_malloc_a_block_counts_once(cli, python_script, tmp_path):
    script = python_script("""
        import opscope, torch
        with opscope.profile("a.json"):
            torch.empty(2**28, dtype=torch.uint8)
    """)
    cli("run", "--malloc", "--paused", "-o", "all.ops", "--", sys.executable, script)
    large = [size for size in changes(read_samples(tmp_path / "a.json")[CPU]) if abs(size) > 2**27]
    assert [round(size / 2**28) for size in large] == [1, -1]


def test_shapes_of_any_size_and_dtype_are_spelled_and_cut_whole(python, tmp_path):
    python("""
        import torch
        wide = torch.empty(0, 9, 10, 999, 1000, 2**32, dtype=torch.bfloat16)
        many = [torch.ones(12345, dtype=torch.complex128)] * 400
        with opscope.profile("a.json", record_shapes=True):
            wide.permute(0, 1, 2, 3, 4, 5)
            torch.cat(many)
    """)
    args = {span.name: span.args for span in read_spans(tmp_path / "a.json")}
    assert args["aten::permute"]["shapes"] == f"[[0, 9, 10, 999, 1000, {2**32}], []]"
    assert args["aten::permute"]["dtypes"] == "[BFloat16, -]"
    for key, item in ("shapes", "[12345]"), ("dtypes", "ComplexDouble"):
        kept, ellipsis = args["aten::cat"][key][:-3], args["aten::cat"][key][-3:]
        whole = "[[" + ", ".join([item] * 400)
        assert whole.startswith(kept) and ellipsis == "..." and 2000 < len(kept) <= 2045
        assert not (kept[-1] + whole[len(kept)]).isalnum()


@pytest.fixture
def fake_cuda(c_program):
    flags = "-shared -fPIC -Wl,-soname,libcuda.so.1"
    return {"LD_PRELOAD": c_program("fake_cuda.c", flags, link=False)}


@pytest.fixture
def check_gpu_blocks(run, tmp_path):
    def check(env=None):
        result = run([sys.executable, paths.PROGRAMS / "torch_gpu_blocks.py"], env=env, timeout=600)
        samples = read_samples(tmp_path / "gpu.json")
        samples.pop(CPU, None)
        assert samples == json.loads(result.stdout) and len(samples["Memory: gpu/0"]) > 200

    return check


def test_the_cuda_shim_agrees_with_torchs_allocator_on_a_fake_driver(check_gpu_blocks, fake_cuda):
    check_gpu_blocks(fake_cuda)


@pytest.mark.gpu
def test_the_cuda_shim_agrees_with_torchs_allocator_on_a_gpu(check_gpu_blocks, run):
    if run(["sh", "-c", "nvidia-smi -L"], check=False).returncode != 0:
        pytest.skip("needs an NVIDIA GPU")
    check_gpu_blocks()


def test_other_allocators_are_left_alone_with_a_word(python, fake_cuda, tmp_path):
    result = python(
        """
        import torch
        torch._C._set_default_mobile_cpu_allocator()
        with opscope.profile("a.json"):
            assert torch.ones(3).sum() == 3
            torch.cuda.init()
        """,
        env={**fake_cuda, "PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    )
    assert result.stderr.count("CPU memory will not be recorded: its default allocator") == 1
    assert result.stderr.count("GPU memory will not be recorded: PyTorch's native caching") == 1
    assert read_samples(tmp_path / "a.json") == {}


POOL_STORIES = {
    "expandable segments": [
        (f"map 0 {20 * MIB}", None),
        (f"alloc 0 {19 * MIB + 1}", f"new 0 {19 * MIB + 1} {19 * MIB + 512}"),
        ("free 0 0", "pooled 0"),
        ("complete 0 0", None),
        (f"map {20 * MIB} {20 * MIB}", None),
        (f"alloc 0 {30 * MIB}", f"gone 0\nnew 0 {30 * MIB} {30 * MIB}"),
        (f"alloc {30 * MIB} {2 * MIB}", f"reused {30 * MIB} {2 * MIB} {2 * MIB}"),
        ("free 0 0", "pooled 0"),
        ("complete 0 0", None),
        (f"release 0 {20 * MIB}", "gone 0"),
    ],
    "a segment from before the tracker": [
        ("free 0 0", "pooled 0"),
        ("complete 0 0", None),
        (f"alloc 0 {19 * MIB + 1}", f"reused 0 {19 * MIB + 1} {19 * MIB + 512}"),
        ("free 0 0", "pooled 0"),
        ("complete 0 0", None),
        (f"release 0 {20 * MIB}", "gone 0"),
    ],
    "one block over two pooled ones": [
        (f"segment 0 {2 * MIB}", None),
        ("alloc 0 1", "new 0 1 512"),
        ("alloc 512 513", "reused 512 513 1024"),
        ("free 0 0", "pooled 0"),
        ("complete 0 0", None),
        ("free 512 0", "pooled 512"),
        ("complete 512 0", None),
        ("alloc 0 600", "gone 0\ngone 512\nreused 0 600 1024"),
    ],
}


@pytest.mark.parametrize("story", POOL_STORIES)
def test_the_pool_translates_trace_entries(c_program, run, story):
    entries, calls = zip(*POOL_STORIES[story], strict=True)
    result = run([c_program("cuda_pool.cpp", link=False)], input="\n".join(entries))
    assert result.stdout == "".join(f"{call}\n" for call in calls if call)
