"""An allocator's reports in whole processes: files, the two captures, fork and the GPU table."""

import csv
import json

import pytest

from support import chrome, ops_reader, viewers
from support.ops_samples import record  # noqa: F401 - a fixture

# ruff: noqa: F811 - a test names the fixtures that it uses

HEADING = ["Attribute Name", "Requested Size", "Device", "Actual Size", "Reuse?"]

# CUDA's device 1 is NVML's device at this bus id, where two processes hold memory.
DRIVER = """
    #include <stdio.h>
    #include <string.h>
    #include <unistd.h>
    struct process { unsigned pid; unsigned long long used; unsigned instance, compute; };
    int cuDeviceGet(int *device, int ordinal) { *device = ordinal + 40; return 0; }
    int cuDeviceGetPCIBusId(char *id, int size, int device)
    { snprintf(id, (size_t)size, "0000:%d:00.0", device); return 0; }
    int nvmlInit_v2(void) { return 0; }
    int nvmlShutdown(void) { return 0; }
    int nvmlDeviceGetHandleByPciBusId_v2(const char *id, void **device)
    { *device = NULL; return strcmp(id, "0000:41:00.0") != 0; }
    int nvmlDeviceGetComputeRunningProcesses_v2(void *device, unsigned *count, struct process *all)
    {
        all[0] = (struct process){1, 77, 0, 0};
        all[1] = (struct process){(unsigned)getpid(), 10000, 0, 0};
        *count = 2;
        return device != NULL;
    }
"""


def new(address, size, *, device="cpu/0", actual=0, reused=0, scope="-", label="-"):
    return f"+{device},{address},{size},{actual},{reused},{scope},{label}"


def free(address, *, device="cpu/0", to_pool=0):
    return f"-{device},{address},{to_pool}"


@pytest.fixture
def allocator(c_program):
    return c_program("allocator.c", "-ldl")


def totals_by_stream(path):
    return sorted([a.total for a in stream.allocations] for stream in ops_reader.read(path).streams)


def gpu_table(folder, prefix="gpu_memory_profile"):
    (path,) = folder.glob(f"{prefix}-pid_*.csv")
    text = path.read_text()
    assert all(line[0] == line[-1] == '"' for line in text.splitlines())
    heading, *rows = csv.reader(text.splitlines())
    assert heading == HEADING
    return rows


def test_each_capture_counts_the_blocks_that_it_saw(cli, allocator, tmp_path):
    orders = [new(1, 100), "start", new(2, 20), free(1), "stop", free(2)]
    cli("run", "-o", "job.ops", "--", allocator, *orders, env={"OPSCOPE_FILENAME": "own.ops"})
    assert totals_by_stream(tmp_path / "job.ops") == [[100, 120, 20, 0]]
    assert totals_by_stream(tmp_path / "own.ops") == [[20]]


def test_a_forked_child_counts_only_its_own_blocks(cli, allocator, tmp_path):
    cli("run", "--", allocator, new(1, 100), "fork", new(2, 20), free(1), free(2))
    assert totals_by_stream(tmp_path / "profile.ops") == [[20, 0], [100]]


def test_an_allocator_within_malloc_has_a_counter_of_its_own(cli, c_program):
    pool = """
        #include <stdlib.h>
        #include <opscope/opscope.h>
        int main(void)
        {
            char *arena = calloc(1, 100000000);
            opscope_allocated(opscope_intern_memory("cpu/0"), arena, 1000, 0, true, 0);
            opscope_freed(opscope_intern_memory("cpu/0"), arena, true);
        }
    """
    cli("run", "--malloc", "--", c_program(pool))
    devices = json.loads(cli("memory", "profile.ops", "--format", "json").stdout)["devices"]
    figures = {row["device"]: (row["peak_bytes"], row["end_bytes"]) for row in devices}
    assert figures.pop("cpu/0 (own allocator)") == (1000, 0)
    assert min(figures.pop("cpu/0")) >= 100000000
    assert not figures


