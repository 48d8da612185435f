"""Settings from set_config and from the environment."""

import os

import pytest

from support import chrome
from support.python_api import file_names, read_counts, with_prelude


@pytest.fixture
def python(python):
    return with_prelude(python)


EVERY_CATEGORY = """
    with opscope.operator_span("symbolic", symbolic=True), opscope.operator_span("imperative"):
        with opscope.api_span("api"), opscope.span("user"):
            profiler.Domain("Device Storage").new_counter("memory", 1)
"""
CATEGORIES = {"symbolic", "imperative", "api", "memory", "user"}


def categories_in(path):
    return {event["name"] for event in chrome.load_events(path)} & CATEGORIES


@pytest.mark.parametrize(
    "call",
    [
        "set_config(file_name='a.json', contiguous_dump=False)",
        "set_config([('file_name', 'a.json'), ('continuous_dump', 0)])",
        "set_config({'filename': b'a.json', '__hidden__': 1}, continuous_dump='FALSE')",
        "set_config(filename=__import__('pathlib').Path('a.json'), continuous_dump='0')",
        "profiler_set_config([('file_name', 'a.json'), ('continuous_dump', False)])",
    ],
)
def test_spellings_of_the_same_settings(python, tmp_path, call):
    python(f"""
        profiler.{call}
        profiler.set_state("run")
        record("a")
        profiler.dump()
        record("b")
    """)
    assert file_names(tmp_path) == ["a.1.json", "a.json"]


def test_bad_settings_are_explained_and_change_nothing(python, tmp_path):
    python(r"""
        profiler.set_config(filename="a.json")
        profiler.set_state("run")
        record("before")
        for bad, words in (
            ({"profile_al": True}, ["profile_al", "profile_all"]),
            ({"profile_api": "maybe"}, ["profile_api", "maybe"]),
            ({"dump_period": 0}, ["dump_period"]),
            ({"dump_period": float("nan")}, ["dump_period"]),
            ({"dump_period": "soon"}, ["dump_period", "soon"]),
            ({"profile_process": "scheduler"}, ["profile_process"]),
            ({"filename": ""}, ["filename"]),
            ({"filename": None}, ["filename", "None"]),
            ({"filename": "a\0b"}, ["NUL"]),
            ({"filename": "\ud800"}, ["filename"]),
        ):
            with raises(opscope.Error, *words):
                profiler.set_config(**{"filename": "b.json", **bad})
        record("after")
    """)
    assert file_names(tmp_path) == ["a.json"]
    assert read_counts(tmp_path / "a.json") == {"before": 1, "after": 1}


def test_a_filename_need_not_be_utf8(python, tmp_path):
    python(r"""
        with opscope.profile(os.fsdecode(b"\xff.json")):
            record("a")
    """)
    assert read_counts(tmp_path / os.fsdecode(b"\xff.json")) == {"a": 1}


def test_omitted_keys_return_to_the_environment_or_the_default(python, tmp_path):
    python(
        """
    profiler.set_config(filename="own.json", profile_api=False, profile_memory=True)
    profiler.set_config()
    profiler.set_state("run")"""
        + EVERY_CATEGORY,
        env={"OPSCOPE_FILENAME": "env.json", "OPSCOPE_PROFILE_MEMORY": "false"},
    )
    assert file_names(tmp_path) == ["env.json"]
    assert categories_in(tmp_path / "env.json") == CATEGORIES - {"memory"}


@pytest.mark.parametrize(("everything", "missing"), [(True, set()), (False, {"api"})])
def test_profile_all_forces_on_and_never_off(python, tmp_path, everything, missing):
    python(
        f"""
    profiler.set_config(profile_all={everything}, profile_api=False)
    profiler.set_state("run")"""
        + EVERY_CATEGORY
    )
    assert categories_in(tmp_path / "profile.json") == CATEGORIES - missing


@pytest.mark.parametrize("variable", ["OPSCOPE_AUTOSTART", "MXNET_PROFILER_AUTOSTART"])
@pytest.mark.parametrize(("value", "files"), [("1", ["profile.json"]), ("0", []), ("", [])])
def test_autostart(python, tmp_path, variable, value, files):
    python(EVERY_CATEGORY, env={variable: value})
    assert file_names(tmp_path) == files
    assert all(categories_in(tmp_path / name) == CATEGORIES for name in files)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [(0, []), (1, ["symbolic"]), (2, ["imperative"]), (13, ["symbolic", "api", "memory"])],
)
def test_mxnet_profiler_mode(python, tmp_path, mode, expected):
    python(EVERY_CATEGORY, env={"MXNET_PROFILER_AUTOSTART": 1, "MXNET_PROFILER_MODE": mode})
    assert categories_in(tmp_path / "profile.json") == {"user", *expected}


def test_a_bad_value_in_the_environment_warns_and_does_no_harm(python, tmp_path):
    result = python("record('a')", env={"OPSCOPE_AUTOSTART": 1, "OPSCOPE_DUMP_PERIOD": "soon"})
    assert "soon" in result.stderr and result.stdout == ""
    assert read_counts(tmp_path / "profile.json") == {"a": 1}
