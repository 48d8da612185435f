"""`opscope view`. Each server is the test's own, on a port that the kernel picks or in a network
namespace, and its UI is on loopback."""

import contextlib
import gzip
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import browser, chrome, viewers

UI = "http://localhost:1"  # only ever named, never contacted
NO_DISPLAY = {"DISPLAY": None, "WAYLAND_DISPLAY": None}
EVENTS = [
    {"ph": "X", "name": name, "cat": "operator", "ts": 100 * i + at, "dur": dur, "pid": 1, "tid": 1}
    for i in range(20)
    for name, at, dur in (("step", 0, 90), ("conv", 5, 40), ("conv", 50, 30))
]
PACKET = b"\x0a\x04\x40\x01\x50\x01"


@dataclass
class Served:
    process: subprocess.Popen
    link: str
    port: int
    page: str
    trace: str = ""

    def ask(self, path, method="GET", **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 30)) as client:
            client.request(method, path, headers=headers)
            reply = client.getresponse()
            return reply.status, reply.headers, reply.read()

    def connect(self, request=b""):
        client = socket.create_connection(("127.0.0.1", self.port), 30)
        client.sendall(request)
        return client

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        stdout, stderr = self.process.communicate(timeout=30)
        assert (self.process.returncode, stdout) == (0, "")
        return stderr


@pytest.fixture
def trace(tmp_path):
    """With a byte-order mark, which Perfetto would refuse."""
    path = tmp_path / "run.json"
    path.write_text(json.dumps(EVENTS), encoding="utf-8-sig")
    return path


@pytest.fixture
def view(spawn, prefix):
    def start(*words, env=None, port=0):
        command = [prefix / "bin/opscope", "view", "--ui", UI, "--port", port, *words]
        process = spawn(command, env=NO_DISPLAY | (env or {}))
        link = process.stdout.readline().strip()
        assert link, process.stderr.read()
        served = Served(process, link, urlsplit(link).port, urlsplit(link).path)
        served.trace = (
            served.page + re.search(r"file = '(.*?)'", served.ask(served.page)[2].decode())[1]
        )
        return served

    return start


def test_perfetto_loads_it_by_every_route(cli, run, prefix, trace, tmp_path):
    command = [*browser.isolated(), sys.executable, "-m", "support.view_in_browser"]
    command += [prefix / "bin/opscope", "run.ops", tmp_path]
    environment = viewers._require() | {"PYTHONPATH": Path(__file__).parent}
    cli("convert", trace, "-o", "run.ops")
    report = json.loads(run(command, env=environment).stdout)
    assert list(report["slices"].values()) == [{"step": 20, "conv": 40}] * 4
    first, second = report["links"]
    assert first.startswith(report["ui"] + "/#!/?url=http://127.0.0.1:9001/")
    assert urlsplit(second).port != 9001


def test_it_serves_one_converted_file_and_leaves_nothing(view, trace, tmp_path):
    (tmp_path / "scratch").mkdir()
    served = view(trace, "--min-duration", "35us", env={"TMPDIR": tmp_path / "scratch"})
    status, headers, body = served.ask(served.trace)
    assert (status, served.ask(served.trace)[2]) == (200, body)
    (tmp_path / "served.pftrace").write_bytes(body)
    assert viewers.perfetto_totals(tmp_path / "served.pftrace") == {
        ("operator", "step"): chrome.Total(20, 1_800_000),
        ("operator", "conv"): chrome.Total(20, 800_000),
    }
    assert served.ask(served.trace, "HEAD")[1]["Content-Length"] == headers["Content-Length"]
    assert not list((tmp_path / "scratch").iterdir())
    assert f"ssh -N -L {served.port}:127.0.0.1:{served.port} " in served.stop()


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_perfettos_own_format_is_served_as_it_is(view, tmp_path, encode):
    path = tmp_path / "it's <b>\r\n.anything"
    path.write_bytes(encode(PACKET * 9))
    served = view(path)
    assert served.trace == served.page + "it_s__b___.pftrace"
    assert served.ask(served.trace)[2] == path.read_bytes()


def test_nothing_else_is_served(view, trace):
    served = view(trace)
    assert re.fullmatch("/[0-9a-f]{32}/", served.page)
    other = view(trace)
    for path in ["/", "/run.json", "/status", other.trace, served.trace[:-1], served.trace + "/"]:
        assert served.ask(path)[0] == 404
    for name in ["run.json", "../run.json", "%2e%2e/run.json", str(trace)]:
        assert served.ask(served.page + name)[0] == 404
    assert served.ask(served.trace, "POST")[0] == 501


