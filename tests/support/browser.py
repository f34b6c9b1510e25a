"""The UI in Chromium, against a real node. A console error or a request off loopback fails the test."""

import inspect
import re
import shutil
import threading
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import trio
from playwright.sync_api import expect, sync_playwright

from buzznode.custody.signer import Signer
from buzznode.custody.vault import Vault
from buzznode.home import Home
from buzznode.node import Setup, open_node, serving
from buzznode.web.server import listen
from tests.support.node import PATIENCE_SECONDS, LocalNode

#: What a request meets when the node stops, before or during its answer.
NO_NODE = "ERR_CONNECTION|ERR_INCOMPLETE|ERR_EMPTY_RESPONSE|ERR_CONTENT_LENGTH|ERR_FAILED"
AXE = Path(__file__).parents[2] / ".cache/interop/axe/node_modules/axe-core/axe.min.js"
PATIENCE_MS = 20_000  # only a failing test waits this long
WIDE, NARROW = {"width": 1360, "height": 860}, {"width": 390, "height": 800}
#: Whatever a page or the browser itself asks for, no name but these resolves.
_NO_NETWORK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
#: Chromium's own toolbar is a web page too, and loading it for each profile costs more than most tests do.
_LEAN = (
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,"
    "WebUIReloadButton,PreloadTopChromeWebUI,SpareRendererForSitePerProcess",
)

expect.set_options(timeout=PATIENCE_MS)


class ThreadedNode:
    """A `LocalNode` in a thread of its own, whose async methods are plain calls here."""

    def __init__(self, folder, vault=None):
        self.folder, self.port = folder, 0
        self._vault, self._thread = vault or Vault.in_memory(), None

    def __getattr__(self, name):
        found = getattr(self.local, name)
        return partial(self.run, found) if inspect.ismethod(found) else found

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def run(self, function, /, *arguments, **keywords):
        """Call a function, async or not, in the node's thread."""

        async def call():
            result = function(*arguments, **keywords)
            return await result if inspect.isawaitable(result) else result

        return trio.from_thread.run(call, trio_token=self._token)

    def start(self):
        """After `stop`, this serves the same home on the same port."""
        ready = Future()

        async def unlock(header):
            return self._vault

        async def serve():
            self._token, self._stopping = trio.lowlevel.current_trio_token(), trio.Event()
            try:
                async with (
                    open_node(Home(self.folder / "home"), unlock, Setup("Ada", Signer())) as services,
                    serving(services, await listen(self.port)),
                ):
                    ready.set_result(LocalNode(services, self.folder))
                    await self._stopping.wait()
            except Exception as error:
                if ready.done():
                    raise
                ready.set_exception(error)

        self._thread = threading.Thread(target=trio.run, args=[serve], daemon=True)
        self._thread.start()
        self.local = ready.result(PATIENCE_SECONDS)
        self.port = self.local.services.port
        return self

    def stop(self):
        if self._thread:
            self.run(self._stopping.set)
            self._thread.join()
            self._thread = None


class Browser:
    """One browser profile. Its tabs share cookies and storage."""

    def __init__(self, chromium, **options):
        self.context = chromium.new_context(viewport=WIDE, reduced_motion="reduce", **options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.faults, self._expected = [], []
        self.context.on("console", lambda note: note.type == "error" and self.faults.append(note.text))
        self.context.on("weberror", lambda error: self.faults.append(f"uncaught: {error.error}"))
        self.context.on("request", self._check_request)

    def _check_request(self, request):
        if urlsplit(request.url.removeprefix("blob:")).hostname not in ("127.0.0.1", "localhost"):
            self.faults.append(f"a request off loopback: {request.url}")

    def expect_errors(self, pattern):
        """Chromium logs an error for each refused request, and for each that finds no node."""
        self._expected.append(pattern)

    def open(self, url):
        page = self.context.new_page()
        page.goto(url)
        return page

    def sign_in(self, node, path="/"):
        """A new tab, showing `path`."""
        page = self.open(node.call("session.link", path=path))
        page.locator("#main > *").first.wait_for(state="attached")
        page.locator("#sidebar > *").first.wait_for(state="attached")
        return page

    def in_general(self, node):
        page = self.sign_in(node, f"/chat/{node.general}")
        page.locator(".composer.blank").wait_for()
        return page

    def close(self):
        faults = [fault for fault in self.faults if not any(re.search(p, fault) for p in self._expected)]
        self.context.close()
        assert not faults, faults


def launch(playwright):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    return playwright.chromium.launch(executable_path=program, args=[_NO_NETWORK, *_LEAN])


def serious_violations(page):
    """What axe-core finds serious or critical in the page as it stands. For tests/interop/."""
    if not AXE.exists():
        pytest.skip("axe-core is not installed; run tests/interop/install-axe.sh")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    violations = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    return [
        f"{violation['id']}: {node['html'][:160]} {node['failureSummary'][-200:]}"
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]


@pytest.fixture(scope="session")
def chromium():
    with sync_playwright() as playwright, launch(playwright) as launched:
        yield launched


@pytest.fixture
def site(tmp_path):
    """A serving node, for tests that are not async."""
    node = ThreadedNode(tmp_path).start()
    yield node
    node.stop()


@pytest.fixture
def browser(chromium, site):
    """It takes `site` so as to close before the node does."""
    profile = Browser(chromium)
    yield profile
    profile.close()


def composer(page, area="#main"):
    return page.locator(f"{area} .composer textarea")


def message(page, text, area="#main"):
    return page.locator(f"{area} .message", has=page.locator(".prose, .patch", has_text=text))


def send(page, text, area="#main"):
    composer(page, area).fill(text)
    composer(page, area).press("Enter")
