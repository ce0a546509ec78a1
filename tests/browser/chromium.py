"""Drives Chromium through its DevTools protocol, over pipes.

`python chromium.py PAGE PICTURE` saves a picture of a page.
"""

import base64
import io
import itertools
import json
import os
import select
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

WAIT_SECONDS = 120
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--no-first-run",
    # The browser itself reaches no host.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    # Chromium does not start as root with its sandbox.
    *["--no-sandbox"] * (os.geteuid() == 0),
]
NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


class Chromium:
    """A browser with one tab. `events` has all that the tab has reported since `open`."""

    def __init__(self, profile):
        # The browser reads descriptor 3 and writes descriptor 4.
        start = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null'
        self.process = subprocess.Popen(
            ["sh", "-c", start, "sh", *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.numbers = itertools.count(1)
        self.unread = b""
        self.events = []
        self.session = {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        """The browser ends when its pipe does."""
        self.process.communicate(timeout=WAIT_SECONDS)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], WAIT_SECONDS)[0], "no answer"
            chunk = os.read(self.process.stdout.fileno(), 1 << 20)
            assert chunk, "the browser has ended"
            self.unread += chunk
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **parameters):
        request = {"id": next(self.numbers), "method": method, "params": parameters}
        self.process.stdin.write(json.dumps(request | self.session).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self.receive()).get("id") != request["id"]:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def reported(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer["exceptionDetails"]
        return answer["result"].get("value")

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)

    def open(self, path, scheme="light", width=1440, height=900):
        """Returns the seconds until the page had painted its graph."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.prefer(scheme)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.reported("Page.loadEventFired"):
            self.receive()
        return self.evaluate(f"{NEXT_FRAME}.then(() => performance.now())") / 1000

    def complaints(self):
        """The page's exceptions, dialogs and log entries, such as those of its security policy."""
        self.evaluate(NEXT_FRAME)
        methods = ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
        return [details for method in methods for details in self.reported(method)]

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")

    def press(self, *keys):
        for key in keys:
            typed = {"text": key} if len(key) == 1 else {}
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, **typed)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def mouse(self, kind, x, y, **more):
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **more)

    def drag(self, start, end):
        self.mouse("mousePressed", *start, button="left", clickCount=1)
        self.mouse("mouseMoved", *end, button="left")
        self.mouse("mouseReleased", *end, button="left", clickCount=1)

    def click(self, x, y):
        self.drag((x, y), (x, y))

    def screenshot(self):
        self.evaluate(NEXT_FRAME)
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])


if __name__ == "__main__":
    page, picture = (Path(name).resolve() for name in sys.argv[1:])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        browser = Chromium(folder)
        print(f"The page opened in {browser.open(page):.2f} s.")
        Image.open(io.BytesIO(browser.screenshot())).quantize(256, Image.MAXCOVERAGE).save(picture)
        browser.close()
