"""The files of the profilers that we know: small cases, real exports, and samples if present."""

import json
import sys
from collections import Counter

import pytest

from support import chrome, mxnet
from support.foreign import event, naming, pair, reader, span  # noqa: F401 - a fixture
from support.paths import SHARED

# ruff: noqa: F811 - tests name that fixture

SAMPLES = sorted(SHARED.glob("traces/**/*.json*"))


def steps_of(reader, trace, *args):
    return reader.stats(trace, "--by", "step", *args).result["spans"]


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


# ---- MXNet ----

MAIN, WORKER = 2**64 - 5, 2**63 + 11


def mxnet_events():
    def made_up(category, tid=MAIN):
        return {"cat": category, "pid": 2**63 + sum(category.encode()), "tid": tid}

    devices = ["cpu/0", "gpu/0", "cpu pinned/", "cpu shared/"]
    events = [naming("process", name, pid) for pid, name in enumerate(devices)]
    # The engine's operators overlap on a thread.
    for name, device, start, end in [("dot", 0, 10, 30), ("copy", 1, 20, 45), ("dot", 0, 110, 115)]:
        events += pair("BE", name, start, end, cat="operator", pid=device, tid=WORKER)
        events += pair("be", name, start, end - 1, id=WORKER, **made_up("operator", WORKER))
    events += pair("be", "MXInvoke", 5, 8, id=MAIN, **made_up("MXNET_C_API"))
    events += pair("be", "load", 2, 9, id=MAIN, **made_up("train"))
    for start in (0, 100):
        events += pair("()", "batch", start, start + 50, **made_up("train,frame"))
    events += [event("n", "saved", 60, s="p", **made_up("train,instant_marker"))]
    name = "Memory: gpu/0"
    return [*events, event("C", name, 40, args={name: 64}, **made_up("Device Storage", WORKER))]


def test_mxnet_operators_count_once_and_frames_are_steps(reader):
    reading = reader.stats(mxnet_events())
    assert reading.warnings == ""
    assert reading.times == {
        "dot": (2, 25, 25),
        "copy": (1, 25, 25),
        "MXInvoke": (1, 3, 3),
        "load": (1, 7, 4),
        "batch": (2, 100, 93),
    }
    assert pick(steps_of(reader, mxnet_events()), "step", "operator_count") == [(0, 2), (1, 1)]
    (device,) = reader.memory(mxnet_events())
    assert (device["device"], device["peak_bytes"]) == ("gpu/0", 64)
    assert (device["peak_in"]["frame"], device["peak_in"]["operator"]) == ("batch", "copy")


def test_mxnet_becomes_one_process_with_small_ids_and_devices(reader):
    written = reader.converted(mxnet_events())
    assert {e["pid"] for e in written} == {1}
    assert all(0 < e["tid"] < 2**31 for e in written)
    devices = {s.name: s.args["device"] for s in chrome.spans(written) if s.category == "operator"}
    assert devices == {"dot": "cpu/0", "copy": "gpu/0"}
    assert pick(chrome.instants(written), "name", "s") == [("saved", "p")]


