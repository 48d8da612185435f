"""`with opscope.profile(...)`: one recording, with its own file and statistics."""

from __future__ import annotations

import contextlib
import os

from opscope import _capture, _native
from opscope._statistics import Statistics, stats_command

# By process id, so that a child forked inside a block may open one of its own.
_open_blocks: dict[int, object] = {}


class profile(Statistics):
    """Record a `with` block into `filename`, under any other settings given as keywords.

    With no `filename` the setting of that name is used; "/dev/null" keeps statistics only.
    The earlier settings and state come back afterwards. Blocks do not nest.
    """

    def __init__(
        self,
        filename: str | bytes | os.PathLike[str] | os.PathLike[bytes] | None = None,
        **settings: object,
    ) -> None:
        if filename is not None:
            settings["filename"] = os.fspath(filename)
        self._settings = [_capture.encode_setting(*setting) for setting in settings.items()]
        self._outside: _native._Outside | None = None
        self._snapshot: _native._Stats | None = None
        self._path = b""

    def __enter__(self) -> profile:
        claim = object()
        if _open_blocks.setdefault(os.getpid(), claim) is not claim:
            raise _native.Error(
                "opscope.profile() does not nest, and another block is open; "
                "use opscope.span() to mark a part of it"
            )
        try:
            self._outside = _native.enter(*self._settings)
            self._path = _native.file()
            _capture.attach()
        except BaseException:
            if self._outside is None:
                del _open_blocks[os.getpid()]
            else:  # interrupted while an adapter was being compiled
                self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        outside = self._outside
        if outside is None:
            raise _native.Error("this profile block is not open")
        # Every step runs even if one before it fails, as on a full disk.
        with contextlib.ExitStack() as steps:
            steps.callback(_open_blocks.pop, os.getpid(), None)
            steps.callback(_capture.attach)
            steps.callback(_native.leave, outside)
            steps.callback(self._keep_statistics)
            _native.stop()

    def _keep_statistics(self) -> None:
        self._outside = None
        self._snapshot = _native.stats_take(True)

    def _statistics(self) -> _native._Stats:
        if self._outside is not None:
            return _native.stats_take(False)
        if self._snapshot is None:
            raise _native.Error("nothing was recorded yet: use `with opscope.profile() as p:`")
        return self._snapshot

    def step(self) -> None:
        """End a step of the schedule, as `opscope.step()` does."""
        _native.step()

    def _read_file(self, options: list[str]) -> str:
        if self._outside is not None or not os.path.isfile(self._path):
            raise _native.Error(
                "`by` and `skip_steps` read the block's file: call table() after the block, "
                "and give it a filename that is not /dev/null"
            )
        return stats_command(options, [self._path])
