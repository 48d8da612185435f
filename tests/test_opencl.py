"""The OpenCL layer, on PoCL, under programs that know nothing of it."""

import collections
import functools
import importlib.util
import itertools
import json
import sys
from typing import NamedTuple

import pytest

from support import chrome, processes, viewers
from support.jobs import autostart
from support.paths import EXAMPLES

LAYER_SOURCE = EXAMPLES.parent / "adapters" / "opencl"


class Trace(NamedTuple):
    path: object
    stdout: str
    events: list

    def named(self, name):
        return [span for span in chrome.spans(self.events) if span.name == name]

    def jobs(self):
        spans = chrome.spans(self.events)
        return [span for span in spans if "job_id" in span.args and span.category != "job"]

    def submitted(self):
        return {span.args["job_id"]: span for span in self.named("submit")}

    def names_of(self, ids):
        names = {str(key): span.args["job_name"] for key, span in self.submitted().items()}
        return sorted((names | {"0": "?"})[key] for key in ids.split(",") if key)


@pytest.fixture(scope="module")
def layer(prefix):
    path = prefix / "lib" / "libopscope_opencl.so"
    if not path.exists():
        pytest.skip("opscope was built without OpenCL's headers")
    return path


@pytest.fixture(scope="module")
def pocl(layer, tmp_path_factory):
    """Its environment, with workers enough for two kernels at once on any machine."""
    return {
        "POCL_CACHE_DIR": tmp_path_factory.mktemp("pocl"),
        "POCL_MAX_PTHREAD_COUNT": 4,
        "POCL_DEVICES": "pthread",
        "ASAN_OPTIONS": "detect_leaks=0",  # PoCL's and the program's own
    }


@pytest.fixture(scope="module")
def host(layer, c_program):
    return c_program("opencl_host.c", "-lOpenCL -ldl")


@pytest.fixture(scope="module")
def record(prefix, host, pocl, c_program, tmp_path_factory):
    """record(scene) runs it, once."""

    @functools.cache
    def record_scene(scene, awkward=False):
        path, env = tmp_path_factory.mktemp(scene) / "trace.json", dict(pocl)
        if awkward:
            env["OPENCL_LAYERS"] = c_program("opencl_awkward_layer.c", "-shared -fPIC", link=False)
        command = [prefix / "bin" / "opscope", "run", "-o", path, "--", host, scene]
        done = processes.run(command, cwd=path.parent, env=env)
        return Trace(path, done.stdout, chrome.load_events(path))

    return record_scene


def causes(cli, path, call):
    """Those that are not idle time, the greatest first."""
    waits = json.loads(cli("why", path, "--format", "json").stdout)["waits"]
    (wait,) = (wait for wait in waits if wait["name"] == call)
    return [cause for cause in wait["causes"] if cause["kind"] != "idle"]


@pytest.mark.parametrize("awkward", [False, True])
def test_why_names_the_planted_kernel_and_not_the_bystander(cli, record, awkward):
    trace = record("planted", awkward)
    names = [cause["name"] for cause in causes(cli, trace.path, "clEnqueueReadBuffer")]
    assert names[0] == "slow"
    assert "bystander" not in names
    (read,), bystander = trace.named("clEnqueueReadBuffer"), trace.named("bystander")[-1]
    assert bystander.start_ns < read.end_ns
    assert bystander.end_ns > read.start_ns


@pytest.mark.parametrize("awkward", [False, True])
def test_jobs_are_in_host_time_on_their_queues_tracks(record, awkward):
    trace = record("planted", awkward)
    tracks, submitted = chrome.thread_names(trace.events), trace.submitted()
    assert {(job.name, tracks[job.pid, job.tid]) for job in trace.jobs()} == {
        ("slow", "opencl/0 queue 0"),
        ("bystander", "opencl/0 queue 1"),
        ("ReadBuffer", "opencl/0 queue 2"),
    }
    assert all(submitted[job.args["job_id"]].end_ns <= job.start_ns for job in trace.jobs())
    (copy,), (call,) = trace.named("ReadBuffer"), trace.named("clEnqueueReadBuffer")
    assert trace.named("slow")[-1].start_ns < copy.start_ns <= copy.end_ns <= call.end_ns
    assert [span.category for span in trace.named("clBuildProgram")] == ["OpenCL"]


