"""opscope/mxnet.h: against real libmxnet, beside it, and with calls that would crash it."""

import re
import shutil

import pytest

from support import chrome, mxnet
from support.paths import PROGRAMS

CALLS = "mxnet_calls.c"
FROM_MXNET_2 = {"MXNVTXRangePush", "MXNVTXRangePop"}
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wundef", "-pedantic", "-Werror"]
OURS, THEIRS = "<opscope/mxnet.h>", "<mxnet/c_api.h>"


@pytest.fixture
def libmxnet():
    folder = mxnet.real_package()
    return [f"-isystem{folder}/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lmxnet"]


def test_one_program_gives_the_same_with_either_header(c_program, run, libmxnet, tmp_path):
    def outcome(name, program):
        (tmp_path / name).mkdir()
        off, as_json, by_count, by_total, emptied, refusals = run(
            [program], cwd=tmp_path / name
        ).stdout.split("@@\n")
        return {
            "off": off,
            "json": mxnet.json_outline(as_json),
            "by count": mxnet.without_figures(by_count),
            "by total": mxnet.row_counts(by_total),
            "emptied": emptied,
            "refusals": refusals,
            "trace": mxnet.trace_outline(tmp_path / name / "c.json"),
        }

    ours = outcome("ours", c_program(CALLS))
    assert ours == outcome("real", c_program(CALLS, ["-DREAL_MXNET", *libmxnet], link=False))
    assert ours["by total"]["engine"] == {"load": 5, "save": 1, "depth": 2}
    assert ours["trace"]["samples"] == {("engine", "depth"): [5_000_000_000, 1000]}
    assert ours["refusals"].count(": -1, explained\n") == 10


def test_every_function_of_mxnets_is_wrapped_and_tried(prefix):
    real = (mxnet.real_package() / "include/mxnet/c_api.h").read_text()
    functions = {*re.findall(r"^MXNET_DLL int (MX\w*Profile\w*)\(", real, re.M), "MXGetLastError"}
    ours = (prefix / "include/opscope/mxnet.h").read_text()
    assert set(re.findall(r"^#define (MX\w+) ", ours, re.M)) == functions | FROM_MXNET_2
    assert all(name in (PROGRAMS / "under_tools.c").read_text() for name in FROM_MXNET_2)
    assert set(re.findall(r"\bMX(?!Net)[A-Z][a-z]\w+", (PROGRAMS / CALLS).read_text())) == functions


@pytest.mark.parametrize(
    ("compiler", "standard"),
    [("gcc", "c99"), ("clang", "c99"), ("g++", "c++11"), ("clang++", "c++20")],
)
def test_header_is_clean_and_defines_no_symbol(run, prefix, compiler, standard):
    def symbols(*flags):
        command = [shutil.which(compiler) or pytest.skip(f"{compiler} is not installed")]
        command += ["-x", "c++" if "++" in compiler else "c", f"-std={standard}", *WARNINGS]
        run([*command, f"-I{prefix}/include", *flags, "-c", PROGRAMS / CALLS, "-o", "a.o"])
        lines = run(["nm", "--portability", "--extern-only", "a.o"]).stdout.splitlines()
        return {line.split()[0]: line.split()[1] for line in lines}

    found = symbols()
    assert [name for name, kind in found.items() if kind not in "Uw"] == ["main"]
    assert {kind for name, kind in found.items() if "MX" in name} == {"w"}
    assert "opscope_start" in found
    assert not any("opscope" in name for name in symbols("-DOPSCOPE_DISABLE", "-O2"))


def test_disabled_program_needs_no_library_and_writes_nothing(c_program, run, tmp_path):
    output = run([c_program(CALLS, "-DOPSCOPE_DISABLE", link=False)]).stdout
    assert output.startswith("@@\n" * 5) and output.count(": 0, unexplained\n") == 10
    assert list(tmp_path.iterdir()) == []


BOTH = """
    #include <assert.h>
    #include <string.h>
    #include FIRST
    #include SECOND

    int main(void)
    {
        const char *key = "filename", *value = "ours.json";
        ProfileHandle event;
        int count;
        assert(MXSetProfilerConfig(1, &key, &value) == 0 && MXSetProfilerState(1) == 0);
        assert(MXProfileCreateEvent("ours", &event) == 0 && MXProfileDurationStart(event) == 0);
        assert(MXGetVersion(&count) == 0 && count == 10901);
        assert(MXProfileDurationStop(event) == 0 && MXSetProfilerState(0) == 0);
        for (count = 0; count < 2; count++) {
            SymbolHandle symbol;
            assert(MXSymbolCreateFromFile("no such symbol", &symbol) == -1);
            assert(strstr(MXGetLastError(), "no such symbol"));
    #ifndef OPSCOPE_DISABLE
            assert(MXProfileDurationStop(event) == -1);
            assert(strstr(MXGetLastError(), "without having been started"));
    #endif
        }
        return 0;
    }
"""


