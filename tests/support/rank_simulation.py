"""A job of several ranks, simulated forwards, that knows who waited and how long.

    job = Job(4)
    for step in range(10):
        with job.step():
            job.work("forward", lambda rank: 9000 if rank == 2 else 1000)
            job.collective("all_reduce")
    paths = job.write(folder)

Times are whole microseconds. Collectives are written as src/event/collective.h specifies, into one
Chrome JSON file for each rank; `opscope convert` makes .ops of them.
"""

import contextlib
import itertools
import json
from collections import Counter
from dataclasses import dataclass, field

START = 10**9
MAIN, COMMUNICATION = 1, 2  # threads; an asynchronous collective has one of its own after these
REQUESTS = {"receive": "MPI_Irecv", "send": "MPI_Isend"}


def per_rank(value):
    return value if callable(value) else lambda rank: value


@dataclass
class Rank:
    number: int
    host: str
    now: int = START
    spans: list = field(default_factory=list)  # thread, category, name, start, end, args
    waited: int = 0
    caused: int = 0  # as the last to arrive, whoever made it so
    computed: int = 0
    is_alive: bool = True

    def span(self, category, name, start, end, thread=MAIN, **args):
        """With no end it is unfinished."""
        self.spans.append((thread, category, name, start, end, args))


@dataclass
class Pending:
    """An asynchronous collective that has been started."""

    job_id: int
    members: list
    last: Rank
    arrived: int
    done: int


class Job:
    def __init__(self, size, ranks_a_host=None):
        self.ranks = [Rank(n, f"node{n // (ranks_a_host or size)}") for n in range(size)]
        self.sequences = Counter()
        self.job_ids = itertools.count(1)
        self.step_count = 0

    def members(self, numbers=None):
        chosen = self.ranks if numbers is None else [self.ranks[n] for n in numbers]
        return [rank for rank in chosen if rank.is_alive]

    def arguments(self, kind, group, numbers, size):
        args = {
            "collective": kind,
            "group": group,
            "sequence": self.sequences[group],
            "bytes": size,
        }
        self.sequences[group] += 1
        return args | ({} if numbers is None else {"group_ranks": ",".join(map(str, numbers))})

    @contextlib.contextmanager
    def step(self):
        starts = [rank.now for rank in self.ranks]
        yield
        for rank in self.members():
            rank.span("loop,frame", "step", starts[rank.number], rank.now, frame=self.step_count)
        self.step_count += 1

    def work(self, name, duration, ranks=None, category="operator"):
        """`duration` is a number or a function of the rank. With no name it is in no span."""
        for rank in self.members(ranks):
            start = rank.now
            rank.now += int(per_rank(duration)(rank.number))
            if name:
                rank.span(category, name, start, rank.now)
                rank.computed += rank.now - start

    def collective(self, kind, ranks=None, group="world", transfer=100, size=4096, root=None):
        """Blocks each member until those it needs have come, and for `transfer` more."""
        members = self.members(ranks)
        args = self.arguments(kind, group, ranks, size) | ({} if root is None else {"peer": root})
        last = max(members, key=lambda rank: rank.now)
        entries = {rank.number: rank.now for rank in members}
        for rank in members:
            awaited = last
            if kind in ("broadcast", "scatter", "other") and root is not None:
                awaited = self.ranks[root]
            elif kind == "reduce" and rank.number != root:
                awaited = rank
            wait = max(entries[awaited.number] - rank.now, 0)
            rank.waited += wait
            awaited.caused += wait
            rank.now += wait + int(per_rank(transfer)(rank.number))
            rank.span("collective", kind, entries[rank.number], rank.now, **args)

    def start(self, kind, transfer=100, size=4096):
        """The same for the whole job, without blocking. Give the result to wait()."""
        members = self.members()
        args = self.arguments(kind, "world", None, size)
        last = max(members, key=lambda rank: rank.now)
        pending = Pending(next(self.job_ids), members, last, last.now, last.now + transfer)
        thread = COMMUNICATION + pending.job_id % 16
        for rank in members:
            job_id = pending.job_id * len(self.ranks) + rank.number
            rank.span("collective", kind, rank.now, pending.done, thread, job_id=job_id, **args)
        return pending

    def wait(self, *pendings):
        """Blocks each member until all of them are done."""
        latest = max(pendings, key=lambda pending: pending.arrived)
        for rank in latest.members:
            wait = max(latest.arrived - rank.now, 0)
            rank.waited += wait
            latest.last.caused += wait
            ids = ",".join(str(each.job_id * len(self.ranks) + rank.number) for each in pendings)
            end = max(rank.now, *(pending.done for pending in pendings))
            rank.span("distributed", "wait", rank.now, end, waits_for=ids)
            rank.now = end

    def exchange(self, pairs, tag=0, transfer=20):
        """Each (sender, receiver) sends without waiting. Then each receiver blocks."""
        sent = []
        for sender, receiver in pairs:
            args = {"group": "world", "tag": tag, "sequence": self.sequences[sender, receiver, tag]}
            self.sequences[sender, receiver, tag] += 1
            rank = self.ranks[sender]
            sent.append((rank, self.ranks[receiver], rank.now, args))
            rank.span(
                "collective", "send", rank.now, rank.now, collective="send", peer=receiver, **args
            )
        for sender, rank, moment, args in sent:
            start, wait = rank.now, max(moment - rank.now, 0)
            rank.waited += wait
            sender.caused += wait
            rank.now += wait + transfer
            args |= {"collective": "receive", "peer": sender.number}
            rank.span("collective", "receive", start, rank.now, **args)

    def halo(self, transfer=20, meanwhile=None):
        """As in MPI: each rank posts a receive from both neighbours in a ring, sends to them, does
        the work `meanwhile`, and waits for all four. They move only once both ends wait, and end as
        the wait returns. With a neighbour that has stopped, it never does."""
        members, size = self.members(), len(self.ranks)
        common = {"group": "world", "tag": 0, "sequence": self.sequences["halo"]}
        self.sequences["halo"] += 1
        posted = {rank.number: rank.now for rank in members}
        self.work(None, 4)
        if meanwhile:
            self.work(*meanwhile)
        waiting = {rank.number: rank.now for rank in members}
        for rank in members:
            peers = [(rank.number + side) % size for side in (-1, 1)]
            requests = [(kind, peer) for kind in REQUESTS for peer in peers]
            rank.is_alive = all(peer in waiting for peer in peers)
            done = max(waiting.get(n, 0) for n in [rank.number, *peers]) + transfer
            ids = [next(self.job_ids) for _ in requests]
            for at, (kind, peer) in enumerate(requests):
                args = {"collective": kind, "peer": peer, "job_id": ids[at], **common}
                end = done + at if rank.is_alive else None
                rank.span("collective", REQUESTS[kind], posted[rank.number] + at, end, **args)
            end = done + len(requests)
            args = {"waits_for": ",".join(map(str, ids))}
            rank.span("mpi", "waitall", rank.now, end if rank.is_alive else None, **args)
            rank.now = end

    def stop(self, number, inside=None):
        """The rank takes no further part. It may be left inside a span that never ends."""
        rank = self.ranks[number]
        rank.is_alive = False
        if inside:
            rank.span("operator", inside, rank.now, None)

    def hang(self, kind, duration, ranks=None, group="world"):
        """The members that are left enter a collective, and their traces end within it."""
        args = self.arguments(kind, group, ranks, 4096)
        for rank in self.members(ranks):
            rank.span("collective", kind, rank.now, None, **args)
            rank.now += duration
            rank.is_alive = False

    def events(self, rank, clock):
        place = {"pid": 100, "tid": MAIN}
        facts = {"host": rank.host, "rank": rank.number, "world_size": len(self.ranks)}
        yield {"ph": "M", "name": "process_name", **place, "args": {"name": "train", **facts}}
        for thread, category, name, start, end, args in rank.spans:
            begin = clock(rank, start)
            extent = {"ph": "B"} if end is None else {"ph": "X", "dur": clock(rank, end) - begin}
            event = {"cat": category, "name": name, "pid": 100, "tid": thread, "ts": begin}
            yield event | extent | ({"args": args} if args else {})
        yield {"ph": "i", "name": "last moment", "ts": clock(rank, rank.now), **place}

    def write(self, folder, clock=lambda rank, time: time):
        """`clock(rank, true_time)` is what the Rank's host would read. Returns the files."""
        folder.mkdir(exist_ok=True)
        paths = [folder / f"rank{rank.number}.json" for rank in self.ranks]
        for rank, path in zip(self.ranks, paths, strict=True):
            path.write_text(json.dumps({"traceEvents": list(self.events(rank, clock))}))
        return paths


