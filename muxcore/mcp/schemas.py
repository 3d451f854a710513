"""A tool's JSON schema, made from the annotations of its request, and the check against it."""

import dataclasses
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import jsonschema

from muxcore.errors import BadInput

Schema = dict[str, Any]

_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}
ONE_OR_MORE = {
    "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}, "minItems": 1}]
}
OFFSET = {"type": "integer", "minimum": 0, "description": "See `next`"}


def of_type(kind: Any) -> Schema:
    """It has no references and no nulls, since some models' APIs refuse those."""
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        options = [of_type(part) for part in parts if part is not NoneType]
        return options[0] if len(options) == 1 else {"anyOf": options}
    if origin is Literal:
        return {"type": "string", "enum": list(parts)}
    if origin is tuple:
        return {"type": "array", "items": of_type(parts[0])}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": of_type(parts[1])}
    return {"type": _NAMES[origin], **({"minimum": 0} if origin is int else {})}


def of_request(request: type[Any], offered: Mapping[str, str | Schema]) -> Schema:
    """Only the fields in `offered`. Each has its description there, or a schema of its own."""
    kinds = get_type_hints(request)
    properties = {
        name: of_type(kinds[name]) | ({"description": about} if about else {})
        if isinstance(about, str)
        else about
        for name, about in offered.items()
    }
    required = [f.name for f in dataclasses.fields(request) if f.default is dataclasses.MISSING]
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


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
