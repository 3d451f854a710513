"""What every operating system says about a process."""

from typing import Literal, NamedTuple

Wait = Literal["terminal", "poll", "other", "unknown"]


class Process(NamedTuple):
    pid: int
    name: str
    state: str  # "S" sleeping, "T" stopped, anything else busy
    parent: int
    group: int
    terminal: int  # device number of the controlling terminal, or 0
    born: float  # on the clock of `kernel.now()`
