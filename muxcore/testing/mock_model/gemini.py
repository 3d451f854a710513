"""Google's Gemini API, as Gemini CLI speaks it."""

import math
import re
import time
from collections.abc import Iterator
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

_ADDITIONS = ("<session_context>", "System: Potential loop detected.", "[System: ")
_ATTACHED = "\n--- Content from referenced files ---"
_SNAPSHOT = re.compile("<state_snapshot>(.*)</state_snapshot>", re.DOTALL)
_FULL_CONTEXT, _MOST_OUTPUT = 900_000, 65_536
_STATUSES = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
_RPC = "type.googleapis.com/google.rpc."


def handles(path: str) -> bool:
    return "generatecontent" in path.lower()


def read(path: str, body: Json) -> Request:
    said = [content["parts"] for content in body["contents"] if content["role"] == "user"]
    texts = [text for parts in said for text in _texts(parts)]
    prompts = [text for text in texts if not (text.startswith(_ADDITIONS) or _SNAPSHOT.match(text))]
    request = Request(prompts, "functionResponse" in said[-1][-1], body)
    if ":stream" not in path:
        request.is_compaction = "<state_snapshot>" in said[-1][-1].get("text", "")
        summary = "<state_snapshot>The work so far</state_snapshot>"
        request.side_reply = summary if request.is_compaction else "{}"
    return request


def write(request: Request, reply: Reply) -> Iterator[str | Json]:
    last = {"finishReason": "MAX_TOKENS" if getattr(reply, "is_cut", False) else "STOP"}
    usage = {"usageMetadata": _usage(reply.tokens or Tokens())}
    if request.side_reply:
        yield _response({"text": request.side_reply}, **last) | usage
        return
    if reply.thought:
        yield event(_response({"text": f"**Thinking**\n{reply.thought}", "thought": True}))
    if isinstance(reply, Say) and not _is_subagent(request):
        for piece in reply.pieces():
            yield event(_response({"text": piece}))
    else:
        if preface := getattr(reply, "preface", ""):
            yield event(_response({"text": preface}))
        name, arguments = _call(reply)
        yield event(_response({"functionCall": {"name": name, "args": arguments}}))
    time.sleep(reply.late)
    yield event(_response({"text": ""}, **last) | usage)


def reportable(request: Request, reply: Reply, tokens: Tokens) -> Tokens:
    tokens = tokens._replace(cache_write=0)
    if getattr(reply, "is_cut", False):
        limit = request.body.get("generationConfig", {}).get("maxOutputTokens", _MOST_OUTPUT)
        tokens = tokens._replace(output=limit - 1)
    return tokens._replace(input=_FULL_CONTEXT) if reply.fills_context else tokens


def error(reply: Fail) -> tuple[int, Json, Json]:
    status, message, details = 503 if reply.status == 529 else reply.status, reply.message, []
    if isinstance(reply, LockOut) and reply.balance:
        status, message = 429, "Your project has exceeded its monthly spending cap."
    elif isinstance(reply, LockOut):
        status, message = 400, "API key not valid. Please pass a valid API key."
        details = [{"@type": f"{_RPC}ErrorInfo", "reason": "API_KEY_INVALID"}]
    elif isinstance(reply, Refuse) and reply.until and status == 429:
        seconds = max(math.ceil(reply.until - time.time()), 1)
        details = [{"@type": f"{_RPC}RetryInfo", "retryDelay": f"{seconds}s"}]
    body = {"code": status, "message": message, "status": _STATUSES.get(status, "UNKNOWN")}
    return status, {}, {"error": body | ({"details": details} if details else {})}


def _texts(parts: list[Json]) -> list[str]:
    """Attached files follow their prompt in parts of their own, and are joined to it here."""
    texts = [part["text"] for part in parts if "text" in part]
    prompt = texts.index(_ATTACHED) - 1 if _ATTACHED in texts else len(texts)
    return list(filter(None, [*texts[:prompt], "".join(texts[prompt:])]))


def _is_subagent(request: Request) -> bool:
    tools = (tool.get("functionDeclarations", ()) for tool in request.body.get("tools", ()))
    return any(function["name"] == "complete_task" for each in tools for function in each)


def _call(reply: Reply) -> tuple[str, Json]:
    match reply:
        case Say():  # a subagent can answer in no other way
            return "complete_task", {"result": {"response": "".join(reply.pieces())}}
        case Run():
            return "run_shell_command", {"command": reply.command}
        case Background():
            return "run_shell_command", {"command": reply.command, "is_background": True}
        case Delegate():
            return "invoke_agent", {"agent_name": "generalist", "prompt": reply.prompt}
        case Write():
            return "write_file", {"file_path": reply.path, "content": reply.content}
        case Ask():
            options = [{"label": option, "description": option} for option in reply.options]
            question = {"question": reply.question, "header": "Question", "options": options}
            return "ask_user", {"questions": [{**question, "type": "choice"}]}
    assert isinstance(reply, Call)
    return reply.name, reply.arguments


def _response(part: Json, **more: Any) -> Json:
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}]}


def _usage(tokens: Tokens) -> Json:
    prompt = tokens.input + tokens.cache_read
    return {
        "promptTokenCount": prompt,
        "cachedContentTokenCount": tokens.cache_read,
        "candidatesTokenCount": tokens.output - tokens.reasoning,
        "thoughtsTokenCount": tokens.reasoning,
        "totalTokenCount": prompt + tokens.output,
    }
