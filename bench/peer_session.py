"""Runs bench_spans with the other half of its tracer, and fails unless that took in the spans.

usage: peer_session.py tracy|lttng PROGRAM MODE FOLDER NUMBER

Tracy listens on every interface, and LTTng's daemons use fixed paths. So this is only ever run
in namespaces of its own, with no network but loopback; they take the daemons with them.
"""

import contextlib
import json
import os
import re
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

from rows import output_of

TRACY_PORT = 8086
TRACY_PROTOCOL = 76
TRACY_LEAST_BYTES_A_SPAN = 0.1  # 28, at the most that LZ4 can compress
QUIET_SECONDS = 2


def connect_to_tracy(program: subprocess.Popen[str]) -> socket.socket:
    while program.poll() is None:
        try:
            return socket.create_connection(("127.0.0.1", TRACY_PORT), QUIET_SECONDS)
        except ConnectionRefusedError:
            time.sleep(0.01)
    raise SystemExit("Tracy never listened")


def with_tracy(command: list[str]) -> str:
    """Its queue has no limit, so it drops nothing."""
    quiet = dict.fromkeys(["TRACY_NO_SYS_TRACE", "TRACY_ONLY_LOCALHOST", "TRACY_ONLY_IPV4"], "1")
    program = subprocess.Popen(command, env=os.environ | quiet, stdout=subprocess.PIPE, text=True)
    if command[1] == "off":
        return program.communicate()[0]
    received = 0
    with connect_to_tracy(program) as connection:
        connection.sendall(b"TracyPrf" + struct.pack("<I", TRACY_PROTOCOL))
        if connection.recv(1) != b"\1":
            raise SystemExit("Tracy refused the handshake")
        with contextlib.suppress(TimeoutError):  # at exit it waits for the other end to hang up
            while data := connection.recv(1 << 20):
                received += len(data)
    result = program.communicate()[0]
    if received < TRACY_LEAST_BYTES_A_SPAN * json.loads(result)["spans"]:
        raise SystemExit(f"Tracy sent only {received} bytes")
    return result


def with_lttng(command: list[str]) -> str:
    """Its channel blocks when it is full, as opscope does."""
    folder = Path(command[2])
    os.environ |= {"LTTNG_HOME": str(folder), "LTTNG_UST_ALLOW_BLOCKING": "1"}
    for shared in ("/run", "/dev/shm"):
        output_of("mount", "-t", "tmpfs", "tmpfs", shared)
    if command[1] == "off":
        return output_of(*command)
    subprocess.run(["lttng-sessiond", "--no-kernel", "--daemonize", "--group=root"], check=True)
    output_of("lttng", "create", "bench", f"--output={folder}/trace")
    buffers = ["--subbuf-size=4M", "--num-subbuf=8", "--blocking-timeout=inf"]
    output_of("lttng", "enable-channel", "--userspace", *buffers, "spans")
    output_of("lttng", "enable-event", "--userspace", "--channel=spans", "bench:*")
    output_of("lttng", "start")
    result = output_of(*command)
    output_of("lttng", "stop")
    lost = re.findall(r"Discarded events: *(\d+)", output_of("lttng", "list", "bench"))
    written = sum(file.stat().st_size for file in folder.glob("trace/**/spans_*"))
    if lost != ["0"] or written < 8 * json.loads(result)["spans"]:
        raise SystemExit(f"LTTng lost {lost} events, and wrote {written} bytes")
    return result


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"] or os.getpid() != 1:
        raise SystemExit("this needs namespaces of its own: run it through `make bench`")
    output_of("ip", "link", "set", "lo", "up")
    print({"tracy": with_tracy, "lttng": with_lttng}[sys.argv[1]](sys.argv[2:]), end="")


if __name__ == "__main__":
    main()
