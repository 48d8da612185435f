"""Child processes that see none of the developer's settings and never outlive their test."""

import contextlib
import os
import shlex
import signal
import subprocess

import pytest

TIMEOUT_SECONDS = 300  # only to end a hang: compiling the PyTorch shim on a busy machine must fit


def clean_environment(extra=None):
    """Ours without profiler settings, plus `extra`, where a value of None removes a variable."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name == "OPSCOPE_CACHE_DIR" or not name.startswith(("OPSCOPE_", "MXNET_"))
    }
    environment.pop("COLUMNS", None)  # tables fit themselves to it
    environment.update(extra or {})
    return {name: str(value) for name, value in environment.items() if value is not None}


def start(argv, *, cwd, env=None, text=True, **options):
    """A Popen in its own session, so that kill_group() reaches its children and nothing else."""
    defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    if text:
        defaults |= {"encoding": "utf-8", "errors": "backslashreplace"}
    return subprocess.Popen(
        [word if isinstance(word, bytes) else str(word) for word in argv],
        cwd=cwd,
        env=clean_environment(env),
        start_new_session=True,
        **(defaults | options),
    )


def kill_group(process):
    # Once the leader is reaped its id may belong to a stranger.
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def run(argv, *, check=True, input=None, timeout=TIMEOUT_SECONDS, **options):
    __tracebackhide__ = True
    if input is not None:
        options["stdin"] = subprocess.PIPE
    problem = None
    with start(argv, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            problem = f"did not end within {timeout} s"
            kill_group(process)
            stdout, stderr = process.communicate()
        finally:
            kill_group(process)
    if check and process.returncode != 0:
        problem = problem or f"exited with status {process.returncode}"
    if problem:
        command = shlex.join(os.fsdecode(word) for word in process.args)
        pytest.fail(f"{command}\n{problem}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
