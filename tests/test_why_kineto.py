"""`opscope why` on torch.profiler's GPU traces."""

import pytest

from support import why
from support.paths import SHARED
from support.why import IDLE, Trace

ALEXNET = SHARED / "traces" / "kineto_alexnet.json.gz"
PAGEABLE = "Memcpy HtoD (Pageable -> Device)"
EVERY_STREAM = 4294967295


class Profile(Trace):
    def call(self, name, start, end):
        """Returns its correlation number."""
        number = len(self.events) + 1
        self.span((4242, 4242), "cuda_runtime", name, start, end, correlation=number)
        return number

    def on_gpu(self, category, name, start, end, number, stream, device=0, **args):
        args |= {"correlation": number, "device": device, "stream": stream}
        self.span((device, stream % 1000), category, name, start, end, **args)

    def kernel(self, name, queued, start, end, stream=7, device=0):
        number = self.call("cudaLaunchKernel", queued, queued + 1)
        self.on_gpu("kernel", name, start, end, number, stream, device)

    def sync(self, call, kind, start, end, stream=7, **args):
        self.on_gpu("cuda_sync", kind, start, end, self.call(call, start, end), stream, **args)

    def copy(self, call, name, called, ran):
        self.on_gpu("gpu_memcpy", name, *ran, self.call(call, *called), 7)


def event(stream, number):
    return {"wait_on_stream": stream, "wait_on_cuda_event_record_corr_id": number}


@pytest.fixture
def causes(cli, tmp_path):
    return lambda trace: why.causes_us(why.ask(cli, trace.write(tmp_path / "trace.json")))


def two_streams(has_records=True, scale=1):
    trace = Profile()
    trace.span((4242, 4242), "cpu_op", "aten::mm", 0, 20)
    trace.kernel("producer", 1, 10, 100 * scale, stream=20)
    recorded = trace.call("cudaEventRecord", 3, 4)
    trace.kernel("after the event", 5, 100 * scale, 900 * scale, stream=20)
    if has_records:
        trace.sync("cudaStreamWaitEvent", "Stream Wait Event", 7, 8, **event(20, recorded))
    else:
        trace.call("cudaStreamWaitEvent", 7, 8)
    trace.kernel("consumer", 9, 105 * scale, 200 * scale)
    if has_records:
        trace.sync("cudaStreamSynchronize", "Stream Sync", 30, 210 * scale)
    return trace, recorded


def test_a_stream_waits_for_an_event_and_not_for_what_follows_it(causes, cli):
    trace, _ = two_streams()
    assert causes(trace) == {"cudaStreamSynchronize": {"consumer": 95, "producer": 70, IDLE: 15}}
    assert "consumer    ran on gpu/0, queued by aten::mm" in cli("why", "trace.json").stdout


def test_events_and_devices(causes):
    trace, recorded = two_streams()
    trace.events = trace.events[:-2]
    trace.kernel("on another gpu", 12, 15, 905, device=1)
    trace.sync("cudaEventQuery", "Event Sync", 25, 26, EVERY_STREAM, **event(20, recorded))
    trace.sync("cudaEventSynchronize", "Event Sync", 30, 102, EVERY_STREAM, **event(20, recorded))
    trace.sync("cudaDeviceSynchronize", "Context Sync", 500, 910, EVERY_STREAM)
    trace.sync("cuEventSynchronize", "Event Sync", 920, 930, EVERY_STREAM, **event(-1, -1))
    assert causes(trace) == {
        "cudaEventSynchronize": {"producer": 70, IDLE: 2},
        "cudaDeviceSynchronize": {"after the event": 400, IDLE: 10},
        "cuEventSynchronize": {"(unknown job)": 10},
    }


def test_without_sync_records_a_stream_is_not_guessed(causes, cli):
    trace, _ = two_streams(has_records=False)
    trace.call("cudaStreamSynchronize", 30, 40)
    trace.copy("cudaMemcpy", "Memcpy DtoH (Device -> Pinned)", (50, 210), (200, 205))
    assert causes(trace) == {
        "cudaStreamSynchronize": {"(unknown stream)": 10},
        "cudaMemcpy": {
            "(unknown stream)": 55,
            "consumer": 95,
            "Memcpy DtoH (Device -> Pinned)": 5,
            IDLE: 5,
        },
    }
    assert "enable_cuda_sync_events" in cli("why", "trace.json").stdout


def test_rocm_has_no_sync_records_but_one_stream_leaves_no_doubt(causes, cli):
    trace = Profile()
    trace.kernel("gemm", 0, 5, 100, device=2)
    trace.call("hipStreamSynchronize", 10, 103)
    trace.kernel("relu", 110, 120, 130, device=2)
    trace.call("hipDeviceSynchronize", 115, 131)
    assert causes(trace) == {
        "hipStreamSynchronize": {"gemm": 90, IDLE: 3},
        "hipDeviceSynchronize": {"relu": 10, IDLE: 6},
    }
    assert [row["name"] for row in why.ask(cli, "trace.json")["busy"]] == [
        "gpu/2",
        "gpu/2 stream 7",
    ]


def test_only_copies_that_block_are_waits(causes):
    trace, back = Profile(), "Memcpy DtoH (Device -> Pageable)"
    trace.kernel("slow", 0, 2, 500)
    trace.copy("cudaMemcpyAsync", "Memcpy HtoD (Pinned -> Device)", (10, 20), (500, 501))
    trace.copy("cudaMemcpy", "Memcpy DtoD (Device -> Device)", (20, 30), (501, 502))
    trace.copy("cudaMemcpyAsync", PAGEABLE, (30, 40), (502, 503))  # staged, so not held up
    trace.copy("cuMemcpyDtoHAsync", back, (100, 512), (503, 510))
    found = causes(trace)
    assert set(found) == {"cudaMemcpyAsync", "cuMemcpyDtoHAsync"}
    assert found["cudaMemcpyAsync"] == {IDLE: 10}
    assert (found["cuMemcpyDtoHAsync"]["slow"], found["cuMemcpyDtoHAsync"][back]) == (400, 7)


def test_two_files_with_the_same_numbers_are_kept_apart(cli, tmp_path):
    paths = [two_streams(scale=n)[0].write(tmp_path / f"{n}.json") for n in (1, 3)]
    expected = {"consumer": 95 * 4, "producer": 70 + 270, IDLE: 15 * 4}
    assert why.causes_us(why.ask(cli, *paths)) == {"cudaStreamSynchronize": expected}


if ALEXNET.exists():  # it is not in this repository

    def test_a_real_trace_of_alexnet(cli):
        cli("convert", ALEXNET, "-o", "alexnet.ops")
        for path in [ALEXNET, "alexnet.ops"]:
            answer = why.ask(cli, path)
            found = why.causes_us(answer)
            assert {w["name"]: (w["count"], w["total_ns"] // 1000) for w in answer["waits"]} == {
                "cudaDeviceSynchronize": (5, 938),
                "cudaStreamSynchronize": (16, 559),
                "cudaMemcpyAsync": (16, 56_991),
            }
            assert found["cudaStreamSynchronize"] == {PAGEABLE: 438, IDLE: 121}
            assert found["cudaMemcpyAsync"] == {PAGEABLE: 55_045, IDLE: 1_946}
            small = found["cudaDeviceSynchronize"]
            assert (small.pop("ampere_sgemm_32x32_sliced1x4_tn"), small.pop(IDLE)) == (822, 77)
            assert (len(small), sum(small.values())) == (4, 39)
            assert answer["partial"] == []
