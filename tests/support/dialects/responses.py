"""OpenAI's Responses API, as Codex speaks it."""

import json
import re
import uuid

from support.dialects import Request, event
from support.mock_model import Ask, Call, Run, Say

_ADDITIONS = re.compile(r"<(environment_context|turn_aborted|user_shell_command)>|# AGENTS\.md")


def handles(path):
    return path == "/v1/responses"


def read(path, body):
    said = [item for item in body["input"] if item.get("role") == "user"]
    texts = [part.get("text", "") for item in said for part in item["content"]]
    prompts = [text for text in texts if not _ADDITIONS.match(text)]
    after_tool = body["input"][-1].get("type") == "function_call_output"
    side_reply = '{"title": "A test"}' if (body.get("text") or {}).get("format") else None
    return Request(prompts, after_tool, body, side_reply)


def write(request, reply):
    name = uuid.uuid4().hex
    yield _event("created", response={"id": f"resp_{name}"})
    if isinstance(reply, Say):
        item = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": []}
        yield _event("output_item.added", item=item)
        for piece in reply.pieces():
            yield _event("output_text.delta", item_id=item["id"], delta=piece)
        item["content"] = [{"type": "output_text", "text": reply.text}]
    else:
        call = _call(reply)
        item = {"type": "function_call", "call_id": f"call_{name}", "name": call.name}
        if call.name.startswith("mcp__"):  # Codex groups a server's tools under its name
            item["namespace"], _, item["name"] = call.name.rpartition("__")
        item["arguments"] = json.dumps(call.arguments)
    yield _event("output_item.done", item=item)
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield _event("completed", response={"id": f"resp_{name}", "usage": usage})


def reportable(request, reply, tokens):
    return tokens


def error(reply):
    return reply.status, {}, {"error": {"type": "invalid_request_error", "message": reply.message}}


def _call(reply):
    match reply:
        case Run(command):
            outside = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
            return Call("exec_command", {"cmd": command, **outside})
        case Ask(text, labels):
            options = [{"label": label, "description": label} for label in labels]
            question = {"id": "pick", "header": "Pick", "question": text, "options": options}
            return Call("request_user_input", {"questions": [question]})
    return reply


def _event(kind, **fields):
    return event({"type": f"response.{kind}", **fields}, f"response.{kind}")
