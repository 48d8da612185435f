"""C programs that call ITT and NVTX, under `opscope run`."""

import json
import shutil

import pytest

from support import annotated, chrome, paths
from support.annotated import APIS, within
from support.stand_in_tools import VARIABLES

both = pytest.mark.parametrize("api", APIS)
MANY, MAX_LABELS = 80_000, 16_384


@pytest.fixture
def program(c_program, prefix):
    return lambda api: annotated.program(c_program, prefix, api)


@pytest.fixture
def play(cli, program, tmp_path):
    return lambda api, *scene, **more: annotated.record(cli, tmp_path, program(api), *scene, **more)


@pytest.fixture
def stats(cli):
    return lambda *more: json.loads(cli("stats", "profile.ops", "--format", "json", *more).stdout)


def rows_of(stats):
    return {(row["category"], row["name"]): row for row in stats["spans"]}


def test_everything_in_itt(play):
    trace = play("itt", "everything")
    once = "outer, named_function, (unnamed), region, described, within, described later"
    assert trace.counts() == {("app", name): 1 for name in once.split(", ")} | {
        ("ITT operator", "outer"): 1,
        ("app", "in the second frame"): 1,
        ("app,frame", "frame"): 2,
        ("late,frame", "frame"): 1,
        ("old,frame", "frame"): 1,
        ("event", "timed"): 3,
    }
    assert within(trace.spans("(unnamed)")[0], trace.spans("outer")[0])
    assert trace.marks() == {("app,instant_marker", "here"): 1, ("event,instant_marker", "tick"): 2}
    assert trace.unfinished() == {"tick": 1}
    assert chrome.counter_samples(trace.events) == {
        ("app", "items"): [10, 11, 7, 107, 106],
        ("ITT", "load"): [0.5],
        ("app", "v3"): [10],
    }

    assert trace.spans("described")[0].args == {
        "narrow": -3,
        "hash": str(2**64 - 1),
        "shape": "[2, 3, 4]",
        "cut": "abc",
        "whole": "abcdef",
        "metadata": "one of 2",
        "ratio": 0.5,
    }
    assert trace.spans("within")[0].args == {}
    assert trace.spans("described later")[0].args == {"by id": "yes"}

    frames = {(span.category, span.args.get("frame")): span for span in trace.spans("frame")}
    (task,) = trace.spans("in the second frame")
    assert frames["app,frame", 0].end_ns < task.start_ns
    assert within(task, frames["app,frame", 1])
    assert frames["late,frame", None].duration_ns == 1000


def test_itts_tasks_with_times_of_their_own(play, stats):
    trace = play("itt", "timed")
    spans = {span.name: span for span in trace.spans()}
    host, reset, now = spans.pop("host"), spans.pop("reset"), spans.pop("now")
    first = spans["kernel"].start_ns
    assert {name: (span.start_ns - first, span.duration_ns) for name, span in spans.items()} == {
        "kernel": (0, 40_000),
        "named_function": (10_000, 5_000),
        "copy": (20_000, 60_000),
        "done": (90_000, 0),
    }
    assert first - 10_000 <= reset.start_ns <= now.start_ns
    assert spans["kernel"].tid != host.tid
    result = stats()
    assert (result["dropped"], result["unfinished"]) == (3, [])
    assert rows_of(result)["app", "host"]["self_ns"] == host.duration_ns


def test_a_pause_silences_itt_and_leaves_a_mark(play):
    trace = play("itt", "pauses")
    assert trace.counts() == {("app", "across"): 1, ("app", "resumed"): 2}
    assert within(trace.spans("resumed")[0], trace.spans("across")[0])
    calls = ["__itt_pause", "__itt_resume", "__itt_detach"]
    assert trace.marks() == {("ITT,instant_marker", call): 1 for call in calls}
    assert not trace.unfinished()