def test_it_listens_on_loopback_only_and_answers_only_to_its_names(view, trace):
    served = view(trace)
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [s[1] for s in sockets if s[1].endswith(f":{served.port:04X}") and s[3] == "0A"]
    assert listening == [f"0100007F:{served.port:04X}"]
    for host in ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:2"]:
        assert served.ask(served.trace, Host=host)[0] == 200
    for host in ["", "site.test", "127.0.0.1.site.test", "localhost:80.site.test", "127.0.0.10"]:
        assert served.ask(served.trace, Host=host)[0] == 403
        assert served.ask(served.page, Host=host)[0] == 403


def test_only_the_ui_may_read_it_from_another_site(view, trace):
    served = view(trace, "--ui", "HTTP://LocalHost:80/perfetto/")
    headers = served.ask(served.trace, Origin="http://site.test")[1]
    assert headers["Access-Control-Allow-Origin"] == "http://localhost"
    status, headers, body = served.ask(served.trace, "OPTIONS", Origin="http://localhost")
    assert (status, headers["Access-Control-Allow-Private-Network"], body) == (200, "true", b"")
    headers = served.ask(served.page)[1]
    assert "Access-Control-Allow-Origin" not in headers
    assert headers["Referrer-Policy"] == "no-referrer"


def test_idle_slow_and_broken_clients_hold_up_nobody(view, tmp_path):
    path = tmp_path / "big.pftrace"
    path.write_bytes(PACKET * 5_000_000)  # more than a socket's buffers take
    served = view(path)
    request = f"GET {served.trace} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    with contextlib.ExitStack() as clients:
        slow = clients.enter_context(served.connect(request))
        assert slow.recv(12) == b"HTTP/1.1 200"
        with served.connect(request) as leaver:
            leaver.recv(1)
        for start in [b"", b"GET /", b"\0\xff"] * 50:
            clients.enter_context(served.connect(start))
        assert served.ask(served.trace, Cookie="x" * 100_000)[0] == 431
        for nonsense in [b"\n\n", b"GET\r\n\r\n", b"GET  \nHost:\n\n"]:
            assert clients.enter_context(served.connect(nonsense)).recv(12) == b"HTTP/1.1 403"
        assert served.ask(served.trace)[2] == path.read_bytes()
        assert slow.makefile("rb").read().endswith(b"\r\n\r\n" + path.read_bytes())
        served.stop(signal.SIGTERM)


@pytest.mark.parametrize(
    ("env", "words", "opens"),
    [
        ({"DISPLAY": ":99"}, [], True),
        ({"WAYLAND_DISPLAY": "none"}, [], True),
        ({"DISPLAY": ":99"}, ["--no-browser"], False),
        ({"DISPLAY": ""}, [], False),
    ],
)
def test_a_browser_starts_only_where_there_is_a_display(view, trace, tmp_path, env, words, opens):
    """The browser is missing, so that trying to start it shows in a message."""
    stderr = view(trace, *words, env=env | {"BROWSER": tmp_path / "absent"}).stop()
    assert ("cannot start" in stderr) == opens


def test_the_browser_is_given_the_link(view, trace, tmp_path):
    os.mkfifo(tmp_path / "opened")
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$@" >opened\n')
    browser.chmod(0o755)
    served = view(trace, env={"DISPLAY": ":99", "BROWSER": browser})
    assert (tmp_path / "opened").read_text() == served.link + "\n"


def test_a_port_that_was_asked_for_is_not_replaced(cli, view, trace):
    served = view(trace)
    result = cli("view", trace, "--ui", UI, "--port", served.port, "--no-browser", check=False)
    assert result.returncode == 2
    assert f"cannot listen on 127.0.0.1:{served.port}" in result.stderr
    served.stop()
    assert view(trace, port=served.port).port == served.port


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "needs a trace"),
        (["absent.ops"], "cannot read 'absent.ops'"),
        (["notes.txt"], "notes.txt"),
        (["run.json", "--port", "65536"], "--port takes"),
        *[
            (["run.json", "--ui", ui], "--ui takes")
            for ui in ("localhost", "javascript:0", "http://", "http://a@localhost", f"{UI}/'<")
        ],
    ],
)
def test_bad_usage(cli, trace, tmp_path, words, message):
    (tmp_path / "notes.txt").write_text("\nnot a trace\n")
    result = cli("view", "--ui", UI, "--port", 0, "--no-browser", *words, check=False, timeout=30)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
