"""Completion, in real shells on a terminal, and the man page."""

import os
import pty
import re
import select
import shutil
import sys
from pathlib import Path

import pytest

from support import processes
from support.command_help import long_options, verbs

CASES = [
    ("opscope rec", "opscope recover "),
    ("opscope stats --skip", "opscope stats --skip-steps "),
    ("opscope stats --by lay", "opscope stats --by layer "),
    ("opscope stats --by=lay", "opscope stats --by=layer "),
    ("opscope why -f j", "opscope why -f json "),
    ("opscope stats --top 3 som", "opscope stats --top 3 some_trace.ops "),
    ("opscope convert a.ops -o som", "opscope convert a.ops -o some_trace.ops "),
    ("opscope run --set record_sh", "opscope run --set record_shapes="),
    ("opscope run --set on_full=d", "opscope run --set on_full=drop "),
    ("opscope run --malloc -- uniquely_nam", "opscope run --malloc -- uniquely_named "),
    ("opscope run -- cat som", "opscope run -- cat some_trace.ops "),
    ("opscope ctl 123 res", "opscope ctl 123 resume "),
    ("opscope ctl 123 set keep", "opscope ctl 123 set keep_last="),
]

# Each loads the completion, and makes Ctrl-T log the line so far and clear it.
SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        """eval "$(opscope completion bash)"; """
        r"""bind -x '"\C-t": echo "$READLINE_LINE" >>lines; READLINE_LINE='""",
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        """autoload compinit; compinit -u -D; eval "$(opscope completion zsh)"; """
        "log() { print -r -- $BUFFER >>lines; BUFFER= }; zle -N log; bindkey '^T' log",
    ),
    "fish": (
        ["fish", "--no-config", "-i"],
        r"""opscope completion fish | source; bind \ct 'commandline >>lines; commandline ""'""",
    ),
}


def type_until(terminal, keys, is_done):
    os.write(terminal, keys.encode())
    shown = b""
    for _ in range(processes.TIMEOUT_SECONDS * 10):
        if is_done():
            return
        if select.select([terminal], [], [], 0.1)[0]:
            shown += os.read(terminal, 65536)
    pytest.fail(f"the shell did not answer {keys!r}: {shown!r}")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell, prefix, spawn, tmp_path):
    shutil.which(shell) or pytest.skip(f"{shell} is not installed: scripts/setup packaging")
    (tmp_path / "some_trace.ops").touch()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/uniquely_named").touch(mode=0o755)
    path = f"{prefix}/bin:{tmp_path}/bin:{os.environ['PATH']}"
    command, setup = SHELLS[shell]
    terminal, its_end = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], its_end)
    takes_terminal = "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    launch = [sys.executable, "-c", takes_terminal + "os.execvp(sys.argv[1], sys.argv[1:])"]
    spawn([*launch, *command], env={"PATH": path, "HOME": tmp_path, "TERM": "xterm"}, **streams)

    log = tmp_path / "lines"
    type_until(terminal, f"{setup}; touch lines\n", log.exists)
    for count, (typed, _) in enumerate(CASES, 1):
        type_until(terminal, f"{typed}\t\x14", lambda n=count: log.read_text().count("\n") == n)
    os.close(its_end)
    os.close(terminal)
    assert log.read_text().splitlines() == [completed for _, completed in CASES]


def test_every_offered_option_and_choice_is_accepted(cli):
    def offered(*words):
        lines = cli("completion", "--", *words).stdout.splitlines()
        return [line.partition("\t")[0] for line in lines if not line.startswith(":")]

    assert offered("") == verbs(cli)
    choices = 0
    for verb in verbs(cli):
        options = offered(verb, "--")
        assert set(options) == long_options(cli, verb)
        for option in options:
            assert "unknown option" not in cli(verb, option, "1", "--help", check=False).stderr
            for choice in offered(verb, option, "") if option != "--set" else []:
                assert cli(verb, option, choice, "--help").stdout.startswith("Usage:")
                choices += 1
    assert choices > 40


@pytest.mark.parametrize("words", [["--step", "3"], ["--step=3"], ["a.ops", "--asc"]])
def test_options_cannot_be_abbreviated(cli, words):
    result = cli("stats", *words, "b.ops", check=False)
    assert result.returncode == 2
    assert re.search(r"'--(step': did you mean '--steps|asc': .* '--ascending)'", result.stderr)


def test_man_page_has_every_verb_option_and_setting(cli, prefix, run):
    shutil.which("man") or pytest.skip("man is not installed: scripts/setup packaging")
    places = [prefix / "packaging/opscope.1", Path(sys.prefix) / "share/man/man1/opscope.1"]
    page = next(place for place in places if place.exists())
    result = run(["man", "--warnings=w", "-l", page], env={"MANWIDTH": 80, "LC_ALL": "C"})
    assert result.stderr == ""
    words = set(re.findall(r"[-\w]+", result.stdout))
    for verb in verbs(cli):
        assert f"opscope {verb}" in result.stdout
        assert long_options(cli, verb) <= words
    assert {"keep_last", "gpu_memory_profile_filename_prefix", "clock"} <= words
    assert result.stdout.count("all but what matches") == 1
