"""A stand-in for a model: a server on loopback that gives scripted replies to real agents.

    model.script(Run("touch x"), Say("Done"))    # the next two replies; then `model.default`
    assert model.heard == ["Make x"]

Replies are the same for every agent. `support.dialects` puts them into each wire format.
"""

import collections
import dataclasses
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import dialects


@dataclasses.dataclass
class Reply:
    """With `hold=True`, a reply waits for `release()`. `reached` is set once it is asked for."""

    hold: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self):
        self.reached = threading.Event()
        self._released = threading.Event()

    def release(self):
        self._released.set()

    def wait(self):
        if self.hold:
            self._released.wait()


@dataclasses.dataclass
class Say(Reply):
    """A text. If it is held, its first half is sent at once."""

    text: str
    seconds: float = 0.0  # between the halves

    def pieces(self):
        middle = len(self.text) // 2
        if middle:
            yield self.text[:middle]
        self.wait()
        time.sleep(self.seconds)
        yield self.text[middle:]


@dataclasses.dataclass
class Run(Reply):
    """A call of the agent's shell tool, in a form for which it asks permission."""

    command: str


@dataclasses.dataclass
class Ask(Reply):
    """A call of the agent's tool for putting a question to the user."""

    question: str
    options: tuple = ("Red", "Blue")


@dataclasses.dataclass
class Call(Reply):
    """A call of any tool, by the name that the agent gives it."""

    name: str
    arguments: dict


@dataclasses.dataclass
class Fail(Reply):
    """An HTTP error, which is repeated if the agent tries again."""

    message: str = "The model is out of order"
    status: int = 400


def echo(request):
    """Answer a prompt with "Echo: PROMPT", and a tool's result with "Finished"."""
    return Say("Finished" if request.after_tool else f"Echo: {request.prompts[-1]}")


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.default = echo  # gives the reply to a `Request` when the script has run out
        self.heard = []  # each prompt once, however often the conversation repeats it
        self.requests = []  # without side requests
        self._script = collections.deque()
        self._given = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def script(self, *replies):
        """Queue replies, and return the first."""
        self._script.extend(replies)
        return replies[0]

    def reply_to(self, request):
        if request.side_reply is not None:
            return Say(request.side_reply)
        with self._lock:
            known = (_shared(old.prompts, request.prompts) for old in self.requests)
            new = request.prompts[max(known, default=0) :]
            if not new and self._given and isinstance(self._given[-1], Fail):
                return self._given[-1]
            self.heard += new
            self.requests.append(request)
            reply = self._script.popleft() if self._script else self.default(request)
            self._given.append(reply)
        reply.reached.set()
        return reply

    def server_close(self):
        for reply in self._given:
            reply.release()
        self.shutdown()
        super().server_close()


def _shared(old, new):
    """How many prompts two conversations begin with alike."""
    pairs = list(zip(old, new, strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        dialect = dialects.for_path(self.path)
        if not dialect:
            self.send_error(404)
            return
        request = dialect.read(self.path, json.loads(body))
        reply = self.server.reply_to(request)
        if not isinstance(reply, Say):
            reply.wait()
        if isinstance(reply, Fail):
            self._send(reply.status, [dialect.error(reply)])
        else:
            self._send(200, dialect.write(request, reply))

    def do_GET(self):
        self.send_error(404)

    def _send(self, status, parts):
        try:
            for index, part in enumerate(parts):
                is_json = isinstance(part, dict)
                if index == 0:
                    self.send_response(status)
                    kind = "application/json" if is_json else "text/event-stream"
                    self.send_header("Content-Type", kind)
                    self.end_headers()
                self.wfile.write((json.dumps(part) if is_json else part).encode())
        except ConnectionError:
            pass  # the agent was interrupted or killed

    def log_message(self, *_):
        pass
