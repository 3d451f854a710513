"""OpenAI's Chat Completions, as pi and OpenCode speak it."""

import json
import secrets

from support.dialects import Request, event
from support.mock_model import Ask, Run, Say


def handles(path):
    return path.endswith("/chat/completions")


def read(path, body):
    messages = [message for message in body["messages"] if message["role"] != "system"]
    prompts = [_text(message["content"]) for message in messages if message["role"] == "user"]
    side_reply = None if body.get("tools") else "A title"
    return Request(prompts, messages[-1]["role"] == "tool", body, side_reply)


def write(request, reply):
    if isinstance(reply, Say):
        for piece in reply.pieces():
            yield _chunk({"role": "assistant", "content": piece})
    else:
        name, arguments = _call(reply)
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": secrets.token_hex(8), "type": "function", "function": function}
        yield _chunk({"role": "assistant", "tool_calls": [call]})
    yield _chunk({}, "stop" if isinstance(reply, Say) else "tool_calls")
    yield "data: [DONE]\n\n"


def reportable(request, reply, tokens):
    return tokens


def error(reply):
    return reply.status, {}, {"error": {"message": reply.message, "type": "invalid_request_error"}}


def _text(content):
    return content if isinstance(content, str) else content[0].get("text", "")


def _call(reply):
    if isinstance(reply, Run):
        return "bash", {"command": reply.command, "description": "A command"}
    if isinstance(reply, Ask):
        options = [{"label": option, "description": option} for option in reply.options]
        question = {"question": reply.question, "header": "Question", "options": options}
        return "question", {"questions": [question]}
    return reply.name, reply.arguments


def _chunk(delta, finish=None):
    return event({"id": "1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
