"""What a release had stays for ever. released/surface.txt lists it, and only ever gains lines."""

import inspect
import re
from pathlib import Path

from support import paths
from support.command_help import options, verbs

RELEASED = set((paths.RELEASED / "surface.txt").read_text().splitlines())


def check(kind, present):
    present = {f"{kind} {item}" for item in present}
    released = {line for line in RELEASED if line.startswith(f"{kind} ")}
    gone, new = ("\n".join(sorted(lines)) for lines in (released - present, present - released))
    assert not gone, f"programs that were written against a release need these:\n{gone}"
    assert not new, f"add these to surface.txt, if they are to be kept for ever:\n{new}"


def test_exported_symbols(run, prefix):
    listing = run(
        ["nm", "--dynamic", "--defined-only", "--portability", "lib/libopscope.so"], cwd=prefix
    )
    names = [line.split()[0] for line in listing.stdout.splitlines()]
    check("symbol", [name for name in names if not name.startswith("opscope_adapter_")])


def test_c_prototypes(run, prefix, tmp_path):
    source = "#define OPSCOPE_NO_INLINE\n#include <opscope/opscope.h>\n#include <opscope/mxnet.h>\n"
    run(["gcc", f"-I{prefix}/include", "-aux-info", "found", "-c", "-xc", "-"], input=source)
    found = (tmp_path / "found").read_text()
    check("function", re.findall(r"/opscope/\w+\.h:\d+:NC \*/ extern (.*);", found))


def test_c_macros(prefix):
    headers = "".join(
        (prefix / "include/opscope" / h).read_text() for h in ("opscope.h", "mxnet.h")
    )
    macros = re.findall(r"^#define (MX\w+|OPSCOPE_\w*[A-Z]\(.*?\))", headers, flags=re.MULTILINE)
    check("macro", [re.sub(r"\b[a-z]\w*", "_", macro) for macro in macros])


def test_c_constants_and_sizes(c_program, run, prefix):
    header = (prefix / "include/opscope/opscope.h").read_text()
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    enums = " ".join(re.findall(r"typedef enum \{(.*?)\}", header, flags=re.DOTALL))
    structs = re.findall(r"typedef struct \{.*?\} (\w+);", header, flags=re.DOTALL)
    values = [*re.findall(r"\w+", enums), *(f"sizeof({name})" for name in structs)]
    prints = "".join(f'printf("{value} %d\\n", (int){value});' for value in values)
    source = f"#include <stdio.h>\n#include <opscope/opscope.h>\nint main(void) {{ {prints} }}"
    check("constant", run([c_program(source)]).stdout.splitlines())


def test_cxx_functions(run, prefix):
    """All but the templates, which tests/programs/every_class.cpp uses."""
    command = ["g++", f"-I{prefix}/include", "-fkeep-inline-functions", "-c", "-o", "all.o"]
    run([*command, "-xc++", "-"], input="#include <opscope/opscope.hpp>\n")
    listing = run(["nm", "--demangle", "--defined-only", "all.o"]).stdout
    listing = listing.replace("opscope::enabled::", "@")
    private = "detail|Span::attach|Recording::apply"
    found = re.findall(rf"^\w+ \w @(?!{private})([\w:~= ]+\(.*)", listing, flags=re.MULTILINE)
    check("c++", [name.replace("@", "") for name in found])


# Users get these from a call, or implement them. They make none.
NOT_CONSTRUCTED = {"opscope.Columns", "opscope.Trace", "opscope.Transport"}


def parameters(path, function):
    taken = inspect.signature(function).parameters.values()
    for place, parameter in enumerate(taken):
        shown = parameter.replace(annotation=parameter.empty)
        where = f"{place}: " if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else ""
        if parameter.name not in ("self", "cls"):
            yield f"{path}({where}{shown})"


def python_surface(path, thing):
    yield path
    if inspect.ismodule(thing) or inspect.isclass(thing):
        inherited = dir(RuntimeError) if inspect.isclass(thing) else []
        names = getattr(thing, "__all__", None) or [
            name for name in dir(thing) if name[0] != "_" and name not in inherited
        ]
        for name in names:
            yield from python_surface(f"{path}.{name}", getattr(thing, name))
    function = thing.__init__ if inspect.isclass(thing) else thing
    if inspect.isfunction(function) and path not in NOT_CONSTRUCTED:
        yield from parameters(path, function)


def native_parameters(opscope):
    """From the stub, as whether a built-in has a signature depends on the Python."""
    source = Path(opscope.__file__).with_name("_native.pyi").read_text()
    stub = {}
    exec("from __future__ import annotations\n" + source, stub)
    for name in opscope.__all__:
        if name not in stub or getattr(opscope, name) is not getattr(opscope._native, name):
            continue
        members = vars(stub[name]) if inspect.isclass(stub[name]) else {"__new__": stub[name]}
        for member, function in members.items():
            if member == "__new__":
                yield from parameters(f"opscope.{name}", function)
            elif member[0] != "_":
                yield from parameters(f"opscope.{name}.{member}", function)


def test_python_names_and_parameters():
    import opscope

    check("python", [*python_surface("opscope", opscope), *native_parameters(opscope)])


def test_verbs_and_options(cli):
    listed = [f"{verb} {option}" for verb in verbs(cli) for option in options(cli, verb)]
    check("command", [*verbs(cli), *listed])


def test_settings_and_their_defaults(cli):
    check("setting", re.findall(r"^  (\w+=\S*)", cli("run", "--help").stdout, flags=re.MULTILINE))


TRACE = paths.RELEASED / "version1.ops"
ANALYSES = ["stats", "why", "memory", "diff", "ranks"]


def traces_for(verb):
    return [TRACE] * (2 if verb == "diff" else 1)


def choices(cli, *words):
    """Those that the refusal of another lists."""
    refusal = cli(*words, "none-such", check=False).stderr.splitlines()[0]
    listed = re.search(r": (?:choose|the commands are) (.*)", refusal)[1]
    return re.split(", | or | and ", listed)


def test_the_values_of_options(cli):
    chosen = [
        [verb, option]
        for verb in verbs(cli)
        for option in sorted(options(cli, verb) & {"--by", "--format", "--sort"})
    ]
    found = [" ".join([*words, value]) for words in chosen for value in choices(cli, *words)]
    check("value", [*found, *(f"ctl {command}" for command in choices(cli, "ctl", "1"))])


def test_csv_columns_and_their_places(cli):
    commands = [[verb] for verb in ANALYSES]
    commands += [["stats", "--by", key] for key in choices(cli, "stats", "--by")]
    found = []
    for words in commands:
        header = cli(*words, *traces_for(words[0]), "--format", "csv").stdout.splitlines()[0]
        found += [f"{' '.join(words)} {at}: {name}" for at, name in enumerate(header.split(","))]
    check("column", found)