def test_blocks_arrows_and_reported_spans_survive_both_formats(record, cli, tmp_path):
    cli("convert", record("a.ops", rounds=3, burst=0), "-o", "b.json")
    cli("convert", "b.json", "-o", "c.ops")
    (first,), (last,) = (ops_reader.read(tmp_path / name).streams for name in ("a.ops", "c.ops"))
    assert [(a.total, a.bytes, a.actual, a.label, a.reused) for a in first.allocations] == [
        (100, 100, 512, "x", False),
        (201, 101, 512, "x", True),
        (101, -100, None, None, False),
        (203, 102, 512, "x", True),
        (102, -101, None, None, False),
    ]
    assert [(flow.phase, flow.within) for flow in first.flows] == [(0, "from"), (2, "to")] * 3
    assert len({flow.id for flow in first.flows}) == 3
    assert last.allocations == first.allocations
    assert last.flows == first.flows

    events = chrome.load_events(tmp_path / "b.json")
    reported = [span for span in chrome.spans(events) if span.name == "reported"]
    assert [span.args["round"] for span in reported] == [0, 1, 2]
    assert {chrome.thread_names(events)[span.pid, span.tid] for span in reported} == {"device"}


def test_a_samples_keys_may_come_in_any_order(record, cli, tmp_path):
    document = json.loads(record("a.json", rounds=3, burst=0).read_text())
    document["traceEvents"] = [dict(reversed(e.items())) for e in document["traceEvents"]]
    (tmp_path / "b.json").write_text(json.dumps(document))
    assert cli("memory", "b.json").stdout == cli("memory", "a.json").stdout


def test_perfetto_draws_the_arrows_and_one_series_for_a_device(record):
    errors, arrows, series = viewers.perfetto_sql(
        record("a.json", rounds=3, burst=0),
        viewers.IMPORT_ERRORS,
        """select a.name, b.name from flow
           join slice a on a.id = slice_out join slice b on b.id = slice_in""",
        "select count(*) from counter_track where name like 'Memory%'",
    )
    assert (errors, arrows, series) == ([], [["from", "to"]] * 3, [[1]])


def test_the_gpu_table_has_a_row_for_each_block_until_it_is_reused_or_released(
    run, allocator, tmp_path
):
    def gpu(address, size, **more):
        return new(address, size, device="gpu/0", actual=512, **more)

    orders = [gpu(9, 9, label="before"), "start", new(1, 1, label="on the cpu")]
    orders += [gpu(1, 10, scope="net:", label="dot"), gpu(2, 20, scope="net:", label="dot")]
    orders += [gpu(3, 30), gpu(4, 40, label='"quoted"'), free(4, device="gpu/0", to_pool=1)]
    orders += [gpu(5, 50), free(5, device="gpu/0", to_pool=1), gpu(5, 55, reused=1, scope="a:")]
    orders += [gpu(6, 60), free(6, device="gpu/0", to_pool=1), free(6, device="gpu/0")]
    orders += [new(1, 70, device="gpu/3", scope="net:a:", label="b"), "stop", "dump"]
    run([allocator, *orders])
    assert gpu_table(tmp_path) == [
        ['<unk>:"quoted"', "40", "0", "512", "0"],
        ["<unk>:unknown", "30", "0", "512", "0"],
        ["a:unknown", "55", "0", "512", "1"],
        ["net:a:b", "70", "3", "70", "0"],
        ["net:dot", "10", "0", "512", "0"],
        ["net:dot", "20", "0", "512", "0"],
    ]
    samples = chrome.counter_samples(chrome.load_events(tmp_path / "profile.json"))
    assert samples["Device Storage", "Memory: gpu/0"][-1] == 10 + 20 + 30 + 55


def test_only_an_explicit_dump_with_gpu_blocks_writes_the_table(run, allocator, tmp_path):
    run([allocator, "start", new(1, 10), "dump", new(1, 10, device="gpu/0"), "stop"])
    assert not list(tmp_path.glob("*.csv"))


def test_a_table_that_cannot_be_written_fails_the_dump(run, allocator):
    result = run(
        [allocator, "start", new(1, 10, device="gpu/0"), "dump"],
        env={"OPSCOPE_GPU_MEMORY_PROFILE_FILENAME_PREFIX": "missing/table"},
        check=False,
    )
    assert result.returncode == 1
    assert "dump: cannot write 'missing/table-pid_" in result.stderr


def test_nvml_amends_the_table_with_the_rest_of_the_drivers_figure(
    run, c_program, allocator, tmp_path
):
    driver = c_program(DRIVER, "-shared -fPIC", link=False)
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        (tmp_path / name).symlink_to(driver)
    blocks = [new(1, 10, device=f"gpu/{number}", actual=512) for number in (0, 1)]
    run(
        [allocator, "cuda", "start", *blocks, "dump"],
        env={"LD_LIBRARY_PATH": str(tmp_path), "OPSCOPE_GPU_MEMORY_PROFILE_FILENAME_PREFIX": "t"},
    )
    assert gpu_table(tmp_path, "t")[2:] == [["nvml_amend", "9488", "1", "9488", "0"]]
