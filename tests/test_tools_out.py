"""Out to VTune and Nsight, as seen by stand-ins that are loaded the way those tools' own are."""

import importlib.util
import json
import os
import shutil
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from support import chrome, stand_in_tools
from support.paths import ROOT
from support.stand_in_tools import VARIABLES, Seen

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")

EVERY_OBJECT = """
    import threading
    import opscope
    from opscope import nvtx, profiler

    domain = profiler.Domain("net")
    with domain.new_frame("frame"), domain.new_task("task"), profiler.Event("event"):
        with opscope.api_span("call"), opscope.operator_span("outer", symbolic=True):
            with opscope.operator_span("inner"):
                pass
    counter = domain.new_counter("counter", 5)
    counter -= 7
    counter += 0.5
    for scope in ("global", "process", "thread", "task", "marker"):
        domain.new_marker("marker").mark(scope)
    with nvtx.range("orange"):
        nvtx.range_push("black", 0)
        nvtx.range_pop()

    def work():
        with job.run():
            pass

    job = opscope.submit("job")
    with opscope.wait_span("wait", job):
        worker = threading.Thread(target=work, name="worker")
        worker.start()
        worker.join()
"""


@pytest.fixture(scope="session")
def attached(c_program, prefix):
    return stand_in_tools.build(c_program, prefix)


@pytest.fixture
def seen(tmp_path):
    return lambda: SimpleNamespace(**{t: Seen(tmp_path / "tools.log", t) for t in VARIABLES})


@pytest.fixture
def program(c_program):
    return c_program("under_tools.c")


@pytest.fixture
def play(run, program, attached, seen):
    def play_scene(*scene, env=None):
        result = run([program, *scene], env=attached | (env or {}))
        assert result.stderr == ""
        return SimpleNamespace(**vars(seen()), stdout=result.stdout)

    return play_scene


def check_every_object(itt, nvtx):
    both = {("push", "operator", "outer"), ("push", "operator", "inner")}
    spans = [("net", "task"), ("MXNET_C_API", "call"), ("user", "job"), ("user", "wait")]
    assert itt.counts() == Counter(
        [
            *both,
            *(("push", *span) for span in [*spans, ("NVTX", "orange"), ("NVTX", "black")]),
            *(("event_start", "", name) for name in ("event", "outer", "inner")),
            ("frame_start", "net", ""),
        ]
    )
    assert nvtx.counts() == Counter(
        [
            *both,
            *(("start", *span) for span in [*spans, ("net", "frame"), ("event", "event")]),
            *(("push", "", name) for name in ("orange", "black")),
        ]
    )
    parents = {r.name: r.parent for r in itt.ranges if r.form == "push"}
    assert [parents[name] for name in ("inner", "outer", "call")] == ["outer", "call", "task"]
    assert itt.of("counter") == [("net", "counter", value) for value in ("5", "-2", "-1.5")]
    assert itt.of("mark") == [("net", "marker", scope) for scope in "12345"]
    assert nvtx.of("mark") == [("net", "marker")] * 5
    assert [nvtx.named(name)[0].color for name in ("orange", "black")] == [0xFFCB4B16, 0xFF000000]
    assert len({r.color for r in nvtx.ranges}) == len(nvtx.ranges)
    assert all(r.color >> 24 == 0xFF for r in nvtx.ranges)
    assert len(set(nvtx.of("domain"))) == len(nvtx.of("domain"))
    for tool in (itt, nvtx):
        threads = {call[1]: call[2] for call in tool.calls if call[0] == "thread"}
        for r in tool.ranges:
            expected = "worker" if r.name == "job" else "MainThread"
            assert (threads[r.tid], threads[r.end_tid]) == (expected, expected)
            assert (r.tid == r.pid) == (expected == "MainThread")


@pytest.mark.parametrize("language", ["c", "python"])
def test_every_object_is_shown_with_no_recording(language, play, python, attached, seen, tmp_path):
    if language == "c":
        play("objects")
    else:
        assert python(EVERY_OBJECT, env=attached).stderr == ""
    check_every_object(**vars(seen()))
    assert os.listdir(tmp_path) == ["tools.log"]


