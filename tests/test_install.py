"""Each way of installing, from a copy of the source that is then deleted, runs the main job."""

import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from support import paths

BUILD_SECONDS = 1200
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", "--quiet"]

LIBRARY = """
#include <opscope/opscope.h>

void work(void);
void work(void)
{
    OPSCOPE_SCOPE("library", "work");
}
"""
PROGRAM = "void work(void);\nint main(void) { work(); return 0; }\n"
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(app C)
find_package(opscope 0.1 REQUIRED)
add_library(work SHARED work.c)
target_link_libraries(work PRIVATE opscope::opscope)
add_executable(app main.c)
target_link_libraries(app PRIVATE work)
"""


def python_with_torch(age):
    variable = f"OPSCOPE_TEST_{age.upper()}_PYTHON"
    return os.environ.get(variable) or pytest.skip(f"{variable} is unset: scripts/setup packaging")


@pytest.fixture
def source(run, tmp_path):
    """A repository that holds the working tree, committed or not."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    folder = tmp_path / "source"
    for name in run(listing, cwd=paths.ROOT).stdout.split("\0")[:-1]:
        if (paths.ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(paths.ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "source"]):
        run([*git, *command], cwd=folder)
    return folder


@pytest.fixture
def install(run, tmp_path_factory):
    """install(requirement, python) returns the bin/ of a new environment, which borrows torch."""

    def install_into_environment(requirement, python=sys.executable):
        folder = tmp_path_factory.mktemp("environment")
        run([python, "-m", "venv", "--without-pip", folder])
        ask = "import sysconfig; print(sysconfig.get_path('platlib'))"
        own, lent = (run([each, "-c", ask]).stdout for each in (folder / "bin/python", python))
        (Path(own.strip()) / "lent.pth").write_text(lent)
        pip = [folder / "bin/python", "-m", "pip", "install", *OFFLINE]
        run([*pip, requirement], timeout=BUILD_SECONDS)
        return folder / "bin"

    return install_into_environment


@pytest.fixture
def counts(run):
    def count_spans(opscope, trace):
        stats = json.loads(run([opscope, "stats", trace, "--format", "json"]).stdout)
        assert stats["complete"]
        return {row["name"]: row["count"] for row in stats["spans"]}

    return count_spans


@pytest.fixture
def check_main_job(run, counts, tmp_path):
    shutil.copy(paths.EXAMPLES / "train_lenet.py", tmp_path)

    def check(opscope, python):
        job = [python, "train_lenet.py", "--epochs", 1, "--workers", 1]
        result = run([opscope, "run", "-o", "profile.json", "--", *job], timeout=BUILD_SECONDS)
        assert "test accuracy" in result.stdout
        assert "aten::convolution_backward" in result.stderr
        assert counts(opscope, "profile.json")["aten::convolution_backward"] == 2 * 2048 // 64

    return check


@pytest.fixture
def check_package(run, check_main_job):
    def check(programs):
        check_main_job(programs / "opscope", programs / "python")
        script = "import opscope; print(opscope.__file__, len(opscope.read('profile.json').spans))"
        place, spans = run([programs / "python", "-c", script]).stdout.split()
        assert Path(place).is_relative_to(programs.parent)
        assert int(spans) > 1000
        assert (programs.parent / "share/man/man1/opscope.1").exists()

    return check


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    for name, text in {"work.c": LIBRARY, "main.c": PROGRAM, "CMakeLists.txt": PROJECT}.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def build_with_cmake(run, project):
    def build(prefix):
        run(["cmake", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}"])
        run(["cmake", "--build", project / "build"])
        return project / "build"

    return build


def test_one_wheel_serves_the_oldest_and_the_newest_python(source, run, install, check_package):
    pythons = [python_with_torch("oldest"), python_with_torch("newest")]
    pip = [sys.executable, "-m", "pip", "wheel", "--no-index", "--no-deps", "--no-build-isolation"]
    run([*pip, source], timeout=BUILD_SECONDS)
    shutil.rmtree(source)
    (wheel,) = source.parent.glob("opscope-*-cp310-abi3-*.whl")
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".pyc")]
    versions = []
    for python in pythons:
        check_package(install(wheel, python))
        versions.append(int(run([python, "-c", "import sys; print(sys.version_info[1])"]).stdout))
    assert versions[0] == 10
    assert versions[1] >= 14


def test_sdist(source, run, install, check_package, tmp_path):
    pytest.importorskip("build.env")
    pytest.importorskip("torch")
    run([sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", tmp_path, source])
    shutil.rmtree(source)
    (sdist,) = tmp_path.glob("opscope-*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if "/.git/" in name or "/build/" in name]
    check_package(install(sdist))


def test_git_url_and_a_cmake_project_against_the_package(
    source, run, install, check_package, build_with_cmake, counts
):
    pytest.importorskip("torch")
    programs = install(f"git+file://{source}")
    shutil.rmtree(source)
    check_package(programs)
    built = build_with_cmake(run([programs / "opscope", "doctor", "--prefix"]).stdout.strip())
    run([programs / "opscope", "run", "--", built / "app"])
    assert counts(programs / "opscope", "profile.ops") == {"work": 1}


def test_cmake_install(
    source, run, python, check_main_job, project, build_with_cmake, counts, tmp_path
):
    without_package = python_with_torch("newest")
    shutil.which("pkg-config") or pytest.skip("pkg-config is missing: scripts/setup packaging")
    run(["cmake", "-S", source, "-B", source / "build"])
    run(["cmake", "--build", source / "build", "--parallel", 2], timeout=BUILD_SECONDS)
    run(["cmake", "--install", source / "build", "--prefix", tmp_path / "first"])
    shutil.rmtree(source)
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    opscope = prefix / "bin/opscope"
    check_main_job(opscope, without_package)

    search = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = run(["pkg-config", "--cflags", "--libs", "opscope"], env=search).stdout.split()
    run(["cc", project / "main.c", project / "work.c", *flags, "-o", "app"])
    built = build_with_cmake(prefix)
    for program in (tmp_path / "app", built / "app"):
        run([opscope, "run", "--", program])
        assert counts(opscope, "profile.ops") == {"work": 1}

    # The library is linked against that copy, and the package has another.
    for first in ("library", "package"):
        script = """
            import ctypes, sys
            if sys.argv[1] == "package":
                import opscope
            library = ctypes.CDLL(sys.argv[2])
            import opscope
            with opscope.profile("both.ops"), opscope.span("step"):
                library.work()
            with open("/proc/self/maps") as maps:
                print(*{line.split()[-1] for line in maps if line.endswith("/libopscope.so\\n")})
        """
        (loaded,) = python(script, first, built / "libwork.so").stdout.split()
        assert Path(loaded).is_relative_to(prefix) == (first == "library")
        assert counts(opscope, "both.ops") == {"step": 1, "work": 1}
