"""For tests of the Python API, whose scripts each run in a fresh interpreter."""

import textwrap

from support import chrome

PRELUDE = '''\
import contextlib, json, os, sys, threading, time
from collections import Counter as Tally

import opscope
from opscope import profiler


@contextlib.contextmanager
def raises(kind, *words):
    try:
        yield
    except kind as error:
        assert all(word in str(error) for word in words), repr(error)
    else:
        raise SystemExit(f"{kind.__name__} was not raised at line {sys._getframe(2).f_lineno}")


def record(name, times=1):
    for _ in range(times):
        with opscope.span(name):
            pass


def counts(path):
    """{name: how many spans} in a trace, which must be valid JSON at this moment."""
    with open(path, encoding="utf-8") as file:
        return Tally(e["name"] for e in json.load(file)["traceEvents"] if e["ph"] == "X")


def table_counts(block):
    return {row["name"]: row["count"] for row in block.stats()["spans"]}


def dumped(**options):
    return json.loads(profiler.dumps(format="json", **options))


def wait_for_span(path, name):
    """Until the background thread has written it. A read may catch it in the middle of a write."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, ValueError):
            if name in counts(path):
                return
        time.sleep(0.01)
    raise SystemExit(f"{name} never reached {path}")


def in_thread(function, name=None):
    thread = threading.Thread(target=function, name=name)
    thread.start()
    thread.join()


'''


def with_prelude(python):
    """Wraps the `python` fixture, so that scripts have the imports and helpers above."""

    def run_script(source, *args, **options):
        __tracebackhide__ = True
        result = python(PRELUDE + textwrap.dedent(source), *args, **options)
        assert "Exception in thread" not in result.stderr, result.stderr
        return result

    return run_script


def read_spans(path):
    return sorted(chrome.spans(chrome.load_events(path)), key=lambda span: span.start_ns)


def read_counts(path):
    """{name: how many spans}"""
    return {name: total.count for (_, name), total in read_totals(path).items()}


def read_totals(path):
    return chrome.totals(chrome.load_events(path))


def read_samples(path):
    """{name: [value, ...]} of the counters."""
    samples = chrome.counter_samples(chrome.load_events(path))
    return {name: values for (_, name), values in samples.items()}


def read_process_names(path):
    return {
        event["pid"]: event["args"]["name"]
        for event in chrome.load_events(path)
        if event["ph"] == "M" and event["name"] == "process_name"
    }


def file_names(folder):
    return sorted(path.name for path in folder.iterdir())
