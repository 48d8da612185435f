"""`opscope run` as a launcher: the command behaves as it would without it."""

import os
import pty
import re
import signal
import sys

import pytest

from support import chrome
from support.jobs import counts, files_in, stats_of, wait_until


@pytest.mark.parametrize("name", ["out.ops", "out.json", "out.json.gz", "with space's.json"])
def test_it_leaves_one_file_and_prints_the_table_to_stderr(cli, actor, tmp_path, journals, name):
    result = cli("run", "-o", name, "--set", f"journal_dir={journals}", "--", actor, "spans:7:job")
    assert result.stdout == ""
    assert "7 spans" in result.stderr
    assert "opscope stats " in result.stderr
    assert files_in(tmp_path) == [name]
    assert files_in(journals) == []
    stats = stats_of(cli, name)
    assert (counts(stats), stats["complete"], stats["dropped"]) == ({"job": 7}, True, 0)
    if ".json" in name:
        assert chrome.totals(chrome.load_events(tmp_path / name)) == chrome.stats_totals(stats)


def test_the_default_file_is_profile_ops_and_an_earlier_one_moves_aside(cli, actor, tmp_path):
    for name in ["first", "second", "third"]:
        cli("run", actor, f"spans:1:{name}")
    assert files_in(tmp_path) == ["profile.ops", "profile.prev.ops"]
    assert counts(stats_of(cli, "profile.ops")) == {"third": 1}
    assert counts(stats_of(cli, "profile.prev.ops")) == {"second": 1}


def test_dev_null_gives_the_table_alone(cli, actor, tmp_path):
    result = cli("run", "-o", "/dev/null", actor, "spans:3:job", env={"TMPDIR": tmp_path})
    assert "3 spans" in result.stderr
    assert files_in(tmp_path) == []


def test_stdin_stdout_descriptors_and_status_are_the_commands(cli, run):
    script = "cat; ls /proc/self/fd; grep ^Sig /proc/self/status | grep -v SigQ; exit 7"
    alone = run(["sh", "-c", script], input="hello\n", check=False)
    recorded = cli("run", "--", "sh", "-c", script, input="hello\n", check=False)
    assert (recorded.returncode, recorded.stdout) == (7, alone.stdout)
    assert "nothing was recorded" in recorded.stderr
    assert stats_of(cli, "profile.ops")["complete"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGUSR1])
def test_it_dies_of_the_signal_that_the_command_died_of(cli, actor, number):
    assert cli("run", actor, f"raise:{number:d}", check=False).returncode == -number


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--", "no-such-program"], 127, "No such file"),
        (["--", "/etc/passwd"], 126, "Permission denied"),
        (["--", "/tmp"], 126, "Permission denied"),
        ([], 125, "needs a command"),
        (["--frobnicate", "true"], 125, "unknown option"),
        (["-o"], 125, "needs a value"),
        (["--set", "record_shape=1", "true"], 125, "did you mean 'record_shapes'"),
        (["--set", "on_full=maybe", "true"], 125, "wait or drop"),
        (["--set", "keep_last", "true"], 125, "key=value"),
        (["--set", "journal_dir=missing", "true"], 125, "journal_dir"),
        (["--malloc", "--set", "profile_memory=0", "true"], 125, "needs profile_memory"),
        (["-o", "missing/x.ops", "true"], 125, "No such file"),
        (["-o", "x.json", "--set", "keep_last=1MB", "true"], 125, "ends in .ops"),
    ],
)
def test_its_own_failures_touch_nothing(cli, tmp_path, arguments, status, message):
    (tmp_path / "profile.ops").write_text("earlier")
    result = cli("run", *arguments, check=False)
    assert result.returncode == status
    assert message in result.stderr
    assert files_in(tmp_path) == ["profile.ops"]
    assert (tmp_path / "profile.ops").read_text() == "earlier"


COUNT_SIGNALS = """
    import signal, sys
    watched = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    print("ready", flush=True)
    while (number := signal.sigwaitinfo(watched).si_signo) != signal.SIGUSR1:
        print("got", signal.Signals(number).name, flush=True)
"""


def test_a_signal_to_the_launcher_reaches_the_command(spawn, opscope, python_script):
    launcher = spawn([opscope, "run", sys.executable, python_script(COUNT_SIGNALS)])
    assert launcher.stdout.readline() == "ready\n"
    for number in [signal.SIGTERM, signal.SIGINT]:
        launcher.send_signal(number)
        assert launcher.stdout.readline() == f"got {number.name}\n"
    launcher.send_signal(signal.SIGUSR1)
    assert launcher.wait(60) == 0


def test_a_terminals_ctrl_c_arrives_once(spawn, opscope, python_script):
    terminal, inside = pty.openpty()
    command = ["setsid", "--ctty", "--wait", opscope, "run", sys.executable]
    launcher = spawn([*command, python_script(COUNT_SIGNALS)], stdin=inside)
    assert launcher.stdout.readline() == "ready\n"
    group = wait_until(lambda: os.tcgetpgrp(terminal), "the terminal has a foreground")
    # The launcher is held back, so that a copy from it could not merge with the terminal's.
    os.kill(group, signal.SIGSTOP)
    os.write(terminal, b"\x03")
    assert launcher.stdout.readline() == "got SIGINT\n"
    os.kill(group, signal.SIGCONT)
    os.kill(group, signal.SIGTERM)
    assert launcher.stdout.readline() == "got SIGTERM\n"
    os.kill(group, signal.SIGUSR1)
    assert launcher.stdout.read() == ""
    os.close(terminal)
    os.close(inside)


