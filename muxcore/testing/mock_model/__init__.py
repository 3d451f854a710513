"""A stand-in for a model: a server on loopback that gives scripted replies to real agents.

    model.script(Run("touch x"), Say("Done"))    # the next two replies; then `model.default`
    assert model.heard == ["Make x"]

It is as rough as a real model. Every reply thinks first, reports its usage, and ends its stream
late. It can also start subagents and background commands, fill the context, and refuse requests.
Replies are the same for every agent.

Each other module here is one wire format, and has:

- `handles(path)`: is a POST to this path in its format?
- `read(path, body)`: the `Request` in a parsed body.
- `write(request, reply)`: yields `event(...)` strings, or one dict for a plain JSON response.
  It takes the text of a `Say` from `reply.pieces()`, which is what makes it slow or held.
  It sends `reply.thought` first, reports `reply.tokens`, and ends `reply.late` seconds late.
- `reportable(request, reply, tokens)`: the tokens as the format can report them, and with as many
  as fill the model's context if the reply `fills_context`.
- `error(reply)`: the status, the headers and the JSON body of a `Fail`.
"""

import collections
import json
import random
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import ModuleType
from typing import Any

from muxcore.testing.mock_model import anthropic, chat, gemini, responses
from muxcore.testing.mock_model.replies import (
    Ask,
    Background,
    Call,
    Delegate,
    Fail,
    Json,
    LockOut,
    Refuse,
    Reply,
    Request,
    Run,
    Say,
    Tokens,
    Write,
)

__all__ = [
    "Ask",
    "Background",
    "Call",
    "Delegate",
    "Fail",
    "LockOut",
    "Model",
    "Refuse",
    "Reply",
    "Request",
    "Run",
    "Say",
    "Tokens",
    "Write",
    "chat",
    "echo",
]

_DIALECTS = (anthropic, chat, gemini, responses)


def echo(request: Request) -> Reply:
    """Answer a prompt with "Echo: PROMPT", and a tool's result with "Finished"."""
    return Say("Finished" if request.after_tool else f"Echo: {request.prompts[-1]}")


class Model(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.default: Callable[[Request], Reply] = echo  # for when the script has run out
        self.heard: list[str] = []  # each prompt once, however often the conversation repeats it
        self.requests: list[Request] = []  # without side requests
        self.reported: list[tuple[Request, Tokens]] = []  # those that were answered
        self.refusal: Fail | None = None  # for every request, until its `until` if it has one
        self.refused: list[Request] = []  # the requests that got it
        self._routes: dict[str, collections.deque[Reply]] = {}
        self._random = random.Random(0)
        self._script = collections.deque[Reply]()
        self._given: list[Reply] = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def script(self, *replies: Reply) -> Reply:
        """Queue replies, and return the first."""
        self._script.extend(replies)
        return replies[0]

    def route(self, marker: str, *replies: Reply) -> Reply:
        """Queue replies for requests whose newest marked prompt holds `marker`."""
        self._routes.setdefault(marker, collections.deque()).extend(replies)
        return replies[0]

    def total(self, counts: Callable[[Request], bool] = lambda request: True) -> Tokens:
        """The tokens that the conversations were told of, with subagents and compactions."""
        rows = [tokens for request, tokens in self.reported if counts(request)]
        return Tokens(*map(sum, zip(*rows, strict=True)))

    def reply_to(self, request: Request, dialect: ModuleType) -> Reply:
        with self._lock:
            if self.refusal and time.time() < (getattr(self.refusal, "until", None) or 1e99):
                self.refused.append(request)
                return self.refusal
            if request.side_reply is None:
                reply = self._next_reply(request)
            else:
                reply = Say(request.side_reply, thought="", late=0)
            if not isinstance(reply, Fail):
                tokens = dialect.reportable(request, reply, reply.tokens or self._tokens(request))
                reply.tokens = tokens
                if request.side_reply is None or request.is_compaction:
                    self.reported.append((request, tokens))
        reply.reached.set()
        return reply

    def _tokens(self, request: Request) -> Tokens:
        count = self._random.randrange
        reasoning = count(1, 20)
        output = reasoning + count(1, 80)
        tokens = Tokens(count(100, 900), output, count(1, 900), count(1, 90), reasoning)
        for last, reported in self.reported[-1:]:  # a request that is repeated has the same size
            if "messages" in request.body and last.body.get("messages") == request.body["messages"]:
                return reported._replace(output=output, reasoning=reasoning)
        return tokens

    def _next_reply(self, request: Request) -> Reply:
        known = (_shared(old.prompts, request.prompts) for old in self.requests)
        new = request.prompts[max(known, default=0) :]
        if not new and self._given and type(self._given[-1]) is Fail:
            return self._given[-1]
        self.heard += new
        self.requests.append(request)
        markers = (m for prompt in reversed(request.prompts) for m in self._routes if m in prompt)
        replies = self._routes.get(next(markers, "")) or self._script
        reply = replies.popleft() if replies else self.default(request)
        self._given.append(reply)
        return reply

    def server_close(self) -> None:
        for reply in self._given:
            reply.release()
        self.shutdown()
        super().server_close()


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    """How many prompts two conversations begin with alike."""
    pairs = list(zip(old, new, strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))


class _Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        dialect = next((each for each in _DIALECTS if each.handles(self.path)), None)
        if not dialect:
            self.send_error(404)
            return
        request = dialect.read(self.path, json.loads(body))
        reply = self.server.reply_to(request, dialect)
        if not isinstance(reply, Say):
            reply.wait()
        if isinstance(reply, Fail):
            status, headers, error = dialect.error(reply)
            self._send(status, [error], headers)
        else:
            self._send(200, dialect.write(request, reply))

    def do_GET(self) -> None:
        self.send_error(404)

    def _send(self, status: int, parts: Iterable[str | Json], headers: Json | None = None) -> None:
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
                self.wfile.write((part if isinstance(part, str) else json.dumps(part)).encode())
        except ConnectionError:
            pass  # the agent was interrupted or killed

    def log_message(self, *_: Any) -> None:
        pass
