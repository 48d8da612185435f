"""The CUDA adapter: over a fake CUPTI, whose buffers the real one reads, and on a GPU."""

import json
import signal
import sys
from pathlib import Path

import pytest

from conftest import sanitizer_flags
from support import chrome, fake_cupti, processes, viewers

SGEMM = "void sgemm<float>(float*)"
TO_PINNED = "Memcpy DtoH (Device -> Pinned)"
TO_PAGEABLE = "Memcpy DtoH (Device -> Pageable)"
UNKNOWN = "?"


class Trace:
    def __init__(self, path):
        self.events = chrome.load_events(path)
        self.spans = sorted(chrome.spans(self.events), key=lambda span: span.start_ns)
        self.submissions = [span for span in self.spans if span.name == "submit"]
        self.runs = [s for s in self.spans if "job_id" in s.args and s.category != "job"]
        self.names = {run.args["job_id"]: run.name for run in self.runs} | {0: UNKNOWN}

    def named(self, ids):
        return sorted(self.names[int(job)] for job in ids.split(",") if job)

    def waits(self):
        waits = [span for span in self.spans if "waits_for" in span.args]
        return [(wait.name, self.named(wait.args["waits_for"])) for wait in waits]

    def dependencies(self):
        return {
            self.names[span.args["job_id"]]: self.named(span.args["job_after"])
            for span in self.submissions
            if "job_after" in span.args
        }

    def around(self, inner):
        return [
            span.name
            for span in self.spans
            if span.tid == inner.tid and span.start_ns < inner.start_ns < span.end_ns
        ]


@pytest.fixture(scope="module")
def adapter(prefix):
    if not fake_cupti.triton_cuda():
        pytest.skip("needs the CUPTI that comes with PyTorch: scripts/setup torch")
    library = prefix / "lib" / "libopscope_cuda.so"
    assert library.exists(), "CUPTI's headers are installed, but the build did not find them"
    return library


@pytest.fixture(scope="module")
def scenes(adapter, prefix, tmp_path_factory):
    return fake_cupti.build(prefix, tmp_path_factory.mktemp("cupti"), sanitizer_flags(prefix))


@pytest.fixture
def play(cli, scenes):
    def play_scene(*args, output="cuda.json", env=None, **options):
        env = fake_cupti.environment() | (env or {})
        settings = ["--set", "profile_memory=true"]
        return cli("run", "-o", output, *settings, "--", scenes, *args, env=env, **options)

    return play_scene


@pytest.fixture
def trace_of(play, tmp_path):
    def record(*args):
        assert "unrecorded" not in play(*args).stderr
        return Trace(tmp_path / "cuda.json")

    return record


