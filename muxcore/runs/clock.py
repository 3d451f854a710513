"""Time that a change of the wall clock does not affect, in a form that the journal can hold."""

import math
import os

from muxcore.system.processes import ProcessId, rebooted_since


def moment() -> str:
    return str(ProcessId.of(os.getpid()))


def seconds_since(then: str) -> float:
    """Takes a `moment`, or a launch's process. One from before a reboot is long past."""
    stamp = ProcessId.parse(then)
    return math.inf if rebooted_since(stamp.boot) else stamp.age()
