"""Anthropic's Messages API, as Claude Code speaks it."""

import json
import re
import uuid

from support.dialects import Request, event
from support.mock_model import Ask, Call, Run, Say

_ADDITIONS = re.compile(r"\s*(<system-reminder>|<command-|<local-command|\[Request interrupted)")
_STEERING = re.compile(r"The user sent a new message while.*?:\n(.*)\n\nThis is how Claude.*", re.S)
_PASTED = re.compile(r"<pasted_content [^>]*>\n(.*?)\n?</pasted_content [^>]*>", re.S)


def handles(path):
    return path.partition("?")[0] == "/v1/messages"


def read(path, body):
    said = [_parts(message) for message in body["messages"] if message["role"] == "user"]
    prompts = [_prompts(parts) for parts in said]
    after_tool = not prompts[-1] and any(part["type"] == "tool_result" for part in said[-1])
    side_reply = None if body.get("tools") else '{"title": "A test"}'
    return Request([text for texts in prompts for text in texts], after_tool, body, side_reply)


def write(request, reply):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message |= {"model": request.body["model"], "content": [], "usage": usage}
    yield _event("message_start", message=message)
    if isinstance(reply, Say):
        block, reason = {"type": "text", "text": ""}, "end_turn"
        deltas = ({"type": "text_delta", "text": piece} for piece in reply.pieces())
    else:
        call, reason = _call(reply), "tool_use"
        block = {"type": reason, "id": f"toolu_{uuid.uuid4().hex}", "name": call.name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}]
    yield _event("content_block_start", index=0, content_block=block)
    for delta in deltas:
        yield _event("content_block_delta", index=0, delta=delta)
    yield _event("content_block_stop", index=0)
    yield _event("message_delta", delta={"stop_reason": reason}, usage=usage)
    yield _event("message_stop")


def reportable(request, reply, tokens):
    return tokens


def error(reply):
    return (
        reply.status,
        {},
        {"type": "error", "error": {"type": "invalid_request_error", "message": reply.message}},
    )


def _parts(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _prompts(parts):
    texts = [part["text"] for part in parts if part["type"] == "text"]
    texts = [_STEERING.sub(r"\1", text) for text in texts if not _ADDITIONS.match(text)]
    return [_PASTED.sub(r"\1", text).strip() for text in texts]


def _call(reply):
    match reply:
        case Run(command):
            return Call("Bash", {"command": command})
        case Ask(text, labels):
            options = [{"label": label, "description": label} for label in labels]
            question = {"question": text, "header": "Pick", "options": options}
            return Call("AskUserQuestion", {"questions": [question | {"multiSelect": False}]})
    return reply


def _event(kind, **fields):
    return event({"type": kind, **fields}, kind)
