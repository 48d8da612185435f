"""Command lines for real launchers, held to loopback and to this machine's few cores."""

import importlib.util
import shutil
import socket
import sys

import pytest

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "TP_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(ranks, *options, port=None):
    """Run it with env=LOOPBACK."""
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch: scripts/setup torch")
    address = ["--master-addr=127.0.0.1", f"--master-port={port or free_port()}"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
    return [*launcher, *address, f"--nproc-per-node={ranks}", *options]


def mpirun(ranks):
    if not shutil.which("mpirun"):
        pytest.skip("needs Open MPI: scripts/setup mpi")
    settings = {"btl": "self,vader", "pml": "ob1", "oob_tcp_if_include": "lo", "plm": "isolated"}
    words = [word for key, value in settings.items() for word in ("--mca", key, value)]
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", *words, "-n", str(ranks)]
