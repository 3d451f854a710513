"""A stand-in for a model: a server on loopback that gives scripted replies to real agents.

    model.script(Run("touch x"), Say("Done"))    # the next two replies; then `model.default`
    assert model.heard == ["Make x"]

It is as rough as a real model. Every reply thinks first, reports its usage, and ends its stream
late. It can also start subagents and background commands, fill the context, and refuse requests.
Replies are the same for every agent. `support.dialects` puts them into each wire format.
"""

import collections
import dataclasses
import json
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from support import dialects


class Tokens(NamedTuple):
    """As muxcore counts them. A wire format that cannot report cache writes reports none."""

    input: int = 0  # without cached tokens
    output: int = 0  # with reasoning
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


@dataclasses.dataclass
class Reply:
    """With `hold=True`, a reply waits for `release()`. `reached` is set once it is asked for."""

    hold: bool = dataclasses.field(default=False, kw_only=True)
    thought: str = dataclasses.field(default="Let me think this over.", kw_only=True)
    late: float = dataclasses.field(default=0.15, kw_only=True)  # seconds until the stream ends
    tokens: Tokens | None = dataclasses.field(default=None, kw_only=True)  # or the model's choice
    fills_context: bool = dataclasses.field(default=False, kw_only=True)  # so the agent compacts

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
    is_cut: bool = False  # by the limit on output tokens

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
    preface: str = ""  # a text before the call


@dataclasses.dataclass
class Background(Reply):
    """A call that starts a command in the background."""

    command: str


@dataclasses.dataclass
class Delegate(Reply):
    """A call that starts a subagent, in the background if the agent can."""

    prompt: str


@dataclasses.dataclass
class Write(Reply):
    """A call of the agent's tool for making a file."""

    path: str  # absolute
    content: str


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


@dataclasses.dataclass
class Refuse(Fail):
    """A usage limit, with the headers of a real one; with status 529, an outage."""

    message: str = "You have reached your usage limit"
    status: int = 429
    until: float | None = None  # seconds since the epoch


@dataclasses.dataclass
class LockOut(Fail):
    """A failed log-in, or with `balance` an empty account, as each provider reports it."""

    message: str = "Your key is not accepted"
    status: int = 401
    balance: bool = False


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
        self.reported = []  # each `Request` that was answered, with its `Tokens`
        self.refusal = None  # a `Fail` for every request, until its `until` if it has one
        self.refused = []  # the requests that got it
        self._routes = {}
        self._random = random.Random(0)
        self._script = collections.deque()
        self._given = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def script(self, *replies):
        """Queue replies, and return the first."""
        self._script.extend(replies)
        return replies[0]

    def route(self, marker, *replies):
        """Queue replies for requests whose newest marked prompt holds `marker`."""
        self._routes.setdefault(marker, collections.deque()).extend(replies)
        return replies[0]

    def total(self, counts=lambda request: True):
        """The tokens that the conversations were told of, with subagents and compactions."""
        rows = [tokens for request, tokens in self.reported if counts(request)]
        return Tokens(*map(sum, zip(*rows, strict=True)))

    def reply_to(self, request, dialect):
        with self._lock:
            if self.refusal and time.time() < (getattr(self.refusal, "until", None) or 1e99):
                self.refused.append(request)
                return self.refusal
            if request.side_reply is None:
                reply = self._next_reply(request)
            else:
                reply = Say(request.side_reply, thought="", late=0)
            if not isinstance(reply, Fail):
                reply.tokens = dialect.reportable(request, reply, reply.tokens or self._tokens())
                if request.side_reply is None or request.is_compaction:
                    self.reported.append((request, reply.tokens))
        reply.reached.set()
        return reply

    def _tokens(self):
        count = self._random.randrange
        reasoning = count(1, 20)
        output = reasoning + count(1, 80)
        return Tokens(count(100, 900), output, count(1, 900), count(1, 90), reasoning)

    def _next_reply(self, request):
        known = (_shared(old.prompts, request.prompts) for old in self.requests)
        new = request.prompts[max(known, default=0) :]
        if not new and self._given and type(self._given[-1]) is Fail:
            return self._given[-1]
        self.heard += new
        self.requests.append(request)
        markers = (m for prompt in reversed(request.prompts) for m in self._routes if m in prompt)
        replies = self._routes.get(next(markers, None)) or self._script
        reply = replies.popleft() if replies else self.default(request)
        self._given.append(reply)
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
        reply = self.server.reply_to(request, dialect)
        if not isinstance(reply, Say):
            reply.wait()
        if isinstance(reply, Fail):
            status, headers, body = dialect.error(reply)
            self._send(status, [body], headers)
        else:
            self._send(200, dialect.write(request, reply))

    def do_GET(self):
        self.send_error(404)

    def _send(self, status, parts, headers=None):
        try:
            for index, part in enumerate(parts):
                is_json = isinstance(part, dict)
                if index == 0:
                    self.send_response(status)
                    kind = "application/json" if is_json else "text/event-stream"
                    self.send_header("Content-Type", kind)
                    for name, value in (headers or {}).items():
                        self.send_header(name, str(value))
                    self.end_headers()
                self.wfile.write((json.dumps(part) if is_json else part).encode())
        except ConnectionError:
            pass  # the agent was interrupted or killed

    def log_message(self, *_):
        pass
