"""How a tool is declared: a request, the fields of it that a model may set, and a function."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from muxcore.client import Request
from muxcore.mcp import schemas
from muxcore.mcp.calls import Call, Document
from muxcore.model import wire

Handler = Callable[[Call, Any], Document]


class Tool(NamedTuple):
    handler: Handler  # its name and its docstring are the tool's
    request: type[Request[Any]]
    schema: schemas.Schema

    @property
    def description(self) -> str:
        return " ".join((self.handler.__doc__ or "").split())

    def run(self, call: Call) -> Document:
        """Arguments that are no field of the request are left for the handler."""
        fields = dict(call.arguments)
        if (ref := fields.get("ref")) is not None:
            fields["refs"] = [ref] if isinstance(ref, str) else ref
        return self.handler(call, wire.from_plain(self.request, fields))


def tool(
    request: type[Request[Any]],
    *,
    required: Collection[str] | None = None,
    **offered: str | schemas.Schema,
) -> Callable[[Handler], Tool]:
    """By default, the fields that the request needs are required."""
    schema = schemas.of_request(request, offered)
    if required is not None:
        schema["required"] = list(required)
    return lambda handler: Tool(handler, request, schema)
