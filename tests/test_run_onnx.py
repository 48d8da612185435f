"""`opscope run` on scripts for ONNX Runtime, which know nothing of opscope."""

import json
import sys
from collections import Counter

import pytest

from support.jobs import counts, files_in, stats_of, tell, wait_until, warnings_in
from support.report_traces import Page
from support.runtimes import OUR_SPANS, operators_within, ranks_in, record, threads_in, write_script

pytest.importorskip("onnx")

MODELS = """
    import multiprocessing, os, sys
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import numpy, onnxruntime as ort
    from onnx import TensorProto, helper

    def model(*types):
        nodes = [helper.make_node(kind, [f"v{i}"], [f"v{i + 1}"], name=f"layer{i}")
                 for i, kind in enumerate(types)]
        ends = ([helper.make_tensor_value_info(f"v{i}", TensorProto.FLOAT, [2, 3])]
                for i in (0, len(types)))
        graph = helper.make_graph(nodes, "chain", *ends)
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()

    def infer(session, times=1):
        for _ in range(times):
            (result,) = session.run(None, {"v0": numpy.ones((2, 3), "f")})
        return result

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
"""

SESSIONS = """
    first = ort.InferenceSession(model("Sin", "Cos", "Sin"))
    with span("first"):
        print(infer(first, 200)[0, 0])
    print([first.end_profiling(), first.get_profiling_start_time_ns()])
    first.set_providers(["CPUExecutionProvider"])
    infer(first)

    shared = [ort.InferenceSession(model(kind), options) for kind in ("Tanh", "Exp")]
    print([(o.enable_profiling, o.profile_file_prefix == ort.SessionOptions().profile_file_prefix)
           for o in (options, shared[0].get_session_options())])
    del first
    infer(shared[0], 3)
    infer(shared.pop(), 2)
    try:
        ort.InferenceSession(b"no model", options)
    except Exception as error:
        print(type(error).__name__)

    for times in (0, 4):
        sys.stdout.flush()
        worker = multiprocessing.get_context("fork").Process(
            target=lambda: (times and infer(shared[0], times), shared.clear()))
        worker.start()
        worker.join()

    options.enable_profiling = True
    for name in ("ended", "left"):
        options.profile_file_prefix = name
        own = ort.InferenceSession(model("Atan"), options)
        infer(own, 5)
        if name == "ended":
            print(own.end_profiling().split("_")[0])
    print(os.getpid())
"""


@pytest.fixture(scope="module")
def job(prefix, tmp_path_factory):
    parts = [OUR_SPANS, MODELS, SESSIONS]
    return record(prefix, tmp_path_factory, sys.executable, parts, "--set", "record_shapes=true")


def test_nodes_are_operators_inside_our_span_on_a_track_beside_it(job):
    result, _, spans = job
    operators = operators_within(spans, "first")
    assert Counter((span.name, span.args["node"]) for span in operators) == {
        ("Sin", "layer0"): 200,
        ("Cos", "layer1"): 200,
        ("Sin", "layer2"): 200,
    }
    (track,) = {(span.pid, span.tid) for span in operators}
    assert track[0] == int(result.stdout.split()[-1])
    assert track not in {(span.pid, span.tid) for span in spans if span.category == "user"}
    assert operators[0].args == {
        "device": "cpu/0",
        "mode": "symbolic",
        "node": "layer0",
        "provider": "CPUExecutionProvider",
        "shapes": "[[2, 3]]",
        "dtypes": "[float]",
    }
    assert "Sin" in result.stderr


def test_every_session_and_fork_is_counted_once(job, cli):
    result, folder, spans = job
    stats = stats_of(cli, folder / "profile.ops")
    operators = {r["name"]: r["count"] for r in stats["spans"] if r["category"] == "operator"}
    assert operators == {"Sin": 402, "Cos": 201, "Tanh": 7, "Exp": 2, "Atan": 10}
    assert stats["complete"]
    main = int(result.stdout.split()[-1])
    assert Counter(span.pid == main for span in spans if span.name == "Tanh") == {True: 3, False: 4}


def test_the_script_sees_no_difference_and_keeps_its_own_files(job, run, tmp_path):
    result, folder, _ = job
    script = write_script(tmp_path, "from contextlib import nullcontext as span", MODELS, SESSIONS)
    assert result.stdout.split()[:-1] == run([sys.executable, script]).stdout.split()[:-1]
    assert [name.split("_")[0] for name in files_in(folder)] == ["ended", "left", "profile.ops"]
    for path in folder.glob("*.json"):
        assert sum(event["cat"] == "Node" for event in json.loads(path.read_text())) == 5