@pytest.mark.parametrize("shapes", [False, True])
def test_onednns_tasks_take_no_self_time_from_their_operator(play, stats, shapes):
    trace = play("itt", "detail", options=["--set", f"record_shapes={shapes}".lower()])
    (primitive,) = trace.spans("convolution")
    assert primitive.args == ({"metadata": "shapes"} if shapes else {})
    assert within(primitive, trace.spans("operator")[0])
    for selection in [(), ("--from", "0s")]:  # from the summaries, and from the events
        operator = rows_of(stats(*selection))["app", "operator"]
        assert operator["self_ns"] == operator["total_ns"]


def test_everything_in_nvtx(play):
    trace = play("nvtx", "everything")
    assert trace.stdout == "0 1 0 1 0 -1 0\n"
    assert trace.counts() == {
        ("NVTX", "outer"): 1,
        ("NVTX", "wide é世😀"): 1,
        ("NVTX", "started"): 3,
        ("NVTX", "aten::mm"): 2,
        ("NVTX", "one, two"): 1,
        ("NVTX operator", "registered"): 1,
        ("NVTX,instant_marker", "loss"): 1,
        ("app", "crossing"): 1,
        ("app", "registered"): 2,
        ("app", "(unnamed)"): 3,
        ("app", "payload"): 6,
        ("app", "categorised"): 2,
    }
    assert trace.spans("crossing")[0].end_ns > trace.spans("outer")[0].end_ns
    payloads = [span.args["payload"] for span in trace.spans("payload") + trace.spans("loss")]
    assert payloads == [str(2**64 - 1), -(2**63), 0.25, 2**32 - 1, -1, 1.5, 2]
    assert [span.args["category"] for span in trace.spans("categorised")] == ["io", 2]
    assert trace.marks() == {
        ("NVTX,instant_marker", "mark"): 2,
        ("app,instant_marker", "registered"): 1,
    }
    assert not trace.unfinished()


def test_nvtxs_structured_payloads_and_counters(play):
    trace = play("nvtx", "structured")
    fields = {"rank": 3, "bytes": 4096, "kind": "send", "share": 0.5}
    assert [(span.category, span.name, span.args) for span in trace.spans()] == [
        ("app", "transfer", fields),
        ("app", "transfer", fields),
        ("app,instant_marker", "transfer", fields),
        ("app", "cut", {"rank": 3}),
    ]
    assert chrome.counter_samples(trace.events) == {
        ("app", "queue"): [7, 0.5],
        ("app", "link: rank"): [3],
        ("app", "link: bytes"): [4096],
    }


def test_with_older_headers_a_pop_with_a_payload_still_pops(play, c_program):
    shared, own = paths.ROOT / "adapters/annotations", paths.ROOT / "adapters/from_nvtx"
    sources = [own / f"{name}.c" for name in ("core", "domains", "injection", "threads")]
    flags = [*sources, *sorted(shared.glob("*.c")), f"-I{shared}", *annotated.flags("nvtx")]
    built = c_program(own / "bare_extensions.c", [*flags, "-shared", "-fPIC"])
    adapter = built.rename(built.with_name("libopscope_from_nvtx.so"))
    trace = play("nvtx", "structured", env={VARIABLES["nvtx"]: adapter})
    assert trace.counts() == {("app", "(unnamed)"): 1, ("app", "cut"): 1}
    assert not trace.unfinished()


def test_nvtx_names_another_thread(play):
    trace = play("nvtx", "naming")
    assert trace.thread_of("worker's") == "named from outside"
    assert trace.thread_of("main's") == "by its handle"


@both
def test_calls_that_do_not_pair_harm_no_others(play, api):
    trace = play(api, "unbalanced")
    names = ["outer", "handed over", "overlapping", "ender's", "inner"]
    assert trace.counts() == {("app", name): 1 for name in names}
    assert trace.unfinished() == {"never ended": 1, "left open by a thread": 1}
    outer, handed, overlapping, enders, inner = (trace.spans(name)[0] for name in names)
    assert handed.end_ns < enders.start_ns
    assert within(inner, overlapping)
    assert within(overlapping, outer)
    assert trace.thread_of("ender's") == "ender"


