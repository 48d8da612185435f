"""PyTorch operators. Importing torch takes seconds, so a script may check several things."""

import importlib.util
import json
import os
import sys
from collections import Counter

import pytest

from support import chrome, paths
from support.jobs import counts, finish, stats_of, tell, unfinished_names
from support.python_api import file_names, read_counts, read_process_names, read_spans, with_prelude

LENET = paths.EXAMPLES / "train_lenet.py"

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


@pytest.fixture
def python(python):
    return with_prelude(python)


@pytest.fixture(scope="session", params=["pypi", "conda"])
def interpreter(request):
    """conda's Python has no opscope installed, so it is reached through `opscope run`."""
    if request.param == "pypi":
        return sys.executable
    return os.environ.get("OPSCOPE_TEST_CONDA_PYTHON") or pytest.skip(
        "OPSCOPE_TEST_CONDA_PYTHON does not name a Python with conda-forge's pytorch-cpu"
    )


def test_lenet_under_run_learns_the_same_and_shows_both_passes(run, cli, interpreter, tmp_path):
    argv = [interpreter, LENET, "--epochs", "1"]
    result = cli("run", "-o", "a.json", "--", *argv)
    assert result.stdout == run(argv).stdout
    assert float(result.stdout.split()[-1].rstrip("%")) > 50
    assert "aten::" in result.stderr
    totals = chrome.totals(chrome.load_events(tmp_path / "a.json"))
    assert totals["operator", "aten::conv2d"].count == 2 * 33
    assert totals["operator", "ConvolutionBackward0"].count == 2 * 32
    stats = json.loads(cli("stats", "--format", "json", "a.json").stdout)
    assert chrome.stats_totals(stats) == totals
    assert (stats["dropped"], stats["unfinished"]) == (0, [])


def test_counts_equal_torch_profilers_beside_it(cli, python_script, interpreter, tmp_path):
    script = python_script(f"""
        import json, runpy, torch
        model = runpy.run_path({str(LENET)!r})["lenet"]()
        optimizer = torch.optim.Adam(model.parameters())
        with torch.profiler.profile(record_shapes=True) as theirs:
            with torch.profiler.record_function("steps"):
                for _ in range(3):
                    optimizer.zero_grad()
                    model(torch.randn(8, 1, 28, 28)).sum().backward()
                    optimizer.step()
        theirs.export_chrome_trace("theirs.json")
    """)
    cli("run", "-o", "ours.json", "--", interpreter, script)
    events = json.loads((tmp_path / "theirs.json").read_text())["traceEvents"]
    theirs = Counter(e["name"] for e in events if e.get("cat") in ("cpu_op", "user_annotation"))
    spans = read_spans(tmp_path / "ours.json")
    (steps,) = [span for span in spans if span.name == "steps"]
    inside = [span for span in spans if steps.start_ns <= span.start_ns <= steps.end_ns]
    ours = Counter(s.name for s in inside if not s.category.startswith("dnnl::"))  # from ITT
    assert ours == theirs and ours["aten::convolution_backward"] == 6
    assert not any("shapes" in span.args for span in spans)


def test_results_are_bit_identical(python):
    python(f"""
        import runpy, torch
        lenet = runpy.run_path({str(LENET)!r})["lenet"]

        def train():
            torch.manual_seed(0)
            model = lenet()
            optimizer = torch.optim.Adam(model.parameters())
            for _ in range(3):
                optimizer.zero_grad()
                images = torch.nn.functional.dropout(torch.randn(8, 1, 28, 28))
                model(images).square().sum().backward()
                optimizer.step()
            weights = torch.cat([p.detach().flatten() for p in model.parameters()])
            return weights.view(torch.int32).tolist(), torch.get_rng_state().tolist()

        plain = train()
        for shapes in (False, True):
            with opscope.profile("/dev/null", record_shapes=shapes) as block:
                assert train() == plain
            assert table_counts(block)["aten::conv2d"] == 6
    """)


