"""What all requests share. Each is a typed value that survives a trip through JSON."""

import copy
import dataclasses
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, InitVar
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    Protocol,
    Self,
    TypeVar,
    dataclass_transform,
    get_origin,
)

from muxcore.context import Context
from muxcore.errors import BadInput, MuxcoreError, TimedOut
from muxcore.model.options import Declared, Option, declared, seconds_or_none

Result = TypeVar("Result")
Progress = Callable[[str], None]
StrPath = str | os.PathLike[str]
Hosts = Literal["one", "many", "none"]  # how many a verb can be given
Task = Literal[  # in the order of `--help`
    "start and stop",
    "talk",
    "look and wait",
    "plans and queues",
    "for agents and other machines",
    "set up",
]

_ANY_REF = "an id, a name, a plan or RUN:JOB"
Ref = Annotated[str, Option(_ANY_REF, "REF", positional=True)]
OptionalRef = Annotated[str | None, Option(_ANY_REF, "REF", positional=True)]
REFS = Option(_ANY_REF, "REF", positional=True, for_models="ref")
Key = Annotated[str | None, Option("a repeat with this key does nothing twice", "K")]


@dataclass_transform()
class Verb:
    """A verb's options, as its fields, and what `--help` says. Its docstring is its summary."""

    verb: ClassVar[str]  # its name, also on the wire
    task: ClassVar[Task]
    examples: ClassVar[Sequence[str]] = ("",)
    hosts: ClassVar[Hosts] = "one"
    spans_fleet: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Each generated method costs start-up time, and so does a generated docstring.
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclasses.dataclass(cls, eq=False, repr=False)


class Request(Verb, Generic[Result]):
    only_reads: ClassVar[bool] = False
    makes_room: ClassVar[bool] = False  # it is part of the way out of a full disk
    uses_journal: ClassVar[bool] = True  # if not, it works whatever has become of the state
    caller_waits: ClassVar[bool] = False  # its `timeout` is only how long its caller waits
    tool: ClassVar[str] = ""  # what a model reads of it; with none, MCP does not offer it

    # Python's functions have a request's signature. They give these two to the transport.
    _: KW_ONLY
    progress: InitVar[Progress | None] = None
    cancel: InitVar[threading.Event | None] = None

    def __post_init__(self, progress: Progress | None, cancel: threading.Event | None) -> None:
        for each in declared(self):
            setattr(self, each.name, _as_plain(each, getattr(self, each.name)))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # its fields may hold a secret

    def perform(self, context: Context) -> Result:
        """Do it, on this machine."""
        raise NotImplementedError

    # What a transport needs to know, to carry a request over a connection that may break.

    @property
    def is_safe_to_repeat(self) -> bool:
        """Whether a second copy does no harm, once `keyed` has given the request a key."""
        return True

    @property
    def follows(self) -> bool:
        """Whether it waits for news, and so should outlast any outage of its host."""
        return False

    @property
    def drains_on_interrupt(self) -> bool:
        """Whether Ctrl-C lets it finish what is in flight, in place of cancelling it."""
        return False

    def keyed(self) -> tuple[Self, str | None]:
        """If its verb takes a key: the request with its caller's key or a new key, and that key."""
        if not hasattr(self, "key"):
            return self, None
        key = new_key() if self.key is None else self.key
        return self._with(key=key), key

    def resent_after(self, elapsed: float) -> Self:
        """The request as it is to be sent again, that many seconds after it was first sent."""
        timeout = seconds_or_none(vars(self)["timeout"], "timeout") if self.caller_waits else None
        return self if timeout is None else self._with(timeout=max(0.0, timeout - elapsed))

    def with_home_expanded(self) -> Self:
        """For paths that no shell of this machine has seen. `refs.py` expands the `~` of a REF."""
        paths = [each.name for each in declared(self) if os.PathLike[str] in each.kinds]
        values = {name: getattr(self, name) for name in paths}  # a list holds REFs
        given = {k: v for k, v in values.items() if isinstance(v, str) and "\0" not in v}
        return self._with(**{name: os.path.expanduser(path) for name, path in given.items()})

    def _with(self, **changes: object) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def cancellation(self) -> MuxcoreError:
        """What is raised if it is cancelled before it begins."""
        return TimedOut("the request was cancelled, so nothing was done.")


class Caller(Protocol):
    """A transport, or a client."""

    def call(
        self,
        request: Request[Result],
        *,
        progress: Progress | None = None,
        cancel: threading.Event | None = None,
    ) -> Result: ...


def new_key() -> str:
    return os.urandom(8).hex()


def _as_plain(field: Declared, value: Any) -> Any:
    """Python's callers may give a path for a string, a list for a tuple, and one for a list."""
    origins = {get_origin(kind) or kind for kind in field.kinds}
    try:
        if value is None or (isinstance(value, str) and str in origins):
            return value
        if Mapping in origins:
            return {_text(name): _text(item) for name, item in value.items()}
        if Sequence not in origins:
            return (
                _text(value) if os.PathLike in origins or isinstance(value, os.PathLike) else value
            )
        if field.name == "argv" and isinstance(value, str | bytes):
            raise BadInput(f"argv must be a list. To run a shell command: ['sh', '-c', {value!r}]")
        items = tuple(map(_text, [value] if isinstance(value, str | os.PathLike) else value))
        return tuple(" ".join(items).replace(",", " ").split()) if field.option.commas else items
    except (TypeError, ValueError, AttributeError) as error:
        shape = "a mapping" if Mapping in origins else "a list" if Sequence in origins else "a path"
        raise BadInput(f"{field.name} must be {shape}, made of strings: {error}") from None


def _text(word: StrPath) -> str:
    return os.fsdecode(os.fsencode(word))