@pytest.fixture(scope="module")
def planted(prefix, scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    command = [prefix / "bin" / "opscope", "run", "-o", "cuda.json", "--", scenes, "planted"]
    processes.run(command, cwd=folder, env=fake_cupti.environment())
    return folder / "cuda.json"


def test_why_names_the_planted_kernels_and_no_bystander(cli, planted):
    waits = json.loads(cli("why", planted, "--format", "json").stdout)["waits"]
    blamed = {
        wait["name"]: [cause["name"] for cause in wait["causes"] if cause["kind"] == "work"]
        for wait in waits
    }
    assert {name: causes[0] for name, causes in blamed.items()} == {
        "cudaStreamSynchronize": SGEMM,
        "cudaMemcpyAsync": "softmax",
        "cudaDeviceSynchronize": "reduce",
    }
    assert not {"bystander", "after_the_event"} & {n for names in blamed.values() for n in names}
    assert "unknown" not in {cause["kind"] for wait in waits for cause in wait["causes"]}


def test_work_is_on_its_streams_track_in_host_time(planted):
    trace = Trace(planted)
    tracks = chrome.thread_names(trace.events)
    assert {(run.category, run.name, tracks[run.pid, run.tid]) for run in trace.runs} == {
        ("kernel", SGEMM, "gpu/0 stream 13"),
        ("kernel", "after_the_event", "gpu/0 stream 13"),
        ("kernel", "reduce", "gpu/0 stream 13"),
        ("kernel", "softmax", "gpu/0 stream 7"),
        ("kernel", "bystander", "gpu/0 stream 15"),
        ("kernel", "bystander", "gpu/1 stream 21"),
        ("gpu_memcpy", TO_PINNED, "gpu/0 stream 14"),
        ("gpu_memcpy", TO_PAGEABLE, "gpu/0 stream 7"),
    }
    (copy,) = (run for run in trace.runs if run.name == TO_PAGEABLE)
    (call,) = (s for s in trace.spans if s.name == "cudaMemcpyAsync" and "waits_for" in s.args)
    assert call.start_ns < copy.start_ns < call.end_ns
    assert call.args["bytes"] == 4096


def test_a_kernel_is_submitted_within_its_operator(planted):
    trace = Trace(planted)
    assert {s.args["job_id"] for s in trace.submissions} == {r.args["job_id"] for r in trace.runs}
    assert trace.names[trace.submissions[0].args["job_id"]] == SGEMM
    assert trace.around(trace.submissions[0]) == ["aten::mm", "cudaLaunchKernel"]
    assert not {"cudaGetDevice", "cuStreamSynchronize"} & {span.name for span in trace.spans}


def test_only_calls_that_block_are_waits(planted):
    trace = Trace(planted)
    assert trace.dependencies() == {TO_PINNED: [SGEMM]}
    assert trace.waits() == [
        ("cudaStreamSynchronize", [TO_PINNED]),
        ("cudaMemcpyAsync", [TO_PAGEABLE]),
        ("cudaDeviceSynchronize", [TO_PAGEABLE, "bystander", "reduce"]),
    ]


def test_perfetto_draws_the_arrows(planted):
    arrows = """
        select b.name from flow join slice a on a.id = slice_out join slice b on b.id = slice_in
         where a.name in ('reduce', 'submit') and b.name in ('reduce', 'cudaDeviceSynchronize')
         order by 1
    """
    errors, found = viewers.perfetto_sql(planted, viewers.IMPORT_ERRORS, arrows)
    assert (errors, found) == ([], [["cudaDeviceSynchronize"], ["reduce"]])


def test_blocking_streams_take_turns_with_the_legacy_stream(trace_of):
    trace = trace_of("default_streams")
    assert trace.dependencies() == {
        "second": ["first"],
        "third": ["second"],
        "per_thread": ["second"],
    }
    assert trace.waits() == [
        ("cudaDeviceSynchronize", ["fourth", "per_thread", "second", "still_free"]),
        ("cudaDeviceSynchronize", []),
    ]


def test_each_way_to_queue_work(trace_of):
    trace = trace_of("other_work")
    assert [jobs for _, jobs in trace.waits()] == [
        ["direct"],
        ["nested"],
        ["chevrons"],
        ["Memset (Device)"],
        ["Memcpy PtoP (Device -> Device)"],
        [UNKNOWN],  # a host function
        [UNKNOWN],  # a prefetch of managed memory
        [UNKNOWN],  # an event that was recorded elsewhere
    ]
    launches = [(s.category, s.name) for s in trace.spans if "LaunchKernel" in s.name]
    assert launches == [
        ("cuda_driver", "cuLaunchKernelEx"),
        ("cuda_runtime", "cudaLaunchKernelExC"),
        ("cuda_runtime", "cudaLaunchKernel"),
        ("cuda_runtime", "cudaLaunchKernel"),
    ]


def test_a_graph_is_one_job_and_capturing_it_is_none(trace_of):
    trace = trace_of("graph")
    submitted = [trace.names[span.args["job_id"]] for span in trace.submissions]
    assert submitted == ["CUDA graph 3", "later", "afterwards"]
    assert trace.waits() == [("cudaEventSynchronize", ["CUDA graph 3"])]


def test_cudas_memory_is_counted_apart_from_an_allocators(trace_of):
    trace = trace_of("memory")
    samples = {name: values for (_, name), values in chrome.counter_samples(trace.events).items()}
    assert samples["Memory: gpu/0"] == [10]
    assert samples["Memory: gpu/0 (CUDA)"] == [1000, 1200, 1000, 1016, 1032, 1016, 1000, 0]
    assert samples["Memory: gpu/1 (CUDA)"] == [5]
    assert trace.waits() == [("cudaFree", ["user"])]


def test_a_pause_turns_cupti_off_and_leaves_unknown_work(run, scenes, adapter, tmp_path):
    env = fake_cupti.environment() | {"CUDA_INJECTION64_PATH": str(adapter)}
    assert run([scenes, "paused"], env=env).stdout == "0 0\n"
    trace = Trace(tmp_path / "paused.json")
    assert [job.name for job in trace.runs] == ["first", "second"]
    assert [jobs for _, jobs in trace.waits()] == [["first"], [UNKNOWN], ["second"]]
    assert trace.dependencies() == {"first": [UNKNOWN]}
    assert chrome.counter_samples(trace.events)["Device Storage", "Memory: gpu/0 (CUDA)"] == [1001]


@pytest.mark.parametrize("is_under_run", [False, True])
def test_a_short_recording_has_all_that_it_launched(
    run, play, scenes, adapter, tmp_path, is_under_run
):
    if is_under_run:
        play("windows")
    else:
        env = fake_cupti.environment() | {"CUDA_INJECTION64_PATH": str(adapter)}
        run([scenes, "windows"], env=env)
    assert [job.name for job in Trace(tmp_path / "one.json").runs] == ["outlasts_pause", "last"]
    assert [job.name for job in Trace(tmp_path / "two.json").runs] == ["next"]


def stats_of(cli, path):
    stats = json.loads(cli("stats", path, "--format", "json").stdout)
    return {row["name"]: row["count"] for row in stats["spans"]}, stats["dropped"]


def test_every_record_is_either_kept_or_counted_as_dropped(cli, play):
    play("flood", "90000", output="flood.ops")
    counts, dropped = stats_of(cli, "flood.ops")
    assert dropped > 1
    assert counts["tiny"] + dropped == 90001
    assert "untimed" not in counts


def test_records_are_flushed_before_a_kill(cli, play):
    assert play("killed", output="k.ops", check=False).returncode in (137, -signal.SIGKILL)
    assert stats_of(cli, "k.ops")[0]["last_words"] == 1


def test_threads_launch_while_the_program_forks(trace_of):
    trace = trace_of("threads_and_forks", "1000")
    assert len(trace.runs) == 3000
    assert {s.args["job_id"] for s in trace.submissions} == {r.args["job_id"] for r in trace.runs}


def test_streams_without_end_share_a_track(trace_of):
    runs = trace_of("many_streams", "1030").runs
    assert [run.args["job_pool"] for run in runs if "job_pool" in run.args] == [
        "gpu/0 other streams"
    ] * 6


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"ANOTHER_TOOL": "1"}, "another tool holds CUPTI"),
        ({"FAKE_CUPTI_VERSION": "18"}, "older than CUDA 12"),
        ({"FAKE_CUPTI_VERSION": "990000"}, "that of CUDA 99"),
        ({"FAKE_CUPTI_REFUSES": "1"}, "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"),
    ],
)
def test_it_steps_back_and_says_why(play, env, words):
    said = play("one_launch", env=env).stderr
    assert said.count("CUDA runs unrecorded") == 1
    assert words in said
    assert "cudaLaunchKernel" not in said


