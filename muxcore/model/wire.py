"""Typed values to JSON's own types, and back by way of their annotations."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from muxcore.errors import BadInput

_fields_of = functools.cache(get_type_hints)
_PLAIN = frozenset({str, int, float, bool, NoneType})


def to_plain(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    return list(map(to_plain, value)) if isinstance(value, list | tuple) else value


def from_plain(kind: Any, value: Any, name: str = "the value") -> Any:
    """Raises `BadInput` if it does not fit. Fields that a later version has added are left out."""
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        for option in arguments:
            try:
                return from_plain(option, value, name)
            except BadInput:
                continue
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin in (str, int, float, bool, NoneType):
        if type(value) is origin or (origin is float and type(value) is int):
            return value
    elif origin in (tuple, Sequence) and isinstance(value, list | tuple):
        return tuple(from_plain(arguments[0], item, name) for item in value)
    elif origin in (dict, Mapping) and isinstance(value, dict):
        return {key: from_plain(arguments[1], item, name) for key, item in value.items()}
    elif not arguments and isinstance(value, dict):
        fields = _fields_of(kind)
        try:
            return kind(**{k: from_plain(fields[k], v, k) for k, v in value.items() if k in fields})
        except TypeError as error:
            raise BadInput(f"{name} is incomplete: {error}.") from None
    raise BadInput(f"{name} must be {kind.__name__ if origin is kind else kind}. Correct it.")
