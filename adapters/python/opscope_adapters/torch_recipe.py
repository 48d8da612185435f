"""How to compile the shim against the torch that is loaded."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from . import library, shim_cache

SONAME = "libopscope_torch.so"


def _language_standard(root: Path) -> str:
    """The one that this torch builds its own extensions with."""
    try:
        source = (root / "utils" / "cpp_extension.py").read_bytes()
    except OSError:
        source = b""
    return max(re.findall(rb"-std=c\+\+\d\d", source), default=b"-std=c++17").decode()


def recipe(root: Path) -> shim_cache.Recipe:
    version = sys.modules["torch.version"]
    new_abi = getattr(sys.modules["torch._C"], "_GLIBCXX_USE_CXX11_ABI", True)
    flags = [_language_standard(root), "-O2", "-fPIC", "-fvisibility=hidden", "-shared"]
    flags += [f"-D_GLIBCXX_USE_CXX11_ABI={int(new_abi)}", f"-Wl,-soname,{SONAME}"]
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