def test_a_recording_is_the_same_with_the_tools_as_without(cli, program, attached, seen):
    def recorded(env):
        cli("run", "-o", "a.ops", "--", program, "objects", env=env)
        stats = json.loads(cli("stats", "a.ops", "--format", "json").stdout)
        assert (stats["unfinished"], stats["dropped"]) == ([], 0)
        return {(r["category"], r["name"]): r["count"] for r in stats["spans"] + stats["counters"]}

    alone = recorded({})
    assert alone["NVTX", "orange"] == alone["net", "task"] == 1
    assert recorded(attached) == alone
    check_every_object(**vars(seen()))


@pytest.mark.parametrize("tool", VARIABLES)
def test_each_switches_on_alone(tool, play):
    result = vars(play("objects", env={v: None for t, v in VARIABLES.items() if t != tool}))
    assert [t for t in VARIABLES if result[t].calls] == [tool]
    assert result[tool].forms("inner") == ["push"]


ENABLED = """
    #include <opscope/opscope.h>
    int main(void) { return opscope_enabled(opscope_intern("user", "a")); }
"""


def test_what_is_no_tool_leaves_spans_off(run, c_program, attached, tmp_path):
    for tool, variable in VARIABLES.items():
        ours = shutil.copy(attached[variable], tmp_path / f"libopscope_from_{tool}.so")
        link = tmp_path / f"link_{tool}.so"
        link.symlink_to(ours)
        for value in ("", ours, link, tmp_path / "uninstalled.so", attached[variable]):
            result = run([c_program(ENABLED)], env={variable: value}, check=False)
            assert (result.returncode, result.stderr) == (value == attached[variable], "")


def test_a_library_that_is_no_collector_does_no_harm(play):
    result = play("objects", env=dict.fromkeys(VARIABLES.values(), "libm.so.6"))
    assert result.itt.calls == result.nvtx.calls == []


def test_a_missing_bridge_is_explained(run, program, attached, prefix, tmp_path):
    for file in ("lib/libopscope.so", "bin/opscope"):
        (tmp_path / file).parent.mkdir()
        shutil.copy(prefix / file, tmp_path / file)
    said = run([program, "objects"], env=attached | {"LD_LIBRARY_PATH": tmp_path / "lib"}).stderr
    assert [line.split()[1] for line in said.splitlines()] == ["VTune", "Nsight"]
    assert said.count("`opscope doctor`") == 2
    nothing = {"PATH": ""}  # no Python to ask about its packages
    findings = run([tmp_path / "bin/opscope", "doctor"], env=nothing, check=False).stdout
    assert "ittapi-static" in findings and "pip install nvidia-nvtx" in findings
    findings = run([prefix / "bin/opscope", "doctor"], env=attached | nothing).stdout
    assert all(f"as {variable} is set" in findings for variable in VARIABLES.values())


def test_an_install_needs_no_tools_files_and_finds_those_that_pip_hides(run, tmp_path):
    assert '\nrequires = ["scikit-build-core>=0.10"]\n' in (ROOT / "pyproject.toml").read_text()
    run([sys.executable, "-m", "venv", "--without-pip", "venv"])
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    headers = packages / "nvidia/cu13/include"
    (headers / "nvtx3").mkdir(parents=True)
    (headers / "nvtx3/nvToolsExt.h").touch()
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.path.remove({str(packages)!r})")
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.18)\nproject(a NONE)\n"
        f"include({ROOT}/adapters/find_tools.cmake)\n"
    )
    command = ["cmake", "-B", "build", "-L", f"-DPython_EXECUTABLE={tmp_path}/venv/bin/python"]
    assert f"NVTX_INCLUDE_DIR:PATH={headers}" in run(command, env={"PYTHONPATH": tmp_path}).stdout


def test_memory_counters_need_no_journal_or_thread(play, tmp_path):
    result = play("memory", env={"OPSCOPE_JOURNAL_DIR": tmp_path})
    assert result.itt.samples("Memory: gpu/0") == [100, 120, 20, 3]
    assert {domain for domain, *_ in result.itt.of("counter")} == {"Device Storage"}
    assert result.stdout == "1\n"
    assert os.listdir(tmp_path) == ["tools.log"]


def test_a_hosts_leak_checker_finds_nothing(run, c_program, attached):
    result = run([c_program("under_tools.c", "-fsanitize=leak"), "custom"], env=attached)
    assert result.stderr == ""


