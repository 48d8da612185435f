"""docs/tutorial.md, run as it is written, finds what it says that it finds."""

import os
import re

import pytest

from support import manual, viewers

pytest.importorskip("torch", reason="scripts/setup torch")

PAGE = "tutorial.md"


def headings(table):
    """The words above each rule."""
    return [line.split() for line in re.findall(r"^(.*)\n-{20,}$", table, re.M)]


def first_rows(table):
    return re.findall(r"^-{20,}\n(.*?)  ", table, re.M)


def test_the_tutorial(python, run, prefix, tmp_path):
    # One thread, or a busy machine's scheduler would decide which layer is slow.
    path = f"{prefix / 'bin'}:{os.environ['PATH']}"
    environment = {"PATH": path, "COLUMNS": "100", "OMP_NUM_THREADS": "1"}
    script = "\n".join(manual.blocks(PAGE, "python"))
    printed = python(script, env=environment).stdout
    commands = manual.blocks(PAGE, "sh")
    outputs = [run(["sh", "-ec", command], env=environment).stdout for command in commands]
    _, layers, shapes, memory = outputs

    assert re.search(r"^aten::conv2d +10 ", printed, re.M)
    assert first_rows(layers)[0] == "body.0"
    assert "[64,32,9,9]" in first_rows(shapes)[0]
    assert first_rows(memory) == ["backward:", "body.0 (backward)", "ConvolutionBackward0"]
    for name in ("Swish::pure_python", "Swish::aten::sigmoid", "_backward_Swish::pure_python"):
        assert re.search(rf"^{name} +1 ", printed, re.M)

    shown = manual.blocks(PAGE, "")
    for excerpt, real in zip(shown, [*outputs, printed], strict=True):
        assert headings(excerpt)
        assert all(heading in headings(real) for heading in headings(excerpt))

    errors, (arrows,) = viewers.perfetto_sql(
        tmp_path / "net.json", viewers.IMPORT_ERRORS, "select count(*) from flow"
    )
    assert errors == []
    assert arrows[0] >= 5 * 7
