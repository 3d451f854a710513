"""MCP's tools, each made from a verb's request, and their calls under way.

A call that outlasts a client's patience goes on in its thread, and is found again by its key. The
key is the request's own, so a repeat does nothing twice even after the server has restarted.
"""

import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent import futures
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

import jsonschema

from muxcore.errors import BadInput
from muxcore.mcp import pages
from muxcore.model import wire
from muxcore.model.options import Declared, declared
from muxcore.threads import in_thread
from muxcore.verbs.request import Caller, Request, Result, new_key

Document = dict[str, Any]

_REMEMBERED = 100  # ended calls, whose text need not be given again
_WITHDRAWING = 10.0  # seconds for cancelled calls to finish, as the server leaves


class Call:
    def __init__(self, tool: str, arguments: Document, caller: Caller, limit: float) -> None:
        self.tool, self.arguments = tool, arguments
        self.limit = limit  # seconds within which the model is to get a reply
        self.progress = ""
        self.cancel = threading.Event()
        self.outcome: futures.Future[Document] = futures.Future()  # until it is started
        self.was_answered = False
        self._caller = caller

    def perform(self, request: Request[Result]) -> Result:
        def note(text: str) -> None:
            self.progress = text

        return self._caller.call(request, progress=note, cancel=self.cancel)

    def again(self, note: str, **changes: Any) -> Document:
        """The fields that tell a model how to go on. A change to None drops that argument."""
        arguments = self.arguments | {"text": None} | changes
        given = {name: value for name, value in arguments.items() if value is not None}
        return {"note": note, "next": {"tool": self.tool, "arguments": given}}


class Calls:
    """The calls that are under way or ended lately. Only the event loop's thread uses this."""

    def __init__(self) -> None:
        self._calls: dict[tuple[str, str | None, str], Call] = {}

    def with_key(self, tool: str, host: str | None, key: str) -> Call | None:
        return self._calls.get((tool, host, key))

    def text_of(self, tool: str, host: str | None, key: str) -> str:
        if (earlier := self.with_key(tool, host, key)) is None:
            raise BadInput(
                f"`text` is missing, and this server has no `{tool}` with that `key`. Give the "
                "text. Under the key of an earlier call, it is not sent a second time."
            )
        return str(earlier.arguments["text"])

    def start(self, call: Call, host: str | None, work: Callable[[], Document]) -> None:
        ended = [name for name, each in self._calls.items() if each.outcome.done()]
        for name in ended[:-_REMEMBERED]:
            del self._calls[name]
        name = (call.tool, host, call.arguments.get("key") or new_key())
        if (earlier := self._calls.pop(name, None)) and not earlier.outcome.done():
            self._calls[name], name = earlier, (call.tool, host, new_key())
        self._calls[name] = call
        call.outcome = in_thread(work)

    def cancel_all(self) -> None:
        """Withdraw the messages that are still queued, and revoke the launches still pending."""
        for call in self._calls.values():
            call.cancel.set()
        futures.wait([call.outcome for call in self._calls.values()], _WITHDRAWING)


Schema = dict[str, Any]
Handler = Callable[[Call, Any], Document]

OFFSET = {"type": "integer", "minimum": 0, "description": "See `next`"}
_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_ONE_OR_MORE = {
    "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}, "minItems": 1}]
}


class Rendering(NamedTuple):
    handler: Handler
    properties: Mapping[str, Schema]  # those that only MCP has
    required: Collection[str] = ()  # although the request can do without them
    optional: Collection[str] = ()  # although the request needs them


def rendering(
    *, required: Collection[str] = (), optional: Collection[str] = (), **properties: Schema
) -> Callable[[Handler], Rendering]:
    return lambda handler: Rendering(handler, properties, required, optional)


@rendering()
def plainly(call: Call, request: Request[Any]) -> Document:
    return {"result": pages.plain(call.perform(request))}


class Tool:
    def __init__(self, request: type[Request[Any]], shown_by: Rendering) -> None:
        self.request, self._handler = request, shown_by.handler
        self.remembered = shown_by.optional  # a repeat under a key may leave these out
        self.description = " ".join(request.tool.split())
        self._fields = {
            _name_of(each): each for each in declared(request) if each.option.for_models
        }
        properties = {name: _property(each) for name, each in self._fields.items()}
        needed = [name for name, each in self._fields.items() if each.is_required]
        self.schema: Schema = {
            "type": "object",
            "properties": properties | dict(shown_by.properties),
            "required": [name for name in needed if name not in shown_by.optional]
            + [*shown_by.required],
            "additionalProperties": False,
        }

    def run(self, call: Call) -> Document:
        """Arguments that are no field of the request are left for the handler."""
        given = dict(call.arguments)
        for name in self._fields.keys() & given.keys():
            value, field = given.pop(name), self._fields[name].name
            given[field] = [value] if field == "refs" and isinstance(value, str) else value
        return self._handler(call, wire.from_plain(self.request, given))


def _name_of(field: Declared) -> str:
    return field.option.for_models if isinstance(field.option.for_models, str) else field.name


def _property(field: Declared) -> Schema:
    if field.name in ("ref", "refs"):  # the server's instructions say what that is
        return _ONE_OR_MORE if get_origin(field.kinds[0]) is Sequence else {"type": "string"}
    return _of_any(field.kinds) | {"description": field.option.help}


def _of_any(kinds: Sequence[Any]) -> Schema:
    options = [
        of_type(kind) for kind in kinds if (get_origin(kind) or kind) not in (NoneType, os.PathLike)
    ]
    return options[0] if len(options) == 1 else {"anyOf": options}


def of_type(kind: Any) -> Schema:
    """It has no references and no nulls, since some models' APIs refuse those."""
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        return _of_any(parts)
    if origin is Literal:
        return {"type": "string", "enum": list(parts)}
    if origin is Sequence:
        return {"type": "array", "items": of_type(parts[0])}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": of_type(parts[1])}
    return {"type": _NAMES[origin], **({"minimum": 0} if origin is int else {})}


def check(tool: str, schema: Schema, arguments: Mapping[str, Any]) -> None:
    errors = jsonschema.Draft202012Validator(schema).iter_errors(arguments)
    if error := jsonschema.exceptions.best_match(errors):
        # The end of the message says what is wrong. Its start quotes the value, which may be huge.
        cause = error.message if len(error.message) < 200 else f"...{error.message[-200:]}"
        where = f"argument `{error.absolute_path[0]}`" if error.absolute_path else "arguments"
        raise BadInput(
            f"bad {where}: {cause}. Nothing was done. "
            f"Call `{tool}` again; it takes {', '.join(schema['properties'])}."
        )