@pytest.mark.parametrize(
    ("option", "expected"),
    [("--paused", {}), ("-sprofile_symbolic=0", {}), ("-sprofile_api=0", {"Sin": 1})],
)
def test_it_follows_the_settings(cli, tmp_path, option, expected):
    script = write_script(tmp_path, MODELS, "infer(ort.InferenceSession(model('Sin')))")
    cli("run", option, sys.executable, script)
    assert counts(stats_of(cli, "profile.ops")) == expected


@pytest.mark.parametrize(
    ("variables", "ending", "expected"),
    [
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=9 WORLD_SIZE=16", "", (9, 16)),
        ("SLURM_PROCID=0 RANK=high", "", (None, None)),  # a batch script
        ("RANK=0", "import opscope; opscope.set_rank(2, 3)", (2, 3)),
    ],
)
def test_a_session_has_the_rank_of_its_process(cli, tmp_path, variables, ending, expected):
    session = "session = ort.InferenceSession(model('Sin')); infer(session)"
    script = write_script(tmp_path, MODELS, session, ending)
    cli("run", "env", *variables.split(), sys.executable, script)
    assert ranks_in(cli, tmp_path) == {expected}


def test_a_long_job_stops_recording_and_says_so(cli, tmp_path):
    long_job = """
        session = ort.InferenceSession(model("Sin", "Cos"))
        sys.modules["opscope_adapters.onnx_profile"].MOST_EVENTS = 400
        infer(session, 150)
    """
    result = cli("run", sys.executable, write_script(tmp_path, MODELS, long_job))
    assert sum("later runs are not recorded" in line for line in warnings_in(result.stderr)) == 1
    stats = stats_of(cli, "profile.ops")
    assert (counts(stats)["Sin"], stats["complete"]) == (100, False)


@pytest.mark.parametrize("ending", ["del session", "pass"])
@pytest.mark.parametrize("files", [0, 20])
def test_a_script_that_closes_every_descriptor_keeps_its_own_files(cli, tmp_path, ending, files):
    closing = f"""
        session = ort.InferenceSession(model("Sin"))
        infer(session)
        os.closerange(3, 100)
        files = [open(f"{{n}}.txt", "w") for n in range({files})]
        {ending}
        for file in files:
            file.write("mine")
            file.flush()
    """
    cli("run", sys.executable, write_script(tmp_path, MODELS, closing))
    assert [path.read_text() for path in tmp_path.glob("*.txt")] == ["mine"] * files
    stats = stats_of(cli, "profile.ops")
    assert (counts(stats).get("Sin"), stats["complete"]) == ((None, False) if files else (1, True))


def test_many_sessions_leave_the_script_its_descriptors(cli, tmp_path):
    many = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        for session in [ort.InferenceSession(model("Sin"), options) for _ in range(50)]:
            infer(session)
    """
    result = cli("run", sys.executable, write_script(tmp_path, MODELS, many))
    assert sum("sessions are recorded at once" in line for line in warnings_in(result.stderr)) == 1
    stats = stats_of(cli, "profile.ops")
    assert (counts(stats)["Sin"], stats["complete"]) == (4, False)


def test_a_session_that_a_forked_worker_turns_away_makes_the_trace_incomplete(cli, tmp_path):
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        kept = [ort.InferenceSession(model("Sin"), options) for _ in range(4)]
        infer(kept[0])
        worker = multiprocessing.get_context("fork").Process(
            target=lambda: infer(ort.InferenceSession(model("Cos"), options)))
        worker.start()
        worker.join()
    """
    cli("run", sys.executable, write_script(tmp_path, MODELS, script))
    stats = stats_of(cli, "profile.ops")
    assert (counts(stats)["Sin"], counts(stats).get("Cos"), stats["complete"]) == (1, None, False)