def test_perfetto_imports_the_arrows(record):
    arrows = """select a.name, b.name from flow
        join slice a on a.id = slice_out join slice b on b.id = slice_in"""
    errors, found = viewers.perfetto_sql(record("planted").path, viewers.IMPORT_ERRORS, arrows)
    assert errors == []
    for arrow in (["submit", "slow"], ["slow", "clFinish"], ["ReadBuffer", "clEnqueueReadBuffer"]):
        assert arrow in found


def test_wait_lists_and_barriers_are_dependencies(cli, record):
    trace = record("graph")
    submissions = [span.args for span in trace.submitted().values()]
    assert {args["job_pool"] for args in submissions} == {"opencl/0 queue 0 (out of order)"}
    after = {args["job_name"]: trace.names_of(args.get("job_after", "")) for args in submissions}
    assert list(after.items())[:5] == [
        ("FillBuffer", ["?"]),
        ("CopyBuffer", ["FillBuffer"]),
        ("Barrier", ["CopyBuffer", "FillBuffer"]),
        ("NativeKernel", ["Barrier"]),
        ("Marker", ["Barrier", "NativeKernel"]),
    ]
    assert sorted(job.name for job in trace.jobs()) == sorted(after)
    (mapping,) = trace.named("clEnqueueMapBuffer")
    assert trace.names_of(mapping.args["waits_for"]) == ["MapBuffer"]
    assert causes(cli, trace.path, "clWaitForEvents")[0]["name"] == "NativeKernel"


def test_memory_is_counted_until_it_is_really_freed(record):
    assert chrome.counter_samples(record("memory").events) == {
        ("Device Storage", "Memory: opencl/0"): [1000, 2024, 2054, 2058, 1034, 34, 4, 0]
    }


def test_the_program_cannot_tell(run, record, host, pocl):
    trace = record("inspect")
    assert trace.stdout == run([host, "inspect"], env=pocl).stdout
    assert trace.stdout.endswith("references = 1\n")
    assert len(trace.named("FillBuffer")) == 200
    assert sorted(job.args["job_id"] for job in trace.jobs()) == sorted(trace.submitted())


def test_failed_commands_hold_nothing_up(cli, record):
    trace = record("failing")
    names = sorted(job.name for job in trace.jobs())
    assert names == ["(failed)", "(failed)", "FillBuffer", "NativeKernel"]
    assert trace.named("clEnqueueCopyBuffer")[0].args["error"] == -30
    found = causes(cli, trace.path, "clFinish")
    assert found[0]["name"] == "NativeKernel"
    assert {cause["kind"] for cause in found} == {"work"}


@pytest.mark.parametrize("awkward", [False, True])
def test_every_thread_has_all_its_jobs_straight_after_clfinish(record, awkward):
    trace = record("threads", awkward)
    jobs, tracks = trace.jobs(), chrome.thread_names(trace.events)
    assert len({job.args["job_id"] for job in jobs}) == len(jobs) == 800
    counts = collections.Counter(tracks[job.pid, job.tid] for job in jobs)
    assert counts == {f"opencl/0 queue {i}": 100 if i else 400 for i in range(5)}
    # The commands of a queue that threads share may be learnt of out of order, and get a lane.
    assert len({job.tid for job in jobs if tracks[job.pid, job.tid] != "opencl/0 queue 0"}) == 4
    queued = sorted((tracks[job.pid, job.tid], job.start_ns, job.end_ns) for job in jobs)
    for (queue, start_ns, end_ns), (next_queue, next_ns, _) in itertools.pairwise(queued):
        assert queue != next_queue or end_ns <= next_ns or start_ns == next_ns  # across lanes too


def test_a_forked_child_leaves_the_jobs_to_its_parent(record):
    assert [job.name for job in record("forking").jobs()] == ["NativeKernel"]


def test_what_was_queued_during_a_pause_is_unknown(cli, run, host, layer, pocl, tmp_path):
    run([host, "pausing"], env=pocl | autostart("t.json", tmp_path) | {"OPENCL_LAYERS": layer})
    trace = Trace(tmp_path / "t.json", "", chrome.load_events(tmp_path / "t.json"))
    assert [job.name for job in trace.jobs()] == ["FillBuffer"]
    assert causes(cli, trace.path, "clFinish")[0]["kind"] == "unknown"


