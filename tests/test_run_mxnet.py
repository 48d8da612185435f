"""`opscope run` on scripts for real MXNet 1.9.1, which know nothing of opscope."""

import json
from collections import Counter

import pytest

from support import chrome, mxnet, processes
from support.jobs import counts, files_in, stats_of, tell, wait_until
from support.runtimes import OUR_SPANS, operators_within, ranks_in, record, write_script

GLUON = """
    import os, subprocess, sys
    import mxnet as mx
    from mxnet import autograd, gluon, nd

    if sys.argv[1:]:
        nd.arctan(nd.ones(2)).wait_to_read()
        sys.exit()

    def train(name, **hybrid):
        mx.random.seed(1)
        net = gluon.nn.HybridSequential()
        net.add(gluon.nn.Dense(4, in_units=3, activation="relu"), gluon.nn.Dense(2, in_units=4))
        net.initialize()
        if name != "imperative":
            net.hybridize(**hybrid)
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        nd.waitall()
        with span(name):
            for _ in range(5):
                with autograd.record():
                    loss = net(nd.ones((2, 3))).sum()
                loss.backward()
                trainer.step(2)
            nd.waitall()
        print(loss.asscalar())

    train("imperative")
    train("hybrid")
    train("static", static_alloc=True, static_shape=True)

    data = gluon.data.SimpleDataset(list(range(12))).transform(lambda i: nd.cbrt(nd.ones(2) * i))
    loader = gluon.data.DataLoader(data, batch_size=3, num_workers=2)
    print(sum(batch.sum().asscalar() for batch in loader))
    del loader

    nd.sinh(nd.ones(2))
    sys.stdout.flush()
    if not os.fork():
        nd.cosh(nd.ones(2)).wait_to_read()
        sys.exit()
    os.wait()
    subprocess.run([sys.executable, __file__, "child"], check=True)
    print(os.getpid())
"""
NO_SPANS = "import contextlib; span = contextlib.nullcontext"


@pytest.fixture(scope="module")
def gluon(prefix, tmp_path_factory):
    return record(prefix, tmp_path_factory, mxnet.real_python(), [OUR_SPANS, GLUON])


@pytest.mark.parametrize("mode", ["imperative", "hybrid", "static"])
def test_each_operator_is_counted_once_inside_our_span(gluon, mode):
    operators = operators_within(gluon[2], mode)
    seen = Counter(span.name for span in operators)
    wanted = {"FullyConnected": 10, "_backward_FullyConnected": 10, "Activation": 5, "sum": 5}
    assert {name: seen[name] for name in wanted} == wanted
    assert {span.args["device"] for span in operators if span.name in wanted} == {"cpu/0"}


def test_the_closing_table_has_them_and_one_whole_file_is_left(gluon, cli):
    result, folder, _ = gluon
    assert "FullyConnected" in result.stderr
    assert files_in(folder) == ["profile.ops"]
    stats = stats_of(cli, folder / "profile.ops")
    assert stats["complete"]
    assert counts(stats)["FullyConnected"] == 30
    assert "MXImperativeInvokeEx" in counts(stats)
    assert "Memory: cpu/0" in {row["name"] for row in stats["counters"]}


def test_workers_forks_and_subprocesses_have_their_own_operators(gluon):
    result, _, spans = gluon
    main = int(result.stdout.split()[-1])
    pids = {
        name: [span.pid for span in spans if span.name == name]
        for name in ("sinh", "cosh", "arctan", "cbrt")
    }
    assert [len(found) for found in pids.values()] == [1, 1, 1, 12]
    assert pids["sinh"] == [main]
    assert len({main, *pids["cosh"], *pids["arctan"]}) == 3
    assert main not in pids["cbrt"]


def test_results_are_unchanged(gluon, run, tmp_path):
    alone = run([mxnet.real_python(), write_script(tmp_path, NO_SPANS, GLUON)])
    assert alone.stdout.split()[:-1] == gluon[0].stdout.split()[:-1]


OWN_PROFILER = """
    import json, time
    import mxnet as mx

    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Dense(4, in_units=3, activation="relu"))
    net.initialize()
    net.hybridize(static_alloc=True, static_shape=True)
    x = net(mx.nd.ones((2, 3)))
    x = x, mx.nd.sinh(x)
    mx.nd.waitall()
    print(repr(mx.profiler.dumps()))
    {start}
    mx.profiler.set_state("run")
    kept = [mx.nd.ones((2, 3))]  # frees would race with the allocations
    kept.append(net(kept[0]))
    kept.append(mx.nd.sqrt(kept[1]))
    mx.nd.waitall()
    mx.profiler.set_state("stop")
    {end}
"""
TABLE = """table = json.loads(mx.profiler.dumps(format="json")); print(sorted(
        (name, row["Count"], row["Max"] if name.startswith(("MXNet", "Memory")) else 0)
        for kind in ("Time", "Memory") for rows in table[kind].values()
        for name, row in rows.items()))"""
