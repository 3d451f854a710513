"""Other processes: naming one safely, finding its relatives, and the environment to give it.

`kernel` has the plain facts.

Plugins declare the names as entry points, in which `*` stands for any text:

muxcore.agent_variables       an agent's marks, ids and tokens, which are never passed on
muxcore.agent_settings.MARK   what users set too, and the agent that sets MARK overrides

A manifest has them in its `shell` table.
"""

import contextlib
import contextvars
import fnmatch
import math
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from muxcore.system import manifests
from muxcore.system.deadline import Deadline
from muxcore.system.facts import Process
from muxcore.system.installed import declared, declared_under

if TYPE_CHECKING or sys.platform == "linux":
    from muxcore.system import linux as kernel
else:
    from muxcore.system import darwin as kernel

__all__ = [
    "LAUNCH_VARIABLE",
    "PANE_VARIABLE",
    "ProcessId",
    "acting_for",
    "ancestors",
    "describes_terminal",
    "ends_within",
    "kernel",
    "outside_environment",
    "own_environment",
    "rebooted_since",
    "server_environment",
]

# Set for a launched command alone, so that its descendants can be found after they are orphaned.
LAUNCH_VARIABLE = "MUXCORE_LAUNCH_ID"
# Set for a pane's shell, so that the pane can be found if its launcher is killed.
PANE_VARIABLE = "MUXCORE_PANE_OF"
# These describe the terminal that a process is on, so they are false anywhere else.
_OF_ANY_TERMINAL = frozenset(
    {"TERM", "TERMCAP", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLORTERM", "COLUMNS", "LINES"}
    | {"GPG_TTY"}
)

_of_caller = contextvars.ContextVar[Mapping[str, str] | None]("environment", default=None)


class ProcessId(NamedTuple):
    """A pid and a moment when it was in use. A later process with that pid is not this one."""

    pid: int
    seen: float  # on the clock of `kernel.now()`
    boot: str
    start: int = 0  # as `Process` has it

    @classmethod
    def of(cls, pid: int) -> "ProcessId":
        """Identify a process that is known to be running now."""
        return cls(pid, kernel.now(), kernel.boot_id(), kernel.start_of(pid))

    @classmethod
    def parse(cls, text: str) -> "ProcessId":
        pid, moment, boot = text.split("/")
        seen, _, start = moment.partition("@")
        return cls(int(pid), float(seen), boot, int(start or 0))

    def __str__(self) -> str:
        start = f"@{self.start}" if self.start else ""
        return f"{self.pid}/{self.seen!r}{start}/{self.boot}"

    def age(self) -> float:
        """Seconds since the process was seen."""
        return kernel.now() - self.seen

    def find(self) -> Process | None:
        """The process, or None if it is known to have ended. "Cannot tell" never means that."""
        found = kernel.describe(self.pid)
        return found if found and self._names(found) is not False else None

    def signal(self, number: int) -> None:
        """Does nothing unless the pid is known to be still this process's."""
        if (found := kernel.describe(self.pid)) and self._names(found):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)

    def _names(self, process: Process) -> bool | None:
        return not rebooted_since(self.boot) and kernel.is_same(process, self.seen, self.start)


def rebooted_since(boot: str) -> bool:
    """False, too, if either boot's id could not be told."""
    return bool(boot) and kernel.boot_id() not in ("", boot)


def ends_within(
    process: ProcessId, seconds: float, *, or_until: Callable[[Process], bool] = lambda _: False
) -> bool:
    """Wait for the process to end, or to meet `or_until`. False if time runs out."""
    limit = Deadline().within(seconds)
    return limit.until(lambda: not (found := process.find()) or or_until(found), every=0.002)


@contextlib.contextmanager
def acting_for(caller: Mapping[str, str] | None) -> Iterator[None]:
    """Within the block, `server_environment` returns `caller`, unless that is None."""
    earlier = _of_caller.set(caller)
    try:
        yield
    finally:
        _of_caller.reset(earlier)


def server_environment() -> dict[str, str]:
    """The caller's environment, without the marks of the launch or agent that it runs in."""
    if (caller := _of_caller.get()) is not None:
        return dict(caller)
    env = {k: v for k, v in own_environment().items() if k not in (LAUNCH_VARIABLE, PANE_VARIABLE)}
    return without_agent(env, (kernel.environment(each.pid) for each in ancestors(os.getppid())))


def own_environment() -> dict[str, str]:
    """This process's environment, without what Python has added to it."""
    env = dict(os.environ)
    if env.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):  # Python sets these in a C locale
        del env["LC_CTYPE"]
        if (inherited := kernel.variable(os.getpid(), "LC_CTYPE")) is not None:
            env["LC_CTYPE"] = inherited
    return env


def describes_terminal(name: str) -> bool:
    return name in _OF_ANY_TERMINAL or name in declared("pane_variables")


def outside_environment() -> dict[str, str]:
    """The caller's environment on a plain xterm, with no sign of a multiplexer or an agent."""
    kept = {
        name: value
        for name, value in server_environment().items()
        if not (describes_terminal(name) or name in declared("agent_variables"))
    }
    return kept | {"TERM": "xterm-256color"}


def ancestors(pid: int) -> Iterator[Process]:
    """The process itself, then its parent, and so on."""
    while pid > 1 and (process := kernel.describe(pid)):
        yield process
        pid = process.parent


def without_agent(env: Mapping[str, str], outer: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """`env` without an agent's variables, and with the settings that the agent overrode.

    `outer` has the environments of the caller's ancestors, nearest first. The user's own settings
    are taken from the first ancestor that has no agent's mark.
    """
    marks = {mark for mark in declared_under("agent_settings") if mark in env}
    overridden = {name for mark in marks for name in declared(f"agent_settings.{mark}")}
    own_names = set(declared("agent_variables"))
    for mark, variables, settings in manifests.shell_tools(env):
        marks.add(mark)
        own_names.update(variables, [mark])
        overridden.update(settings)
    dropped = _matching(env, overridden | own_names)
    kept = {name: value for name, value in env.items() if name not in dropped}
    own = next((each for each in outer if each and not marks & each.keys()), {}) if marks else {}
    return kept | {name: own[name] for name in _matching(own, overridden)}


def _matching(names: Collection[str], patterns: Collection[str]) -> set[str]:
    families = (fnmatch.filter(names, pattern) for pattern in patterns if "*" in pattern)
    return {name for name in names if name in patterns}.union(*families)


def moment() -> str:
    """The present time, in a form that can be stored and that setting the clock leaves right."""
    return str(ProcessId.of(os.getpid()))


def seconds_since(then: str) -> float:
    """`then` is a `moment` or a stored `ProcessId`. The result is infinite after a reboot."""
    stamp = ProcessId.parse(then)
    return math.inf if rebooted_since(stamp.boot) else stamp.age()
