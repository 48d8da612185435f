"""The transport for torch.distributed.rpc. Servers find `_serve` by name, so do not rename it."""

from __future__ import annotations

import importlib
import math
import time
from collections.abc import Iterable
from typing import Any

from opscope import _native
from opscope._servers import apply_command

_POLL_S = 0.002


def _rpc() -> Any:
    return importlib.import_module("torch.distributed.rpc")


def _serve(command: bytes) -> str | None:
    """A refusal is returned: torch would print an exception's traceback on the server."""
    try:
        if not _native.has_rank():
            agent = _rpc().api._get_current_rpc_agent()
            world_size = max(peer.id for peer in agent.get_worker_infos()) + 1
            _native.set_rank(agent.get_worker_info().id, world_size)
        apply_command(command)
    except _native.Error as error:
        return str(error)
    return None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


class RpcTransport:
    """Reaches `servers`, given by their names or ranks in torch.distributed.rpc.

    A call raises if any has not obeyed within `timeout` seconds. With `only_from`, that worker
    alone sends, and the same calls do nothing on the others.
    """

    def __init__(
        self,
        servers: str | int | Iterable[str | int],
        *,
        timeout: float = 60.0,
        only_from: str | int | None = None,
    ) -> None:
        self._servers = [servers] if isinstance(servers, str | int) else list(servers)
        self._timeout = timeout
        self._only_from = only_from
        if not self._servers:
            raise ValueError("there must be at least one server")
        if not 0 < timeout < math.inf:
            raise ValueError(f"the timeout must be a number of seconds above 0, not {timeout!r}")

    def send_command(self, command: bytes, /) -> None:
        rpc = _rpc()
        own = rpc.get_worker_info()
        # Looked up, so that a misspelt name is an error and does not silence every worker.
        if self._only_from is not None and rpc.get_worker_info(self._only_from).id != own.id:
            return
        # Before torch's own, which needs threads that a forked child does not have.
        deadline = time.monotonic() + self._timeout
        answers = {}
        failures = {}
        for server in dict.fromkeys(self._servers):
            try:
                answers[server] = rpc.rpc_async(server, _serve, (command,), {}, self._timeout + 1)
            except Exception as error:
                failures[server] = _first_line(error)
        for server, answer in answers.items():
            if failure := self._wait_for(answer, deadline):
                failures[server] = failure
        if failures:
            raise _native.Error("; ".join(f"{who}: {cause}" for who, cause in failures.items()))

    def _wait_for(self, answer: Any, deadline: float) -> str | None:
        while not answer.done():
            if time.monotonic() >= deadline:
                return f"no answer within {self._timeout:g} s"
            time.sleep(_POLL_S)
        try:
            refusal: str | None = answer.wait()
        except Exception as error:
            return _first_line(error)
        return refusal