def test_time_behind_an_extensions_command_is_unknown_and_not_idle(cli, record):
    (wait,) = json.loads(cli("why", record("extension").path, "--format", "json").stdout)["waits"]
    assert [cause["kind"] for cause in wait["causes"]] == ["unknown"]


def test_a_program_that_opens_and_closes_the_loader(cli, c_program, pocl, tmp_path):
    source = """
        #define CL_TARGET_OPENCL_VERSION 300
        #include <CL/cl.h>
        #include <dlfcn.h>
        #define CL(function) ((__typeof__(&function))dlsym(loader, #function))
        int main(void)
        {
            void *loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
            cl_platform_id platform;
            cl_device_id device;
            CL(clGetPlatformIDs)(1, &platform, NULL);
            CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL);
            cl_context context = CL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
            cl_command_queue queue = CL(clCreateCommandQueueWithProperties)(context, device, 0, 0);
            CL(clEnqueueMarkerWithWaitList)(queue, 0, NULL, NULL);
            CL(clFinish)(queue);
            cl_event never = CL(clCreateUserEvent)(context, NULL);
            CL(clEnqueueBarrierWithWaitList)(queue, 1, &never, NULL);
            return dlclose(loader);
        }
    """
    cli("run", "-o", "t.json", "--", c_program(source, "-ldl"), env=pocl)
    trace = Trace(None, "", chrome.load_events(tmp_path / "t.json"))
    assert [job.name for job in trace.jobs()] == ["Marker"]
    assert len(trace.submitted()) == 2


@pytest.mark.skipif(not importlib.util.find_spec("pyopencl"), reason="needs PyOpenCL")
def test_pyopencl_and_the_newer_loader_that_it_brings(cli, python_script, pocl, tmp_path):
    script = python_script("""
        import pyopencl as cl
        context = cl.create_some_context(interactive=False)
        queue, buffer = cl.CommandQueue(context), cl.Buffer(context, 0, 4)
        data = bytearray(4)
        cl.enqueue_copy(queue, buffer, b"abcd")
        cl.enqueue_copy(queue, data, buffer)
        print(data.decode())
        cl.enqueue_marker(queue, [cl.UserEvent(context)])  # still queued when the loader shuts down
    """)
    assert cli("run", "-o", "t.json", "--", sys.executable, script, env=pocl).stdout == "abcd\n"
    trace = Trace(None, "", chrome.load_events(tmp_path / "t.json"))
    assert sorted(job.name for job in trace.jobs()) == ["ReadBuffer", "WriteBuffer"]


CLOCK = """
    #include <stdio.h>
    #include "clock.c"
    static double drift;
    static uint64_t device(int64_t host_ns) /* it wraps after a minute, and jumps twice */
    {
        int64_t jump_ns = host_ns > 200e9 ? -7e9 : host_ns > 100e9 ? 5e9 : 0;
        return (uint64_t)(host_ns + (int64_t)(host_ns * drift) + jump_ns - 60000000000);
    }
    int main(int argc, char **argv)
    {
        drift = atof(argv[argc - 1]);
        struct device_clock clock = {0};
        struct placed_commands placed = {0};
        int64_t worst_ns = 0;
        for (int64_t now = 1e9; now < 300e9; now += 1e9) { /* each waits long in its queue */
            int64_t start = now + 800000000, end = start + 100000000;
            struct command_times times = {
                device(now + 1000 + rand() % 2000), device(start), device(end),
                now, now + 10000, end + rand() % 1000000};
            struct interval run = clock_keep_apart(&placed, &times, clock_place(&clock, &times));
            if (now > 10e9 && now % 100000000000)
                worst_ns = MAX(worst_ns, MAX(llabs(run.start_ns - start), llabs(run.end_ns - end)));
        }
        printf("%lld", (long long)worst_ns);
    }
"""


@pytest.mark.parametrize("drift", [0, 300e-6, -300e-6])
def test_a_simulated_clock_is_followed_as_it_drifts_and_jumps(run, c_program, drift):
    """Ignoring that drift would be 270 us out."""
    assert int(run([c_program(CLOCK, [f"-I{LAYER_SOURCE}"]), str(drift)]).stdout) < 10_000
