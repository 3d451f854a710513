"""What is to be launched, checked before anything is written."""

import os
import shlex
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

from muxcore.errors import BadInput
from muxcore.protocol import Place

DEFAULT_TIMEOUT = 60.0
LONGEST_NAME = 200
_SHOWN_COMMAND = 300


class LaunchSpec(NamedTuple):
    argv: Sequence[str]
    backend: str
    cwd: str
    env: Mapping[str, str]
    name: str | None = None
    title: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    ready_delay: float | None = None
    gate: bool = True
    close: bool = False  # after a success
    agent: str | None = None  # as in the launch's record, like the next three
    prompt_pending: bool = False
    key: str | None = None
    digest: str | None = None
    place: Place | None = None
    session: str | None = None
    log: bool = True
    about: Mapping[str, str] | None = None  # for a step: its run, job, step and kind

    def check(self) -> None:
        if not self.argv or not self.argv[0]:
            raise BadInput("no command was given. For example: muxcore launch -- make test")
        if any("\0" in word for word in (*self.argv, *self.env, *self.env.values(), self.cwd)):
            raise BadInput(
                "an argument or variable holds a NUL byte, which no program can receive."
            )
        for variable in self.env:
            if not variable or "=" in variable:
                raise BadInput("a variable's name is empty or holds '='. Write it as NAME=VALUE.")
        for what, name in (("name", self.name), ("key", self.key), ("session", self.session)):
            if name is not None and not (isinstance(name, str) and is_good_name(name)):
                shown = repr(name)[:LONGEST_NAME]
                raise BadInput(f"bad {what} {shown}. Use 1 to {LONGEST_NAME} printable characters.")
        if self.place not in (None, *get_args(Place)):
            raise BadInput(f"bad place {self.place!r}. Use one of: {', '.join(get_args(Place))}.")
        if not os.path.isdir(self.cwd):
            if os.path.exists(self.cwd):
                raise BadInput(f"{self.cwd} is not a directory. Name one.")
            raise BadInput(f"the directory {self.cwd} does not exist. Create it, or name another.")
        if self.timeout <= 0:
            raise BadInput(
                "a timeout of 0 leaves no time to start. Give a longer one, such as 60s."
            )

    def shown_command(self) -> str:
        line = shlex.join(word[:_SHOWN_COMMAND] for word in self.argv[:_SHOWN_COMMAND])
        return line if len(line) <= _SHOWN_COMMAND else line[: _SHOWN_COMMAND - 3] + "..."


def is_good_name(name: str) -> bool:
    # Not `isprintable`, which refuses the joiners in emoji and in Persian.
    unfit = any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name)
    return 0 < len(name) <= LONGEST_NAME and not unfit


def ready_delay_from_environment() -> float:
    milliseconds = os.environ.get("MUXCORE_READY_DELAY_MS") or "500"
    if not milliseconds.isdecimal() or len(milliseconds) > 9:
        raise BadInput(f"MUXCORE_READY_DELAY_MS is {milliseconds!r}. Set it to a whole number.")
    return int(milliseconds) / 1000
