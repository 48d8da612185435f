"""Building and caching a shim. A one-line source stands in for PyTorch's, which takes seconds."""

import sys

import pytest

from support.python_api import file_names

LOAD = """
    import sys
    from pathlib import Path

    import opscope
    from opscope_adapters import shim_cache

    recipe = shim_cache.Recipe(
        "toy 1.0", sys.argv[1], Path("toy.cpp"), [], ["-shared", "-fPIC", *sys.argv[2:]], [], []
    )
    try:
        print(shim_cache.load(recipe).answer(), sys.stdin.read())
    except shim_cache.BuildError as error:
        print(error)
"""
COMPILING = "opscope: compiling the adapter for toy 1.0; this happens once\n"


def write_source(folder, answer):
    (folder / "toy.cpp").write_text(f'extern "C" int answer() {{ return {answer}; }}')


@pytest.fixture
def load(python, tmp_path):
    write_source(tmp_path, 42)

    def load_toy(build="build", *flags, env=None, **options):
        env = {"OPSCOPE_CACHE_DIR": tmp_path / "cache", **(env or {})}
        return python(LOAD, build, *flags, env=env, **options)

    return load_toy


def test_a_shim_is_built_once_for_each_build_source_and_flags(load, tmp_path):
    assert load().stderr == COMPILING
    again = load(env={"CXX": "no-such-compiler"})
    assert (again.stdout, again.stderr) == ("42 \n", "")
    assert load("another build").stderr == COMPILING
    assert load("build", "-O1").stderr == COMPILING
    write_source(tmp_path, 43)
    assert load().stdout == "43 \n"


def test_processes_that_start_together_compile_once(spawn, python_script, tmp_path):
    write_source(tmp_path, 42)
    argv, env = [sys.executable, python_script(LOAD), "build"], {"OPSCOPE_CACHE_DIR": "cache"}
    results = [process.communicate() for process in [spawn(argv, env=env) for _ in range(6)]]
    assert sorted(results) == [("42 \n", "")] * 5 + [("42 \n", COMPILING)]
    assert [name.rpartition(".")[2] for name in file_names(tmp_path / "cache")] == ["so", "lock"]


def test_the_cache_follows_xdg(load, tmp_path):
    load(env={"OPSCOPE_CACHE_DIR": None, "XDG_CACHE_HOME": tmp_path / "xdg"})
    load(env={"OPSCOPE_CACHE_DIR": None, "XDG_CACHE_HOME": None, "HOME": tmp_path / "home"})
    assert len(list(tmp_path.glob("xdg/opscope/toy-1.0-*.so"))) == 1
    assert len(list(tmp_path.glob("home/.cache/opscope/toy-1.0-*.so"))) == 1


def test_an_unwritable_cache_falls_back_to_a_folder_that_must_be_private(load, tmp_path):
    (tmp_path / "tmp").mkdir()
    env = {"OPSCOPE_CACHE_DIR": tmp_path / "toy.cpp" / "cache", "TMPDIR": tmp_path / "tmp"}
    assert [load(env=env).stderr for _ in range(2)] == [COMPILING, ""]
    (spare,) = (tmp_path / "tmp").iterdir()
    assert spare.stat().st_mode & 0o777 == 0o700
    spare.chmod(0o777)
    result = load(env=env)
    assert (result.stdout, result.stderr) == ("42 \n", COMPILING)
    assert list((tmp_path / "tmp").iterdir()) == [spare]


def test_a_damaged_shim_is_rebuilt(load, tmp_path):
    load()
    (shim,) = tmp_path.glob("cache/*.so")
    shim.write_text("damaged")
    result = load()
    assert (result.stdout, result.stderr) == ("42 \n", COMPILING)


def test_a_failed_build_keeps_the_compilers_output(load, tmp_path):
    write_source(tmp_path, "undeclared_name")
    result = load()
    (log,) = tmp_path.glob("cache/*.log")
    assert str(log) in result.stdout and "undeclared_name" in log.read_text()
    assert result.stderr == COMPILING and not list(tmp_path.glob("cache/*.so"))


def test_the_compiler_sees_neither_recording_nor_the_programs_streams(load, tmp_path):
    (tmp_path / "wrapper").write_text('cat; echo noise; echo noise >&2; env >seen; exec c++ "$@"')
    env = {"CXX": "sh wrapper", "OPSCOPE_AUTOSTART": 1, "MXNET_PROFILER_AUTOSTART": 1}
    result = load(env=env, input="typed")
    assert (result.stdout, result.stderr) == ("42 typed\n", COMPILING)
    assert "AUTOSTART" not in (tmp_path / "seen").read_text()


def test_waits_for_the_lock_and_the_compiler_are_bounded(load, python, tmp_path):
    load()
    (shim,) = tmp_path.glob("cache/*.so")
    shim.unlink()
    impatient = f"""
    import fcntl, opscope
    from opscope_adapters import shim_cache
    shim_cache._LOCK_TIMEOUT_S = shim_cache._COMPILE_TIMEOUT_S = 0.2
    held = open("{shim}.lock")
    fcntl.flock(held, fcntl.LOCK_EX)
    """
    env = {"OPSCOPE_CACHE_DIR": "cache", "CXX": "sh -c 'sleep 600'"}
    assert "took too long" in python(impatient + LOAD, "build", env=env, timeout=60).stdout