@pytest.mark.parametrize(
    ("first", "second", "suffix", "compiler"),
    [
        (OURS, THEIRS, ".c", "gcc"),
        (THEIRS, OURS, ".c", "clang"),
        (OURS, THEIRS, ".cpp", "clang++"),
        (OURS, THEIRS, ".cpp", "g++"),
        (THEIRS, OURS, ".cpp", "g++"),
    ],
)
def test_both_headers_in_either_order_share_one_last_error(
    c_program, run, libmxnet, tmp_path, first, second, suffix, compiler
):
    compiler = shutil.which(compiler) or pytest.skip(f"{compiler} is not installed")
    flags = [f"-DFIRST={first}", f"-DSECOND={second}", *libmxnet]
    run([c_program(BOTH, flags, suffix=suffix, compiler=compiler)])
    assert mxnet.trace_outline(tmp_path / "ours.json")["spans"] == {("event", "ours"): 1}


def test_disabled_header_still_gives_mxnets_errors(c_program, run, libmxnet, tmp_path):
    flags = [f"-DFIRST={THEIRS}", f"-DSECOND={OURS}", "-DOPSCOPE_DISABLE", *libmxnet]
    run([c_program(BOTH, flags, link=False)])
    assert list(tmp_path.iterdir()) == []


def test_both_profilers_record_at_once_in_one_process(c_program, run, libmxnet, tmp_path):
    part = """
        static ProfileHandle WHO_event;
        static int WHO_begin(void)
        {
            const char *key = "filename", *value = "WHO.json";
            return MXSetProfilerConfig(1, &key, &value) || MXSetProfilerState(1) ||
                   MXProfileCreateEvent("WHO", &WHO_event) || MXProfileDurationStart(WHO_event);
        }
        static int WHO_end(void)
        {
            return MXProfileDurationStop(WHO_event) || MXSetProfilerState(0) || MXDumpProfile(1);
        }
    """
    source = f"#include {THEIRS}{part.replace('WHO', 'real')}"
    source += f"#include {OURS}{part.replace('WHO', 'ours')}"
    source += "int main(void) { return real_begin() || ours_begin() || real_end() || ours_end(); }"
    run([c_program(source, libmxnet)])
    for who, phases in (("real", ["B", "E"]), ("ours", ["X"])):
        events = [e for e in chrome.load_events(tmp_path / f"{who}.json") if e["ph"] != "M"]
        assert [(e["name"], e["ph"]) for e in events] == [(who, phase) for phase in phases]


def test_bad_calls_are_refused_and_texts_belong_to_their_thread(c_program, run):
    source = r"""
        #include <assert.h>
        #include <pthread.h>
        #include <opscope/mxnet.h>

        #define REFUSED(call, words) assert((call) == -1 && strstr(MXGetLastError(), words))

        static void *ask_for_json(void *unused)
        {
            const char *text;
            assert(MXGetLastError()[0] == '\0');
            assert(MXAggregateProfileStatsPrintEx(&text, 0, 1, 0, 0) == 0 && text[0] == '{');
            return unused;
        }

        int main(void)
        {
            const char *key = "aggregate_stats", *value = "1", *text = NULL;
            ProfileHandle domain, task, counter, failed;
            pthread_t thread;
            assert(MXAggregateProfileStatsPrint(&text, 1) == 0 && text[0] == '\0');
            assert(MXSetProfilerConfig(1, &key, &value) == 0 && MXSetProfilerState(1) == 0);
            assert(MXProfileCreateDomain("", &domain) == 0);
            assert(MXProfileCreateTask(domain, "task", &task) == 0);
            assert(MXProfileCreateCounter(domain, "counter", &counter) == 0);
            assert(MXProfileSetCounter(counter, (uint64_t)-7) == 0);

            REFUSED(MXSetProfilerConfig(-1, &key, &value), "negative");
            REFUSED(MXSetProfilerConfig(1, NULL, NULL), "null");
            REFUSED(MXSetProfilerState(2), "0 (stop)");
            REFUSED(MXAggregateProfileStatsPrintEx(&text, 1, 2, 0, 0), "format");
            REFUSED(MXAggregateProfileStatsPrintEx(&text, 1, 0, -1, 0), "sort_by");
            REFUSED(MXAggregateProfileStatsPrintEx(&text, 1, 0, 5, 0), "sort_by");
            REFUSED(MXProfileCreateEvent("event", NULL), "null");
            REFUSED(MXProfileCreateFrame(task, "frame", &failed), "not of a domain");
            REFUSED(MXProfileCreateTask(domain, NULL, &failed), "null");
            REFUSED(MXProfileDurationStart(counter), "counter");
            REFUSED(MXProfileSetMarker(domain, "mark", NULL), "scope");
            REFUSED(MXProfileAdjustCounter(task, 1), "not of a counter");
            assert(MXProfileDestroyHandle(task) == 0 && strstr(MXGetLastError(), "of a counter"));
            REFUSED(MXProfileDestroyHandle(task), "destroyed");
            REFUSED(MXProfileDurationStart(task), "destroyed");
            assert(!failed);

            assert(MXAggregateProfileStatsPrint(&text, 0) == 0);
            assert(pthread_create(&thread, NULL, ask_for_json, NULL) == 0);
            assert(pthread_join(thread, NULL) == 0);
            assert(strstr(text, "Profile Statistics") && strstr(text, " -7.0000"));
            return MXSetProfilerState(0);
        }
    """
    assert run([c_program(source)]).stderr == ""
