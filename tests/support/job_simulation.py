"""A random asynchronous program, simulated forwards, that knows what each of its waits was for.

Whatever wakes a thread hands it a history: the stretches of work and idleness that led to that
moment. So the causes come from who really woke whom, and not from comparing times afterwards.
"""

import heapq
import itertools
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from support.why import IDLE, Trace

NOT_SUBMITTED = "(not yet submitted)"
LEVELS = 3  # a job waits only for deeper queues, so there is no deadlock


@dataclass(frozen=True)
class History:
    until: int
    cause: str
    earlier: "History | None" = None

    def since(self, start):
        """The stretches after a moment, in order, as (cause, until)."""
        found, link = [], self
        while link and link.until > start:
            found.append((link.cause, link.until))
            link = link.earlier
        return found[::-1]


@dataclass(eq=False)
class Queue:
    name: str
    pid: int
    level: int
    in_order: bool
    idle_workers: list
    backlog: list = field(default_factory=list)

    @property
    def args(self):
        return {"job_stream" if self.in_order else "job_pool": self.name}


@dataclass(eq=False)
class Job:
    id: int
    name: str
    queue: Queue
    after: list
    root_submitted: int
    is_done: bool = False


class Simulation:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.trace = Trace()
        self.causes = defaultdict(Counter)
        self.calls = Counter()
        self.now = 0
        self.numbers = itertools.count(1)
        self.timers = []
        self.times = set()
        self.blocked = []
        self.jobs = []
        self.queues = []
        for pid in range(1, self.random.randint(1, 3) + 1):
            self.add_process(pid)
        while self.timers:
            self.now, _, thread, value = heapq.heappop(self.timers)
            self.resume(thread, value)
        assert not self.blocked
        self.random.shuffle(self.trace.events)

    def add_process(self, pid):
        for level, number in itertools.product(range(LEVELS), range(2)):
            in_order = self.random.random() < 0.5
            # The first level's workers may be another process's, as a DataLoader's are.
            home = pid + 100 if level == 0 and self.random.random() < 0.3 else pid
            count = 1 if in_order else self.random.randint(1, 3)
            workers = [(home, next(self.numbers)) for _ in range(count)]
            self.queues.append(Queue(f"queue {level}.{number}", pid, level, in_order, workers))
        for _ in range(self.random.randint(1, 3)):
            self.later(self.client((pid, next(self.numbers))))

    # A thread is a generator. It yields None to let time pass, or a test of when it may go on.

    def later(self, thread, value=None):
        time = self.now + self.random.randint(1, self.random.choice([30, 300, 3000]))
        while time in self.times:  # a tie would leave two right answers
            time += 1
        self.times.add(time)
        heapq.heappush(self.timers, (time, next(self.numbers), thread, value))

    def resume(self, thread, value):
        try:
            is_ready = thread.send(value)
        except StopIteration:
            return
        if is_ready is None or is_ready():
            self.later(thread)
        else:
            self.blocked.append((is_ready, thread))

    def wake(self, history):
        """Whatever can now go on does so because of this history."""
        for queue in self.queues:
            for job in queue.backlog[: 1 if queue.in_order else None]:
                if queue.idle_workers and all(other.is_done for other in job.after):
                    queue.backlog.remove(job)
                    self.start(job, queue.idle_workers.pop(0), history)
        for entry in [entry for entry in self.blocked if entry[0]()]:
            self.blocked.remove(entry)
            self.later(entry[1], history)

    def start(self, job, worker, history):
        self.later(self.serve(job, worker, history))

    def submit(self, thread, queue, candidates, history, parent=None):
        candidates = [job for job in candidates[-6:] if job.queue.level >= queue.level]
        after = self.random.sample(candidates, min(len(candidates), self.random.randrange(3)))
        root_submitted = parent.root_submitted if parent else self.now
        job = Job(
            next(self.numbers), f"job{self.random.randrange(12)}", queue, after, root_submitted
        )
        told_now = after[: self.random.randint(0, len(after))]
        stream = queue.args if self.random.random() < 0.8 else {}  # the run tells too
        self.trace.submit(thread, job.id, self.now, [other.id for other in told_now], **stream)
        for other in after[len(told_now) :]:
            late = {"job_id": job.id, "job_after": str(other.id)}
            self.trace.span(thread, "job", "depend", self.now, self.now, **late)
        self.jobs.append(job)
        queue.backlog.append(job)
        self.wake(history)
        return job

    def wait(self, thread, covers, history, **args):
        """Returns the thread's history, in which the wait is replaced by its causes."""
        start, name = self.now, f"wait{self.random.randrange(4)}"
        woken_by = yield lambda: all(job.is_done for job in self.jobs if covers(job))
        before = start
        for cause, until in History(self.now, IDLE, woken_by).since(start):
            self.causes[name][cause] += until - before
            history, before = History(until, cause, history), until
        self.calls[name] += 1
        self.trace.wait(thread, name, start, self.now, **args)
        return history

    def wait_for_some(self, thread, jobs, history):
        chosen = self.random.sample(jobs, min(len(jobs), self.random.randint(1, 3)))
        named = [job.id for job in chosen]
        return (yield from self.wait(thread, chosen.__contains__, history, jobs=named))

    def work(self, name, history):
        yield
        return History(self.now, name, history)

    def serve(self, job, thread, history):
        start, children = self.now, []
        history = yield from self.work(job.name, History(start, IDLE, history))
        deeper = [q for q in self.queues if q.pid == thread[0] and q.level > job.queue.level]
        for _ in range(self.random.choice([0, 0, 2, 4])):
            choice = self.random.random()
            if choice < 0.5 and deeper:
                queue = self.random.choice(deeper)
                children.append(self.submit(thread, queue, children, history, job))
            elif choice < 0.85 and children:
                history = yield from self.wait_for_some(thread, children, history)
            else:
                inner_start = self.now
                history = yield from self.work("inline", history)
                self.trace.run(thread, next(self.numbers), "inline", inner_start, self.now)
            history = yield from self.work(job.name, history)
        self.trace.run(thread, job.id, job.name, start, self.now, **job.queue.args)
        job.is_done = True
        job.queue.idle_workers.append(thread)
        self.wake(history)

    def client(self, thread):
        own = [queue for queue in self.queues if queue.pid == thread[0]]
        for _ in range(self.random.randint(5, 40)):
            choice, start = self.random.random(), self.now
            if choice < 0.6 or not self.jobs:
                self.submit(
                    thread, self.random.choice(own), self.jobs, History(start, NOT_SUBMITTED)
                )
            elif choice < 0.8:
                yield from self.wait_for_some(thread, self.jobs[-8:], None)
            elif choice < 0.93:
                queue = self.random.choice(own[:2])  # only clients submit to these
                covers = self.covering([queue], start)
                yield from self.wait(thread, covers, None, waits_for_stream=queue.name)
            else:
                yield from self.wait(thread, self.covering(own, start), None, waits_for_all=True)
            yield

    @staticmethod
    def covering(queues, start):
        return lambda job: job.queue in queues and job.root_submitted <= start
