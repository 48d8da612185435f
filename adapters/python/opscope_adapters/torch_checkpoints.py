"""Has activation checkpointing repeat a function within the layer that first ran it.

Otherwise it would run within whichever layer's backward step first needs one of its tensors.
"""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

from .torch_calls import hide_from_dynamo

# Given a function, and whether the backward span around it will be the right one already.
Tie = Callable[[Any, bool], Any]


class Checkpoints:
    def __init__(self, tie: Tie, is_traced: Callable[[], bool]) -> None:
        self._tie, self._is_traced = tie, is_traced
        self._replaced: list[tuple[type, str, Any, Any]] = []
        self._is_settled = False

    def follow(self) -> None:
        """Call it often: torch does not import the module, the program does."""
        module = None if self._is_settled else sys.modules.get("torch.utils.checkpoint")
        frame = getattr(module, "_CheckpointFrame", None)
        function = getattr(module, "CheckpointFunction", None)
        if frame and function:
            self._is_settled = True
            self._replace(frame, "__init__", "recompute_fn", is_reentrant=False)
            self._replace(function, "forward", "run_function", is_reentrant=True)

    def restore(self) -> None:
        for kind, name, theirs, ours in self._replaced:
            if vars(kind).get(name) is ours:
                setattr(kind, name, theirs)
        self._replaced, self._is_settled = [], False

    def _replace(self, kind: type, name: str, attribute: str, *, is_reentrant: bool) -> None:
        """The method leaves the function in that attribute of its first argument."""
        if name not in vars(kind):
            return
        method, tie, is_traced = getattr(kind, name), self._tie, self._is_traced

        @functools.wraps(method)
        def tying(holder: Any, /, *args: Any, **kwargs: Any) -> Any:
            result = method(holder, *args, **kwargs)
            if not is_traced() and hasattr(holder, attribute):
                setattr(holder, attribute, tie(getattr(holder, attribute), is_reentrant))
            return result

        hide_from_dynamo(tying)
        ours = staticmethod(tying) if is_reentrant else tying
        self._replaced.append((kind, name, vars(kind)[name], ours))
        setattr(kind, name, ours)
