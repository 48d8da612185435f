"""The statistics of a recording or of a file, as text or as a dict."""

from __future__ import annotations

import abc
import json
from collections.abc import Sequence
from typing import Any

from opscope import _native, _programs


def stats_command(options: list[str], paths: Sequence[bytes], folder: str | None = None) -> str:
    return _programs.run("bin/opscope", ["stats", *options, "--"], paths, folder=folder).decode()


class Statistics(abc.ABC):
    @abc.abstractmethod
    def _statistics(self) -> _native._Stats:
        """Those by name, which are at hand."""

    @abc.abstractmethod
    def _read_file(self, options: list[str]) -> str:
        """What `opscope stats` prints with these options."""

    def table(
        self,
        sort_by: str | None = None,
        *,
        ascending: bool = False,
        format: str = "table",
        by: str = "name",
        skip_steps: int = 0,
    ) -> str:
        """Return the statistics as text; inside a `profile` block, those so far.

        `sort_by` is "self", "total", "avg", "min", "max", "count", "p50", "p99" or "name".
        `format` is "table", "json", "csv", "mxnet" or "mxnet-json".
        `by` is "name", "layer", "shape", "thread", "rank" or "step". All but the first, and
        `skip_steps`, read the trace's file, so a `profile` block must be over.
        """
        statistics = self._statistics()
        if by == "name" and not skip_steps:
            return _native.stats_render(statistics, format, sort_by, ascending)
        options = [f"--by={by}", f"--skip-steps={skip_steps}", f"--format={format}"]
        options += [f"--sort={sort_by}"] * bool(sort_by) + ["--ascending"] * ascending
        return self._read_file(options)

    def stats(
        self,
        sort_by: str | None = None,
        *,
        ascending: bool = False,
        by: str = "name",
        skip_steps: int = 0,
    ) -> dict[str, Any]:
        """Return what `opscope stats --format json` prints, as a dict."""
        text = self.table(sort_by, ascending=ascending, format="json", by=by, skip_steps=skip_steps)
        statistics: dict[str, Any] = json.loads(text)
        return statistics
