"""Runs the programs that come with the package, and makes Python's own of what they say."""

from __future__ import annotations

import errno
import os
import re
import sys
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import IO

from opscope import _native

_FOLDER = os.path.dirname(__file__)
_DESCRIPTOR = re.compile(rb"/(?:dev|proc/self)/fd/(\d+)")


def warn(message: str) -> None:
    """Blames the line that called this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and os.path.dirname(frame.f_code.co_filename) == _FOLDER:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def _failure(status: int, messages: list[str]) -> Exception:
    """Takes the reason out of `messages`. It comes last, but for advice on usage under it."""
    if status < 0 or not messages:
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return _native.Error(f"the process that read the trace {how}")
    reason = messages.pop().partition("\nTry: ")[0]
    if reason.startswith("cannot read ") and reason.endswith(": No such file or directory"):
        return FileNotFoundError(errno.ENOENT, reason)
    return _native.Error(reason)


def run(
    program: str,
    arguments: Sequence[str],
    paths: Sequence[bytes],
    *,
    folder: str | None = None,
    output: IO[bytes] | None = None,
) -> bytes:
    """Returns what it printed, unless that goes to `output`. An interrupt kills it."""
    import subprocess  # here, so that importing opscope stays quick

    named = [_DESCRIPTOR.fullmatch(path) for path in paths if os.path.exists(path)]
    result = subprocess.run(
        [os.path.join(_FOLDER, program), *arguments, *paths],
        stdout=output or subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=folder,
        pass_fds=[int(match[1]) for match in named if match],
    )
    said = re.split(r"^opscope: ", result.stderr.decode(errors="replace"), flags=re.MULTILINE)
    messages = [message.rstrip() for message in said if message.strip()]
    failure = _failure(result.returncode, messages) if result.returncode else None
    for message in messages:
        warn(message)
    if failure:
        raise failure
    return result.stdout