@pytest.mark.parametrize("autostart", [True, False])
def test_torch_may_be_imported_after_recording_starts(python, tmp_path, autostart):
    python(
        f"""
        import importlib.machinery, importlib.util
        if not {autostart}:
            profiler.set_state("run")
        assert importlib.util.find_spec("torch") and "torch" not in sys.modules
        import torch
        assert type(torch.__loader__) is importlib.machinery.SourceFileLoader
        torch.ones(2).sinh()
        """,
        env={"OPSCOPE_AUTOSTART": int(autostart)},
    )
    assert read_counts(tmp_path / "profile.json")["aten::sinh"] == 1


def test_nothing_is_compiled_until_operators_are_wanted(python, tmp_path):
    result = python(
        """
        import torch
        torch.ones(2).sinh()
        switches = dict(profile_imperative=False, profile_symbolic=False, profile_memory=False)
        with opscope.profile("/dev/null", **switches):
            torch.ones(2).sinh()
        """,
        env={"OPSCOPE_CACHE_DIR": tmp_path / "cache"},
    )
    assert "opscope" not in result.stderr and file_names(tmp_path) == []


def test_the_callback_is_in_place_only_while_recording(python):
    python("""
        import ctypes, torch
        hooked = ctypes.CDLL("libtorch_cpu.so")._ZN2at18hasGlobalCallbacksEv
        hooked.restype = ctypes.c_bool
        x = torch.ones(2)
        with opscope.profile("/dev/null", record_shapes=True) as block:
            assert hooked()
            x.sinh()
            profiler.pause()
            assert not hooked()
            x.cosh()
            profiler.resume()
            with raises(RuntimeError):
                x.dot(torch.ones(3))
        assert not hooked()
        seen = table_counts(block)
        assert (seen["aten::sinh"], seen["aten::dot"]) == (1, 1) and "aten::cosh" not in seen
        assert block.stats()["unfinished"] == []
    """)


def test_every_thread_async_ranges_and_reused_names(python, tmp_path):
    python("""
        import torch
        x = torch.ones(2)
        with opscope.profile("a.json"):
            threads = [
                threading.Thread(target=lambda: [x.sinh() for _ in range(500)]) for _ in range(4)
            ]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]

            futures = [torch.futures.Future() for _ in range(2)]
            for number, future in enumerate(futures):
                with torch.autograd.profiler.record_function(f"async {number}") as open_range:
                    open_range._call_end_callbacks_on_future(future)
            for future in futures:
                time.sleep(0.01)
                in_thread(lambda: future.set_result(None))

            for number in range(100):
                with torch.profiler.record_function(f"range {number:02}"):
                    pass
    """)
    spans = read_spans(tmp_path / "a.json")
    assert list(Counter(s.tid for s in spans if s.name == "aten::sinh").values()) == [500] * 4
    first, second = [span for span in spans if span.name.startswith("async")]
    assert second.start_ns < first.end_ns < second.end_ns - 9_000_000
    names = [span.name for span in spans if span.name.startswith("range")]
    assert names == [f"range {number:02}" for number in range(100)]


def test_the_scripts_own_blocks_cost_run_no_operator(cli, python_script, tmp_path):
    script = python_script("""
        import threading, torch, opscope
        x, done, calls = torch.ones(2), threading.Event(), 0

        def work():
            global calls
            while not done.is_set():
                x.sinh()
                calls += 1

        thread = threading.Thread(target=work)
        thread.start()
        for number in range(20):
            with opscope.profile("/dev/null", record_shapes=number % 2):
                x.cosh()
        done.set()
        thread.join()
        with open("/proc/self/maps") as maps:
            loaded = {line.split()[-1] for line in maps}
        assert len([path for path in loaded if path.endswith("/libopscope.so")]) == 1
        print(calls)
    """)
    calls = int(cli("run", "-o", "a.ops", "--", sys.executable, script).stdout)
    totals = chrome.stats_totals(json.loads(cli("stats", "--format", "json", "a.ops").stdout))
    assert totals["operator", "aten::sinh"].count == calls
    assert totals["operator", "aten::cosh"].count == 20


def test_a_second_copy_of_the_python_side_does_not_double_counts(python, prefix, tmp_path):
    python(f"""
        import importlib, shutil, torch
        for part in ("share", "lib", "include"):
            shutil.copytree({str(prefix)!r} + "/" + part, "copy/" + part)
        os.rename("copy/share/opscope/opscope_adapters", "copy/share/opscope/other_adapters")
        with open("copy/share/opscope/pytorch/shim.cpp", "a") as source:
            source.write("// another version")
        sys.path.insert(0, os.path.abspath("copy/share/opscope"))
        with opscope.profile("a.json"):
            importlib.import_module("other_adapters").install()
            torch.ones(2).sinh()
        with open("/proc/self/maps") as maps:
            assert "/copy/" not in maps.read()
    """)
    assert read_counts(tmp_path / "a.json")["aten::sinh"] == 1