def test_the_settings_choose_what_is_shown(play):
    result = play("objects", env={"OPSCOPE_PROFILE_IMPERATIVE": 0, "OPSCOPE_PROFILE_API": 0})
    for tool in (result.itt, result.nvtx):
        assert [len(tool.named(name)) for name in ("outer", "inner", "call")] == [1, 0, 0]


def test_a_custom_operator_renames_what_it_calls(play):
    assert [(r.domain, r.name) for r in play("custom").nvtx.ranges] == [
        ("Custom Operator", "Mine::pure_python"),
        ("Custom Operator", "Mine::add"),
        ("operator", "add"),
    ]


@pytest.mark.parametrize("recording", [0, 1])
def test_spans_that_do_not_nest_are_mended_once_and_then_exact(recording, play):
    result = play("disorder", env={"OPSCOPE_AUTOSTART": recording})
    for tool in (result.itt, result.nvtx):
        assert tool.forms("first") == tool.forms("handed") == ["push", "start"]
        assert tool.forms("second") == ["push", "start", "start"]
        assert tool.named("second")[1].ended > tool.named("first")[0].ended
        assert [(r.form, r.parent) for r in tool.named("bystander")] == [("push", None)] * 2
        assert [r.end_tid == r.tid for r in tool.named("handed")] == [True, False]
        assert [(r.form, r.end_tid == r.pid) for r in tool.named("orphan")] == [
            ("push", False),
            ("start", True),
        ]
        assert tool.forms("never popped") == ["push"]


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_ends_on_any_threads_stays_balanced(seed, play):
    result = play("crowd", seed, env={"OPSCOPE_AUTOSTART": seed % 2})
    for tool in (result.itt, result.nvtx):
        assert len(tool.ranges) >= 4 * 1500
        assert tool.calls[-1][0] == "mark", "a range was left for the exit to close"
        assert len(set(tool.of("string"))) == len(tool.of("string"))
    assert result.itt.samples("count")[-1] == 1500


def test_pause_and_stop_leave_no_range_open(play, tmp_path):
    result = play("states")
    for tool in (result.itt, result.nvtx):
        pushed = [r.name for r in tool.ranges if r.form == "push"]
        assert pushed == ["before", "running", "resumed", "stopped"]
    told = [call[0] for call in result.itt.calls if call[0] in ("pause", "resume", "push", "pop")]
    assert " ".join(told) == "push resume push pause pop resume push pause pop push pop pop"
    totals = chrome.totals(chrome.load_events(tmp_path / "states.json"))
    assert sorted(name for _, name in totals) == ["resumed", "running"]


def test_vtune_follows_autostart(python, attached, seen):
    python("import opscope", env=attached | {"OPSCOPE_AUTOSTART": 1})
    assert seen().itt.calls[0][0] == "resume"


@pytest.mark.parametrize(
    ("before", "told"),
    [
        ("pass", "resume push pop pause resume push pop"),
        ("profiler.resume()", "resume push pop pause resume push pop"),
        ("profiler.pause()", "pause resume push pop pause"),
        ("profiler.set_state('stop')", "pause resume push pop pause push pop"),
    ],
)
def test_a_profile_block_leaves_the_tools_as_it_found_them(python, attached, seen, before, told):
    source = f"""
        import opscope
        from opscope import profiler

        {before}
        with opscope.profile("a.json"), opscope.span("inside"):
            pass
        with opscope.span("after"):
            pass
    """
    python(source, env=attached)
    assert [c[0] for c in seen().itt.calls if c[0] not in ("string", "thread")] == told.split()


def test_threads_that_are_at_work_at_exit_close_their_ranges(play):
    result = play("busy_exit")
    for tool in (result.itt, result.nvtx):
        assert [r.end_tid == r.tid != r.pid for r in tool.named("whole life")] == [True] * 3


def test_a_thread_that_is_stuck_does_not_stop_the_exit(run, program, attached, tmp_path):
    run([program, "stuck_exit"], env=attached)
    log = (tmp_path / "tools.log").read_text()
    assert (log.count("\tpush\t"), log.count("\tpop\t")) == (2, 0)


def test_each_process_closes_its_own_ranges_before_the_tool_goes(play):
    result = play("forks")
    for tool in (result.itt, result.nvtx):
        parent = tool.named("inherited")[0].pid
        assert {r.name for r in tool.ranges if r.pid != parent} == {"child", "child's last"}
        assert [len(tool.named(name)) for name in ("left open", "late", "too late")] == [1, 1, 0]


