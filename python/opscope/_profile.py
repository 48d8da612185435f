"""`with opscope.profile(...)`: one recording, with its own file and statistics."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

from opscope import _capture, _native

# By process id, so that a child forked inside a block may open one of its own.
_open_blocks: dict[int, object] = {}

# Only `configure` changes several settings at once, and it resets these unless it is given them.
_MXNET_KEYS = (
    b"profile_all",
    b"profile_symbolic",
    b"profile_imperative",
    b"profile_memory",
    b"profile_api",
    b"filename",
    b"continuous_dump",
    b"dump_period",
    b"aggregate_stats",
    b"gpu_memory_profile_filename_prefix",
)


class _Outside:
    """The program's capture as a block found it."""

    def __init__(self, other_keys: list[bytes]) -> None:
        self.state = _native.state()
        self.settings = {key: _native.get(key) for key in (*_MXNET_KEYS, *other_keys)}

    def has_same_file(self) -> bool:
        then, now = self.settings[b"filename"], _native.get(b"filename")
        return os.path.abspath(then) == os.path.abspath(now)

    def restore(self) -> None:
        if self.state == "stopped":
            _native.stop()
        _native.configure(*self.settings.items())
        if self.state != "stopped":
            _capture.start()
        if self.state == "paused":
            _native.pause()


class profile:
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
        self._outside: _Outside | None = None
        self._snapshot: _native._Stats | None = None

    def __enter__(self) -> profile:
        claim = object()
        if _open_blocks.setdefault(os.getpid(), claim) is not claim:
            raise _native.Error(
                "opscope.profile() does not nest, and another block is open; "
                "use opscope.span() to mark a part of it"
            )
        try:
            self._outside = self._take_over()
        except BaseException:
            del _open_blocks[os.getpid()]
            raise
        return self

    def _take_over(self) -> _Outside:
        outside = _Outside([key for key, _ in self._settings])
        try:
            # Paused, not stopped: a file that cannot be made then leaves the present one open.
            _native.pause()
            _native.configure(*outside.settings.items(), *self._settings)
            _native.stop()
            if outside.state == "stopped" and outside.has_same_file():
                _native.close()  # or starting would append to an earlier recording
            _native.stats_take(True)
            _capture.start()
        except BaseException:
            outside.restore()
            raise
        return outside

    def __exit__(self, *exception: object) -> None:
        outside = self._outside
        if outside is None:
            raise _native.Error("this profile block is not open")
        # Every step runs even if one before it fails, as on a full disk.
        with contextlib.ExitStack() as steps:
            steps.callback(_open_blocks.pop, os.getpid(), None)
            steps.callback(outside.restore)
            # A recording that the block only borrowed goes on in the same file.
            if outside.state == "stopped" or not outside.has_same_file():
                steps.callback(_native.close)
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

    def table(self, sort_by: str = "total", ascending: bool = False, format: str = "table") -> str:
        """Return the block's statistics as text; inside the block, those so far.

        `sort_by` is "total", "self", "avg", "min", "max", "count", "p50", "p99" or "name".
        `format` is "table", "json", "csv", "mxnet" or "mxnet-json".
        """
        return _native.stats_render(self._statistics(), format, sort_by, ascending)

    def stats(self, sort_by: str = "total", ascending: bool = False) -> dict[str, Any]:
        """Return what `opscope stats --format json` prints, as a dict."""
        statistics: dict[str, Any] = json.loads(self.table(sort_by, ascending, "json"))
        return statistics