OPERATORS = {"embed": 300, "attention": 1500, "mlp": 2000, "loss": 200}
STYLES = ("blocking", "buckets", "grid", "ring", "broadcast")


def training_job(random, size, steps, style="blocking", noise=0.1, extra=None, **options):
    """Each operator varies by `noise` of its time. `extra(rank, step, operator)` is added.

    blocking   one all-reduce a step
    buckets    an all-reduce starts after each operator, and the step waits for them all
    grid       pairs of ranks all-reduce after each operator; then the even ranks, and the odd
    ring       each rank sends to the next
    broadcast  rank 0 broadcasts after the second operator, and the step ends with an all-reduce
    """
    job = Job(size, **options)
    job.work("import", lambda rank: random.randrange(200_000), category="user")
    job.collective("barrier")
    for step in range(steps):
        with job.step():
            buckets = []
            for name, usual in OPERATORS.items():
                times = [usual * (1 + random.expovariate(1) * noise) for _ in range(size)]
                times = [t + (extra(n, step, name) if extra else 0) for n, t in enumerate(times)]
                job.work(name, times.__getitem__)
                if style == "buckets":
                    buckets.append(job.start("all_reduce"))
                elif style == "grid":
                    for first in range(0, size, 2):
                        job.collective("all_reduce", [first, first + 1], f"pair {first // 2}")
                elif style == "broadcast" and name == "attention":
                    job.collective("broadcast", root=0, transfer=0)
            if style == "buckets":
                job.wait(*buckets)
            elif style == "grid":
                for first in range(2):
                    job.collective("all_reduce", range(first, size, 2), f"replicas {first}")
            elif style == "ring":
                job.exchange([(n, (n + 1) % size) for n in range(size)])
            else:
                job.collective("all_reduce")
            job.work("optimizer", 500)
    return job


def ask(cli, *arguments):
    """The JSON answer of `opscope ranks`, in which all waiting must have a cause."""
    answer = json.loads(cli("ranks", "--format", "json", *arguments).stdout)
    rows = answer["ranks"]
    assert sum(row["waited_ns"] for row in rows) == sum(row["caused_ns"] for row in rows)
    return answer
