"""What the API should do, stated as simply as possible, with no clocks, buffers or threads.

Each method of Model appends a call to a script for programs/puppet.c, and notes what it expects.
"""

import copy
import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

NO_FILE = "/dev/null"
SWITCHES = ("profile_symbolic", "profile_imperative", "profile_api", "profile_memory")
STOPPED, RUNNING, PAUSED = range(3)

# (category, name): (how it is interned, its switch)
SPAN_NAMES = {
    ("user", "a"): ("plain", None),
    ("user", "b"): ("plain", None),
    ("other", "a"): ("plain", None),
    ("operator", "graph"): ("symbolic", "profile_symbolic"),
    ("operator", "eager"): ("imperative", "profile_imperative"),
    ("Custom Operator", "custom"): ("plain", "profile_imperative"),
    ("MXNET_C_API", "call"): ("api", "profile_api"),
}
OBJECTS = {
    "task": ("domain", "task"),
    "frame": ("domain,frame", "frame"),
    "event": ("event", "event"),
}
API_CALLS = ("MXNET_C_API", "MXNet C API Calls")
API_CONCURRENCY = ("MXNET_C_API", "MXNet C API Concurrency")
MEMORY = ("Device Storage", "Memory: cpu/0")


@dataclass
class Ledger:
    """What a file or a table holds. Every key is (category, name)."""

    spans: Counter = field(default_factory=Counter)
    samples: defaultdict = field(default_factory=lambda: defaultdict(list))
    unfinished: Counter = field(default_factory=Counter)
    markers: int = 0


@dataclass(eq=False)
class Span:
    key: tuple
    thread: object  # a thread that replaces another has the same number, but is not the same
    kept: bool  # by the program's capture


