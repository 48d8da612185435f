"""Child processes, the console script, and the bootstrap that `opscope run` gives Python."""

import sys
from pathlib import Path

import pytest

from support.python_api import file_names, read_counts, read_process_names, with_prelude


@pytest.fixture
def python(python):
    return with_prelude(python)


REPORT_START_UP = """
import json, os, sys
own = sys.modules.get("sitecustomize")
print(json.dumps({
    "path": sys.path,
    "prefix": sys.prefix,
    "sitecustomize": own and own.__file__,
    "seen": getattr(own, "seen", None),
    "stdin": sys.stdin.read(),
}))
sys.exit(3)
"""


def child_traces(folder):
    return [path for path in folder.glob("*.json") if path.name != "a.json"]


def test_a_forked_child_writes_beside_its_parent(python, tmp_path):
    python("""
        profiler.set_config(filename="a.json")
        profiler.set_state("run")
        with opscope.span("across"):
            child = os.fork()
            record("parent" if child else "child")
        assert not child or os.waitpid(child, 0)[1] == 0
    """)
    assert read_counts(tmp_path / "a.json") == {"across": 1, "parent": 1}
    assert [read_counts(path) for path in child_traces(tmp_path)] == [{"child": 1}]


def test_a_forked_worker_is_named_and_finished_after_its_threads(python, tmp_path):
    python("""
        import multiprocessing

        def work():
            record("work")
            threading.Thread(target=lambda: (time.sleep(0.05), record("late"))).start()

        with opscope.profile("a.json", dump_period=1000):
            worker = multiprocessing.get_context("fork").Process(target=work, name="Decoder")
            worker.start()
            worker.join()
        assert worker.exitcode == 0
    """)
    (trace,) = child_traces(tmp_path)
    assert read_counts(trace) == {"work": 1, "late": 1}
    assert list(read_process_names(trace).values()) == ["Decoder"]


def test_a_worker_may_open_a_block_inside_its_parents(python, tmp_path):
    python("""
        import multiprocessing

        def work():
            with opscope.profile("worker.json") as block:
                record("work")
            assert table_counts(block) == {"work": 1}

        with opscope.profile("a.json"):
            record("parent")
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start()
            worker.join()
        assert worker.exitcode == 0
    """)
    assert read_counts(tmp_path / "a.json") == {"parent": 1}
    assert read_counts(tmp_path / "worker.json") == {"work": 1}


def test_a_child_that_returns_to_the_inherited_name_still_goes_beside(python, tmp_path):
    python("""
        profiler.set_config(filename="a.json")
        profiler.set_state("run")
        record("parent")
        parent = os.getpid()
        if os.fork() == 0:
            while os.getppid() == parent:
                time.sleep(0.01)
            with opscope.profile("/dev/null"):
                pass
            record("child")
    """)
    assert read_counts(tmp_path / "a.json") == {"parent": 1}
    assert [read_counts(path) for path in child_traces(tmp_path)] == [{"child": 1}]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_worker_that_is_first_to_import_opscope(run, python_script, tmp_path, method):
    script = python_script("""
        import multiprocessing, sys

        def work():
            import opscope
            opscope.profiler.set_config(dump_period=1000)
            opscope.profiler.set_state("run")
            with opscope.span("work"):
                pass

        if __name__ == "__main__":
            worker = multiprocessing.get_context(sys.argv[1]).Process(target=work, name="Late")
            worker.start()
            worker.join()
            sys.exit(worker.exitcode)
    """)
    run([sys.executable, script, method])
    assert read_counts(tmp_path / "profile.json") == {"work": 1}
    assert list(read_process_names(tmp_path / "profile.json").values()) == ["Late"]


def test_importing_opscope_imports_no_runtime(python):
    python("""
        with opscope.profile("/dev/null"):
            record("a")
        assert not {"torch", "multiprocessing", "subprocess", "ctypes"} & set(sys.modules)
    """)


@pytest.fixture(params=["script", "module"])
def command(request):
    if request.param == "module":
        return [sys.executable, "-m", "opscope"]
    return [Path(sys.executable).with_name("opscope")]


def test_the_command_has_the_packages_version(run, python, command):
    version = python("""
        import importlib.metadata
        assert importlib.metadata.version("opscope") == opscope.__version__
        print(opscope.__version__)
    """).stdout.strip()
    assert version in run([*command, "--version"]).stdout.split()


@pytest.mark.parametrize("locale", [None, "C"])
def test_the_command_passes_on_none_of_pythons_changes(run, command, locale):
    env = {"LANG": "C", "LC_ALL": None, "LC_CTYPE": locale}
    probe = ["sh", "-c", 'echo "${LC_CTYPE-unset}"; grep SigIgn /proc/self/status']
    assert run([*command, "run", "--", *probe], env=env).stdout == run(probe, env=env).stdout


def test_the_command_itself_never_autostarts(run, command, tmp_path):
    (tmp_path / "profile.json").write_text("earlier")
    run([*command, "--version"], env={"OPSCOPE_AUTOSTART": 1})
    assert file_names(tmp_path) == ["profile.json"]
    assert (tmp_path / "profile.json").read_text() == "earlier"


@pytest.mark.parametrize(
    "own",
    [None, "import sys; seen = list(sys.path); print('own')", "import missing_module"],
    ids=["none", "working", "failing"],
)
def test_python_starts_under_run_as_it_does_without(run, cli, tmp_path, own):
    env = {"PYTHONPATH": None}
    if own:
        (tmp_path / "site").mkdir()
        (tmp_path / "site" / "sitecustomize.py").write_text(own)
        env = {"PYTHONPATH": tmp_path / "site"}
    argv, options = [sys.executable, "-c", REPORT_START_UP], {"input": "typed", "check": False}
    plain = run(argv, env=env, **options)
    profiled = cli("run", "--", *argv, env=env, **options)
    assert (profiled.returncode, profiled.stdout) == (3, plain.stdout)
    assert profiled.stderr.startswith(plain.stderr)
    assert profiled.stderr.count("sitecustomize") == plain.stderr.count("sitecustomize")


def test_the_bootstrap_imports_almost_nothing_and_reaches_children(run, cli):
    listing = [sys.executable, "-c", "import sys; print(*sys.modules)"]
    parent = [sys.executable, "-c", f"import subprocess; subprocess.run({listing!r})"]
    added = set(cli("run", "--", *parent).stdout.split()) - set(run(listing).stdout.split())
    assert added - {"__future__"} == {"opscope_adapters", "opscope_adapters.imports"}


def test_the_bootstrap_is_silent_on_a_python_that_is_too_old(run, prefix):
    source = f"""if True:
        import site, sys
        sys.path.insert(0, {str(prefix / "share" / "opscope" / "bootstrap")!r})
        sys.version_info = (3, 6, 0)
        site.execsitecustomize()
        print([name for name in [*sys.modules, *sys.path] if "opscope" in name.split("/")[-1]])
        print([entry for entry in sys.path if entry.endswith("bootstrap")])
    """
    result = run([sys.executable, "-S", "-c", source])
    assert (result.stdout, result.stderr) == ("[]\n[]\n", "")