def test_real_mxnet_agrees_with_its_own_table(reader, python):
    script = """
        import mxnet as mx
        from mxnet import profiler

        class Same(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.assign(out_data[0], req[0], in_data[0] + 0)

        @mx.operator.register("same")
        class SameProp(mx.operator.CustomOpProp):
            def create_operator(self, ctx, shapes, dtypes):
                return Same()

        profiler.set_config(filename="mx.json", profile_all=True, aggregate_stats=True)
        profiler.set_state("run")
        domain = profiler.Domain("train")
        frame, task, stage = domain.new_frame("batch"), domain.new_task("load"), profiler.Event("e")
        for _ in range(3):
            frame.start(), task.start(), stage.start()
            a = mx.nd.ones((8, 8))
            stage.stop(), task.stop()
            mx.nd.Custom(mx.nd.dot(a, a), op_type="same")
            mx.nd.waitall()
            domain.new_marker("saved").mark()
            frame.stop()
        profiler.set_state("stop")
        profiler.dump()
        print(profiler.dumps(format="json"))
    """
    table = json.loads(python(script, executable=mxnet.real_python()).stdout)["Time"]
    trace = reader.folder / "mx.json"
    reading = reader.stats(trace)
    counts = {key: total.count for key, total in chrome.stats_totals(reading.result).items()}
    assert (reading.warnings, reading.result["unfinished"]) == ("", [])
    for category in ("operator", "Custom Operator", "train"):
        theirs = {name: row["Count"] for name, row in table[category].items()}
        assert {name: n for (cat, name), n in counts.items() if cat == category} == theirs
    assert counts["operator", "dot"] == counts["event", "e"] == counts["train,frame", "batch"] == 3
    assert len(steps_of(reader, trace)) == len(chrome.instants(reader.converted(trace))) == 3
    assert reader.memory(trace)[0]["peak_bytes"] >= 512


# ---- PyTorch ----

BASE_NS = 1_790_857_026_000_000_000


@pytest.fixture(params=["user_annotation", "cpu_op"])  # a step's category, now and formerly
def kineto(reader, request):
    def memory(ts, size, total, address):
        args = {"Device Type": 1, "Device Id": 3, "Addr": address, "Bytes": size}
        args["Total Allocated"] = total
        return event("i", "[memory]", ts, cat="cpu_instant_event", s="t", args=args)

    inputs = {"Input Dims": [[2, 3], [3, 4], []], "Input type": ["float", "c10::Half", "Scalar"]}
    on_gpu = {"pid": 3, "tid": 7}
    events = [
        span("ProfilerStep#41", 0, 100, cat=request.param),
        span("aten::matmul", 10, 20, cat="cpu_op", args=inputs),
        span("aten::mm", 10, 20, cat="cpu_op"),
        memory(15, 512, 512, 2**47),
        span("ProfilerStep#42", 100, 50, cat=request.param),
        span("aten::relu", 110, 5, cat="cpu_op"),
        memory(112, 256, 768, 2**47 + 512),
        memory(120, -512, 256, 2**47),
        span("ProfilerStep#41", 35, 30, cat="gpu_user_annotation", **on_gpu),
        span("gemm", 35, 30, cat="kernel", args={"device": 3, "stream": 7}, **on_gpu),
        naming("thread", "stream 7 ", **on_gpu),
    ]
    ranks = {"backend": "nccl", "rank": 5, "world_size": 8}
    return reader.save(events, distributedInfo=ranks, baseTimeNanoseconds=BASE_NS, host_name="n1")


def test_pytorch_writes_a_parent_before_its_child(reader, kineto):
    reading = reader.stats(kineto)
    assert (reading.times["aten::matmul"], reading.times["aten::mm"]) == ((1, 20, 0), (1, 20, 20))
    assert reading.result["from_ns"] == BASE_NS


def test_pytorch_steps_keep_their_numbers(reader, kineto):
    rows = pick(steps_of(reader, kineto), "step", "total_ns", "operator_count", "allocated_bytes")
    assert rows == [(41, 100_000, 2, 512), (42, 50_000, 1, 256)]
    assert set(reader.stats(kineto, "--steps", "42").times) == {"ProfilerStep#42", "aten::relu"}


def test_pytorch_keeps_devices_streams_ranks_and_shapes(reader, kineto):
    written = reader.converted(kineto)
    args = {found.name: found.args for found in chrome.spans(written)}
    assert args["aten::matmul"] == {"shapes": "[[2, 3], [3, 4], []]", "dtypes": "[Float, Half, -]"}
    assert (args["gemm"]["device"], args["gemm"]["stream"]) == ("gpu/3", 7)
    (kernel,) = [found for found in chrome.spans(written) if found.name == "gemm"]
    assert chrome.thread_names(written)[kernel.pid, kernel.tid] == "stream 7"
    processes = [e["args"] for e in written if e["name"] == "process_name"]
    assert set(pick(processes, "host", "rank", "world_size")) == {("n1", 5, 8)}


