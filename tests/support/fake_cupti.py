"""Builds tests/programs/cupti/: a fake driver, a fake CUPTI, and the scenes that drive them."""

import importlib.util
import subprocess
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "programs" / "cupti"


def triton_cuda():
    """Triton comes with PyTorch. It has a CUPTI that answers without a driver, and its headers."""
    triton = importlib.util.find_spec("triton")
    return triton and Path(triton.submodule_search_locations[0]) / "backends" / "nvidia"


def environment():
    return {"REAL_CUPTI": str(min((triton_cuda() / "lib" / "cupti").glob("libcupti.so.1?")))}


def build(prefix, folder, flags=()):
    """Returns the program. The real CUPTI must not take our driver for libcuda.so.1."""

    def compile_to(output, source, *more):
        common = ["-O1", "-g", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pthread", *flags]
        headers = ["-isystem", triton_cuda() / "include", f"-I{prefix}/include"]
        command = ["cc", *common, *headers, SOURCES / source, "-o", folder / output, *more, "-ldl"]
        subprocess.run(command, check=True)
        return folder / output

    driver = compile_to("libcuda.so.0", "driver.c", "-shared", "-fPIC")
    cupti = compile_to("libcupti.so.0", "cupti.c", "-shared", "-fPIC")
    ours = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lopscope"]
    return compile_to("scenes", "scenes.c", driver, cupti, *ours, "-Wl,--no-as-needed", "-lstdc++")
