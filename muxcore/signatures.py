"""Makes Python's functions from requests, with signatures for type checkers and `help`."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import InitVar
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, get_type_hints

from muxcore.model.options import declared
from muxcore.verbs.request import Caller, Request

P = ParamSpec("P")
R = TypeVar("R")
W = TypeVar("W")
F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=Caller)

_FOR_THE_CALL = ("progress", "cancel")


class Named(Protocol):
    ref: str

    @property
    def client(self) -> Caller: ...


def method(
    request: Callable[P, Request[R]], result: Callable[[C, R], W]
) -> Callable[Concatenate[C, P], W]:
    """A client's method, whose arguments are the request's options."""

    def call(self: C, /, *args: P.args, **options: P.kwargs) -> W:
        return result(self, _call(self, request(*args, **options), options))

    return _as_request(call, request, get_type_hints(result)["return"])


def method_of_ref(
    request: Callable[Concatenate[str, P], Request[R]],
) -> Callable[Concatenate[Named, P], R]:
    """A handle's method. The handle is the request's REF."""

    def call(self: Named, /, *args: P.args, **options: P.kwargs) -> R:
        return _call(self.client, request(self.ref, *args, **options), options)

    returned = get_type_hints(vars(request)["perform"])["return"]
    return _as_request(call, request, returned, without="ref")


def described_as(model: Callable[..., object], function: F, *, without: Collection[str]) -> F:
    """Give `function` the docstring, types and signature of `model`, less some parameters."""
    signature = inspect.signature(model)
    kept = [each for name, each in signature.parameters.items() if name not in without]
    function.__doc__ = model.__doc__
    function.__annotations__ = {k: v for k, v in model.__annotations__.items() if k not in without}
    vars(function)["__signature__"] = signature.replace(parameters=kept)
    return function


def _call(caller: Caller, request: Request[R], options: dict[str, Any]) -> R:
    return caller.call(request, **{name: options.get(name) for name in _FOR_THE_CALL})


def _as_request(function: F, request: Any, returned: object, without: str = "") -> F:
    offered = {each.name for each in declared(request)}.union(_FOR_THE_CALL) - {without}
    types = get_type_hints(request)
    types = {k: v.type if isinstance(v, InitVar) else v for k, v in types.items() if k in offered}
    given = inspect.signature(request).parameters
    parameters = [
        each.replace(annotation=types[name]) for name, each in given.items() if name in types
    ]
    parameters.insert(0, inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY))
    function.__name__ = function.__qualname__ = request.verb
    function.__doc__, function.__annotations__ = request.__doc__, types | {"return": returned}
    vars(function)["__signature__"] = inspect.Signature(parameters, return_annotation=returned)
    return function