@pytest.mark.parametrize("closer", ["parent", "child"])
def test_closing_descriptors_beside_a_fork_loses_no_run(cli, tmp_path, closer):
    script = f"""
        session = ort.InferenceSession(model("Sin"), options)
        infer(session, 3)
        if "{closer}" == "parent":
            os.closerange(3, 100)
        if os.fork() == 0:
            os.closerange(3, 100)
            infer(session, 50)
            sys.exit()
        os.wait()
        infer(session)
    """
    cli("run", sys.executable, write_script(tmp_path, MODELS, script))
    stats = stats_of(cli, "profile.ops")
    assert (counts(stats)["Sin"], stats["complete"]) == (54, True)


@pytest.mark.parametrize(
    ("before", "after", "is_complete"),
    [("del session", "del binding", True), ("pass", "infer(session); del session, binding", False)],
)
def test_a_worker_that_reuses_descriptors_keeps_its_own_files(
    cli, tmp_path, before, after, is_complete
):
    script = f"""
        session = ort.InferenceSession(model("Sin"), options)
        infer(session, 3)
        binding = session.io_binding()
        if os.fork() == 0:
            {before}
            os.closerange(3, 100)
            files = [open(f"{{n}}.txt", "w") for n in range(20)]
            {after}
            for file in files:
                file.write("mine")
                file.flush()
            sys.exit()
        os.wait()
    """
    cli("run", sys.executable, write_script(tmp_path, MODELS, script))
    assert [path.read_text() for path in tmp_path.glob("*.txt")] == ["mine"] * 20
    stats = stats_of(cli, "profile.ops")
    assert (counts(stats)["Sin"], stats["complete"]) == (3, is_complete)


@pytest.mark.parametrize("use", ["pass", "infer(session)"])
def test_a_daemon_keeps_its_own_dev_null(cli, tmp_path, use):
    script = f"""
        session = ort.InferenceSession(model("Sin"), options)
        infer(session)
        if os.fork() == 0:
            os.closerange(3, 100)
            nulls = [os.open(os.devnull, os.O_WRONLY) for _ in range(20)]
            {use}
            del session
            print(*{{os.readlink(f"/proc/self/fd/{{fd}}") for fd in nulls}})
            sys.exit()
        os.wait()
    """
    result = cli("run", sys.executable, write_script(tmp_path, MODELS, script))
    assert result.stdout == "/dev/null\n"


def test_a_fork_with_no_descriptor_to_spare_leaves_the_parents_profile_whole(cli, tmp_path):
    script = """
        import contextlib, resource
        session = ort.InferenceSession(model("Sin"), options)
        infer(session, 3)
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        taken = []
        with contextlib.suppress(OSError):
            while True:
                taken.append(os.open(os.devnull, os.O_RDONLY))
        is_child = os.fork() == 0
        for fd in taken:
            os.close(fd)
        if is_child:
            del session
            sys.exit()
        os.wait()
        infer(session, 2)
    """
    cli("run", sys.executable, write_script(tmp_path, MODELS, script))
    stats = stats_of(cli, "profile.ops")
    assert (counts(stats).get("Sin"), stats["complete"]) == (5, True)


def test_an_unhashable_session_with_its_own_profile_in_a_script_that_moves(cli, tmp_path):
    script = """
        class Session(ort.InferenceSession):
            def __eq__(self, other):
                return True

        options.enable_profiling = True
        session = Session(model("Sin"), options)
        os.chdir("/")
        infer(session, 3)
    """
    cli("run", sys.executable, write_script(tmp_path, MODELS, script))
    assert counts(stats_of(cli, "profile.ops"))["Sin"] == 3


def test_a_loop_counts_towards_that_limit(cli, tmp_path):
    looping = """
        def value(name, kind=TensorProto.FLOAT, shape=(2, 3)):
            return helper.make_tensor_value_info(name, kind, shape)

        go_on, round_ = value("go_on", TensorProto.BOOL, []), value("i", TensorProto.INT64, [])
        body = helper.make_graph([helper.make_node("Sin", ["x"], ["y"])], "body",
                                 [round_, go_on, value("x")], [go_on, value("y")])
        loop = helper.make_node("Loop", ["rounds", "", "v0"], ["v1"], body=body)
        rounds = helper.make_tensor("rounds", TensorProto.INT64, [], [1000])
        graph = helper.make_graph([loop], "loop", [value("v0")], [value("v1")], [rounds])
        made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        session = ort.InferenceSession(made.SerializeToString(), options)
        sys.modules["opscope_adapters.onnx_profile"].MOST_EVENTS = 4000
        infer(session, 40)
    """
    result = cli("run", sys.executable, write_script(tmp_path, MODELS, looping))
    assert "later runs are not recorded" in result.stderr
    assert 2000 <= counts(stats_of(cli, "profile.ops"))["Sin"] <= 15000