def test_shapes_dtypes_and_devices(python, tmp_path):
    result = python("""
        import torch
        a, b = torch.ones(2, 3), torch.ones(3, 4)
        meta = torch.ones(5, dtype=torch.int64, device="meta")
        nested = torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])
        with opscope.profile("a.json", record_shapes=True):
            torch.mm(a, b)
            torch.cat([a, a.double()], 1)
            torch.hstack([a] * 1000)
            meta.bitwise_not()
            nested.relu()
        print("libcuda.so" in open("/proc/self/maps").read())
    """)
    args = {span.name: span.args for span in reversed(read_spans(tmp_path / "a.json"))}
    host = {} if result.stdout == "True\n" else {"device": "cpu/0"}
    assert args["aten::mm"] == {"shapes": "[[2, 3], [3, 4]]", "dtypes": "[Float, Float]", **host}
    assert args["aten::cat"]["shapes"] == "[[[2, 3], [2, 3]], []]"
    assert args["aten::cat"]["dtypes"] == "[[Float, Double], -]"
    assert args["aten::hstack"]["shapes"].endswith("...")
    assert args["aten::bitwise_not"] == {"shapes": "[[5]]", "dtypes": "[Long]", "device": "meta/0"}
    assert args["aten::relu"]["shapes"] == "[null]"


def test_inputs_that_recur_keep_their_own_text(python, tmp_path):
    """They are spelled out twice, and from then on known by a hash, in a table that all share."""
    python("""
        import torch
        library = torch.library.Library("inputs", "DEF")
        library.define("take(Tensor[] first, Tensor[] second, Tensor? last) -> ()")
        library.impl("take", lambda *inputs: None, "CompositeExplicitAutograd")
        take, a, one = torch.ops.inputs.take, torch.ones(2, 3), torch.ones(())
        alike = [
            ([a], [a], None),
            ([a], [a.double()], None),
            ([a.double()], [a], None),
            ([a, a], [], None),
            ([], [a, a], None),
            ([a], [], a),
            ([a], [a], one),
            *(([a], [torch.ones(size)], None) for size in [(2, 4), (3, 2), (2, 3, 1), (6,)]),
        ]
        many = [one.expand(number // 100, number % 100) for number in range(6000)]

        def work():
            for _ in range(4):
                [take(*inputs) for inputs in alike]
            [torch.ops.aten.alias(each) for each in many]

        with opscope.profile("a.json", record_shapes=True, profile_memory=False):
            threads = [threading.Thread(target=work) for _ in range(4)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    """)
    a, floats = "[2, 3]", "[[Float], [Float], -]"
    alike = [
        (f"[[{a}], [{a}], []]", floats),
        (f"[[{a}], [{a}], []]", "[[Float], [Double], -]"),
        (f"[[{a}], [{a}], []]", "[[Double], [Float], -]"),
        (f"[[{a}, {a}], [], []]", "[[Float, Float], [], -]"),
        (f"[[], [{a}, {a}], []]", "[[], [Float, Float], -]"),
        (f"[[{a}], [], {a}]", "[[Float], [], Float]"),
        (f"[[{a}], [{a}], []]", "[[Float], [Float], Float]"),
        *((f"[[{a}], [{size}], []]", floats) for size in [[2, 4], [3, 2], [2, 3, 1], [6]]),
    ]
    many = [(f"[[{number // 100}, {number % 100}]]", "[Float]") for number in range(6000)]
    threads = {}
    for span in sorted(read_spans(tmp_path / "a.json"), key=lambda span: span.start_ns):
        if span.name in ("inputs::take", "aten::alias"):
            threads.setdefault(span.tid, []).append((span.args["shapes"], span.args["dtypes"]))
    assert list(threads.values()) == [alike * 4 + many] * 4


