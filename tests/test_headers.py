"""The public headers under every compiler, what the library exports, and OPSCOPE_DISABLE."""

import json
import re
import shutil

import pytest

from support import chrome
from support.paths import PROGRAMS, ROOT

WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wundef", "-pedantic", "-Werror"]
DISABLE = "-DOPSCOPE_DISABLE"

C_DIALECTS = [("gcc", "c99"), ("gcc", "c2x"), ("clang", "c99"), ("clang", "c2x")]
CXX_DIALECTS = [("g++", "c++11"), ("g++", "c++20"), ("clang++", "c++11"), ("clang++", "c++20")]


def installed(compiler):
    return shutil.which(compiler) or pytest.skip(f"{compiler} is not installed")


def declared_functions(header):
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
    return set(re.findall(r"^OPSCOPE_API [^(;]*?(\w+)\(", text, flags=re.MULTILINE))


@pytest.fixture
def public_functions(prefix):
    functions = declared_functions(prefix / "include/opscope/opscope.h")
    assert {"opscope_begin", "opscope_last_error", "opscope_stats_render"} <= functions
    return {name for name in functions if "_private_" not in name}


@pytest.fixture
def compile_object(run, prefix, tmp_path):
    def compile_source(compiler, source, *flags):
        language = "c++" if compiler.endswith("++") else "c"
        command = [installed(compiler), "-x", language, "-c", source, "-o", "program.o"]
        result = run([*command, f"-I{prefix}/include", *WARNINGS, *flags])
        assert result.stderr == ""
        return tmp_path / "program.o"

    return compile_source


@pytest.fixture
def symbols(run):
    def list_symbols(path, *flags):
        lines = run(["nm", "--portability", *flags, path]).stdout.splitlines()
        return {line.split()[0].partition("@")[0] for line in lines}

    return list_symbols


def ours(names):
    return {name for name in names if "opscope" in name.lower()}


@pytest.mark.parametrize(("compiler", "standard"), C_DIALECTS + CXX_DIALECTS)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_c_header_is_clean_and_leaves_no_symbol_when_disabled(
    compile_object, symbols, compiler, standard, level
):
    arguments = (compiler, PROGRAMS / "every_call.c", f"-std={standard}", level)
    assert "opscope_start" in symbols(compile_object(*arguments))
    assert ours(symbols(compile_object(*arguments, DISABLE))) == set()


@pytest.mark.parametrize(("compiler", "standard"), CXX_DIALECTS)
def test_cxx_header_is_clean_and_needs_no_library_when_disabled(
    compile_object, symbols, compiler, standard
):
    arguments = (compiler, PROGRAMS / "every_class.cpp", f"-std={standard}")
    assert "opscope_start" in symbols(compile_object(*arguments), "--undefined-only")
    assert ours(symbols(compile_object(*arguments, DISABLE), "--undefined-only")) == set()