def test_the_programs_own_capture_is_apart_from_runs(cli, actor):
    cli(
        *("run", "--set", "profile_api=false", actor, "spans:1:before", "set:filename=own.json"),
        *("start", "spans:2:during", "stop", "spans:3:after"),
    )
    assert counts(stats_of(cli, "profile.ops")) == {"before": 1, "during": 2, "after": 3}
    assert counts(stats_of(cli, "own.json")) == {"during": 2}


def test_a_program_that_asks_for_runs_file_writes_beside_it(cli, actor, tmp_path):
    result = cli("run", "-o", "profile.json", actor, "spans:1:a", "start", "spans:2:b")
    assert "is in use" in result.stderr
    (own,) = set(files_in(tmp_path)) - {"profile.json"}
    assert counts(stats_of(cli, "profile.json")) == {"a": 1, "b": 2}
    assert counts(stats_of(cli, own)) == {"b": 2}


def test_a_file_that_is_no_trace_is_not_moved_aside(cli, tmp_path):
    (tmp_path / "train.py").write_text("print()")
    result = cli("run", "-o", "train.py", "true", check=False)
    assert (result.returncode, "is not a trace" in result.stderr) == (125, True)
    assert files_in(tmp_path) == ["train.py"]


def test_help_and_version(cli):
    overview = cli("--help").stdout
    for verb in ["run", "stats", "convert", "top", "ctl", "recover", "doctor"]:
        assert f"\n  {verb} " in overview
        assert "Example" in cli(verb, "--help").stdout
    assert cli("--version").stdout.startswith("opscope 0.")
    mistyped = cli("stat", check=False)
    assert (mistyped.returncode, mistyped.stdout) == (2, "")
    assert "did you mean 'stats'" in mistyped.stderr


def test_doctor_says_what_is_missing_and_gives_flags_that_build(cli, run, tmp_path, journals):
    report = cli("doctor", env={"PATH": tmp_path, "CXX": None, "OPSCOPE_JOURNAL_DIR": journals})
    assert "install g++" in report.stdout
    for library in ["ggml", "ggml_tracer", "malloc"]:
        assert re.search(rf"  ok .*/libopscope_{library}.so\n", report.stdout)
    assert f"in {journals}" in report.stdout
    assert files_in(journals) == []

    source = '#include <opscope/opscope.h>\nint main(void) { OPSCOPE_SCOPE("a", "b"); }\n'
    (tmp_path / "app.c").write_text(source)
    run(["cc", "app.c", *cli("doctor", "--cflags", "--libs").stdout.split(), "-o", "app"])
    cli("run", "./app")
    assert counts(stats_of(cli, "profile.ops")) == {"b": 1}


def test_doctor_has_a_row_for_each_runtime_that_loads_a_tool(cli, prefix):
    variables = ["OPENCL_LAYERS", "OMP_TOOL_LIBRARIES", "CUDA_INJECTION64_PATH"]
    plain = cli("doctor", env={"PATH": "", **dict.fromkeys(variables)}).stdout
    turned_off = cli("doctor", env={"PATH": "", **dict.fromkeys(variables, "")}).stdout
    for runtime, variable in zip(["OpenCL", "OpenMP", "CUDA"], variables, strict=True):
        library = prefix / "lib" / f"libopscope_{runtime.lower()}.so"
        if library.exists():
            assert re.search(rf"  ok +{runtime} .*/{library.name}\n", plain)
            assert re.search(rf"  no +{runtime} +{variable} is set and empty", turned_off)
        else:
            assert re.search(rf"  no +{runtime} .* build opscope again\n", plain)


def preloads_under(cli, *options, **keywords):
    listed = cli("run", *options, "sh", "-c", 'echo "$LD_PRELOAD"', **keywords).stdout
    return [os.path.basename(path) for path in listed.strip().split(":")]


def test_the_users_preloads_are_kept_and_ours_come_once(cli, opscope):
    ggml, malloc = "libopscope_ggml.so", "libopscope_malloc.so"
    own, env = ["libm.so.6", "libz.so.1"], {"LD_PRELOAD": " libm.so.6 libz.so.1:"}
    assert preloads_under(cli, env=env) == [*own, ggml]
    assert preloads_under(cli, "--malloc", env=env) == [malloc, *own, ggml]
    assert preloads_under(cli, "--no-ggml", env=env) == own
    assert preloads_under(cli, opscope, "run", "-o", "inner.ops") == [ggml]
    assert preloads_under(cli, opscope, "run", "-o", "inner.ops", "--no-ggml") == [""]


def test_a_process_without_ggml_gets_no_recorder(cli, run, prefix):
    maps = cli("run", "cat", "/proc/self/maps").stdout
    assert "libopscope_ggml.so" in maps
    assert "libopscope.so" not in maps
    # Either would be fatal in a container with another C library, or cost every process time.
    dynamic = run(["readelf", "--dynamic", prefix / "lib" / "libopscope_ggml.so"]).stdout
    assert "VERNEED" not in dynamic
    assert "INIT" not in dynamic


@pytest.mark.parametrize("options", [[], ["--malloc"]])
def test_address_sanitizer_still_starts_and_finds_faults(cli, c_program, options):
    source = """
        #include <stdlib.h>
        #ifdef OWN_DEFAULTS
        const char *__asan_default_options(void) { return "exitcode=9"; }
        #endif
        int main(int argc, char **argv) { return ((char *volatile)malloc(1))[argc] + !argv; }
    """
    plain = c_program(source, "-fsanitize=address -O0 -w", link=False)
    with_defaults = c_program(source, "-fsanitize=address -O0 -w -DOWN_DEFAULTS", link=False)
    for command in [["env", "ASAN_OPTIONS=exitcode=9", plain], [with_defaults]]:
        result = cli("run", *options, *command, check=False)
        assert (result.returncode, "heap-buffer-overflow" in result.stderr) == (9, True)
