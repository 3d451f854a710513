"""What all requests share. Each is a typed value that survives a trip through JSON."""

import dataclasses
import importlib
import os
from typing import Any, ClassVar, Generic, TypeVar, dataclass_transform, get_type_hints

from muxcore.context import Context
from muxcore.errors import BadInput, MuxcoreError, TimedOut
from muxcore.model import wire

Result = TypeVar("Result")


@dataclass_transform()
class Request(Generic[Result]):
    only_reads: ClassVar[bool] = False
    makes_room: ClassVar[bool] = False  # it is part of the way out of a full disk
    uses_journal: ClassVar[bool] = True  # if not, it works whatever has become of the state

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Each generated method costs start-up time, and so does a generated docstring.
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclasses.dataclass(cls, eq=False, repr=False)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # its fields may hold a secret

    def perform(self, context: Context) -> Result:
        """Do it, on this machine."""
        raise NotImplementedError

    def cancellation(self) -> MuxcoreError:
        """What is raised if it is cancelled before it begins."""
        return TimedOut("the request was cancelled, so nothing was done.")

    def to_json(self) -> dict[str, Any]:
        return {"request": type(self).__name__, "fields": wire.to_plain(self)}

    def result_from_json(self, document: object) -> Result:
        result: Result = wire.from_plain(get_type_hints(self.perform)["return"], document)
        return result

    @staticmethod
    def kinds() -> "dict[str, type[Request[Any]]]":
        import pkgutil

        for module in pkgutil.iter_modules([os.path.dirname(__file__)], "muxcore.client."):
            importlib.import_module(module.name)
        return {kind.__name__: kind for kind in Request.__subclasses__()}

    @staticmethod
    def from_json(document: dict[str, Any]) -> "Request[Any]":
        name, fields = str(document.get("request")), document.get("fields")
        loaded = {kind.__name__: kind for kind in Request.__subclasses__()}  # to import no more
        if (kind := loaded.get(name) or Request.kinds().get(name)) is None:
            raise BadInput(f"unknown request {name!r}. Upgrade muxcore.")
        request: Request[Any] = wire.from_plain(kind, fields, name)
        # Carrying on without a field would do something other than what was asked.
        if unknown := set(fields or ()) - set(vars(request)):
            raise BadInput(f"{name} has no field {min(unknown)!r}. Upgrade muxcore.")
        return request
