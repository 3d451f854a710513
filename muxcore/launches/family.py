"""Finds and ends a launch's family: its command, and all that descends from the command."""

import contextlib
import os
import signal
from collections import defaultdict
from collections.abc import Iterable

from muxcore.launches.folder import LaunchFolder
from muxcore.system.deadline import Clock, Deadline
from muxcore.system.facts import UNKNOWN, Process
from muxcore.system.processes import LAUNCH_VARIABLE, ProcessId, kernel, rebooted_since

GRACE_SECONDS = 3.0
_KILL_SECONDS = 5.0
_KILL_AGAIN_SECONDS = 0.2  # for known survivors, which must not slow down every `reconcile`


def process_tree(root: Process, most: int) -> list[Process]:
    """The process and its descendants, nearest first. The search stops at about `most`."""
    tree = [root]
    for process in tree:
        if len(tree) < most:
            tree += kernel.children(process.pid)
    return tree


def end_family(folder: LaunchFolder, command: str | None, clock: Clock) -> None:
    """SIGTERM, then SIGKILL for whatever is left after the grace period. See also `survivors`."""
    family, earlier = Family(folder, command), survivors(folder)
    family.members.update(earlier)  # their parents and groups may be gone by now
    limits = (0, _KILL_AGAIN_SECONDS) if earlier else (GRACE_SECONDS, GRACE_SECONDS + _KILL_SECONDS)
    grace, last_try = map(Deadline(clock=clock).within, limits)
    asked = False
    while family.find() and not last_try.over:
        if grace.over:
            family.signal(signal.SIGKILL)
        elif not asked:  # only once: a process that starts later may be doing the clean-up
            for member in family.members:
                if (folder / f"no-grace-{member.pid}").exists():
                    member.signal(signal.SIGKILL)
            family.signal(signal.SIGTERM)
            family.signal(signal.SIGCONT)
        asked = True
        last_try.pause(0.02)
    if family.members:
        with contextlib.suppress(OSError):
            draft = folder / f"survivors-{os.urandom(4).hex()}"
            draft.write_text(" ".join(map(str, family.members)))
            draft.replace(folder / "survivors")


def skip_grace(folder: LaunchFolder, pids: Iterable[int]) -> None:
    """Have `end_family` kill these processes at once, whoever calls it."""
    with contextlib.suppress(OSError):
        for pid in pids:
            (folder / f"no-grace-{pid}").touch()


def survivors(folder: LaunchFolder) -> list[ProcessId]:
    """The processes that `end_family` could not end, and that still live."""
    with contextlib.suppress(OSError, ValueError):
        noted = map(ProcessId.parse, (folder / "survivors").read_text().split())
        return sorted(member for member in noted if member.find())
    return []


def name_survivors(folder: LaunchFolder) -> str:
    found = filter(None, (member.find() for member in survivors(folder)))
    return ", ".join(f"{process.pid} ({process.name or 'unknown'})" for process in found)


class Family:
    """A launch's processes, found by parent, by the launch's variable and by process group.

    Each way misses some. An orphan has lost its parent, a variable can be cleared or hidden by
    macOS, and a process can leave its group.
    """

    def __init__(self, folder: LaunchFolder, command: str | None) -> None:
        """`command` is the command's process, as a launch's record holds it."""
        self._folder = folder
        self._command = ProcessId.parse(command) if command else None
        self.members = {self._command} if self._command else set()
        self._groups: set[int] = set()  # those that a member leads, or has led

    def find(self) -> bool:
        """Bring the members up to date. True if there are any."""
        seen, boot, session = kernel.now(), kernel.boot_id(), self._folder.session()
        queue = [process for member in self.members if (process := member.find())]
        relatives: dict[int, list[Process]] = defaultdict(list)  # by parent, and by group
        for process in kernel.everyone():
            relatives[process.parent].append(process)
            relatives[process.group].append(process)
            if (
                process.group in self._groups
                or self._was_left_behind(process, session)
                or kernel.variable(process.pid, LAUNCH_VARIABLE) == self._folder.id
            ):
                queue.append(process)
        found = {}
        while queue:
            process = queue.pop()
            found[process.pid] = ProcessId(
                process.pid, max(seen, process.born), boot, process.start
            )
            if process.group == process.pid:
                self._groups.add(process.group)
            queue += relatives.pop(process.pid, [])
        self.members = {member for pid, member in found.items() if pid != os.getpid()}
        return bool(self.members)

    def signal(self, number: int) -> None:
        for member in self.members:
            member.signal(number)
        # The kernel may refuse to describe the command. While its runner lives, no other process
        # can have been given its pid, so the pid is safe to signal.
        command = self._command and self._command.find()
        if command and command.state == UNKNOWN and self._folder.runner_lives():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                (os.killpg if command.group == command.pid else os.kill)(command.pid, number)

    def _was_left_behind(self, process: Process, session: int | None) -> bool:
        """Is the process in the ended command's group, and not a later group of that number?"""
        command = self._command
        if not command or process.group != command.pid or rebooted_since(command.boot):
            return False
        with contextlib.suppress(OSError):
            return os.getsid(process.pid) == session and not kernel.describe(command.pid)
        return False
