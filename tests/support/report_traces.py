"""Traces with known answers, for the tests of `opscope report`. Times are in microseconds."""

import html
import json
import re

HOSTILE_NAMES = {  # and how each is shown
    "</script><script>alert(1)</script>": None,
    "<img src=x onerror=alert(2)>": None,
    "<!--<script>": None,
    "\"'&amp;\\": None,
    "__proto__": None,
    "%s%n${x}": None,
    "a\u202eb\x1b[31m\n\u2028": "a\\u202eb\\x1b[31m\\n\\u2028",
}


def span(name, start, length, category="operator", **more):
    place = {"pid": 1, "tid": 1, "ts": start, "dur": length}
    return {"ph": "X", "name": name, "cat": category} | place | more


def memory(start, total, device="cpu/0", **more):
    name = f"Memory: {device}"
    place = {"pid": 1, "ts": start, "args": {name: total}}
    return {"ph": "C", "name": name, "cat": "Device Storage"} | place | more


def steps(lengths, **more):
    events, start = [], 0
    for length in lengths:
        events.append(span("step", start, length, "train,frame", **more))
        start += length
    return events


def training():
    """Ten steps of 10 ms, but for the first, of 50, and step 6, of 30. Each has the same work."""
    events = steps([50_000, *[10_000] * 5, 30_000, *[10_000] * 3])
    for number, start in enumerate([step["ts"] for step in events]):
        events += [
            span("net", start, 5000, "layer"),
            span("conv", start, 4000),
            span("net.conv", start, 4000, "layer"),  # of two alike, the later is the outer
            span("im2col", start, 1000),
            span("net.fc", start + 4000, 1000, "layer"),
            span("addmm", start + 4000, 500),
            span("addmm", start + 4500, 500),
            span("net.conv", start + 5000, 3000, "layer,backward"),
            span("conv_backward", start + 5000, 2500),
            memory(start + 1000, 9_000_000 if number == 3 else 4_000_000),
            memory(start + 8000, 1_000_000),
        ]
    return events


def hostile():
    """Each name in each place where a trace can put text."""
    events = []
    for pid, name in enumerate(HOSTILE_NAMES, 1):
        events += [
            {"ph": "M", "name": kind, "pid": pid, "tid": 1, "args": {"name": text}}
            # A thread with its process's very name is shown by its number.
            for kind, text in [("process_name", f"of {name}"), ("thread_name", name)]
        ]
        events += [
            span(name, 0, 100 + pid, "layer", pid=pid),
            span(name, 0, 90 + pid, name, pid=pid),
            span(name, 200, 100, f"{name},frame", pid=pid),
            span(name, 0, 10 + pid, "kernel", pid=pid, tid=2),
            memory(5, 1000 * pid, name, pid=pid),
            {"ph": "C", "name": name, "pid": pid, "ts": 5, "args": {name: 1}},
            {"ph": "B", "name": name, "pid": pid, "tid": 3, "ts": 10 - pid},
        ]
    return events


def write(path, events):
    path.write_text(json.dumps({"traceEvents": events}), encoding="utf-8")
    return path


def plain(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup)).replace("\xa0", " ")


class Page:
    """What a page holds, read without a browser."""

    def __init__(self, path):
        self.text = path.read_text(encoding="utf-8")
        self.sections = dict(re.findall(r'<section id="(\w+)">(.*?)</section>', self.text, re.S))
        items = re.findall(r'class="subject".*?>(.*?)<.*?<p>(.*?)</p>', self.sections["findings"])
        self.findings = {subject: plain(words) for subject, words in reversed(items)}
        self.names = json.loads(re.search(r'id="names">(.*?)</script>', self.text)[1])

    def data(self, section):
        return json.loads(re.search(r'json">(.*?)</script>', self.sections[section])[1])

    def note(self, section):
        return plain("".join(re.findall(r'<p class="note">(.*?)</p>', self.sections[section])))
