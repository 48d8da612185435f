"""Opens the links of `opscope view` in headless Chromium, and prints what Perfetto then holds.

usage: view_in_browser.py OPSCOPE TRACE SCREENSHOT_FOLDER, with VIZTRACER_DIR set

It takes port 9001, so it runs only in a network namespace that has nothing but loopback.
"""

import contextlib
import functools
import http.server
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from base64 import b64decode
from pathlib import Path

SLICES = """(async () => {
    if (!window.globals?.getCurrentEngine()?.ready || !document.querySelector('canvas')) return;
    const engine = globals.engines.get(globals.getCurrentEngine().id), counts = {};
    const result = await engine.query('select name, count(*) as n from slice group by 1');
    for (const row = result.iter({name: 'str', n: 0}); row.valid(); row.next())
        counts[row.name] = row.n;
    return counts;
})()"""


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Browser:
    """Chromium's DevTools protocol: NUL-separated JSON on its descriptors 3 and 4."""

    def __init__(self, profile):
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--no-first-run"]
        flags += ["--disable-background-networking", "--disable-component-update"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]
        flags += ["--window-size=1400,800", f"--user-data-dir={profile}", "--remote-debugging-pipe"]
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.pending = b""
        self.last_id = 0

    def send(self, method, session=None, **params):
        self.last_id += 1
        message = {"id": self.last_id, "method": method, "params": params}
        message |= {"sessionId": session} if session else {}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            while b"\0" not in self.pending:
                more = self.process.stdout.read1()
                assert more, "Chromium ended"
                self.pending += more
            text, self.pending = self.pending.split(b"\0", 1)
            if (reply := json.loads(text)).get("id") == self.last_id:
                return reply.get("result", {})

    def attach(self, target):
        return self.send("Target.attachToTarget", targetId=target, flatten=True).get("sessionId")

    def evaluate(self, session, expression):
        options = {"awaitPromise": True, "returnByValue": True, "userGesture": True}
        reply = self.send("Runtime.evaluate", session, expression=expression, **options)
        return reply.get("result", {}).get("value")

    def slices(self, kind, ui):
        """Waits for a "page" or an "iframe" that shows the UI with a trace not yet counted."""
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            for target in self.send("Target.getTargets")["targetInfos"]:
                if target["type"] == kind and target["url"].startswith(ui):
                    session = self.attach(target["targetId"])
                    if counts := self.evaluate(session, f"!window.wasCounted && {SLICES}"):
                        self.evaluate(session, "window.wasCounted = true")
                        return counts
            time.sleep(0.3)
        raise TimeoutError(f"no {kind} loaded the trace")

    def screenshot(self, session, path):
        path.write_bytes(b64decode(self.send("Page.captureScreenshot", session)["data"]))

    def close(self):
        self.send("Browser.close")
        self.process.wait()


@contextlib.contextmanager
def viewing(opscope, trace, ui):
    command = [opscope, "view", trace, "--ui", ui, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def main(opscope, trace, screenshots):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this needs its own network"
    files = functools.partial(QuietFiles, directory=f"{os.environ['VIZTRACER_DIR']}/web_dist")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), files)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    ui = f"http://localhost:{server.server_port}"  # another site than 127.0.0.1, as the real one is

    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        contextlib.closing(Browser(profile)) as browser,
        viewing(opscope, trace, ui) as first_link,
        viewing(opscope, trace, ui) as second_link,
    ):
        found = {}
        tab = browser.attach(browser.send("Target.createTarget", url=first_link)["targetId"])
        found["by link"] = browser.slices("page", ui)
        browser.screenshot(tab, Path(screenshots, "link.png"))
        browser.send("Page.navigate", tab, url=second_link)
        found["in a frame"] = browser.slices("iframe", ui)
        browser.send("Page.reload", tab)
        found["after a reload"] = browser.slices("iframe", ui)
        browser.screenshot(tab, Path(screenshots, "frame.png"))
        browser.evaluate(tab, "document.querySelector('button').click()")
        found["in a new tab"] = browser.slices("page", ui)
    print(json.dumps({"ui": ui, "links": [first_link, second_link], "slices": found}))


if __name__ == "__main__":
    main(*sys.argv[1:])
