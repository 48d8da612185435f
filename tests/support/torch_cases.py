"""Importing torch takes seconds, so one script holds many cases, and each test reads its own."""

import textwrap
from collections import Counter

from support import chrome, processes

PRELUDE = """\
import torch
from torch import nn

torch.set_num_threads(1)


def case(function):
    with torch.profiler.record_function(f"case {function.__name__}"):
        function()


"""


class Cases:
    """The trace of `source` under `opscope run`, in which each function marked @case has run."""

    def __init__(self, prefix, interpreter, folder, source, *options):
        (folder / "cases.py").write_text(PRELUDE + textwrap.dedent(source))
        self.path = folder / "cases.json"
        command = [prefix / "bin" / "opscope", "run", "-o", self.path, *options]
        result = processes.run([*command, "--", interpreter, "cases.py"], cwd=folder, timeout=300)
        assert "will not" not in result.stderr and "Traceback" not in result.stderr, result.stderr
        self.events = chrome.load_events(self.path)
        assert chrome.spans(self.events, unfinished=True) == []
        self._spans = sorted(chrome.spans(self.events), key=lambda s: (s.start_ns, -s.end_ns))

    def extent(self, case):
        (whole,) = [span for span in self._spans if span.name == f"case {case}"]
        return range(whole.start_ns + 1, whole.end_ns)

    def spans(self, case, category=None):
        extent = self.extent(case)
        return [s for s in self._spans if s.start_ns in extent and category in (None, s.category)]

    def names(self, case, category):
        return [span.name for span in self.spans(case, category)]

    def counts(self, case, category):
        return Counter(self.names(case, category))
