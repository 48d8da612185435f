"""The finding about waits under `opscope run`'s table, which reads a bounded part of the trace."""

import re
import time

import pytest

from support import why
from support.jobs import finish
from support.paths import PROGRAMS

MANY = 200_000  # waits, which are over twice the bound


@pytest.fixture(scope="module")
def waiter(c_program):
    return c_program(PROGRAMS / "waiter.c")


def finding_of(result):
    return re.search(r"^blocked .*?\n\n", result.stderr, re.M | re.S)[0]


def calls_in(finding):
    return int(re.search(r"in finish \(([\d,]+) calls\)", finding)[1].replace(",", ""))


def causes_in(finding):
    return set(re.findall(r"%  (\(.*?\)|\w+)", finding))


def test_a_trace_with_no_waits_has_no_finding(cli, waiter):
    summary = cli("run", waiter, "spans", "10").stderr
    assert "blocked" not in summary
    assert "opscope why" not in summary


def test_the_finding_is_whole_however_much_precedes_the_first_job(cli, waiter):
    script = f"{waiter} spans 2000000; {waiter} spans 4000000 waits 3000; {waiter} waits 2000"
    result = cli("run", "sh", "-c", script)
    assert calls_in(finding_of(result)) == 5000
    assert cli("why", "profile.ops").stdout.startswith(finding_of(result))
    assert "opscope why profile.ops" in result.stderr


def test_of_a_long_trace_it_explains_the_start_and_says_so(cli, waiter):
    """Runs are reported late, and those that the bound cuts off must not seem to be missing."""
    script = f"{waiter} waits 9 & {waiter} waits {MANY}; wait; {waiter} waits 9"
    result = cli("run", "sh", "-c", script)
    finding = finding_of(result)
    assert re.search(r"\(only in the first [\d.]+ m?s of the trace\)", finding)
    assert 1000 < calls_in(finding) < MANY
    assert causes_in(finding) == {"sgemm", why.IDLE}
    assert "NEVER" not in finding
    assert "damaged" not in result.stderr


def test_a_wait_that_outlasts_the_bound_is_left_to_why(cli, waiter):
    summary = cli("run", waiter, "batch", str(MANY)).stderr
    assert "blocked" not in summary
    assert "opscope why profile.ops" in summary


def test_it_says_when_the_start_was_deleted(cli, waiter):
    result = cli("run", "--set", "keep_last=1MB", waiter, "waits", str(MANY))
    assert "that keep_last has left)" in finding_of(result)
    assert calls_in(finding_of(result)) < MANY


def test_a_call_that_hangs_is_named_while_it_hangs_and_at_the_end(cli, converse, opscope, waiter):
    launcher = converse([opscope, "run", waiter, "hang", "0"])
    assert launcher.stdout.readline() == "hung\n"
    deadline = time.monotonic() + 60
    while not (waits := why.ask(cli, "profile.ops")["waits"]) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert [(wait["name"], wait["unfinished"]) for wait in waits] == [("stuck", 1)]
    assert "in stuck (1 call, which NEVER RETURNED)" in finish(launcher)