RENAMED = """mx.profiler.set_config(filename="never.json", dump_period=5)
    mx.profiler.set_state("run")
    mx.profiler.set_config()"""


def without_times(path):
    events = json.loads(path.read_text())["traceEvents"]
    return Counter((e["ph"], e["name"], e["pid"], str(e.get("args"))) for e in events)


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("mx.profiler.set_config(aggregate_stats=True)", TABLE),
        ("mx.profiler.set_config(continuous_dump=False)", "mx.profiler.dump()"),
        ("", ""),
        (RENAMED, ""),
    ],
    ids=["continuous", "discrete", "unconfigured", "renamed"],
)
def test_a_script_that_profiles_itself_gets_its_own_file_and_table(
    cli, run, tmp_path, tmp_path_factory, start, end
):
    elsewhere = tmp_path_factory.mktemp("alone")
    script = write_script(elsewhere, OWN_PROFILER.format(start=start, end=end))
    alone = run([mxnet.real_python(), script], cwd=elsewhere)
    recorded = cli("run", "-o", "profile.json", mxnet.real_python(), script)
    assert recorded.stdout == alone.stdout
    assert "uses MXNet's profiler itself" in recorded.stderr

    theirs, expected = (without_times(f / "profile.json") for f in (tmp_path, elsewhere))
    assert not expected - theirs
    assert {key[:2] for key in theirs - expected} <= {("M", "process_name")}

    (ours,) = set(files_in(tmp_path)) - {"profile.json"}
    assert f"wrote {ours}" in recorded.stderr
    seen = counts(stats_of(cli, ours))
    assert (seen["sinh"], "sqrt" in seen) == (1, False)


AUTOSTART = {"MXNET_PROFILER_AUTOSTART": 1}
ONE_OPERATOR = "import mxnet as mx; mx.nd.sinh(mx.nd.ones(2)).wait_to_read()"


@pytest.mark.parametrize("name", ["profile.json", "out.ops"])
def test_autostart_under_run_never_shares_a_file(cli, tmp_path, name):
    cli("run", "-o", name, mxnet.real_python(), "-c", ONE_OPERATOR, env=AUTOSTART)
    assert set(files_in(tmp_path)) == {name, "profile.json"}
    for path in files_in(tmp_path):
        assert counts(stats_of(cli, path))["sinh"] == 1
    phases = {event["ph"] for event in chrome.load_events(tmp_path / "profile.json")}
    assert ("X" in phases, "B" in phases) == (name == "profile.json", name != "profile.json")


def test_its_operators_have_the_rank_of_their_process(cli, tmp_path):
    cli("run", "env", "PMI_RANK=5", "PMI_SIZE=6", mxnet.real_python(), "-c", ONE_OPERATOR)
    assert ranks_in(cli, tmp_path) == {(5, 6)}


@pytest.mark.parametrize("first", ["mxnet", "opscope"])
def test_autostart_with_both_imported_gives_each_a_file(cli, python, tmp_path, first):
    opscope = pytest.importorskip("opscope")
    source = f"""
        import {first}, sys
        sys.path.append({opscope.__path__[0]!r} + "/..")
        import opscope
        with opscope.span("early"): pass
        import mxnet as mx
        with opscope.span("late"): mx.nd.sinh(mx.nd.ones(2)).wait_to_read()
    """.replace("import opscope, sys", "import sys")
    env = AUTOSTART | {"MXNET_PROFILER_MODE": 15}
    python(source, executable=mxnet.real_python(), env=env)
    assert "B" in {event["ph"] for event in chrome.load_events(tmp_path / "profile.json")}
    assert counts(stats_of(cli, "profile.json"))["sinh"] == 1
    ours = set(files_in(tmp_path)) - {"profile.json"}
    assert counts(stats_of(cli, *ours)) == {"early": 1, "late": 1}


OBEDIENT = """
    import os, sys, mxnet as mx
    for line in sys.stdin:
        getattr(mx.nd, line.strip())(mx.nd.ones(2)).wait_to_read()
        print(os.getpid(), flush=True)
"""


def saved(folder, text):
    return any(text in path.read_text() for path in folder.glob("*.parts/*.runtime/events.json"))


def test_it_follows_pause_and_settings_and_survives_a_kill(
    cli, converse, opscope, tmp_path, tmp_path_factory
):
    script = write_script(tmp_path_factory.mktemp("script"), OBEDIENT)
    options = ["--paused", "--set", "profile_memory=false"]
    launcher = converse([opscope, "run", *options, mxnet.real_python(), script])
    pid = tell(launcher, "sinh")
    cli("ctl", launcher.pid, "resume")
    wait_until(lambda: tell(launcher, "cosh") and saved(tmp_path, '"cosh"'), "it records")
    processes.run(["kill", "-9", pid], cwd=tmp_path)
    launcher.communicate()
    assert files_in(tmp_path) == ["profile.ops"]
    stats = stats_of(cli, "profile.ops")
    assert ("sinh" in counts(stats), "cosh" in counts(stats)) == (False, True)
    assert (stats["counters"], stats["complete"]) == ([], False)
