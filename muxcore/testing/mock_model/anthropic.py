"""Anthropic's Messages API, as Claude Code speaks it."""

import json
import math
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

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
    event,
)

_ADDITIONS = re.compile(r"\s*(<system-reminder>|<command-|<local-command|\[Request interrupted)")
_STEERING = re.compile(r"The user sent a new message while.*?:\n(.*)\n\nThis is how Claude.*", re.S)
_PASTED = re.compile(r"<pasted_content [^>]*>\n(.*?)\n?</pasted_content [^>]*>", re.S)
_SUMMARISE = "create a detailed summary of"
_FULL_CONTEXT = 975_000  # of a million tokens


def handles(path: str) -> bool:
    return path.partition("?")[0] == "/v1/messages"


def read(path: str, body: Json) -> Request:
    said = [_parts(message) for message in body["messages"] if message["role"] == "user"]
    prompts = [_prompts(parts) for parts in said]
    after_tool = not prompts[-1] and any(part["type"] == "tool_result" for part in said[-1])
    side_reply = None if body.get("tools") else '{"title": "A test"}'
    everything = [text for texts in prompts for text in texts]
    if _SUMMARISE in json.dumps(body["messages"][-2:]):
        side_reply = f"<summary>The last prompt was: {everything[-2:-1]}</summary>"
    elif everything and everything[-1].startswith("[SUGGESTION MODE"):
        side_reply = "run the tests"
    counts = side_reply is not None  # its bill has titles and suggestions, as it has compactions
    return Request(everything, after_tool, body, side_reply, is_compaction=counts)


def write(request: Request, reply: Reply) -> Iterator[str | Json]:
    tokens = reply.tokens or Tokens()
    usage: Json = {"input_tokens": tokens.input, "cache_read_input_tokens": tokens.cache_read}
    usage["cache_creation_input_tokens"] = tokens.cache_write
    usage["cache_creation"] = {"ephemeral_5m_input_tokens": tokens.cache_write}
    message: Json = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message |= {"model": request.body["model"], "content": []}
    yield _event("message_start", message=message | {"usage": usage | {"output_tokens": 1}})
    for index, (block, deltas) in enumerate(_blocks(reply)):
        yield _event("content_block_start", index=index, content_block=block)
        for delta in deltas:
            yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    time.sleep(reply.late)
    reason = "max_tokens" if getattr(reply, "is_cut", False) else "end_turn"
    delta = {"stop_reason": reason if isinstance(reply, Say) else "tool_use"}
    yield _event("message_delta", delta=delta, usage=usage | {"output_tokens": tokens.output})
    yield _event("message_stop")


def reportable(request: Request, reply: Reply, tokens: Tokens) -> Tokens:
    return tokens._replace(cache_read=_FULL_CONTEXT) if reply.fills_context else tokens


def error(reply: Fail) -> tuple[int, Json, Json]:
    kind, status, text, headers = "invalid_request_error", reply.status, reply.message, {}
    match reply:
        case LockOut(balance=True):
            status, text = 400, "Your credit balance is too low to access the Anthropic API."
        case LockOut():
            kind, headers = "authentication_error", {"x-should-retry": "false"}
        case Refuse(status=529):
            kind, text = "overloaded_error", "Overloaded"
        case Refuse(until=None):
            kind = "rate_limit_error"
        case Refuse(until=float() | int() as until):
            kind = "rate_limit_error"
            limit: Json = {
                "status": "rejected",
                "reset": math.ceil(until),
                "overage-status": "rejected",
            }
            limit["representative-claim"] = "five_hour"
            headers = {f"anthropic-ratelimit-unified-{name}": each for name, each in limit.items()}
    return status, headers, {"type": "error", "error": {"type": kind, "message": text}}


def _blocks(reply: Reply) -> Iterator[tuple[Json, Iterable[Json]]]:
    """Each block as it begins, with its deltas."""
    if reply.thought:
        deltas = [{"type": "thinking_delta", "thinking": reply.thought}]
        deltas.append({"type": "signature_delta", "signature": "bWFkZS11cA=="})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    preface = getattr(reply, "preface", "")
    if isinstance(reply, Say) or preface:
        pieces = reply.pieces() if isinstance(reply, Say) else iter([preface])
        yield {"type": "text", "text": ""}, ({"type": "text_delta", "text": t} for t in pieces)
    if not isinstance(reply, Say):
        call = _call(reply)
        block: Json = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": call.name}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        yield block | {"input": {}}, [delta]


def _parts(message: Json) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _prompts(parts: list[Json]) -> list[str]:
    texts = [part["text"] for part in parts if part["type"] == "text"]
    texts = [_STEERING.sub(r"\1", text) for text in texts if not _ADDITIONS.match(text)]
    return [_PASTED.sub(r"\1", text).strip() for text in texts]


def _call(reply: Reply) -> Call:
    match reply:
        case Run(command):
            return Call("Bash", {"command": command})
        case Background(command):
            return Call("Bash", {"command": command, "run_in_background": True})
        case Delegate(prompt):
            return Call("Agent", {"description": "Look into it", "prompt": prompt})
        case Write(path, content):
            return Call("Write", {"file_path": path, "content": content})
        case Ask(text, labels):
            options = [{"label": label, "description": label} for label in labels]
            question = {"question": text, "header": "Pick", "options": options}
            return Call("AskUserQuestion", {"questions": [question | {"multiSelect": False}]})
    assert isinstance(reply, Call)
    return reply


def _event(kind: str, **fields: Any) -> str:
    return event({"type": kind, **fields}, kind)