def test_a_kill_loses_only_open_sessions_and_the_trace_says_so(cli, tmp_path):
    killed = """
        infer(ort.InferenceSession(model("Sin")))
        session = ort.InferenceSession(model("Cos"))
        infer(session)
        os.kill(os.getpid(), 9)
    """
    result = cli("run", sys.executable, write_script(tmp_path, MODELS, killed), check=False)
    assert "is missing from the trace" in result.stderr
    assert files_in(tmp_path) == ["profile.ops", "script.py"]
    stats = stats_of(cli, "profile.ops")
    assert ("Sin" in counts(stats), "Cos" in counts(stats)) == (True, False)
    assert not stats["complete"]


OBEDIENT = """
    for line in sys.stdin:
        session = ort.InferenceSession(model(line.strip()))
        infer(session, 3)
        print("ran", flush=True)
"""


@pytest.mark.parametrize("name", ["profile.ops", "profile.json"])
def test_a_killed_launcher_loses_no_session(cli, converse, opscope, tmp_path, name):
    script = write_script(tmp_path, MODELS, OBEDIENT)
    launcher = converse([opscope, "run", "-o", name, sys.executable, script])
    tell(launcher, "Sin")
    launcher.kill()
    tell(launcher, "Cos")  # which frees the first session, and keeps this one open

    def operators(path):
        stats = stats_of(cli, path)
        return [counts(stats).get(kind) for kind in ("Sin", "Cos")], stats["complete"]

    assert operators(name) == ([3, None], False)
    assert "still being recorded" in cli("recover", name).stderr
    assert operators(name) == ([3, None], False)

    tell(launcher, "Cos")
    launcher.stdin.close()
    wait_until(lambda: "still in parts" in cli("stats", name).stderr, "the script ends")
    for copy in ("copy.ops", "copy.json"):
        cli("convert", name, "-o", copy)
        assert operators(copy) == operators(name) == ([3, 6], True)
    cli("recover", name)
    assert operators(name) == ([3, 6], True)
    assert files_in(tmp_path) == ["copy.json", "copy.ops", name, "script.py"]


REQUESTS = """
    from contextlib import nullcontext
    from opscope import profiler

    sessions = [ort.InferenceSession(model(kind), options) for kind in ("Sin", "Cos")]
    request = profiler.Frame(profiler.Domain("serve"), "request")
    for _ in range(5):
        with request if sys.argv[1:] else nullcontext():
            infer(sessions[0])
            infer(sessions[1], 2)
    print(os.getpid())
"""


@pytest.mark.parametrize("name", ["profile.ops", "profile.json"])
def test_sessions_belong_to_their_process_and_follow_its_steps(cli, tmp_path, name):
    script = write_script(tmp_path, MODELS, REQUESTS)
    pid = int(cli("run", "-o", name, sys.executable, script, "framed").stdout)

    steps = json.loads(cli("stats", name, "--by", "step", "-f", "json").stdout)["spans"]
    assert [step["operator_count"] for step in steps] == [3] * 5
    assert counts(stats_of(cli, name, "--steps", "1-2", "--category", "operator")) == {
        "Sin": 2,
        "Cos": 4,
    }
    rows = json.loads(cli("diff", name, name, "-f", "json").stdout)["rows"]
    assert {r["name"]: r["a_calls_per_step"] for r in rows if r["category"] == "operator"} == {
        "Sin": 1,
        "Cos": 2,
    }
    cli("report", name, "-o", "out.html")
    assert "Processes" not in (tmp_path / "out.html").read_text()
    tracks = Page(tmp_path / "out.html").data("timeline")["tracks"]
    assert sum("process" in track for track in tracks) == 1

    cli("convert", name, "-o", "timeline.json")
    threads = threads_in(tmp_path / "timeline.json")
    assert {track[0] for track in threads} == {pid}
    assert list(threads.values()).count(f"ONNX Runtime thread {pid}") == 2


def test_without_frames_each_run_is_a_step_of_one_process(cli, tmp_path):
    cli("run", sys.executable, write_script(tmp_path, MODELS, REQUESTS))
    cli("report", "profile.ops", "-o", "out.html")
    assert " 15 steps range " in Page(tmp_path / "out.html").findings["Steps"]
