"""Other people's code that calls ITT and NVTX, under `opscope run`, with no change."""

import importlib.util
import json
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from support import annotated, chrome
from support.annotated import within


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


@pytest.fixture
def record(cli, prefix, tmp_path):
    for api in annotated.APIS:
        annotated.require(prefix, api)
    return lambda *command, **more: annotated.record(cli, tmp_path, *command, **more)


@pytest.fixture
def script(record, python_script):
    return lambda source, **more: record(sys.executable, python_script(source), **more)


@needs("nvtx")
@needs("numpy")
def test_pythons_nvtx(script):
    trace = script("""
        import threading
        import numpy, nvtx

        @nvtx.annotate(color="red")
        def decorated():
            pass

        with nvtx.annotate("épopée", domain="train", category="io", payload=3):
            decorated()
        nvtx.push_range("pushed", payload=0.5)
        nvtx.pop_range()
        ender = threading.Thread(target=nvtx.end_range, args=[nvtx.start_range("handed over")])
        ender.start()
        ender.join()
        nvtx.mark("mark", domain="train")

        domain = nvtx.get_domain("train")
        record = numpy.array((7, 0.25, "ab"), [("step", "i4"), ("loss", "f8"), ("tag", "U2")])
        with nvtx.annotate("structured", payload=record):
            domain.get_counter("queue", int).sample(4)
            domain.get_counter("loss", float).sample(0.5)
            domain.get_counter("narrow", numpy.int16).sample(-2)
        with nvtx.annotate("array", payload=[1, 2, 3]):
            pass
    """)
    assert {(span.category, span.name): span.args for span in trace.spans()} == {
        ("train", "épopée"): {"category": "io", "payload": 3},
        ("NVTX", "decorated"): {},
        ("NVTX", "pushed"): {"payload": 0.5},
        ("NVTX", "handed over"): {},
        ("NVTX", "structured"): {"step": 7, "loss": 0.25, "tag": "ab"},
        ("NVTX", "array"): {},
    }
    assert within(trace.spans("decorated")[0], trace.spans("épopée")[0])
    assert trace.marks() == {("train,instant_marker", "mark"): 1}
    assert chrome.counter_samples(trace.events) == {
        ("train", "queue"): [4],
        ("train", "loss"): [0.5],
        ("train", "narrow"): [-2],
    }


@needs("ittapi")
def test_pythons_ittapi_whose_pause_leaves_our_spans_alone(script):
    trace = script("""
        import threading
        import ittapi, opscope

        @ittapi.task
        def decorated():
            pass

        def train():
            ittapi.thread_set_name("trainer")
            with ittapi.task("outer", domain="train"), ittapi.event("event"):
                decorated()
            with opscope.span("keeps the thread's name"):
                pass

        trainer = threading.Thread(target=train)
        trainer.start(), trainer.join()
        first, second = ittapi.overlapped_task("first"), ittapi.overlapped_task("second")
        first.begin(), second.begin(), first.end(), second.end()
        with ittapi.paused_region(), opscope.span("ours"):
            decorated()
    """)
    assert trace.counts() == {
        ("train", "outer"): 1,
        ("event", "event"): 1,
        ("ittapi", "decorated"): 1,
        ("ittapi", "first"): 1,
        ("ittapi", "second"): 1,
        ("user", "ours"): 1,
        ("user", "keeps the thread's name"): 1,
    }
    (first,), (second,) = trace.spans("first"), trace.spans("second")
    assert first.start_ns < second.start_ns < first.end_ns < second.end_ns
    assert trace.thread_of("outer") == "trainer"


