"""How to compile the shims against the torch that is loaded."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from . import library, shim_cache

SONAME = "libopscope_torch.so"
_CUDA_SONAME = "libopscope_torch_cuda.so"
DISTRIBUTED_SONAME = "libopscope_torch_distributed.so"


def _language_standard(root: Path) -> str:
    """The one that this torch builds its own extensions with."""
    try:
        source = (root / "utils" / "cpp_extension.py").read_bytes()
    except OSError:
        source = b""
    return max(re.findall(rb"-std=c\+\+\d\d", source), default=b"-std=c++17").decode()


def recipe(root: Path) -> shim_cache.Recipe:
    """The shim for operators and the CPU allocator. `root` is torch's package."""
    return _recipe(root, Path(library.SHARE, "pytorch"), SONAME, "-ltorch_cpu")


def cuda_recipe(root: Path) -> shim_cache.Recipe:
    """The shim for the CUDA caching allocator."""
    base = _recipe(root, Path(library.SHARE, "pytorch", "cuda"), _CUDA_SONAME, "-lc10_cuda")
    search = [*base.search, *(f"-isystem{folder}" for folder in _cuda_headers(root))]
    return base._replace(runtime=f"{base.runtime} (GPU memory)", search=search)


def distributed_recipe(root: Path) -> shim_cache.Recipe:
    """The shim for collectives. Its headers are large, so only a distributed job compiles it."""
    shim = Path(library.SHARE, "pytorch", "distributed")
    base = _recipe(root, shim, DISTRIBUTED_SONAME, "-ltorch_cpu")
    # Some versions of gloo's header need torch's C++ API.
    api = [folder / "torch" / "csrc" / "api" / "include" for folder in _headers(root)]
    return base._replace(
        runtime=f"{base.runtime} (collectives)",
        headers=[*base.headers, shim.parent / "virtual_table.hpp", *sorted(shim.rglob("*.h"))],
        search=[*(f"-isystem{folder}" for folder in (shim / "stand_ins", *api)), *base.search],
    )


def _cuda_headers(root: Path) -> list[Path]:
    """The folders that may hold CUDA's headers, those closest to this torch first."""
    packages, prefix = root.parent, _library_folder(root).parent
    major = str(sys.modules["torch.version"].cuda).partition(".")[0]
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    places = [
        *(packages / "nvidia" / name for name in (f"cu{major}", "cuda_runtime", "cuda_nvcc")),
        *sorted(prefix.glob("targets/*-linux")),  # conda's
        # The runtime's wheel lacks crt/, which its headers include. torch requires triton.
        packages / "triton" / "backends" / "nvidia",
        *(Path(toolkit) for toolkit in toolkits if toolkit),
    ]
    return [place / "include" for place in places if (place / "include").is_dir()]


def _library_folder(root: Path) -> Path:
    """conda keeps the libraries and the headers in the prefix that this link leads to."""
    return (root / "lib" / "libtorch_cpu.so").resolve().parent


def _headers(root: Path) -> list[Path]:
    """The folder of torch's headers, if there is one."""
    folders = (root / "include", _library_folder(root).parent / "include")
    return [folder for folder in folders if (folder / "ATen" / "record_function.h").exists()][:1]


def _recipe(root: Path, shim: Path, soname: str, torch_library: str) -> shim_cache.Recipe:
    version = sys.modules["torch.version"]
    new_abi = getattr(sys.modules["torch._C"], "_GLIBCXX_USE_CXX11_ABI", True)
    flags = [_language_standard(root), "-O2", "-fPIC", "-fno-plt", "-fvisibility=hidden", "-shared"]
    flags += [f"-D_GLIBCXX_USE_CXX11_ABI={int(new_abi)}", f"-Wl,-soname,{soname}"]
    flags.append("-Wl,-z,nodelete")  # torch keeps pointers into it
    if not getattr(version, "debug", False):
        flags.append("-DNDEBUG")  # RecordFunction has other fields without it

    torch_cpu = root / "lib" / "libtorch_cpu.so"
    ours = Path(library.PREFIX)
    search = [f"-I{ours / 'include'}", f"-L{ours / 'lib'}", f"-L{root / 'lib'}"]
    search += [f"-isystem{folder}" for folder in _headers(root)]

    return shim_cache.Recipe(
        runtime=f"torch {version.__version__}",
        build=f"{getattr(version, 'git_version', '')} {torch_cpu.stat().st_size}",
        source=shim / "shim.cpp",
        headers=sorted([*shim.glob("*.hpp"), *(ours / "include" / "opscope").glob("*.h")]),
        flags=flags,
        search=search,
        # No run path: all three are loaded before the shim, and are found by soname.
        libraries=["-lopscope", torch_library, "-lc10"],
    )