def test_it_leaves_cupti_clean_for_a_later_tool(play, tmp_path):
    done = play("hand_over")
    assert done.stdout == "0 0 0 1\n"
    assert "the program's own profiler has CUPTI" in done.stderr
    assert [run.name for run in Trace(tmp_path / "cuda.json").runs] == ["ours"]


def test_torch_profiler_is_given_cupti_before_it_asks(cli, python_script, scenes):
    script = python_script("""
        import ctypes, sys, torch
        cupti = ctypes.CDLL(sys.argv[1] + "/libcupti.so.0")
        ctypes.CDLL(sys.argv[1] + "/libcuda.so.0").fake_driver_start()
        def subscribe():
            return cupti.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), cupti.fake_stall, None)
        print(subscribe())
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as theirs:
            print(subscribe())
            torch.ones(2).sum()
        print("aten::sum" in {event.name for event in theirs.events()})
    """)
    preloaded = {"LD_PRELOAD": str(scenes.parent / "libcupti.so.0")}  # ahead of torch's own
    env = [f"{name}={value}" for name, value in (fake_cupti.environment() | preloaded).items()]
    done = cli("run", "--", "env", *env, sys.executable, script, scenes.parent)
    assert done.stdout.split() == ["39", "0", "True"]


def test_without_a_driver_the_real_cupti_is_left_alone(python, adapter):
    done = python(
        """
        import ctypes, sys
        ctypes.CDLL(sys.argv[1])
        print(ctypes.CDLL(sys.argv[2]).InitializeInjection())
        """,
        fake_cupti.environment()["REAL_CUPTI"],
        adapter,
    )
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_the_real_cupti_is_found_bound_and_heard(python, adapter, scenes, tmp_path):
    """It has every function that we need, and turns us down, as our driver is none."""
    (tmp_path / "lib64").symlink_to(Path(fake_cupti.environment()["REAL_CUPTI"]).parent)
    (tmp_path / "libcuda.so.550.1").write_bytes((scenes.parent / "libcuda.so.0").read_bytes())
    done = python(
        """
        import ctypes
        ctypes.CDLL("./libcuda.so.550.1").fake_driver_start()
        print(any("libcupti.so" in line for line in open("/proc/self/maps")))
        """,
        env={"CUDA_HOME": str(tmp_path), "CUDA_INJECTION64_PATH": str(adapter)},
    )
    assert done.stdout == "True\n"
    assert "CUPTI answered CUPTI_ERROR_NOT_INITIALIZED" in done.stderr