@needs("torch")
def test_onednn_in_pytorch_and_no_operator_twice(cli, script):
    source = """
        import torch
        from torch.autograd import profiler

        torch.set_num_threads(3)
        convolve, images = torch.nn.Conv2d(16, 32, 3), torch.randn(4, 16, 64, 64)
        for _ in range(3):
            convolve(images)
        with profiler.emit_itt(), profiler.emit_nvtx():
            with torch.profiler.itt.range("by itt"), torch.cuda.nvtx.range("by nvtx"):
                images.tanh()
    """
    trace = script(source, options=["--set", "record_shapes=true"])
    operators = trace.spans("aten::mkldnn_convolution")
    primitives = [s for s in trace.spans("convolution") if s.category == "dnnl::primitive::execute"]
    assert len(operators) == len(primitives) == 3  # and not one for each of oneDNN's threads
    assert all(map(within, primitives, operators))
    assert "ic16oc32" in primitives[0].args["metadata"]

    rows = json.loads(cli("stats", "profile.ops", "--format", "json").stdout)["spans"]
    (row,) = (row for row in rows if row["name"] == "aten::mkldnn_convolution")
    assert row["self_ns"] > sum(primitive.duration_ns for primitive in primitives)

    others = {key for key in trace.counts() if not key[0].startswith(("operator", "dnnl::"))}
    assert others == {("PyTorch", "by itt"), ("NVTX", "by nvtx")}
    assert len(trace.spans("aten::tanh")) == 1


@needs("torch")
def test_nccl_which_has_an_older_nvtx(script):
    """Its calls fail at once without a communicator, but within their ranges."""
    packages = Path(sysconfig.get_path("platlib"))
    found = list(packages.glob("nvidia/*/lib/libnccl.so.2"))
    if not found:
        pytest.skip("needs the NCCL that PyPI's torch brings")
    trace = script(f"""
        import ctypes

        nccl = ctypes.CDLL({str(found[0])!r})
        nccl.ncclGroupStart()
        nccl.ncclAllReduce(None, None, ctypes.c_size_t(256), 7, 0, None, None)
        nccl.ncclGroupEnd()
    """)
    assert not trace.unfinished()
    (span,) = trace.spans("ncclAllReduce")
    assert span.category == "NCCL"
    assert span.args["Message size [bytes]"] == 1024


THREAD_POOLS = {
    "tbb": """
        #include <ittnotify.h>
        #include <tbb/parallel_for.h>

        static void work() { tbb::parallel_for(0, 1000, [](int) {}); }
    """,
    "openmp": """
        #include <ittnotify.h>

        static void work()
        {
        #pragma omp parallel for schedule(dynamic) num_threads(2)
            for (int i = 0; i < 1000; i++)
                asm("");
        }
    """,
}

WORK_IN_A_TASK = """
        int main()
        {
            __itt_domain *domain = __itt_domain_create("app");
            __itt_task_begin(domain, __itt_null, __itt_null, __itt_string_handle_create("loops"));
            for (int i = 0; i < 20; i++)
                work();
            __itt_task_end(domain);
        }
"""


@pytest.mark.parametrize("pool", THREAD_POOLS)
def test_a_thread_pool_adds_nothing_of_its_own(record, c_program, pool):
    if pool == "tbb" and not Path("/usr/include/tbb").exists():
        pytest.skip("needs TBB: run `scripts/setup annotated`")
    if pool == "openmp" and not (
        shutil.which("clang++") and any(Path("/usr/lib").glob("llvm-*/lib/libomp.so"))
    ):
        pytest.skip("needs LLVM's OpenMP: run `scripts/setup openmp`")
    program = c_program(
        THREAD_POOLS[pool] + WORK_IN_A_TASK,
        [*annotated.flags("itt"), "-O0", "-g0", "-ltbb" if pool == "tbb" else "-fopenmp"],
        suffix=".cpp",
        compiler="clang++" if pool == "openmp" else None,
        link=False,
    )
    trace = record(program, env={"OMP_TOOL_LIBRARIES": ""})
    assert trace.counts() == {("app", "loops"): 1}
    assert not trace.marks()
    assert trace.thread_of("loops") == "program"