def test_no_device_is_claimed_where_a_gpu_driver_exists(python, run, tmp_path):
    run(["cc", "-shared", "-x", "c", "/dev/null", "-Wl,-soname,libcuda.so.1", "-o", "driver.so"])
    result = python("""
        import ctypes, torch
        ctypes.CDLL("./driver.so")
        with opscope.profile("a.json"):
            torch.ones(2)
        print(bool(torch.version.cuda))
    """)
    devices = {span.args.get("device") for span in read_spans(tmp_path / "a.json")}
    assert devices == ({None} if result.stdout == "True\n" else {"cpu/0"})


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_data_loader_workers_are_named_and_complete(cli, python_script, tmp_path, method):
    script = python_script("""
        import sys, torch

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 8

            def __getitem__(self, index):
                return torch.ones(2).sinh()

        if __name__ == "__main__":
            list(torch.utils.data.DataLoader(
                Data(), batch_size=2, num_workers=2, multiprocessing_context=sys.argv[1]
            ))
    """)
    cli("run", "-o", "a.json", "--", sys.executable, script, method)
    names = read_process_names(tmp_path / "a.json")
    workers = Counter(names[s.pid] for s in read_spans(tmp_path / "a.json") if "sinh" in s.name)
    assert workers == {"DataLoader worker 0": 4, "DataLoader worker 1": 4}
    assert file_names(tmp_path) == ["a.json"]


def test_without_a_compiler_it_says_so_once_and_records_the_rest(python, tmp_path):
    result = python(
        """
        import subprocess, torch
        for name in "ab":
            with opscope.profile(name + ".json"), opscope.span("step"):
                torch.ones(2)
        child = "import torch, opscope; opscope.profiler.set_state('run')"
        subprocess.run([sys.executable, "-c", child], check=True)
        """,
        env={"OPSCOPE_CACHE_DIR": tmp_path / "cache", "PATH": tmp_path, "CXX": None},
    )
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("opscope")]
    assert "no C++ compiler" in line and result.stdout == ""
    assert read_counts(tmp_path / "a.json") == read_counts(tmp_path / "b.json") == {"step": 1}


def test_a_paused_run_has_operators_once_it_is_resumed(cli, converse, opscope, python_script):
    script = python_script(
        """
        import sys, torch
        for line in sys.stdin:
            getattr(torch, line.strip())(torch.ones(2))
            print("ok", flush=True)
        """
    )
    launcher = converse([opscope, "run", "--paused", sys.executable, script])
    for verb, operator in [("dump", "sin"), ("resume", "cos"), ("pause", "tan"), ("run", "exp")]:
        tell(launcher, "abs")
        cli("ctl", launcher.pid, verb)
        tell(launcher, operator)
    finish(launcher)
    names = counts(stats_of(cli, "profile.ops"))
    assert [names.get(f"aten::{name}", 0) for name in ["sin", "cos", "tan", "exp"]] == [0, 1, 0, 1]


def test_a_schedule_that_starts_by_skipping_still_has_operators(python):
    result = python(
        """
        import json, opscope, torch
        with opscope.profile(skip_steps=2, record_steps=1) as p:
            for _ in range(7):
                torch.ones(2).sin()
                opscope.step()
        print(json.dumps(p.stats()))
        """
    )
    assert counts(json.loads(result.stdout))["aten::sin"] == 2


def test_a_killed_job_keeps_its_workers_and_says_what_it_was_in(cli, python_script, tmp_path):
    script = python_script(
        """
        import multiprocessing, os, signal, torch
        from torch.utils.data import DataLoader

        batches = iter(DataLoader(torch.ones(8, 2), num_workers=2))
        for _ in range(4):
            next(batches).cos()
        with torch.profiler.record_function("doomed"):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or torch raises at the first death
            for worker in multiprocessing.active_children():
                worker.kill()
            os.kill(os.getpid(), 9)
        """
    )
    assert cli("run", "-o", "t.json", sys.executable, script, check=False).returncode == -9
    stats = stats_of(cli, "t.json")
    assert (counts(stats)["aten::cos"], stats["complete"]) == (4, True)
    assert "doomed" in unfinished_names(stats)
    events = chrome.load_events(tmp_path / "t.json")
    names = {event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert {"DataLoader worker 0", "DataLoader worker 1"} <= names
    assert file_names(tmp_path) == ["t.json"]
