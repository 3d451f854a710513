"""OpenAI's Responses API, as Codex speaks it.

Under a real model's name, Codex offers its shell and its patches only inside a script.
"""

import json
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

_ADDITIONS = re.compile(r"<[a-z]+_\w+[ >]|# AGENTS\.md|Another language model started")
_COMPACTION = "CONTEXT CHECKPOINT COMPACTION"
_FULL_CONTEXT = 490_000


def handles(path: str) -> bool:
    return path == "/v1/responses"


def read(path: str, body: Json) -> Request:
    said = [item for item in body["input"] if item.get("role") == "user"]
    texts = [part.get("text", "") for item in said for part in item["content"]]
    prompts = [text for text in texts if not _ADDITIONS.match(text)]
    if prompts and _COMPACTION in prompts[-1]:
        return Request(prompts[:-1], False, body, "A summary", is_compaction=True)
    prompts += [task for item in body["input"] if (task := _task(item))]
    after_tool = body["input"][-1].get("type", "").endswith("_call_output")
    side_reply = '{"title": "A test"}' if (body.get("text") or {}).get("format") else None
    return Request(prompts, after_tool, body, side_reply)


def write(request: Request, reply: Reply) -> Iterator[str | Json]:
    name = uuid.uuid4().hex
    response = {"id": f"resp_{name}", "usage": _usage(reply.tokens or Tokens())}
    yield _event("created", response={"id": response["id"]})
    if reply.thought:
        summary = [{"type": "summary_text", "text": reply.thought}]
        thought = {"type": "reasoning", "id": f"rs_{name}", "summary": summary}
        yield _event("output_item.done", item=thought | {"encrypted_content": "made-up"})
    if isinstance(reply, Say):
        yield from _message(name, reply.pieces(), "final_answer")
    else:
        if preface := getattr(reply, "preface", ""):
            yield from _message(name, [preface], "commentary")
        yield _event("output_item.done", item=_call(request, reply) | {"call_id": f"call_{name}"})
    time.sleep(reply.late)
    if getattr(reply, "is_cut", False):
        details = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        yield _event("incomplete", response=response | details)
    else:
        yield _event("completed", response=response)


def reportable(request: Request, reply: Reply, tokens: Tokens) -> Tokens:
    return tokens._replace(input=_FULL_CONTEXT) if reply.fills_context else tokens


def error(reply: Fail) -> tuple[int, Json, Json]:
    status, headers = reply.status, {}
    fields: Json = {"type": "invalid_request_error"}
    match reply:
        case Refuse(status=429):
            fields = {"type": "usage_limit_reached", "plan_type": "plus"}
            window = {"used-percent": 100, "window-minutes": 300}
            if reply.until:
                fields["resets_at"] = window["reset-at"] = int(reply.until) + 1
            headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
        case Refuse():  # OpenAI's status for an outage is 503
            status, fields = 503, {"type": "server_error", "code": "server_is_overloaded"}
        case LockOut(balance=True):
            status, fields = 429, {"type": "insufficient_quota", "code": "insufficient_quota"}
        case LockOut():
            fields["code"] = "invalid_api_key"
    return status, headers, {"error": fields | {"message": reply.message}}


def _task(item: Json) -> str | None:
    """What a subagent's parent has asked of it."""
    if item.get("type") != "agent_message" or item["recipient"] == "/root":
        return None
    return "".join(part.get("text") or part["encrypted_content"] for part in item["content"])


def _message(name: str, pieces: Iterable[str], phase: str) -> Iterator[str]:
    item, text = {"type": "message", "id": f"msg_{name}", "role": "assistant", "phase": phase}, ""
    yield _event("output_item.added", item=item | {"content": []})
    for piece in pieces:
        text += piece
        yield _event("output_text.delta", item_id=item["id"], delta=piece)
    content = [{"type": "output_text", "text": text}]
    yield _event("output_item.done", item=item | {"content": content})


def _call(request: Request, reply: Reply) -> Json:
    match reply:
        case Run(command):
            outside = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
            told = json.dumps(request.body["input"])  # a model asks only if it must, and may
            may_ask = "is `read-only`" in told and "policy is currently never" not in told
            return _script("exec_command", {"cmd": command, **(outside if may_ask else {})})
        case Background(command):
            return _script("exec_command", {"cmd": command, "yield_time_ms": 250})
        case Write(path, content):
            lines = "".join(f"+{line}\n" for line in content.splitlines())
            patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"
            return _script("apply_patch", patch)
        case Delegate(prompt):
            task = {"task_name": f"t{uuid.uuid4().hex[:8]}", "message": prompt}
            reply = Call("collaboration.spawn_agent", task)
        case Ask(text, labels):
            options = [{"label": label, "description": label} for label in labels]
            question = {"id": "pick", "header": "Pick", "question": text, "options": options}
            reply = Call("request_user_input", {"questions": [question]})
        case Call(name, arguments) if name.startswith("mcp__"):
            return _script(name, arguments)
    assert isinstance(reply, Call)
    namespace, _, name = reply.name.rpartition(".")
    call = {"type": "function_call", "name": name, "arguments": json.dumps(reply.arguments)}
    return call | ({"namespace": namespace} if namespace else {})


def _script(tool: str, arguments: object) -> Json:
    source = f"text(await tools.{tool}({json.dumps(arguments)}));"
    return {"type": "custom_tool_call", "name": "exec", "input": source}


def _usage(tokens: Tokens) -> Json:
    sent = tokens.input + tokens.cache_read + tokens.cache_write
    cached = {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write}
    return {
        "input_tokens": sent,
        "input_tokens_details": cached,
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": sent + tokens.output,
    }


def _event(kind: str, **fields: Any) -> str:
    return event({"type": f"response.{kind}", **fields}, f"response.{kind}")
