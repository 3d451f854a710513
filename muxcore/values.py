"""The base of frozen dataclasses.

`@dataclass(frozen=True)` compiles six methods for each class, which took a sixth of every
command's time. A `Value` shares those methods, and the functions of `dataclasses` work on it.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Value:
    _declared: ClassVar[tuple[dataclasses.Field[Any], ...]]
    _defaults: ClassVar[dict[str, Any]]  # of every field, in order
    _required: ClassVar[list[str]]
    _factories: ClassVar[dict[str, Callable[[], Any]]]

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # a generated docstring is slow too
        made: Any = dataclasses.dataclass(cls, init=False, repr=False, eq=False)
        cls._declared, missing = dataclasses.fields(made), dataclasses.MISSING
        cls._defaults = {each.name: each.default for each in cls._declared}
        cls._factories = {
            f.name: f.default_factory for f in cls._declared if f.default_factory is not missing
        }
        cls._required = [f.name for f in cls._declared if f.default is f.default_factory is missing]

    def __init__(self, /, *ordered: Any, **named: Any) -> None:
        given = dict(zip(self._defaults, ordered, strict=False), **named)
        is_each_once = len(given) == len(ordered) + len(named)
        if not (is_each_once and given.keys() <= self._defaults.keys()):
            raise TypeError(f"{type(self).__name__} takes only {', '.join(self._defaults)}")
        if absent := [name for name in self._required if name not in given]:
            raise TypeError(f"{type(self).__name__} needs {', '.join(absent)}")
        made = {name: make() for name, make in self._factories.items()}
        vars(self).update(self._defaults | made | given)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(getattr(self, name) == getattr(other, name) for name in self._defaults)

    def __hash__(self) -> int:
        return hash(tuple(getattr(self, f.name) for f in self._declared if f.hash is not False))

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._defaults)
        return f"{type(self).__qualname__}({shown})"

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise dataclasses.FrozenInstanceError(f"cannot change the field {name!r}")

    __delattr__ = __setattr__
