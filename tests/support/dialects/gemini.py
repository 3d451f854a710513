"""Google's Gemini API, as Gemini CLI speaks it."""

from support.dialects import Request, event
from support.mock_model import Ask, Run, Say

_ADDITIONS = ("<session_context>", "System: Potential loop detected.")
_ATTACHED = "\n--- Content from referenced files ---"


def handles(path):
    return "generatecontent" in path.lower()


def read(path, body):
    said = [content["parts"] for content in body["contents"] if content["role"] == "user"]
    texts = [text for parts in said for text in _texts(parts)]
    prompts = [text for text in texts if not text.startswith(_ADDITIONS)]
    after_tool = "functionResponse" in said[-1][-1]
    return Request(prompts, after_tool, body, None if ":stream" in path else "{}")


def write(request, reply):
    if request.side_reply:
        yield _response({"text": reply.text}, finishReason="STOP")
    elif isinstance(reply, Say):
        for piece in reply.pieces():
            yield event(_response({"text": piece}))
        yield event(_response({"text": ""}, finishReason="STOP"))
    else:
        yield event(_response({"functionCall": _call(reply)}, finishReason="STOP"))


def reportable(request, reply, tokens):
    return tokens


def error(reply):
    return (
        reply.status,
        {},
        {"error": {"code": reply.status, "message": reply.message, "status": "UNKNOWN"}},
    )


def _texts(parts):
    """Attached files follow their prompt in parts of their own, and are joined to it here."""
    texts = [part["text"] for part in parts if "text" in part]
    prompt = texts.index(_ATTACHED) - 1 if _ATTACHED in texts else len(texts)
    return list(filter(None, [*texts[:prompt], "".join(texts[prompt:])]))


def _call(reply):
    if isinstance(reply, Run):
        return {"name": "run_shell_command", "args": {"command": reply.command}}
    if isinstance(reply, Ask):
        options = [{"label": option, "description": option} for option in reply.options]
        question = {"question": reply.question, "header": "Question", "options": options}
        return {"name": "ask_user", "args": {"questions": [{**question, "type": "choice"}]}}
    return {"name": reply.name, "args": reply.arguments}


def _response(part, **more):
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, **more}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
    }