@both
def test_copies_in_libraries_that_come_and_go(play, c_program, tmp_path, api):
    flags = [*annotated.flags(api), "-shared", "-fPIC", "-DPLUGIN"]
    library = c_program(f"annotated_{api}.c", flags, link=False)
    copy = shutil.copy(library, tmp_path / "copy.so")
    leaks = {"ASAN_OPTIONS": "detect_leaks=0"}  # ittnotify's own, when it is unloaded
    trace = play(api, "plugins", library, copy, library, env=leaks)
    names = ["plugin's range", "plugin's task", "left open by the plugin"]
    assert trace.counts() == {("app", name): 3 for name in names}


@both
def test_a_forked_child_records_only_its_own(play, api):
    trace = play(api, "forked")
    names = ["across", "range across", "child's", "child's range"]
    assert trace.counts() == {("app", name): 1 for name in names}
    assert not trace.unfinished()
    parent, parents_range, child, childs_range = (trace.spans(name)[0].pid for name in names)
    assert parent == parents_range != child == childs_range


@both
def test_threads_that_race_for_names_and_ranges(cli, program, stats, api):
    cli("run", "--", program(api), "racing")
    counts = {name: row["count"] for (_, name), row in rows_of(stats()).items()}
    assert counts == {"range": 8000} | {f"lap {number}": 16 for number in range(500)}


@both
def test_endless_names_leave_room_for_others(cli, program, stats, api):
    cli("run", "--", program(api), "many_names")
    result = stats()
    counts = {name: row["count"] for (_, name), row in rows_of(result).items()}
    assert sum(counts.values()) == MANY + 2
    assert MAX_LABELS <= len(counts) <= MAX_LABELS + 1
    assert (counts["x" * 511], counts["batch 0"]) == (1, 2)
    assert counts["(other)"] >= MANY - MAX_LABELS
    assert result["folded_names"] == 0


@both
def test_leaked_ranges_are_forgotten_oldest_first(cli, program, stats, api):
    cli("run", "--", program(api), "leaks")
    result = stats()
    counts = {name: row["count"] for (_, name), row in rows_of(result).items()}
    assert counts == {"after": 1, "leaked range": 1}
    assert len(result["unfinished"]) == MANY - 1 + MANY // 4


@both
def test_a_process_that_only_makes_handles_records_nothing(cli, program, tmp_path, api):
    result = cli(
        "run", "--", "sh", "-c", f"{program(api)} idle && ls profile.ops.parts/*.ops*", check=False
    )
    assert result.stdout == ""
    assert "No such file" in result.stderr
    result = cli("run", "--", "sh", "-c", f"{program(api)} plain && ls profile.ops.parts/*.ops*")
    assert len(result.stdout.split()) == 1


@both
def test_another_tool_keeps_its_hook(cli, prefix, api):
    annotated.require(prefix, api)
    variable = VARIABLES[api]
    result = cli("run", "--", "printenv", variable, env={variable: "/opt/tool.so"})
    assert result.stdout == "/opt/tool.so\n"
    assert f"{variable} names another tool, so {api.upper()} will not be recorded" in result.stderr


@both
def test_an_empty_variable_turns_it_off(cli, program, api):
    result = cli("run", "--", program(api), "plain", env={VARIABLES[api]: ""})
    assert "outer" not in result.stderr
    assert "another tool" not in result.stderr


@both
def test_the_adapter_works_without_the_launcher(run, program, prefix, tmp_path, api):
    env = {VARIABLES[api]: prefix / "lib" / f"libopscope_from_{api}.so"}
    run([program(api), "plain"], env=env)
    assert list(tmp_path.iterdir()) == []
    run([program(api), "plain"], env=env | {"OPSCOPE_AUTOSTART": 1})
    totals = chrome.totals(chrome.load_events(tmp_path / "profile.json"))
    assert set(totals) == {("app", "outer"), ("app", "inner")}
