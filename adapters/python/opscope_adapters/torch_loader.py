"""Makes a job of each batch that a DataLoader's worker is asked for, and a wait of each next().

Nothing is added to torch's messages. Each end of a worker's index queue counts the requests that
pass, from a first id that both work out from the worker's Process. So epochs need no care.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import time
from typing import Any, Callable

from . import library
from .jobs import Calls, Job, Span
from .torch_calls import encode, hide_from_dynamo

WANTED = library.WANTS_ANYTHING | library.WANTS_ADAPTERS_READY

_CATEGORY = b"DataLoader"
_INHERITED = "opscope_loader"  # in a Process's _config, which a child gets by every start method
_WORKER_LOOP = "torch.utils.data._utils.worker", "_worker_loop"  # and not another library's copy
_MAP_STYLE = 0  # _DatasetKind.Map
_ANY_ORDER = 1  # opscope_stream_order
_MOST_PENDING = 1 << 16  # for a subclass that never calls our _next_data()


def attach() -> None:
    """Call it once. It does nothing to a torch that lacks the private names."""
    module = sys.modules["torch.utils.data.dataloader"]
    iterator: Any = getattr(module, "_MultiProcessingDataLoaderIter", None)
    kinds: Any = getattr(module, "_DatasetKind", None)
    needed = (iterator, "_reset"), (iterator, "_next_data"), (kinds, "create_fetcher")
    if all(hasattr(owner, name) for owner, name in needed):
        calls = Calls()
        _hook_consumer(iterator, calls)
        _hook_worker(kinds, calls)


# ---- What both processes must agree on ----


def _start_id(worker: Any, pid: int) -> int:
    """The id of the worker's start. Those of its batches follow. Integers hash alike everywhere."""
    token, _ = worker._config[_INHERITED]
    return 1 + hash((token, pid, *worker._identity)) % (1 << 52)


def _batch_name(calls: Calls, dataset: Any) -> int:
    while type(dataset) is sys.modules["torch.utils.data"].Subset:  # as random_split() makes
        dataset = dataset.dataset
    return int(calls.intern(_CATEGORY, encode(type(dataset).__name__)))


def _start_job(calls: Calls, start_id: int, asked_ns: int) -> Job:
    name = calls.intern(_CATEGORY, b"worker start")
    stream = calls.intern_stream(b"DataLoader start", _ANY_ORDER)
    job: Job = calls.job(start_id, name, stream, asked_ns)
    return job


def _is_request(message: object) -> bool:
    """The others end an epoch or the worker."""
    return type(message) is tuple and len(message) == 2


def _current_process() -> Any:
    return sys.modules["multiprocessing.process"].current_process()


# ---- The process that consumes the batches ----


class _IndexQueue:
    """Stands in for the queue to one worker."""

    def __init__(
        self, queue: Any, calls: Calls, worker: Any, name: int, pending: dict[int, Job]
    ) -> None:
        self._queue, self._calls, self._name, self._pending = queue, calls, name, pending
        self._id = _start_id(worker, worker.pid)
        self._start: Job | None = _start_job(calls, self._id, 0)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_queue"), name)

    def put(self, message: Any, *args: Any, **kwargs: Any) -> None:
        if _is_request(message):
            self._id += 1
            after = (ctypes.byref(self._start), 1) if self._start else (None, 0)
            self._pending[message[0]] = self._calls.submit(self._id, self._name, 0, *after)
            self._start = None
            if len(self._pending) > _MOST_PENDING:
                self._pending.clear()
        self._queue.put(message, *args, **kwargs)


def _follow_queues(iterator: Any, calls: Calls) -> None:
    pending: dict[int, Job] = {}  # by torch's index, until the batch is handed over
    try:
        name = _batch_name(calls, iterator._dataset)
        pairs = zip(iterator._index_queues, iterator._workers)
        queues = [_IndexQueue(queue, calls, worker, name, pending) for queue, worker in pairs]
    except (AttributeError, KeyError, TypeError):
        return
    iterator._index_queues, iterator._opscope_pending = queues, pending


def _next_in_line(iterator: Any, pending: dict[int, Job]) -> Job | None:
    """The batch that next() will return, where that is known beforehand."""
    state = vars(iterator)
    if state.get("_in_order", True) and state.get("_dataset_kind") == _MAP_STYLE:
        return pending.get(state.get("_rcvd_idx", -1))
    return None


def _take_finished(iterator: Any, pending: dict[int, Job]) -> list[Job]:
    """The requests that found a worker's data at its end, and then the batch that was returned."""
    outstanding = getattr(iterator, "_task_info", ())
    return [pending.pop(index) for index in list(pending) if index not in outstanding]


def _with_pinning(iterator: Any, jobs: list[Job]) -> list[Job]:
    """The thread that pins a batch is not followed, so its time is unknown rather than idle."""
    return [Job(), *jobs] if getattr(iterator, "_pin_memory", False) else jobs


