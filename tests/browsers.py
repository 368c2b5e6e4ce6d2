"""A tab of Chromium or of Firefox, with no network. A script's error fails the test that opened it."""

import base64
import io
import json
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
import pytest
import websocket
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

_HEIGHT = 800
_FIREFOX_SETTINGS = """
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("ui.systemUsesDarkTheme", 0);
"""
# Firefox says this also of a sound formula, if it lays the page out while that is half read.
# So the children are counted here, in the finished page.
_HALF_READ = "Invalid markup: Incorrect number of children"
_MALFORMED = """Object.entries({
    "msub, msup, munder, mover, mfrac, mroot": 2,
    "msubsup, munderover": 3,
}).flatMap(([tags, children]) => [...document.querySelectorAll(tags)]
    .filter(each => each.childElementCount != children)
    .map(each => each.outerHTML))"""


class _Tab:
    def open(self, path, width):
        self._go(path.as_uri(), {"width": width, "height": _HEIGHT})
        self.evaluate("document.fonts.ready.then(() => true)")
        self.faults += self.evaluate(_MALFORMED)

    def wait_for(self, expression, seconds=30):
        """The expression's value, once it is true."""
        deadline = time.monotonic() + seconds
        while not (value := self.evaluate(expression)):
            assert time.monotonic() < deadline, f"Never true: {expression}"
            time.sleep(0.1)
        return value

    def brightness(self):
        """Of each pixel in the window, from 0 to 1."""
        return imread(io.BytesIO(self.screenshot()))[..., :3].mean(axis=2)


class _Chromium(_Tab):
    def __init__(self, page):
        self.page, self.faults = page, []
        self.evaluate, self.screenshot = page.evaluate, page.screenshot
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda said: said.type == "error" and self.faults.append(said.text))
        page.on("request", lambda sent: sent.url[:4] == "http" and self.faults.append(sent.url))

    def _go(self, address, viewport):
        self.page.set_viewport_size(viewport)
        self.page.goto(address)


class _Firefox(_Tab):
    """Playwright drives only its own build of Firefox, so this speaks WebDriver BiDi."""

    def __init__(self, socket):
        self.socket, self.faults = socket, []
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded"])
        self.context = self._ask("browsingContext.create", type="tab")["context"]

    def _ask(self, method, **parameters):
        self.socket.send(json.dumps({"id": 0, "method": method, "params": parameters}))
        while (reply := json.loads(self.socket.recv()))["type"] == "event":
            entry = reply["params"]
            if entry["level"] == "error" and not entry["text"].startswith(_HALF_READ):
                self.faults.append(entry["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def _go(self, address, viewport):
        self._ask("browsingContext.setViewport", context=self.context, viewport=viewport)
        self._ask("browsingContext.navigate", context=self.context, url=address, wait="complete")

    def evaluate(self, expression):
        reply = self._ask(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then(value => JSON.stringify(value ?? null))",
            target={"context": self.context},
            awaitPromise=True,
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def screenshot(self):
        reply = self._ask("browsingContext.captureScreenshot", context=self.context)
        return base64.b64decode(reply["data"])


def _program(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    if psutil.LINUX and psutil.Process().rlimit(psutil.RLIMIT_AS)[0] != psutil.RLIM_INFINITY:
        pytest.skip("a browser cannot start under `ulimit -v`")
    return shutil.which(name)


@contextmanager
def chromium():
    program = _program("chromium")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program)) as browser,
    ):
        tab = _Chromium(browser.new_page(offline=True))
        yield tab
    assert not tab.faults, tab.faults


@contextmanager
def firefox():
    command = [_program("firefox-esr"), "--headless", "--remote-debugging-port", "0", "--profile"]
    with ExitStack() as stack:
        profile = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        (profile / "user.js").write_text(_FIREFOX_SETTINGS)
        # A file, since a pipe that nobody reads would fill and stop the browser.
        log = stack.enter_context((profile / "log").open("w"))
        process = stack.enter_context(subprocess.Popen([*command, profile], stdout=log, stderr=log))
        stack.callback(process.terminate)
        while not (address := re.search(r"(ws://\S+)\n", (profile / "log").read_text())):
            assert process.poll() is None, (profile / "log").read_text()
            time.sleep(0.1)
        socket = websocket.create_connection(
            f"{address[1]}/session", suppress_origin=True, http_no_proxy=["*"], timeout=120
        )
        tab = _Firefox(stack.enter_context(closing(socket)))
        yield tab
    assert not tab.faults, tab.faults
