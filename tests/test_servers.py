"""profile_process="server", over torch.distributed.rpc and over a program's own channel."""

import importlib.util
import json
import os
import sys

import pytest

from support import chrome, paths
from support.launchers import LOOPBACK, free_port, torchrun
from support.python_api import file_names, read_counts, with_prelude

# Forked servers, each at the end of a pipe.
PIPES = """
        import multiprocessing

        def serve(channel, rank):
            if rank is not None:
                opscope.set_rank(rank, 8)
            while message := channel.recv():
                try:
                    (opscope.apply_command if isinstance(message, bytes) else record)(message)
                    channel.send(None)
                except opscope.Error as error:
                    channel.send(str(error))

        class Servers:
            def __init__(self, *ranks):
                self.channels, self.pids = [], []
                for rank in ranks:
                    ours, theirs = multiprocessing.Pipe()
                    server = multiprocessing.get_context("fork").Process(
                        target=serve, args=(theirs, rank), daemon=True)
                    server.start()
                    self.channels.append(ours)
                    self.pids.append(server.pid)
                profiler.set_kvstore_handle(self)

            def send_command(self, message):
                for channel in self.channels:
                    channel.send(message)
                    if refusal := channel.recv():
                        raise OSError(refusal)

            record = send_command
"""


@pytest.fixture
def python(python):
    return with_prelude(python)


def test_the_example_leaves_a_file_for_each_rank_with_no_dump(run, tmp_path):
    result = run([*torchrun(4), paths.EXAMPLES / "parameter_server.py"], env=LOOPBACK)
    assert "is in use" not in result.stderr
    workers = ["rank0_worker.json", "rank1_worker.json"]
    servers = ["rank2_server.json", "rank3_server.json"]
    assert file_names(tmp_path) == workers + servers
    for name in workers:
        assert read_counts(tmp_path / name)["aten::square"] == 20
    for name in servers:  # and as much of the other worker's as came meanwhile
        assert 20 <= read_counts(tmp_path / name)["aten::sub_"] <= 40


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_rpc_carries_every_call_and_names_the_servers_that_fail(run, tmp_path):
    result = run([sys.executable, paths.PROGRAMS / "rpc_job.py", free_port()], env=LOOPBACK)
    assert "Traceback" not in result.stderr
    assert file_names(tmp_path) == ["a:b,c"]
    events = chrome.load_events(tmp_path / "a:b,c" / "rank1_ps.json")
    (*_, process) = (event["args"] for event in events if event["name"] == "process_name")
    assert (process["rank"], process["world_size"]) == (1, 4)


def test_a_transport_of_ones_own_drives_the_servers_and_not_the_worker(python, tmp_path):
    script = """
        servers = Servers(1, 2)
        profiler.set_config(filename="worker.json")
        profiler.set_state("run")
        profiler.set_config(file_name=b"\\xff =%%\\n.json", continuous_dump=False,
                            profile_process="server")
        profiler.set_state("run", "server")
        servers.record("first")
        profiler.dump(profile_process="server")
        servers.record("second")
        profiler.set_state("stop", "server")
        record("own")
    """
    python(PIPES + script)
    odd = os.fsdecode(b"\xff =%\n")
    assert {name: read_counts(tmp_path / name) for name in file_names(tmp_path)} == {
        "worker.json": {"own": 1},
        **{f"rank{rank}_{odd}.1.json": {"first": 1} for rank in (1, 2)},
        **{f"rank{rank}_{odd}.json": {"second": 1} for rank in (1, 2)},
    }


@pytest.mark.parametrize("configures", [False, True])
@pytest.mark.parametrize("default", [None, "mine.json"])
def test_with_no_filename_each_server_has_its_own(python, tmp_path, configures, default):
    script = f"""
        servers = Servers(5, None, None)
        if {configures}:
            profiler.set_config(profile_all=True, profile_process="server")
        for _ in range(2):
            profiler.set_state("run", "server")
            servers.record("work")
            profiler.set_state("stop", "server")
        print(servers.pids[1:])
    """
    result = python(PIPES + script, env={"OPSCOPE_FILENAME": default})
    prefixes = ["rank5", *(f"{os.uname().nodename}-{pid}" for pid in json.loads(result.stdout))]
    assert {name: read_counts(tmp_path / name) for name in file_names(tmp_path)} == {
        f"{prefix}_{default or 'profile.json'}": {"work": 2} for prefix in prefixes
    }
    assert result.stderr == ""


def test_commands_leave_the_recording_of_opscope_run_alone(cli, python_script, tmp_path):
    script = python_script("""
        import opscope
        for verb in (b"run", b"stop"):
            opscope.apply_command(b"opscope/1 %s\\n" % verb)
            with opscope.span(verb):
                pass
    """)
    cli("run", "-o", "job.json", sys.executable, script, env={"RANK": 0, "WORLD_SIZE": 1})
    assert read_counts(tmp_path / "job.json") == {"run": 1, "stop": 1}
    assert read_counts(tmp_path / "rank0_profile.json") == {"run": 1}


def test_failures_reach_the_worker_as_errors(python, tmp_path):
    script = """
        calls = (profiler.set_config, profiler.set_state, profiler.pause, profiler.resume,
                 profiler.dump)
        for handle, words in ((None, "set_kvstore_handle"), (object(), "send_command")):
            profiler.set_kvstore_handle(handle)
            assert profiler.profiler_kvstore_handle is handle
            for call in calls:
                with raises(profiler.MXNetError, "transport", words):
                    call(profile_process="server")

        servers = Servers(1)
        with raises(profiler.MXNetError, "did you mean 'filename'"):
            profiler.set_config(filenme="a.json", profile_process="server")
        with raises(profiler.MXNetError, "not every server", "dump_period must be above 0"):
            profiler.set_config(dump_period=0, profile_process="server")
        with raises(profiler.MXNetError, "set_config"), opscope.profile(profile_process="server"):
            pass
        with raises(opscope.Error, "not a command"):
            opscope.apply_command(bytearray(b"filename:a.json,0"))
        with raises(TypeError):
            opscope.apply_command(7)
        for servers, timeout in (([], 1), ("ps", 0), ("ps", float("inf")), ("ps", float("nan"))):
            with raises(ValueError):
                opscope.RpcTransport(servers, timeout=timeout)
        record("not running")
    """
    python(PIPES + script)
    assert file_names(tmp_path) == []


def test_python_uses_a_transport_that_was_set_from_c(python):
    python("""
        import ctypes
        sent = []
        kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p)
        send = kind(lambda context, command: sent.append(command) or 0)
        ctypes.CDLL("libopscope.so").opscope_set_transport(send, None)
        profiler.set_config(filename="a b.json", profile_process="server")
        profiler.dump(False, "server")
        profiler.dump(True, "server")
        assert sent == [b"opscope/1 config filename=a%20b.json\\n", b"opscope/1 dump\\n",
                        b"opscope/1 finish\\n"], sent
    """)
