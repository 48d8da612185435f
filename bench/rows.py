"""How each benchmark gives its results to run.py: a line a figure, with tabs between its fields."""

import os
import subprocess
from typing import NamedTuple


class Row(NamedTuple):
    label: str
    figure: str
    target: str
    verdict: str


def report(label: str, figure: str, target: str = "-", met: bool = True) -> None:
    print(*Row(label, figure, target, "ok" if met else "MISS"), sep="\t", flush=True)


def output_of(*command: object, **variables: object) -> str:
    words = [str(word) for word in command]
    env = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(words, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
