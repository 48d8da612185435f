"""What the tests of MXNet and ONNX Runtime under `opscope run` share."""

import textwrap

from support import chrome, processes

# Spans of ours, in a Python that may not have the package.
OUR_SPANS = """
import contextlib, ctypes, os

class Span(ctypes.Structure):
    _fields_ = [("a", ctypes.c_uint64), ("b", ctypes.c_uint64)]

@contextlib.contextmanager
def span(name):
    library = ctypes.CDLL(os.environ["OPSCOPE_PREFIX"] + "/lib/libopscope.so")
    library.opscope_begin.restype = Span
    begun = library.opscope_begin(library.opscope_intern(b"user", name.encode()))
    yield
    library.opscope_end(begun)
"""


def write_script(folder, *parts):
    path = folder / "script.py"
    path.write_text("\n".join(map(textwrap.dedent, parts)))
    return path


def record(prefix, folders, python, parts, *options):
    """(the launcher's result, its folder, the trace's spans)"""
    folder = folders.mktemp("job")
    opscope = prefix / "bin" / "opscope"
    script = write_script(folders.mktemp("script"), *parts)
    result = processes.run([opscope, "run", *options, "--", python, script], cwd=folder)
    timeline = script.with_name("timeline.json")
    processes.run([opscope, "convert", "profile.ops", "-o", timeline], cwd=folder)
    return result, folder, chrome.spans(chrome.load_events(timeline))


def threads_in(timeline):
    """{(pid, tid): name}"""
    events = chrome.load_events(timeline)
    return {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}


def ranks_in(cli, folder):
    """{(rank, world size)} of the processes in profile.ops."""
    cli("convert", "profile.ops", "-o", "ranks.json")
    events = chrome.load_events(folder / "ranks.json")
    last = {event["pid"]: event["args"] for event in events if event["name"] == "process_name"}
    return {(args.get("rank"), args.get("world_size")) for args in last.values()}


def operators_within(spans, name):
    """Those that lie wholly inside our one span of that name, in its process."""
    (outer,) = (span for span in spans if (span.category, span.name) == ("user", name))
    return [
        span
        for span in spans
        if (span.category, span.pid) == ("operator", outer.pid)
        and outer.start_ns <= span.start_ns <= span.end_ns <= outer.end_ns
    ]
