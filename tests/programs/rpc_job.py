"""usage: rpc_job.py PORT. A worker that drives three servers. No launcher gives them ranks, and
none of them has imported opscope. Each is forked, as importing torch takes seconds."""

import contextlib
import json
import os
import signal
import sys
from collections import Counter

import torch
from torch.distributed import rpc

NAMES = ["healthy", "frozen", "worker", "killed"]


def join(rank):
    options = rpc.TensorPipeRpcBackendOptions(init_method=f"tcp://127.0.0.1:{sys.argv[1]}")
    rpc.init_rpc(NAMES[rank], rank=rank, world_size=len(NAMES), rpc_backend_options=options)


def start_server(name):
    if pid := os.fork():
        return pid
    join(NAMES.index(name))
    while True:
        signal.pause()


def compute(function):
    getattr(torch, function)(torch.ones(2))


def on_servers(function):
    for name in servers:
        rpc.rpc_sync(name, compute, (function,))


def operators(path):
    with open(path) as file:
        names = Counter(event["name"] for event in json.load(file)["traceEvents"])
    return {name for name in ("sin", "cos", "tan", "exp") if names[f"aten::{name}"] == 1}


@contextlib.contextmanager
def fails(*words):
    try:
        yield
    except profiler.MXNetError as error:
        print(error, flush=True)
        assert all(word in str(error) for word in words)
    else:
        raise AssertionError(f"no error with {words}")


def use(*names, **options):
    profiler.set_kvstore_handle(opscope.RpcTransport(names, **options))


def drive():
    use("healthy")
    with fails("RPC has not been initialized"):
        profiler.pause("server")
    join(NAMES.index("worker"))

    use("healthy", 1, "killed", timeout=280)  # the shim may have to be compiled
    with fails("healthy: ", "1: ", "killed: ", "missing/rank3_a.json"):
        profiler.set_config(filename="missing/a.json", profile_process="server")
        profiler.set_state("run", "server")
    os.mkdir("a:b,c")
    profiler.set_config(filename="a:b,c/ps.json", dump_period=3600, profile_process="server")
    profiler.set_state("run", "server")
    on_servers("sin")
    profiler.dump(False, "server")
    paths = [f"a:b,c/rank{rank}_ps.json" for rank in (0, 1, 3)]
    assert [operators(path) for path in paths] == [{"sin"}] * 3
    profiler.pause("server")
    on_servers("cos")
    profiler.resume("server")
    on_servers("tan")
    profiler.set_state("stop", "server")
    on_servers("exp")
    assert [operators(path) for path in paths] == [{"sin", "tan"}] * 3

    use("healthy", only_from="helathy")
    with fails("helathy"):
        profiler.set_state("run", "server")
    use("healthy", only_from="frozen")
    profiler.set_state("run", "server")
    rpc.rpc_sync("healthy", compute, ("cos",))

    os.kill(servers["frozen"], signal.SIGSTOP)
    os.kill(servers["killed"], signal.SIGKILL)
    use("absent", "killed", "frozen", "healthy", timeout=3)
    with fails("absent: ", "killed: ", "frozen: no answer within 3 s"):
        profiler.set_state("run", "server")
    use("healthy")
    profiler.dump(False, "server")
    rpc.rpc_sync("healthy", compute, ("exp",))
    profiler.set_state("stop", "server")
    assert operators(paths[0]) == {"sin", "tan", "exp"}


servers = {name: start_server(name) for name in NAMES if name != "worker"}
try:
    import opscope
    from opscope import profiler

    drive()
finally:
    for pid in servers.values():
        os.kill(pid, signal.SIGKILL)
os._exit(0)