DECLARATIONS_FIRST = """
#include <opscope/opscope.h>
int twice(opscope_name name, int value)
{
    OPSCOPE_SCOPE("math", "twice");
    OPSCOPE_FUNCTION("math");
    OPSCOPE_OPERATOR("add", "cpu/0", OPSCOPE_IMPERATIVE);
    OPSCOPE_API_CALL();
    OPSCOPE_SCOPE_NAMED(name);
    int result = value + value;
    return result;
}
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", [[], [DISABLE]])
def test_scope_macros_may_precede_declarations(compile_object, symbols, tmp_path, compiler, flags):
    source = tmp_path / "twice.c"
    source.write_text(DECLARATIONS_FIRST)
    strict = ["-std=c99", "-Wdeclaration-after-statement"]
    strict += ["-Wused-but-marked-unused", "-Wcomma"] * (compiler == "clang")
    program = compile_object(compiler, source, *strict, *flags)
    assert bool(ours(symbols(program))) == (not flags)


def test_every_function_is_exported_and_nothing_else(prefix, symbols):
    headers = (ROOT / "include/opscope").glob("*.h")  # not all are installed
    declared = set().union(*map(declared_functions, headers), {"opscope_private_mask"})
    exported = symbols(prefix / "lib/libopscope.so", "--dynamic", "--defined-only")
    version_nodes = {name for name in exported if re.fullmatch(r"OPSCOPE_[\d.]+", name)}
    assert exported - version_nodes == declared


def test_every_call_program_omits_no_function_or_macro(prefix, public_functions):
    header = (prefix / "include/opscope/opscope.h").read_text()
    macros = set(re.findall(r"^#define (OPSCOPE_\w*[A-Z])\(", header, flags=re.MULTILINE))
    used = set(re.findall(r"(\w+)\(", (PROGRAMS / "every_call.c").read_text()))
    assert "OPSCOPE_SCOPE" in macros
    assert (public_functions | macros) - used == set()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_disabled_twins_have_the_real_types(
    prefix, tmp_path, compile_object, symbols, public_functions, compiler
):
    header = (prefix / "include/opscope/opscope.h").read_text()
    declarations = re.findall(r"^OPSCOPE_API ([^(;]*?)(\w+)(\([^;]*\));", header, re.MULTILINE)
    source = tmp_path / "twins.c"
    source.write_text(
        "#include <opscope/opscope.h>\n"
        + "".join(
            f"{result}(*const twin_of_{name}){parameters} = {name};\n"
            for result, name, parameters in declarations
            if name in public_functions
        )
    )
    twins = compile_object(compiler, source, DISABLE)
    assert {f"twin_of_{name}" for name in public_functions} <= symbols(twins)
    assert ours(symbols(twins, "--undefined-only")) == set()


INSTRUMENTED = """
#include <opscope/opscope.hpp>
#ifdef MARKED
#define MARK(...) __VA_ARGS__
#else
#define MARK(...)
#endif
int sum(const int *values, int count)
{
    MARK(OPSCOPE_FUNCTION("math"); opscope::Domain domain("math");)
    MARK(opscope::Counter counter(domain, "seen"); opscope::Task task(domain, "sum");)
    MARK(auto scope = task.scope();)
    int total = 0;
    for (int i = 0; i < count; i++) {
        MARK(opscope::Span span("math", "add"); span.arg("i", i); counter.add(1);)
        MARK(if (opscope_dump(false) != 0) return -1;)
        total += values[i];
    }
    return total;
}
"""


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_disabled_code_is_the_same_as_unmarked_code(run, tmp_path, compile_object, compiler):
    source = tmp_path / "sum.cpp"
    source.write_text(INSTRUMENTED)

    def machine_code(*flags):
        program = compile_object(compiler, source, "-O2", "-fno-exceptions", *flags)
        return run(["objdump", "--disassemble", "--reloc", program]).stdout

    unmarked = machine_code(DISABLE)
    assert machine_code("-DMARKED", DISABLE) == unmarked
    assert machine_code("-DMARKED") != unmarked


@pytest.mark.parametrize("source", ["every_call.c", "every_class.cpp"])
def test_disabled_program_passes_its_checks_and_writes_nothing(c_program, run, tmp_path, source):
    result = run([c_program(source, [DISABLE], link=False)], env={"OPSCOPE_AUTOSTART": "1"})
    assert result.stderr == ""
    assert list(tmp_path.iterdir()) == []


def test_disabled_calls_keep_the_side_effects_of_their_arguments(c_program, run):
    source = """
        #include <stdio.h>
        #include <opscope/opscope.h>
        int main(void)
        {
            int step = 0;
            OPSCOPE_SCOPE_NAMED((opscope_name)step++);
            opscope_sample(0, step++);
            printf("%d", step);
        }
    """
    assert run([c_program(source, [DISABLE], link=False)]).stdout == "2"


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-DOPSCOPE_NO_INLINE"])
def test_every_call_records(c_program, run, tmp_path, flags):
    run([c_program("every_call.c", flags)])
    totals = chrome.totals(chrome.load_events(tmp_path / "every_call.json"))
    assert {key: total.count for key, total in totals.items()} == {
        ("NVTX", "range"): 1,
        ("macro", "scope"): 1,
        ("macro", "use_macros"): 1,
        ("macro", "named"): 1,
        ("operator", "dot"): 1,
        ("operator", "add"): 1,
        ("Custom Operator", "Mine::pure_python"): 1,
        ("MXNET_C_API", "use_macros"): 1,
        ("MXNET_C_API", "call"): 1,
        ("plain", "span"): 1,
        ("job", "submit"): 2,
        ("job", "depend"): 1,
        ("plain", "job"): 2,
        ("plain", "wait"): 3,
        ("domain", "task"): 1,
        ("domain,frame", "frame"): 1,
        ("event", "event"): 1,
    }


@pytest.fixture
def every_class(c_program, run, tmp_path):
    stats = json.loads(run([c_program("every_class.cpp")]).stdout)
    return stats, chrome.load_events(tmp_path / "every_class.json")


def test_cxx_spans_end_once_however_they_are_moved_or_left(every_class):
    stats, events = every_class
    assert chrome.totals(events) == chrome.stats_totals(stats)
    assert stats["unfinished"] == []
    assert {key: total.count for key, total in chrome.totals(events).items()} == {
        ("span", "arguments"): 1,
        ("span", "moved"): 1,
        ("span", "replaced"): 1,
        ("span", "unwound"): 1,
        ("job", "submit"): 2,
        ("job", "depend"): 1,
        ("span", "job"): 2,
        ("span", "wait"): 3,
        ("operator", "early"): 1,
        ("Custom Operator", "_backward_Mine::pure_python"): 1,
        ("MXNET_C_API", "released"): 1,
        ("runtime", "call"): 1,
        ("domain", "task"): 1,
        ("domain,frame", "frame"): 3,
        ("event", "event"): 1,
    }


def test_cxx_values_keep_their_types(every_class):
    _, events = every_class
    (args,) = [span.args for span in chrome.spans(events) if span.name == "arguments"]
    assert args.pop("bool") is True
    assert float(args.pop("huge")) == 2.0**64
    assert args == {
        "int": -3,
        "short": 4,
        "float": 0.5,
        "size": 6,
        "literal": "text",
        "array": "array",
        "pointer": "rray",
        "string": "owned",
    }
    samples = chrome.counter_samples(events)
    assert samples["domain", "counter"] == [5_000_000_000, 4_999_999_999, 0.5, 0.75]
    assert samples["domain", "frames"] == [3, 1.5]
    assert samples["Device Storage", "Memory: cpu/0"] == [1, 3, 2]
    assert [e["block"].get("scope") for e in events if "block" in e] == ["inner:", None, None]


def test_cxx_failures_are_false_and_harmless(c_program, run, tmp_path):
    source = """
        #include <cstdio>
        #include <opscope/opscope.hpp>
        int main()
        {
            opscope::Recording recording({{"filenme", "typo.json"}});
            std::printf("%d %s\\n", bool(recording), opscope_last_error());
            opscope::Domain domain(nullptr);
            opscope::Task task(domain, "task");
            std::printf("%d%d%d%d%d\\n", bool(domain), bool(task), task.start(), bool(task.scope()),
                        bool(opscope::Stats().render("no such format")));
        }
    """
    program = c_program(source, "-fno-exceptions -fno-rtti", suffix=".cpp")
    setting, objects = run([program]).stdout.splitlines()
    assert re.fullmatch(r"0 .*filenme.*filename.*", setting)
    assert objects == "00000"
    assert list(tmp_path.iterdir()) == []


def test_one_program_may_mix_disabled_and_enabled_files(c_program, run, tmp_path):
    disabled = tmp_path / "disabled.cpp"
    disabled.write_text(
        "#define OPSCOPE_DISABLE\n#include <opscope/opscope.hpp>\n"
        'void disabled() { opscope::Span span("file", "disabled"); }\n'
    )
    source = """
        #include <opscope/opscope.hpp>
        void disabled();
        int main()
        {
            opscope::Recording recording;
            opscope::Span span("file", "enabled");
            disabled();
        }
    """
    run([c_program(source, ["-O0", str(disabled)], suffix=".cpp")])
    assert list(chrome.totals(chrome.load_events(tmp_path / "profile.json"))) == [
        ("file", "enabled")
    ]
