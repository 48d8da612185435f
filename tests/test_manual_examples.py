"""Runs each page's examples as they are written, beside stand-ins for the reader's own files.

The tutorial and the C programs have tests of their own, which also check what they print.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import launchers, manual, mxnet, paths

STAND_INS = paths.PROGRAMS / "manual"

# They need a cluster or another profiler, or are CI's own steps and test_install.py's.
NOT_RUN = re.compile(r"^(srun|nsys|ncu|vtune|pip|make) |--nnodes|/shared/")
NOT_RUN_PAGES = {"development.md", "install.md", "tutorial.md"}

# With a network of its own, examples may use their default ports.
ALONE = ["unshare", "--map-root-user", "--net", "bash", "-o", "pipefail", "-ec"]
PREAMBLE = "ip link set lo up; trap 'kill $(jobs -p) 2>/dev/null || :; wait' EXIT\n"
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

# What a page takes for granted: a pattern in its examples, and the commands that provide it.
GRANTED = {
    r"\./(train|program|server)\b": "cc $EXAMPLES/matrix_demo.c $FLAGS -lm -pthread -o train\n"
    "cp train program; cp train server",
    r"\./job\.sh": "echo 'exec python train.py' >job.sh; chmod +x job.sh",
    r"\./solver": "mpicc $PROGRAMS/mpi_job.c $FLAGS -o job\n"
    "printf '#!/bin/sh\\nexec ./job 3' >solver; chmod +x solver",
    r"model\.gguf": "PYTHONPATH=$PROGRAMS/.. python -c "
    "'from support import tiny_llama; tiny_llama.write(\"model.gguf\")'",
    r"main\.ops": "opscope run -o main.ops -- python train.py",
    r"\A(opscope (convert|report) profile\.ops|.*worker0)": "mkdir traces logs\n"
    "opscope run --set profile_layers=true -- python train.py; cp profile.ops traces\n"
    "opscope convert profile.ops -o worker0.pt.trace.json.gz; cp worker0* logs\n"
    "gzip -dc worker0* | zstd >trace.json.zst",
}

PYTHON_GRANTED = """
import torch
from opscope import profiler
path, read, build_model = "rows.csv", list, lambda: torch.nn.Linear(2, 2)
"""


def runnable(page):
    kept = (
        "".join(line for line in block.splitlines(True) if not NOT_RUN.search(line))
        for block in manual.blocks(page, "sh")
    )
    return [block for block in kept if re.search("^[^#\n]", block, re.M)]


@pytest.mark.parametrize(
    "page", [p for p in manual.PAGES if p not in NOT_RUN_PAGES and runnable(p)]
)
def test_commands(page, run, cli, prefix, tmp_path):
    for module in ("torch", "pyopencl", "onnx", "gguf"):
        pytest.importorskip(module)
    for program in ("ip", "zstd", "mpirun", "clang"):
        shutil.which(program) or pytest.skip(f"{program} is not installed")
    if run([*ALONE, "true"], check=False).returncode:
        pytest.skip("user namespaces are not allowed here")
    llama = os.environ.get("OPSCOPE_TEST_LLAMA_BENCH") or pytest.skip("scripts/setup llama")
    shutil.copytree(STAND_INS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "examples").symlink_to(paths.EXAMPLES)
    folders = [prefix / "bin", Path(sys.executable).parent, os.environ["PATH"], Path(llama).parent]
    environment = launchers.LOOPBACK | MPI_SETTINGS
    environment |= {"PATH": ":".join(map(str, folders)), "EXAMPLES": paths.EXAMPLES}
    environment |= {"PROGRAMS": paths.PROGRAMS, "FLAGS": cli("doctor", "--cflags", "--libs").stdout}

    examples = runnable(page)
    granted = [made for pattern, made in GRANTED.items() if re.search(pattern, "".join(examples))]
    for script in [*granted, *examples]:
        script = script.replace("PREFIX/", f"{prefix}/")
        script = script.replace("python train_gluon", f"{mxnet.real_python()} train_gluon")
        script = re.sub(r"(--fail-above .*)", r"\1 || [ $? = 1 ]", script)  # either may be slower
        steps = {"STEPS": 10**6} if " &\n" in script else {}
        result = run([*ALONE, PREAMBLE + script], env=environment | steps, check=False)
        assert result.returncode == 0, script + result.stderr
        assert steps or "nothing was recorded" not in result.stderr, script


@pytest.mark.parametrize(
    "page", [p for p in manual.PAGES if p not in NOT_RUN_PAGES and manual.blocks(p, "python")]
)
def test_python(page, python):
    for module in ("torch", "pandas", "polars", "duckdb"):
        pytest.importorskip(module)
    # One that needs live servers is the core of examples/parameter_server.py, which is tested.
    examples = [text for text in manual.blocks(page, "python") if "RpcTransport" not in text]
    assert python(PYTHON_GRANTED + "\n".join(examples)).stderr == ""


def test_the_readmes_c(c_program, cli):
    (example,) = manual.blocks("README.md", "c")
    program = c_program(example + "int main(void) { decode(); }")
    assert re.search(r"^decode +1 ", cli("run", "--", program).stderr, re.M)
