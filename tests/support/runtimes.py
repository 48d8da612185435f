"""What the tests of MXNet and ONNX Runtime under `opscope run` share."""

import re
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
    return result, folder, with_real_ids(chrome.load_events(timeline))


def with_real_ids(events):
    """A timeline makes up the numbers that two streams would share, and names the real ones."""
    real = {}
    for event in events:
        label = event["args"]["name"] if event["name"] in ("process_name", "thread_name") else ""
        if found := re.search(r"(?:\(pid |^thread )(\d+)", label):
            real[event["pid" if event["name"] == "process_name" else "tid"]] = int(found[1])
    return [
        span._replace(pid=real.get(span.pid, span.pid), tid=real.get(span.tid, span.tid))
        for span in chrome.spans(events)
    ]


def operators_within(spans, name):
    """Those that lie wholly inside our one span of that name, in its process."""
    (outer,) = (span for span in spans if (span.category, span.name) == ("user", name))
    return [
        span
        for span in spans
        if (span.category, span.pid) == ("operator", outer.pid)
        and outer.start_ns <= span.start_ns <= span.end_ns <= outer.end_ns
    ]
