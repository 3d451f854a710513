"""The wire formats of the mock model. Each module here is one, and has:

- `handles(path)`: is a POST to this path in its format?
- `read(path, body)`: the `Request` in a parsed body.
- `write(request, reply)`: yields `event(...)` strings, or one dict for a plain JSON response.
  It takes the text of a `Say` from `reply.pieces()`, which is what makes it slow or held.
  It sends `reply.thought` first, reports `reply.tokens`, and ends `reply.late` seconds late.
- `reportable(request, reply, tokens)`: the tokens as the format can report them, and with as many
  as fill the model's context if the reply `fills_context`.
- `error(reply)`: the status, the headers and the JSON body of a `Fail`.
"""

import dataclasses
import importlib
import json
import pkgutil


@dataclasses.dataclass
class Request:
    prompts: list  # all that the user has said in the conversation, without the agent's additions
    after_tool: bool  # it ends in a tool's result, with no new prompt
    body: dict
    side_reply: str | None = None  # the answer, if the agent asks for itself, as for a title
    is_compaction: bool = False  # that side request is for a summary, whose tokens count


def event(data, name=None):
    """One server-sent event."""
    return (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"


def for_path(path):
    names = (found.name for found in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return next((module for module in modules if module.handles(path)), None)
