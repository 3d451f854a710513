"""`muxcore web` from outside: its process, a browser with no JavaScript, and a real one."""

import contextlib
import http.client
import json
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser
from urllib.parse import urlencode, urlsplit

from muxcore.testing import require

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
_PATIENCE = 60
_OFFLINE = (
    "--disable-background-networking", "--disable-component-update", "--disable-sync",
    "--disable-quic", "--disable-gpu", "--no-first-run", "--no-proxy-server",
)  # fmt: skip


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    require("chromium")
    expect.set_options(timeout=_PATIENCE * 1000)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=_OFFLINE)
        with contextlib.closing(browser):
            yield browser


class Server:
    def __init__(self, *flags, program=("muxcore",), port=0):
        self.flags, self._errors = flags, tempfile.TemporaryFile("w+")  # noqa: SIM115
        argv = [*program, "web", "--port", str(port), *flags]
        self.process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=self._errors, text=True
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.stop()
        self.origin, _, self.token = self.address.partition("/?token=")
        self.port, self.cookie = port or urlsplit(self.address).port, ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert "Traceback" not in (printed := self.stop()), printed

    def stop(self):
        """Returns all that it printed after its address."""
        self.process.terminate()
        self.process.wait(_PATIENCE)
        self._errors.seek(0)
        return self.process.stdout.read() + self._errors.read()

    def restarted(self, **options):
        """Another server on its port, for the same browser."""
        self.process.kill()
        self.process.wait()
        successor = Server(*self.flags, port=self.port, **options)
        successor.cookie = self.cookie
        return successor

    def request(self, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=_PATIENCE)
        origin = {} if body is None else {"Origin": self.origin}
        method = "GET" if body is None else "POST"
        connection.request(method, path, body, {"Cookie": self.cookie, **origin, **headers})
        return connection.getresponse()

    def enter(self):
        self.cookie = self.request(f"/?token={self.token}").headers["set-cookie"].partition(";")[0]
        return self

    def get(self, path="/", **query):
        reply = self.request(f"{path}?{urlencode(query)}" if query else path)
        return Page(reply.read().decode(), reply.status)

    def post(self, form):
        reply = self.request("/do", urlencode(form))
        if reply.status == 303:
            return self.get(reply.headers["location"])
        return Page(reply.read().decode(), reply.status)

    def updates(self, page):
        """Each new version of the page, until the stream ends."""
        for line in self.request(page.stream):
            if html := line.startswith(b"data:") and json.loads(line[5:]):
                yield Page(html)


class Page(HTMLParser):
    def __init__(self, html, status=200):
        super().__init__()
        self.html, self.status, self.text = html, status, ""
        self.tags, self.links, self.buttons = set(), {}, {}
        self._form, self._open = {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags.add(tag)
        if given.get("id") == "page":
            self.stream, self.outcome = given["data-stream"], given["data-outcome"]
        elif tag == "form":
            self._form = {}
        elif tag == "input" and "value" in given:
            self._form[given["name"]] = given["value"]
        elif tag in ("a", "button"):
            self._open = given, len(self.text)

    def handle_endtag(self, tag):
        if tag in ("a", "button"):
            given, start = self._open
            label = self.text[start:].strip().removesuffix("\u2026")
            if tag == "a":
                self.links[label] = given["href"]
            else:
                own = {given["name"]: given["value"]} if "name" in given else {}
                self.buttons[label] = self._form | own

    def handle_data(self, data):
        self.text += data
