"""The kinds of value in a user's TOML file. One table of keys gives a parser and a JSON Schema."""

import difflib
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, NoReturn

from muxcore.errors import BadInput, BadPlan
from muxcore.model.options import LONGEST_NAME
from muxcore.model.patterns import MOST_REPEATS, compiled

Schema = dict[str, Any]
Reader = Callable[[Any, str], Any]  # takes a value and its key, and raises `BadInput`


class Kind(NamedTuple):
    read: Reader
    schema: Schema


Keys = Mapping[str, tuple[Kind, str]]  # with a description of each


def read_table(values: Mapping[str, Any], keys: Keys, place: str) -> dict[str, Any]:
    for key in values:
        if key not in keys:
            advice = suggest(key, keys) or f"The keys here are: {', '.join(keys)}"
            refuse(place, f"unknown key {quoted(key)}. {advice}")
    try:
        return {key: keys[key][0].read(value, key) for key, value in values.items()}
    except BadInput as error:
        refuse(place, str(error))


def schema_of(keys: Keys, *required: str) -> Schema:
    properties = {key: {"description": about, **kind.schema} for key, (kind, about) in keys.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def refuse(place: str, fault: str) -> NoReturn:
    raise BadPlan(f"{place}: {fault}{'' if fault.endswith(('?', '.')) else '.'}") from None


def quoted(text: str) -> str:
    return repr(text if len(text) <= LONGEST_NAME else f"{text[:LONGEST_NAME]}...")


def suggest(wrong: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(wrong[:LONGEST_NAME], known, 1)
    return f"Did you mean {close[0]!r}?" if close else ""


def kind_of(**schema: Any) -> Callable[[Reader], Kind]:
    return lambda read: Kind(read, schema)


def require(condition: object, key: str, wanted: str) -> None:
    if not condition:
        raise BadInput(f"`{key}` must {wanted}")


@kind_of(type="boolean")
def boolean(value: Any, key: str) -> Any:
    require(isinstance(value, bool), key, "be true or false")
    return value


@kind_of(type="string", minLength=1)
def text(value: Any, key: str) -> Any:
    require(isinstance(value, str), key, "be a string")
    require(value.strip() and "\0" not in value, key, "not be empty or hold a NUL character")
    return value


@kind_of(type="array", items={"type": "string"})
def words(value: Any, key: str) -> tuple[str, ...]:
    require(isinstance(value, list), key, "be a list of strings")
    fit = all(isinstance(word, str) and "\0" not in word for word in value)
    require(fit, key, "be a list of strings, with no NUL character")
    return tuple(value)


def count(least: int, most: int) -> Kind:
    def read(value: Any, key: str) -> Any:
        fits = type(value) is int and least <= value <= most
        require(fits, key, f"be a whole number from {least} to {most}")
        return value

    return Kind(read, {"type": "integer", "minimum": least, "maximum": most})


def choice(*choices: str) -> Kind:
    def read(value: Any, key: str) -> Any:
        require(value in choices, key, f"be one of {', '.join(map(json.dumps, choices))}")
        return value

    return Kind(read, {"enum": list(choices)})


def patterns(most_repeats: int = MOST_REPEATS) -> Kind:
    def read(value: Any, key: str) -> Any:
        require(len(text.read(value, key)) <= 1000, key, "be at most 1,000 characters")
        try:
            compiled(value, most_repeats)
        except ValueError as error:
            raise BadInput(f"`{key}` is no regular expression: {error}. Correct it") from None
        return value

    return Kind(read, {"type": "string", "format": "regex", "minLength": 1, "maxLength": 1000})


def document(title: str, keys: Keys, *required: str) -> Schema:
    dialect = "http://json-schema.org/draft-07/schema#"
    return {"$schema": dialect, "title": title, **schema_of(keys, *required)}