ON_A_GPU = """
    import torch
    main, aside = torch.cuda.Stream(), torch.cuda.Stream()
    x = torch.randn(8192, 8192, device="cuda")
    (x @ x).sum().item()
    with torch.cuda.stream(aside):
        torch.cuda._sleep(1_000_000_000)
    with torch.cuda.stream(main):
        for _ in range(20):
            y = x @ x
    main.record_event().synchronize()
    torch.cuda.synchronize()

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as theirs:
        (x + 1).sum().item()
    print(any(event.device_type == torch.autograd.DeviceType.CUDA for event in theirs.events()))
"""


@pytest.mark.gpu
def test_pytorch_on_a_gpu(adapter, cli, run, python_script, tmp_path):
    if run(["sh", "-c", "nvidia-smi -L"], check=False).returncode != 0:
        pytest.skip("needs an NVIDIA GPU")
    done = cli("run", "-o", "gpu.json", "--", sys.executable, python_script(ON_A_GPU), timeout=600)
    assert done.stdout == "True\n", "torch.profiler must still see the GPU"

    trace = Trace(tmp_path / "gpu.json")
    products = [span for span in trace.submissions if "aten::mm" in trace.around(span)]
    kernels = {trace.names[span.args["job_id"]] for span in products}
    assert len(products) >= 21
    waits = json.loads(cli("why", "gpu.json", "--format", "json").stdout)["waits"]
    (wait,) = (wait for wait in waits if wait["name"] == "cudaEventSynchronize")
    assert wait["causes"][0]["name"] in kernels
    assert not any("spin_kernel" in cause["name"] for cause in wait["causes"])
    assert stats_of(cli, "gpu.json")[1] == 0
