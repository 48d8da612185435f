"""Fixtures that drive opscope as a user does: through real processes, in an empty folder.

`run`, `cli` and `python` return a CompletedProcess with text output. They take `env={...}` (added
to an environment without profiler settings), `check=False`, `input=`, `cwd=`, `timeout=`,
`text=False`, and Popen's other keywords.
"""

import importlib.util
import itertools
import os
import re
import sys
import textwrap
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import paths, processes  # noqa: E402 - asserts are rewritten on import

pytest_plugins = ["support.jobs"]

STRICT = os.environ.get("OPSCOPE_TEST_STRICT") == "1"


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU, so it may be skipped even in strict mode")


def fail_if_skipped(report):
    if STRICT and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"OPSCOPE_TEST_STRICT=1 allows no skip. {report.longrepr[-1]}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("gpu"):
        fail_if_skipped(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    fail_if_skipped(report)  # a whole module, as by importorskip() at its top
    return report


@pytest.fixture(scope="session")
def prefix():
    """The folder with bin/, lib/, include/ and share/: the installed package, or a CMake build."""
    if chosen := os.environ.get("OPSCOPE_TEST_PREFIX"):
        folder = Path(chosen).resolve()
    elif package := importlib.util.find_spec("opscope"):
        folder = Path(package.submodule_search_locations[0])
    else:
        pytest.fail("opscope is not installed: run `make test`, or set OPSCOPE_TEST_PREFIX")
    assert (folder / "lib" / "libopscope.so").exists(), f"{folder} holds no built opscope"
    return folder


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """One compiled shim for the whole run. Each xdist worker's folder is inside the run's."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPSCOPE_CACHE_DIR", os.environ.get("OPSCOPE_CACHE_DIR", f"{folder}/shims"))
        yield


@pytest.fixture
def run(tmp_path):
    """run(argv)"""

    def run_command(argv, **options):
        __tracebackhide__ = True
        return processes.run(argv, **({"cwd": tmp_path} | options))

    return run_command


@pytest.fixture
def spawn(tmp_path):
    """spawn(argv) returns a Popen with piped output, which is killed when the test ends."""
    started = []

    def spawn_command(argv, **options):
        started.append(processes.start(argv, **({"cwd": tmp_path} | options)))
        return started[-1]

    yield spawn_command
    for process in started:
        with process:
            processes.kill_group(process)


@pytest.fixture
def cli(run, prefix):
    """cli("stats", path)"""
    emulator = re.findall("[^;]+", cmake_setting(prefix, "CMAKE_CROSSCOMPILING_EMULATOR"))

    def run_opscope(*args, **options):
        __tracebackhide__ = True
        return run([*emulator, prefix / "bin" / "opscope", *args], **options)

    return run_opscope


@pytest.fixture
def python_script(tmp_path_factory):
    """python_script(source_text) returns the path of a script, outside the test's own folder."""

    def write_script(source):
        script = tmp_path_factory.mktemp("script") / "script.py"
        script.write_text(textwrap.dedent(source), encoding="utf-8")
        return script

    return write_script


@pytest.fixture
def python(run, python_script):
    """python(source_text, *args). The text may be indented; `executable=` picks another Python."""

    def run_python(source, *args, executable=sys.executable, **options):
        __tracebackhide__ = True
        return run([executable, python_script(source), *args], **options)

    return run_python


def cmake_setting(prefix, name):
    cache = prefix / "CMakeCache.txt"
    found = cache.exists() and re.search(rf"^{name}:\w+=(.+)", cache.read_text(), re.M)
    return found[1] if found else ""


def sanitizer_flags(prefix):
    """A program needs the sanitizers that the library was built with."""
    sanitizers = cmake_setting(prefix, "OPSCOPE_SANITIZE")
    return [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"] if sanitizers else []


@pytest.fixture(scope="session")
def c_program(prefix, tmp_path_factory):
    """c_program(path_or_source, flags=()) returns the path of an executable, built only once.

    A relative path is in tests/programs/. Source text is anything with a newline, and is C unless
    `suffix=".cpp"`. With `link=False` the program gets the headers but not the library.
    """
    folder = tmp_path_factory.mktemp("programs")
    numbers = itertools.count()
    built = {}

    def build(source, flags=(), *, suffix=".c", compiler=None, link=True):
        __tracebackhide__ = True
        flags = tuple(flags.split() if isinstance(flags, str) else flags)
        key = (source, flags, suffix, compiler, link)
        if key in built:
            return built[key]
        place = folder / str(next(numbers))
        place.mkdir()
        if "\n" in str(source):
            path = place / f"program{suffix}"
            path.write_text(textwrap.dedent(source), encoding="utf-8")
        else:
            path = paths.PROGRAMS / source
        executable = place / path.stem
        command = [compiler or ("cc" if path.suffix == ".c" else "c++"), path, "-o", executable]
        command += ["-O1", "-g", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
        command += ["-pthread", f"-I{prefix}/include", *flags, "-lm"]
        if link:
            command += [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lopscope"]
            command += sanitizer_flags(prefix)
        processes.run(command, cwd=place)
        built[key] = executable
        return executable

    return build