def _replace(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    hide_from_dynamo(wrapper, with_callees=True)
    setattr(owner, name, functools.wraps(getattr(owner, name))(wrapper))


def _hook_consumer(kind: Any, calls: Calls) -> None:
    initialise, reset, next_data = kind.__init__, kind._reset, kind._next_data
    iter_name = calls.intern(_CATEGORY, b"iter(DataLoader)")
    next_name = calls.intern(_CATEGORY, b"next(DataLoader)")

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        inherited = getattr(_current_process(), "_config", {})
        if calls.wants() & WANTED:
            inherited[_INHERITED] = calls.new_ids(1), time.monotonic_ns()
        else:
            inherited.pop(_INHERITED, None)
        initialise(self, *args, **kwargs)

    def _reset(self: Any, *args: Any, **kwargs: Any) -> Any:
        if "_opscope_pending" not in vars(self):  # the workers have just been started
            self._opscope_pending = None
            if not hasattr(self, "_send_idx"):
                _follow_queues(self, calls)
        if not self._opscope_pending:
            return reset(self, *args, **kwargs)
        # Persistent workers first finish the batches of an epoch that was left early.
        span = calls.begin(iter_name)
        calls.waits_for(span, _with_pinning(self, list(self._opscope_pending.values())))
        self._opscope_pending.clear()
        try:
            return reset(self, *args, **kwargs)
        finally:
            calls.end(span)

    def _next_data(self: Any) -> Any:
        span = calls.begin(next_name)
        pending = vars(self).get("_opscope_pending")
        expected = _next_in_line(self, pending) if pending else None
        # As early as can be, so that a job that is killed in this wait says what it was for.
        wait = calls.waits_for(span, _with_pinning(self, [expected])) if expected else None
        had_requests = pending is None or bool(pending)
        try:
            return next_data(self)
        finally:
            finished = _take_finished(self, pending) if pending else []
            if had_requests and not wait:
                wait = calls.waits_for(span, _with_pinning(self, finished) or [Job()])
            if finished:
                calls.end_wait(wait)
            else:  # no batch came, so no arrow does
                calls.end(span)

    for wrapper in __init__, _reset, _next_data:
        _replace(kind, wrapper.__name__, wrapper)


# ---- A worker ----


class _Worker:
    """A batch runs from when its request is taken until its reply is handed to the queue."""

    def __init__(self, calls: Calls, dataset: Any, requests: Any, replies: Any) -> None:
        process = _current_process()
        self._calls, self._name = calls, _batch_name(calls, dataset)
        self._id = _start_id(process, os.getpid())
        self._asked_ns: int | None = process._config[_INHERITED][1]
        self._span: Span | None = None
        self._get, self._put = requests.get, replies.put
        requests.get, replies.put = self.get, self.put

    def get(self, *args: Any, **kwargs: Any) -> Any:
        self._end_batch()  # one that was skipped has no reply
        if self._asked_ns is not None:
            start = _start_job(self._calls, self._id, self._asked_ns)
            self._calls.report(start, self._asked_ns, time.monotonic_ns())
            self._asked_ns = None
        message = self._get(*args, **kwargs)
        if _is_request(message):
            self._id += 1
            self._span = self._calls.begin_job(self._calls.job(self._id, self._name, 0, 0))
        return message

    def put(self, *args: Any, **kwargs: Any) -> None:
        self._end_batch()
        self._put(*args, **kwargs)

    def _end_batch(self) -> None:
        if self._span:
            self._calls.end(self._span)
            self._span = None


def _follow_worker(calls: Calls, loop: dict[str, Any]) -> None:
    """`loop` has the local variables of torch's worker loop."""
    if "watchdog" in loop:  # it is past its start, and may have taken requests
        return
    try:
        _Worker(calls, loop["dataset"], loop["index_queue"], loop["data_queue"])
    except (AttributeError, KeyError, TypeError):
        return


def _hook_worker(kinds: Any, calls: Calls) -> None:
    """Wrapping the loop itself would change what is pickled, and wrapping fetch() would change the
    traceback in the message of a dataset's exception."""
    create = kinds.create_fetcher
    followed_pid = 0

    @functools.wraps(create)
    def create_fetcher(*args: Any, **kwargs: Any) -> Any:
        nonlocal followed_pid
        caller = sys._getframe(1)
        origin = caller.f_globals.get("__name__"), caller.f_code.co_name
        # Only once: f_locals is a copy, which would keep the last epoch's iterator alive.
        if origin == _WORKER_LOOP and followed_pid != os.getpid():
            followed_pid = os.getpid()
            _follow_worker(calls, caller.f_locals)
        return create(*args, **kwargs)

    kinds.create_fetcher = staticmethod(hide_from_dynamo(create_fetcher))