def test_pytorch_memory_events_have_holders(reader, kineto):
    (device,) = reader.memory(kineto)
    assert (device["device"], device["peak_bytes"], device["end_bytes"]) == ("gpu/3", 768, 256)
    holders = pick(device["operators_at_peak"], "operator", "bytes")
    assert holders == [("aten::matmul", 512), ("aten::relu", 256)]
    assert device["peak_in"]["frame"] == "ProfilerStep#42"


def test_a_real_export_agrees_with_torch_profilers_own_table(reader, python):
    pytest.importorskip("torch")
    script = """
        import json, torch
        from torch.profiler import profile, schedule

        model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU())
        x = torch.randn(32, 64)
        with profile(schedule=schedule(wait=1, warmup=1, active=3), record_shapes=True,
                     profile_memory=True, with_stack=True) as profiler:
            for _ in range(5):
                model(x).sum().backward()
                profiler.step()
        profiler.export_chrome_trace("torch.json")
        print(json.dumps({e.key: [e.count, e.cpu_time_total] for e in profiler.key_averages()}))
    """
    table = json.loads(python(script).stdout)
    trace = reader.folder / "torch.json"
    reading = reader.stats(trace)
    assert reading.result["complete"]
    for name in ("aten::linear", "aten::addmm", "aten::relu", "AddmmBackward0"):
        assert reading.times[name][:2] == pytest.approx(table[name], abs=0.01)
    assert [step["step"] for step in steps_of(reader, trace)] == [2, 3, 4]
    shapes = pick(reader.stats(trace, "--by", "shape").result["spans"], "name", "shapes", "count")
    assert ("aten::relu", "[[32, 128]]", 3) in shapes
    layers = pick(reader.stats(trace, "--by", "layer").result["spans"], "name", "count")
    assert sorted(layers) == [("Linear_0", 3), ("ReLU_0", 3), ("Sequential_0", 3)]
    samples = [e["args"] for e in chrome.load_events(trace) if e["name"] == "[memory]"]
    (device,) = reader.memory(trace)
    assert device["peak_bytes"] == max(sample["Total Allocated"] for sample in samples)
    assert "AddmmBackward0" in [row["operator"] for row in device["operators_at_peak"]]
    assert "backward" not in [row["pass"] for row in device["layers_at_peak"]]


# ---- Others ----


def test_onnx_runtimes_runs_are_steps(reader):
    events = [span("conv_kernel_time", 1, 5, cat="Node"), span("model_run", 0, 9, cat="Session")]
    events += [span("model_run", 20, 4, cat="Session")]
    assert pick(steps_of(reader, events), "step", "operator_count") == [(0, 1), (1, 0)]


if SAMPLES:  # they are other people's files, so a clone may not have them

    @pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
    def test_samples_have_the_reference_totals(reader, run, sample):
        reference = run([sys.executable, SHARED / "tools" / "reference_stats.py", sample])
        counts, totals = Counter(), Counter()
        for kind in ("thread", "async"):
            for row in json.loads(reference.stdout)[kind]:
                if not ("mxnet" in sample.name and (kind, row["cat"]) == ("async", "operator")):
                    counts[row["cat"], row["name"]] += row["count"]
                    totals[row["cat"], row["name"]] += round(row["total_us"] * 1000)
        expected = {key: (count, totals[key]) for key, count in counts.items()}
        assert chrome.stats_totals(reader.stats(sample).result) == expected
        assert chrome.totals(reader.converted(sample)) == expected

    @pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
    def test_samples_say_the_same_as_ops(reader, sample):
        reader.cli("convert", sample, "-o", "out.ops")
        assert reader.stats(reader.folder / "out.ops").result == reader.stats(sample).result