class Model:
    def __init__(self, under_run):
        self.script = []
        self.thread = 0  # which makes the next call
        self.generation = Counter()
        self.bursting = set()

        self.running = self.paused = False
        self.finished = False  # by a dump, with no start since
        self.left_unfinished = set()  # names whose files must not be replaced
        self.settings = dict.fromkeys((*SWITCHES, "continuous_dump"), True)
        self.settings |= {"aggregate_stats": False, "profile_all": False}
        self.filename = "profile.json"
        self.file = None  # the open file's ledger
        self.between_dumps = False  # a discrete dump closed the file, and an event opens the next
        self.table = Ledger()
        self.whole_run = Ledger() if under_run else None

        self.slots = itertools.count()
        self.open_spans = {}  # slot: Span
        self.object_starts = {kind: [] for kind in OBJECTS}
        self.counter = 0
        self.own_api_counters = Counter()  # each capture counts the calls that it recorded
        self.run_api_counters = Counter()

        # What the test compares. Keys are paths.
        self.files = {}  # all that should be on disk at the end
        self.replaced_files = {}  # copied just before a later recording replaced them
        self.snapshots = {}  # copied just after a flush
        self.tables = {}  # each taken with a reset, so they add up
        self.unwritten = set()  # keys of spans that were in a table but in no file
        self.crossed = set()  # keys of spans that were open when a file closed

    # ---- The script

    def call(self, verb, *args):
        self.bursting.discard(self.thread)
        self.script.append("\t".join(map(str, (self.thread, verb, *args))))

    def wait_for_bursts(self):
        """Before any call whose effect on a burst would depend on timing."""
        self.script += [f"{thread}\twait" for thread in sorted(self.bursting)]
        self.bursting.clear()

    def copy_file(self, path, into, label):
        target = f"kept/{label}-{len(into)}-{path}"
        self.call("copy", path, target)
        into[target] = copy.deepcopy(self.files[path])

    # ---- Files

    def still_open(self, *, kept_only=True):
        spans = itertools.chain(self.open_spans.values(), *self.object_starts.values())
        return Counter(span.key for span in spans if span.kept or not kept_only)

    def sibling(self, label):
        stem, extension = self.filename.split(".")
        return f"{stem}.{label}.{extension}"

    def open_file(self):
        keeps_earlier = self.between_dumps or self.filename in self.left_unfinished
        self.file = Ledger()
        self.between_dumps = False
        if self.filename == NO_FILE:
            return
        if self.filename in self.files:
            free = (
                name for name in map(self.sibling, itertools.count(1)) if name not in self.files
            )
            aside = next(free) if keeps_earlier else self.sibling("prev")
            if aside in self.files:
                self.copy_file(aside, self.replaced_files, "replaced")
            self.files[aside] = self.files[self.filename]
        self.files[self.filename] = self.file

    def close_file(self):
        if self.file:
            self.file.unfinished = self.still_open()
            self.crossed |= set(self.file.unfinished)
        self.file = None

    def snapshot(self):
        """Only right after a flush."""
        if self.file and self.filename != NO_FILE:
            self.file.unfinished = self.still_open()
            self.copy_file(self.filename, self.snapshots, "snapshot")

    # ---- Control

    def state(self):
        return STOPPED if not self.running else PAUSED if self.paused else RUNNING

    def start(self):
        self.wait_for_bursts()
        if not self.file and not self.between_dumps:
            self.open_file()
        self.running, self.paused, self.finished = True, False, False
        self.call("start", self.state())

    def stop(self):
        self.wait_for_bursts()
        self.running = False
        self.call("stop", self.state())

    def pause(self):
        self.wait_for_bursts()
        self.paused = True
        self.call("pause", self.state())

    def resume(self):
        self.wait_for_bursts()
        self.paused = False
        self.call("resume", self.state())

    def dump(self, finished):
        if not self.settings["continuous_dump"]:
            self.wait_for_bursts()
        if self.file or self.between_dumps:
            self.finished |= finished
            if not self.settings["continuous_dump"]:
                self.close_file()
                self.between_dumps = True
        self.call("dump", int(finished))

    def set_filename(self, filename):
        self.wait_for_bursts()
        is_over = self.finished and not self.running and self.settings["continuous_dump"]
        if filename != self.filename or is_over:
            if is_over:
                self.left_unfinished.discard(self.filename)
            elif self.file or self.between_dumps:
                self.left_unfinished.add(self.filename)
            self.close_file()
            self.filename = filename
            self.between_dumps = self.finished = False
            if self.running:
                self.open_file()
        self.call("set", "filename", filename)

    def set_flag(self, key, value):
        self.wait_for_bursts()
        if key == "aggregate_stats" and self.settings[key] and not value:
            self.save_table(reset=False)
        self.settings[key] = value
        self.call("set", key, value)

    def save_table(self, reset=True):
        self.wait_for_bursts()
        path = f"kept/table-{len(self.tables)}.json"
        self.table.unfinished = self.still_open()
        self.tables[path], self.table = self.table, Ledger()
        self.call("table", int(reset), path)

    def finish(self):
        self.save_table()
        self.close_file()
        if self.whole_run:
            self.whole_run.unfinished = self.still_open(kept_only=False)

    # ---- Recording

    def records(self, switch=None):
        switched_on = not switch or self.settings[switch] or self.settings["profile_all"]
        return self.state() == RUNNING and switched_on

    def note_event(self, kept):
        """`kept` tells whether the program's capture wants it."""
        if kept and self.between_dumps:
            self.open_file()

    def ledgers(self, kept):
        """Where an event goes."""
        self.note_event(kept)
        own = [self.file, self.table] if kept and self.file else []
        return own + ([self.whole_run] if self.whole_run else [])

    def note_sample(self, key, value, switch=None):
        for ledger in self.ledgers(self.records(switch)):
            ledger.samples[key].append(value)

    def note_begin(self, key, switch=None):
        kept = self.records(switch)
        self.note_event(kept)
        return Span(key, (self.thread, self.generation[self.thread]), kept)

    def note_api_counter(self, span, key, delta):
        self.own_api_counters[key] += delta * span.kept
        self.run_api_counters[key] += delta
        for ledger in self.ledgers(span.kept):
            counters = self.run_api_counters if ledger is self.whole_run else self.own_api_counters
            ledger.samples[key].append(counters[key])

    def note_end(self, span, count=1):
        for ledger in self.ledgers(span.kept):
            ledger.spans[span.key] += count
        if span.kept and self.filename == NO_FILE:
            self.unwritten.add(span.key)

    def begin(self, key):
        how, switch = SPAN_NAMES[key]
        slot = next(self.slots)
        span = self.open_spans[slot] = self.note_begin(key, switch)
        if how == "api":
            self.note_api_counter(span, API_CALLS, 1)
            self.note_api_counter(span, API_CONCURRENCY, 1)
        self.call("begin", slot, how, *key)

    def end(self, slot):
        span = self.open_spans.pop(slot)
        self.note_end(span)
        if SPAN_NAMES[span.key][0] == "api":
            self.note_api_counter(span, API_CONCURRENCY, -1)
        self.call("end", slot)

    def annotate(self, slot, text):
        self.note_event(self.open_spans[slot].kept)
        self.call("annotate", slot, text)

    def start_object(self, kind):
        self.object_starts[kind].append(self.note_begin(OBJECTS[kind]))
        self.call("start_object", kind)

    def stop_object(self, kind):
        starts = self.object_starts[kind]
        if not starts:
            self.call("refuse_stop_object", kind)
            return
        own = [s for s in starts if s.thread == (self.thread, self.generation[self.thread])]
        span = own[-1] if own else starts[0]
        starts.remove(span)
        self.note_end(span)
        self.call("stop_object", kind)

    def add_to_counter(self, delta):
        self.counter += delta
        self.note_sample(("domain", "counter"), self.counter)
        self.call("add", delta)

    def sample_memory(self, value):
        self.note_sample(MEMORY, value, "profile_memory")
        self.call("sample", *MEMORY, value)

    def mark(self, scope):
        for ledger in self.ledgers(self.records()):
            ledger.markers += 1
        self.call("mark", scope)

    def burst(self, count):
        """Pairs of nested spans, recorded while other threads go on."""
        self.note_end(self.note_begin(("burst", "outer")), count)
        self.note_end(self.note_begin(("operator", "inner"), "profile_imperative"), count)
        self.call("burst", count)
        self.bursting.add(self.thread)

    def exit_thread(self):
        self.call("exit")
        self.generation[self.thread] += 1
