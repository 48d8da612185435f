"""Fixtures and helpers for tests of whole jobs: their processes, journals and results."""

import json
import os
import subprocess
import time

import pytest

PATIENCE_SECONDS = 30  # only to end a hang


def stats_of(cli, *paths):
    return json.loads(cli("stats", "--format", "json", *paths).stdout)


def counts(stats):
    """{name: count} of the finished spans, without the profiler's own waits."""
    return {row["name"]: row["count"] for row in stats["spans"] if row["name"] != "journal full"}


def unfinished_names(stats):
    return sorted(row["name"] for row in stats["unfinished"])


def warnings_in(stderr):
    return [line for line in stderr.splitlines() if line.startswith("opscope: ")]


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting until {what}")
        time.sleep(0.005)
    return result


def tell(process, line):
    """Gives a command to tests/programs/actor.c, and returns its answer."""
    process.stdin.write(line + "\n")
    process.stdin.flush()
    answer = process.stdout.readline().strip()
    assert answer, f"no answer to {line!r}: {process.stderr.read()}"
    return answer


@pytest.fixture
def actor(c_program):
    return c_program("actor.c")


@pytest.fixture
def opscope(prefix):
    return prefix / "bin" / "opscope"


@pytest.fixture
def journals(tmp_path_factory):
    """A folder for this test's journals alone."""
    return tmp_path_factory.mktemp("journals")


@pytest.fixture
def converse(spawn):
    """converse(argv) starts a command that has an actor in it, for tell()."""
    return lambda argv, **options: spawn(argv, stdin=subprocess.PIPE, **options)


def finish(process):
    """Lets an actor run out of commands, and returns its stderr."""
    _, stderr = process.communicate("", PATIENCE_SECONDS)
    assert process.returncode == 0, stderr
    return stderr


def autostart(filename, journals, **settings):
    settings |= {"autostart": 1, "filename": filename, "journal_dir": journals}
    return {f"OPSCOPE_{key.upper()}": value for key, value in settings.items()}


@pytest.fixture
def in_namespace(run, opscope):
    """in_namespace(script) runs a shell script that has mounts of its own, and $OPSCOPE."""
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if run([*unshare, "mount", "-t", "tmpfs", "none", "/dev/shm"], check=False).returncode:
        pytest.skip("this machine allows no private mounts")

    def run_script(script, env=None):
        __tracebackhide__ = True
        env = {"OPSCOPE": opscope, "XDG_RUNTIME_DIR": None} | (env or {})
        return run([*unshare, "sh", "-ec", script], env=env)

    return run_script
