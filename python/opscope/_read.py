"""`opscope.read(...)`: any trace's statistics, and its spans and counters as Arrow columns."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from typing import TypeAlias

from opscope import _native, _programs
from opscope._statistics import Statistics, stats_command

_Path: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes]"


class Columns:
    """A table for any library that takes Arrow's PyCapsule protocol, any number of times.

    Give it to `pyarrow.table()`, `polars.DataFrame()` or `pandas.DataFrame.from_arrow()`, or name
    its variable in DuckDB's SQL.
    """

    def __init__(self, file: _native._Columns, table: int) -> None:
        self._file = file
        self._table = table

    def __len__(self) -> int:
        return _native.columns_length(self._file, self._table)

    def __repr__(self) -> str:
        return (
            f"<opscope.Columns: {len(self):,} rows, for pandas.DataFrame.from_arrow(), "
            "polars.DataFrame(), pyarrow.table() or DuckDB>"
        )

    def __arrow_c_schema__(self) -> object:
        return _native.columns_schema(self._file, self._table)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        # The protocol lets a producer keep to its own types: the consumer then casts.
        return _native.columns_stream(self._file, self._table)


def _version(path: bytes) -> list[tuple[int, int, int]] | None:
    """What differs once a trace has changed. None if it cannot be read twice."""
    found = []
    for name in (path, path + b".parts"):
        try:
            statuses = [os.stat(name)]
            if stat.S_ISDIR(statuses[0].st_mode):
                statuses = [entry.stat() for entry in os.scandir(name) if entry.is_file()]
            elif not stat.S_ISREG(statuses[0].st_mode):
                return None
        except OSError:
            continue
        found += [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
    return sorted(found)


class Trace(Statistics):
    """What `opscope.read()` found, as it was at that moment."""

    def __init__(self, paths: list[bytes], columns: bool) -> None:
        import tempfile  # here, so that importing opscope stays quick

        self._paths = paths
        self._folder = None if all(map(os.path.isabs, paths)) else os.getcwd()
        self._has_columns = columns
        self._versions = self._find_versions()
        with tempfile.TemporaryFile() as file:
            what = "rows" if columns else "stats"
            _programs.run("libexec/opscope-columns", [what], paths, output=file)
            self._file = _native.columns_open(file)
        self._snapshot = _native.columns_stats(self._file)

    def __repr__(self) -> str:
        names = ", ".join(repr(os.fsdecode(path)) for path in self._paths)
        spans = f": {len(self.spans):,} spans" if self._has_columns else ""
        return f"<opscope.Trace of {names}{spans}>"

    @property
    def spans(self) -> Columns:
        """A row for each finished span."""
        return self._columns(_native.SPANS)

    @property
    def counters(self) -> Columns:
        """A row for each sample of a counter."""
        return self._columns(_native.COUNTERS)

    def _columns(self, table: int) -> Columns:
        if not self._has_columns:
            raise _native.Error("this trace was read with columns=False")
        return Columns(self._file, table)

    def _find_versions(self) -> list[object]:
        folder = os.fsencode(self._folder or "")
        return [None if p == b"-" else _version(os.path.join(folder, p)) for p in self._paths]

    def _statistics(self) -> _native._Stats:
        return self._snapshot

    def _read_file(self, options: list[str]) -> str:
        if None in self._versions:
            raise _native.Error(
                "`by` and `skip_steps` read the trace again, and it came through a pipe: "
                "save it to a file first"
            )
        text = stats_command(options, self._paths, self._folder)
        if self._find_versions() != self._versions:
            _programs.warn("the trace has changed since opscope.read(): this is of the new one")
        return text


def read(*paths: _Path | Iterable[_Path], columns: bool = True) -> Trace:
    """Read files or folders, in any format that `opscope stats` takes, as one trace.

    An argument is a path, or a list of them. `columns=False` reads the statistics alone, which is
    quicker and takes no room.
    """
    groups = ([p] if isinstance(p, str | bytes | os.PathLike) else p for p in paths)
    encoded = [os.fsencode(path) for group in groups for path in group]
    if not encoded:
        raise _native.Error("opscope.read() needs a trace to read")
    return Trace(encoded, columns)
