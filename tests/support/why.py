"""Small traces of jobs and waits, written as docs/jobs.md specifies, and `opscope why` on them."""

import json
from dataclasses import dataclass, field

IDLE = "(nothing running)"


def ids(jobs):
    return ",".join(map(str, jobs))


@dataclass
class Trace:
    """Times are microseconds. A thread is a tid in process 1, or (pid, tid)."""

    events: list = field(default_factory=list)

    def span(self, thread, category, name, start, end, **args):
        """With no end it is unfinished."""
        pid, tid = thread if isinstance(thread, tuple) else (1, thread)
        extent = {"ph": "B"} if end is None else {"ph": "X", "dur": end - start}
        place = {"pid": pid, "tid": tid, "ts": start}
        self.events.append({"cat": category, "name": name, "args": args, **place, **extent})

    def submit(self, thread, job, time, after=(), **args):
        args |= {"job_after": ids(after)} if after else {}
        self.span(thread, "job", "submit", time, time, job_id=job, **args)

    def run(self, thread, job, name, start, end, **args):
        self.span(thread, "work", name, start, end, job_id=job, **args)

    def job(self, thread, job, name, start, end, after=(), **args):
        """One that thread 1 submitted at time 0."""
        self.submit(1, job, 0, after, **args)
        self.run(thread, job, name, start, end, **args)

    def wait(self, thread, name, start, end, jobs=None, **args):
        args |= {} if jobs is None else {"waits_for": ids(jobs)}
        self.span(thread, "call", name, start, end, **args)

    def write(self, path):
        path.write_text(json.dumps({"traceEvents": self.events}))
        return path


def ask(cli, *arguments):
    """The JSON answer, whose causes must sum to their totals."""
    answer = json.loads(cli("why", "--format", "json", *arguments).stdout)
    for whole in [*answer["waits"], *filter(None, [answer["critical_path"]])]:
        assert sum(cause["ns"] for cause in whole["causes"]) == whole["total_ns"]
        assert all(cause["ns"] > 0 for cause in whole["causes"])
    return answer


def causes_us(answer):
    """{wait: {cause: microseconds}}"""
    return {
        wait["name"]: {cause["name"]: cause["ns"] / 1000 for cause in wait["causes"]}
        for wait in answer["waits"]
    }


def reasons(answer):
    return {note["reason"] for note in answer["partial"]}
