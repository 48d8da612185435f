"""Annotations come in while events go out: nothing loops, and nothing is counted twice."""

import importlib.util
import sys

import pytest

from support import annotated, stand_in_tools
from support.stand_in_tools import VARIABLES, Seen

OTHER = {"itt": "nvtx", "nvtx": "itt"}
both = pytest.mark.parametrize("api", annotated.APIS)

ALL_THREE = """
    import ittapi, nvtx, opscope.nvtx

    for _ in range(2):
        with opscope.span("ours"), ittapi.task("by itt", domain="app"):
            with nvtx.annotate("by nvtx", domain="app"), opscope.nvtx.range("coloured"):
                pass
"""


@pytest.fixture
def attach(c_program, prefix):
    """attach(api) is the environment in which a tool has that hook, and the other is free."""
    for api in annotated.APIS:
        annotated.require(prefix, api)
    tools = stand_in_tools.build(c_program, prefix)
    return lambda api: tools | {VARIABLES[OTHER[api]]: None}


@pytest.fixture
def play(cli, c_program, prefix, tmp_path):
    def play_scene(api, scene, **more):
        program = annotated.program(c_program, prefix, api)
        return annotated.record(cli, tmp_path, program, scene, **more)

    return play_scene


@both
def test_what_comes_in_by_one_goes_out_once_by_the_other(play, attach, tmp_path, api):
    trace = play(api, "plain", env=attach(OTHER[api]))
    assert trace.counts() == {("app", "outer"): 1, ("app", "inner"): 1}
    tool = Seen(tmp_path / "tools.log", OTHER[api])
    outer, inner = tool.ranges
    assert [(r.domain, r.name) for r in tool.ranges] == [("app", "outer"), ("app", "inner")]
    assert outer.began < inner.began < inner.ended < outer.ended


@both
def test_calls_that_do_not_pair_reach_the_other_tool_in_pairs(play, attach, tmp_path, api):
    trace = play(api, "unbalanced", env=attach(OTHER[api]))
    tool = Seen(tmp_path / "tools.log", OTHER[api])  # which checks that each is closed
    assert set(trace.counts().values()) == {1}
    for _, name in trace.counts():
        first, *rest = tool.named(name)
        if rest:  # for VTune, a task that outlives its parent goes on as an overlapped one
            (second,) = rest
            assert (name, first.form, second.form) == ("overlapping", "push", "start")
            assert first.ended < second.began


def test_a_span_that_is_ended_apart_goes_out_too(play, attach, tmp_path):
    trace = play("itt", "detail", env=attach("nvtx"))
    assert len(trace.spans()) == 3
    operator, convolution, afterwards = Seen(tmp_path / "tools.log", "nvtx").ranges
    assert convolution.name == "convolution"
    assert convolution.ended < operator.ended < afterwards.began


@pytest.mark.parametrize("api", [None, *annotated.APIS])
def test_a_program_that_uses_all_three(cli, attach, python_script, tmp_path, api):
    if not (importlib.util.find_spec("ittapi") and importlib.util.find_spec("nvtx")):
        pytest.skip("needs ittapi and nvtx: run `scripts/setup annotated`")
    # VTune's stand-in cannot read the handles that ittapi makes before it is loaded.
    source = (
        ALL_THREE.replace(', ittapi.task("by itt", domain="app")', "")
        if api == "itt"
        else ALL_THREE
    )
    trace = annotated.record(
        cli, tmp_path, sys.executable, python_script(source), env=attach(api) if api else None
    )
    expected = {("user", "ours"), ("NVTX", "coloured"), ("app", "by itt"), ("app", "by nvtx")}
    assert trace.counts() == dict.fromkeys(expected - {("app", f"by {api}")}, 2)
    assert ("names another tool" in trace.stderr) == bool(api)
    if api:
        tool = Seen(tmp_path / "tools.log", api)
        for name in ["ours", "coloured", "by nvtx", *(["by itt"] if api == "nvtx" else [])]:
            assert len(tool.named(name)) == 2, name