def test_no_tool_is_called_from_a_signal_handler(play):
    result = play("signals")
    spans, signals = map(int, result.stdout.split())
    for tool in (result.itt, result.nvtx):
        assert Counter(r.name for r in tool.ranges if r.form == "push") == {
            "ended in handler": 1,
            "busy": spans,
        }
        assert tool.named("busy")[0].parent is None
        assert tool.of("mark") == []
    assert result.itt.samples("in handler")[-1] == signals


OWN_MALLOC = """
    #include <opscope/opscope.h>
    #include <stdlib.h>

    void *__libc_malloc(size_t size);
    static opscope_name memory, sizes;
    static volatile int is_locked;

    __attribute__((noinline)) void *malloc(size_t size)
    {
        if (is_locked++)
            abort();
        void *block = __libc_malloc(size);
        if (size == 12345) {
            opscope_allocated(memory, block, size, 0, false, 0);
            opscope_sample(sizes, 7);
            opscope_instant(sizes, OPSCOPE_MARK_THREAD);
        }
        is_locked--;
        return block;
    }

    int main(void)
    {
        memory = opscope_intern_memory("cpu/0");
        sizes = opscope_intern("heap", "sizes");
        OPSCOPE_SCOPE("user", "work");
        void *volatile first = malloc(12345), *volatile second = malloc(12345);
        return first == second;
    }
"""


def test_no_tool_is_called_from_within_malloc(run, c_program, attached, seen):
    run([c_program(OWN_MALLOC)], env=attached)
    itt = seen().itt
    assert (itt.samples("Memory: cpu/0"), itt.samples("sizes")) == ([24690], [7])
    assert itt.calls[-1][0] == "pop"


def test_the_malloc_hooks_reach_vtune(cli, program, attached, seen):
    cli("run", "--malloc", "--", program, "objects", env=attached)
    assert max(seen().itt.samples("Memory: cpu/0")) > 0


def test_python_ranges_are_checked_and_recorded(python, tmp_path):
    python("""
        import opscope, pytest
        from opscope import nvtx

        with pytest.raises(opscope.Error, match="no range to pop"):
            nvtx.range_pop()
        with pytest.raises(ValueError, match="color"):
            nvtx.range_push("a", color=1 << 32)
        nvtx.range_push("from before")
        with opscope.profile("a.json"):
            with pytest.raises(KeyError), nvtx.range("fails", nvtx.BLUE):
                raise KeyError
            nvtx.range_pop()
    """)
    assert list(chrome.totals(chrome.load_events(tmp_path / "a.json"))) == [("NVTX", "fails")]


def test_coroutines_that_share_a_thread(python, attached, seen):
    source = """
        import asyncio, opscope

        async def serve():
            for _ in range(5):
                with opscope.span("request"):
                    await asyncio.sleep(0)

        async def main():
            await asyncio.gather(serve(), serve(), serve())

        asyncio.run(main())
    """
    python(source, env=attached)
    assert seen().nvtx.forms("request") == ["start"] * 15
    assert Counter(seen().itt.forms("request")) == {"push": 3, "start": 14}


@needs_torch
def test_pytorch_operators_with_no_recording(python, attached, seen, tmp_path):
    source = """
        import opscope, torch

        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU())
        for batch in torch.utils.data.DataLoader(torch.ones(12, 8), batch_size=4, num_workers=1):
            with opscope.span("step"):
                model(batch).sum().backward()
        big = torch.empty(1 << 20)
        del big
    """
    python(source, env=attached | {"OPSCOPE_PROFILE_LAYERS": 1})
    itt, nvtx = vars(seen()).values()
    for tool in (itt, nvtx):
        assert [(r.domain, r.parent) for r in tool.named("aten::addmm")] == [
            ("operator", "aten::linear")
        ] * 3
        assert tool.forms("ReluBackward0") == ["push"] * 3
        assert "layer" in {r.domain for r in tool.ranges}
        assert tool.named("aten::stack")[0].pid != tool.named("step")[0].pid
    totals = itt.samples("Memory: cpu/0")
    peak = totals.index(max(totals))
    assert totals[peak - 1] == totals[peak] - (4 << 20) == totals[peak + 1]
    assert os.listdir(tmp_path) == ["tools.log"]
