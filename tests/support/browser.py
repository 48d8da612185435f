"""Headless Chromium, in a network namespace with no way out, driven by tools/page_drive."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest

from support import processes
from support.paths import TOOLS

CENTRE = """(element => {
    element.scrollIntoView({block: 'center'});
    const box = element.getBoundingClientRect();
    return [box.left + box.width * %s, box.top + box.height / 2];
})(%s)"""


class Browser:
    """An `element` is a JavaScript expression."""

    def __init__(self, process):
        self.process = process

    def call(self, *command):
        self.process.stdin.write(json.dumps(command) + "\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        answer = json.loads(line)
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def open(self, path, **screen):
        self.call("open", str(path), screen)

    def run(self, expression):
        return self.call("run", expression)

    def log(self):
        """Console messages, exceptions, dialogs and requests since the page was opened."""
        return self.call("log")

    def texts(self, selector):
        return self.run(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".map(element => element.textContent.replaceAll('\\u00a0', ' '))"
        )

    def mouse(self, kind, element, across=0.5):
        x, y = self.run(CENTRE % (across, element))
        self.run("0")  # lets the scrolling end
        event = {"type": f"mouse{kind}", "x": x, "y": y}
        pressed = {} if kind == "Moved" else {"button": "left", "clickCount": 1}
        self.call("send", "Input.dispatchMouseEvent", event | pressed)

    def click(self, element):
        self.mouse("Pressed", element)
        self.mouse("Released", element)

    def press(self, key):
        text = "\r" if key == "Enter" else key if len(key) == 1 else ""
        self.call("send", "Input.dispatchKeyEvent", {"type": "keyDown", "key": key, "text": text})


def isolated():
    """What to put before a command, to give it a network with nothing but loopback."""
    for program in ("node", "chromium", "ip", "unshare"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed: scripts/setup viewers")
    unshare = ["unshare", "--net"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
    if subprocess.run([*unshare, "true"], stderr=subprocess.DEVNULL).returncode != 0:
        pytest.skip("this machine does not let us make a network namespace")
    return [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@contextlib.contextmanager
def start(folder, *, is_isolated=False):
    """`is_isolated` says that the caller has such a network already, which it then shares."""
    command = [*([] if is_isolated else isolated()), TOOLS / "page_drive"]
    with processes.start(command, cwd=folder, stdin=subprocess.PIPE) as process:
        try:
            yield Browser(process)
            process.communicate(timeout=60)
        finally:
            processes.kill_group(process)
