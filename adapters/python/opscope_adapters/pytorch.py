"""Loads the PyTorch shim, building it first if need be. It is given torch, and never imports it."""

from __future__ import annotations

import atexit
import ctypes
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from . import library, shim_cache, workers

_SONAME = "libopscope_torch.so"

# Holds the key of a shim that could not be built, so that children neither retry nor repeat it.
_FAILED_VARIABLE = "_OPSCOPE_TORCH_FAILED"

_settled = False  # attached, or given up


def attach() -> None:
    global _settled
    if _settled or "torch.version" not in sys.modules:
        return
    try:
        if not library.load().opscope_adapter_wants() & library.WANTS_ADAPTERS_READY:
            return
        workers.name_current()
        shim = library.find_loaded(_SONAME) or _load_shim(sys.modules["torch"])
        if shim:
            _start(shim)
    except Exception as error:
        if not _settled:
            library.say(f"PyTorch operators will not be recorded: {error}")
    _settled = True


def _start(shim: ctypes.CDLL) -> None:
    if shim.opscope_torch_attach(_cuda_is_unusable()) != 0:
        raise shim_cache.BuildError("the recorder has no room for another adapter")
    atexit.register(shim.opscope_torch_freeze)


def _cuda_is_unusable() -> bool:
    """True for a CUDA build on a machine with no driver, whose operators are all on the CPU.

    torch.cuda.is_available() would initialise the driver, which breaks a later fork.
    """
    if not getattr(sys.modules["torch.version"], "cuda", None):
        return False
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return True
    return False


def _load_shim(torch: ModuleType) -> ctypes.CDLL | None:
    recipe = _recipe(Path(str(torch.__file__)).parent)
    if os.environ.get(_FAILED_VARIABLE) == recipe.key:
        return None
    try:
        return shim_cache.load(recipe)
    except shim_cache.BuildError:
        os.putenv(_FAILED_VARIABLE, recipe.key)  # the program's os.environ stays as it was
        raise


def _language_standard(root: Path) -> str:
    """The one that this torch builds its own extensions with."""
    try:
        source = (root / "utils" / "cpp_extension.py").read_bytes()
    except OSError:
        source = b""
    return max(re.findall(rb"-std=c\+\+\d\d", source), default=b"-std=c++17").decode()


def _recipe(root: Path) -> shim_cache.Recipe:
    version = sys.modules["torch.version"]
    new_abi = getattr(sys.modules["torch._C"], "_GLIBCXX_USE_CXX11_ABI", True)
    flags = [_language_standard(root), "-O2", "-fPIC", "-fvisibility=hidden", "-shared"]
    flags += [f"-D_GLIBCXX_USE_CXX11_ABI={int(new_abi)}", f"-Wl,-soname,{_SONAME}"]
    if not getattr(version, "debug", False):
        flags.append("-DNDEBUG")  # RecordFunction has other fields without it

    # conda keeps the headers in the prefix that the library's link leads to.
    torch_cpu = (root / "lib" / "libtorch_cpu.so").resolve()
    folders = (root / "include", torch_cpu.parent.parent / "include")
    headers = [folder for folder in folders if (folder / "ATen" / "record_function.h").exists()]
    ours = Path(library.PREFIX)
    search = [f"-I{ours / 'include'}", f"-L{ours / 'lib'}", f"-L{root / 'lib'}"]
    search += [f"-isystem{folder}" for folder in headers[:1]]

    shim = Path(library.SHARE, "pytorch")
    return shim_cache.Recipe(
        runtime=f"torch {version.__version__}",
        build=f"{getattr(version, 'git_version', '')} {torch_cpu.stat().st_size}",
        source=shim / "shim.cpp",
        headers=sorted([*shim.glob("*.hpp"), *(ours / "include" / "opscope").glob("*.h")]),
        flags=flags,
        search=search,
        # No run path: all three are loaded before the shim, and are found by soname.
        libraries=["-lopscope", "-ltorch_cpu", "-lc10"],
    )
