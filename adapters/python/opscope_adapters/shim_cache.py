"""Compiles a shim once for each build of a runtime, and keeps it.

Many processes may start at once. A lock spares them compiling side by side, but nothing depends on
it: a shim appears in the cache whole, by a rename.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import hashlib
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .library import say

_COMPILE_TIMEOUT_S = 300
_LOCK_TIMEOUT_S = 120


class BuildError(Exception):
    """Why there is no shim, and what the user can do about it."""


class Recipe(NamedTuple):
    runtime: str  # its name and version
    build: str  # what else tells its builds apart
    source: Path
    headers: list[Path]
    flags: list[str]
    search: list[str]  # no part of the key, so that environments with one build share a shim
    libraries: list[str]

    @property
    def key(self) -> str:
        # A home folder may be shared by unlike machines.
        machine = [os.uname().machine, _c_library()]
        words = [self.runtime, self.build, *machine, *self.flags, *self.libraries]
        digest = hashlib.sha256("\0".join(words).encode())
        for path in (self.source, *self.headers):
            digest.update(path.read_bytes())
        return re.sub(r"[^\w.+]", "-", self.runtime) + "-" + digest.hexdigest()[:16]


def load(recipe: Recipe) -> ctypes.CDLL:
    name = f"{recipe.key}.so"
    cache = _cache_folder()
    shim = _load_cached(cache / name) if cache else None  # it may be read-only, yet filled
    if shim:
        return shim
    with _writable_folder(cache) as folder, _locked(folder / f"{name}.lock"):
        path = folder / name
        shim = _load_cached(path)
        if shim:
            return shim
        _compile(recipe, path)
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            raise BuildError(f"the adapter does not load: {error}") from None


def _c_library() -> str:
    try:
        return os.confstr("CS_GNU_LIBC_VERSION") or ""
    except (OSError, ValueError):
        return ""


def _load_cached(path: Path) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(str(path))
    except OSError:  # missing or damaged
        return None


def _cache_folder() -> Path | None:
    chosen = os.environ.get("OPSCOPE_CACHE_DIR")
    if chosen:
        return Path(os.path.abspath(chosen))
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.cache")
    return Path(base, "opscope") if os.path.isabs(base) else None


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return True
    except OSError:
        return False


def _is_private(folder: Path) -> bool:
    """Code is loaded from there, and anyone can take a name in the temporary folder."""
    status = folder.lstat()
    is_ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
    return is_ours and not status.st_mode & 0o077


@contextlib.contextmanager
def _writable_folder(cache: Path | None) -> Iterator[Path]:
    if cache and _is_writable(cache):
        yield cache
        return
    spare = Path(tempfile.gettempdir(), f"opscope-cache-{os.geteuid()}")
    with contextlib.suppress(FileExistsError):
        spare.mkdir(mode=0o700)
    if _is_private(spare):
        yield spare
        return
    with tempfile.TemporaryDirectory(prefix="opscope-cache-") as scratch:
        yield Path(scratch)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Go on without the lock if its holder is stuck, or the file system has no locks."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            file = held.enter_context(path.open("ab"))
            deadline = time.monotonic() + _LOCK_TIMEOUT_S
            while time.monotonic() < deadline:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    time.sleep(0.05)
                else:
                    # Closing is not enough: a child forked meanwhile would keep the lock.
                    held.callback(fcntl.flock, file, fcntl.LOCK_UN)
                    break
        yield


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    missing = f" ({chosen[0]}, from CXX)" if chosen else ""
    raise BuildError(f"no C++ compiler was found{missing}; install g++, or name one in CXX")


def _compiler_environment(scratch: str) -> dict[str, str]:
    """The compiler is no part of the program, so nothing may make it record."""
    ours = ("OPSCOPE_", "MXNET_PROFILER_", "LD_PRELOAD")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return {**kept, "TMPDIR": scratch}


def _run(command: list[str], log: Path, scratch: str) -> int:
    with log.open("wb") as output:
        output.write(os.fsencode(shlex.join(command)) + b"\n")
        output.flush()
        compiler = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=_compiler_environment(scratch),
            start_new_session=True,  # so that its own children can be stopped with it
        )
    try:
        return compiler.wait(_COMPILE_TIMEOUT_S)
    except BaseException:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(compiler.pid, signal.SIGKILL)
            compiler.wait(5)
        raise


def _compile(recipe: Recipe, path: Path) -> None:
    compiler = _compiler()
    say(f"compiling the adapter for {recipe.runtime}; this happens once")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix="building-") as scratch:
        built, log = Path(scratch, "shim.so"), Path(scratch, "log")
        arguments = [*recipe.flags, *recipe.search, str(recipe.source), *recipe.libraries]
        try:
            status = _run([*compiler, *arguments, "-o", str(built)], log, scratch)
        except (OSError, subprocess.TimeoutExpired) as error:
            reason = error.strerror if isinstance(error, OSError) else "it took too long"
            raise BuildError(f"cannot run {compiler[0]}: {reason}") from None
        # A program that ignores SIGCHLD gets a status of 0 whatever happened.
        if status != 0 or not built.exists():
            kept = log.replace(path.with_suffix(".log"))
            raise BuildError(f"the adapter did not compile; the compiler's output is in {kept}")
        with built.open("rb") as file:
            os.fsync(file.fileno())  # loading a truncated library is a SIGBUS
        built.replace(path)
