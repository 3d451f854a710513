"""How an option is declared, durations as people write them, and the options of a launch.

Flags, plan keys, MCP properties and Python's keywords all come from these declarations.
"""

import dataclasses
import functools
import math
import re
import unicodedata
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from muxcore.errors import BadInput
from muxcore.protocol import Place

Duration = float | str

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 3650 * 86400


def seconds(duration: Duration, what: str = "duration") -> float:
    value = math.nan
    if isinstance(duration, str):
        if match := re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)(ms|s|m|h|d)?", duration.strip()):
            value = float(match[1]) * _UNITS[match[2] or "s"]
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        value = duration
    if not 0 <= value <= _LONGEST:
        raise BadInput(
            f"bad {what} {duration!r}. Give seconds, or write it like 500ms, 90s, 15m, 2h or 7d, "
            "up to 3650d."
        )
    return float(value)


def seconds_or_none(duration: Duration | None, what: str) -> float | None:
    return None if duration is None else seconds(duration, what)


def spell(duration: float) -> str:
    """A duration in its largest whole unit."""
    for unit in ("d", "h", "m"):
        if duration >= 2 * _UNITS[unit]:
            return f"{duration // _UNITS[unit]:.0f}{unit}"
    return f"{duration:.0f}s" if duration >= 10 else f"{round(duration, 2):g}s"


LONGEST_NAME = 200


class Option(NamedTuple):
    """Annotates a field that people may set. A field without one is for muxcore's own use."""

    help: str
    metavar: str = ""
    positional: bool = False  # on the command line
    flag: str = ""  # if that is not the field's name
    once: bool = False  # a second flag would silently undo the first
    commas: bool = False  # "a,b" is a list of two
    for_models: str | bool = True  # whether MCP offers it, or under which other name


class Declared(NamedTuple):
    name: str
    kinds: tuple[Any, ...]  # the types that it may have, other than None
    default: Any  # dataclasses.MISSING if it is required
    option: Option

    @property
    def is_required(self) -> bool:
        return self.default is dataclasses.MISSING


def declared(owner: Any) -> tuple[Declared, ...]:
    """The options of a dataclass, or of one of its objects."""
    return _declared(owner if isinstance(owner, type) else type(owner))


@functools.cache
def _declared(owner: Any) -> tuple[Declared, ...]:
    found = []
    for field in dataclasses.fields(owner):
        if get_origin(field.type) is Annotated:
            kind, option = get_args(field.type)
            kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
            kinds = tuple(each for each in kinds if each is not NoneType)
            found.append(Declared(field.name, kinds, field.default, option))
    return tuple(found)


BackendName = Annotated[
    str | None, Option("the multiplexer (default: the one around you; see `muxcore backends`)", "B")
]


@dataclass(kw_only=True, repr=False)
class LaunchOptions:
    """How a command's pane is opened and typed at. `launch`, `add` and a plan's steps have all."""

    backend: BackendName = None
    place: Annotated[
        Place | None,
        Option("split, window or background (default: a split, if there is room)", "P"),
    ] = None
    session: Annotated[str | None, Option("the multiplexer's session to open the pane in", "S")] = (
        None
    )
    log: Annotated[bool, Option("record its output", for_models=False)] = True
    gate: Annotated[bool, Option("wait for an idle shell before typing", for_models=False)] = True
    ready_delay: Annotated[
        Duration | None, Option("wait before typing, with no gate (500ms)", "T", for_models=False)
    ] = None

    def launch_options(self) -> dict[str, Any]:
        """These options alone, checked, and with each duration in seconds."""
        check_name("session", self.session)
        [places] = (get_args(each.kinds[0]) for each in declared(self) if each.name == "place")
        if self.place not in (None, *places):
            why = " Only `launch` has a terminal to run in." * (str(self.place) == "here")
            raise BadInput(f"bad place {self.place!r}.{why} Use one of: {', '.join(places)}.")
        found = {each.name: getattr(self, each.name) for each in declared(LaunchOptions)}
        return found | {"ready_delay": seconds_or_none(self.ready_delay, "ready delay")}


def is_good_name(name: str) -> bool:
    # Not `isprintable`, which refuses the joiners in emoji and in Persian.
    unfit = any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name)
    return 0 < len(name) <= LONGEST_NAME and not unfit


def check_name(what: str, name: str | None) -> None:
    if name is not None and not (isinstance(name, str) and is_good_name(name)):
        shown = repr(name)[:LONGEST_NAME]
        raise BadInput(f"bad {what} {shown}. Use 1 to {LONGEST_NAME} printable characters.")
