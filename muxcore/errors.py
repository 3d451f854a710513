"""Every error muxcore raises, with the exit status that the command line gives it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from muxcore.model.documents import LaunchStatus


class MuxcoreError(Exception):
    """Base class. The message names the cause and the next step."""

    exit_status = 1


class BadInput(MuxcoreError):
    """An argument, reference or plan is wrong. Nothing was started."""

    exit_status = 2


class NotFound(BadInput):
    """No launch, run or job has that name, or it has been pruned."""


class BadPlan(BadInput):
    """A plan cannot be read, or says something impossible."""


class BadPlugin(BadInput):
    """A backend or an agent's plugin is not installed, is broken, or cannot be used here."""


class Unsupported(BadInput):
    """The host or the fleet that was named cannot carry out the request."""


class Refused(MuxcoreError):
    """The request is sound but cannot be met now: a live name, a live owner, a busy journal."""

    exit_status = 3


class CorruptState(MuxcoreError):
    """The stored state is damaged or from a newer muxcore. It is left as it was found."""

    exit_status = 4


class StorageError(MuxcoreError):
    """The state directory cannot be written."""


class TimedOut(MuxcoreError, TimeoutError):
    """The caller's time ran out. Nothing was stopped."""

    exit_status = 124


class NoOutcome(MuxcoreError):
    """A launch was not seen through, and its command has run or may yet run. Do not repeat it."""

    exit_status = 125

    def __init__(self, message: str, launch_id: str = "") -> None:
        super().__init__(message)
        self.launch_id = launch_id


class NoMatch(MuxcoreError):
    """What was waited for ended without the output or the activity that was asked for."""


class BackendError(MuxcoreError):
    """The multiplexer failed, or did not answer in time."""


class PaneGone(BackendError):
    """The pane, its shell or its server no longer exists."""


class LaunchFailed(MuxcoreError):
    """The command never ran and never will."""

    def __init__(self, status: LaunchStatus, screen: str) -> None:
        super().__init__(status, screen)
        self.status = status
        self.pane = status.pane
        self.script = status.script
        self.screen = screen

    def __str__(self) -> str:
        lines = [f"launch {self.status.id} failed: {self.status.error}"]
        if self.pane:
            lines.append(f"  pane:   {self.pane} ({self.status.backend})")
        lines.append(f"  script: {self.script}")
        if self.screen:
            lines.append("  last screen lines:")
            lines.extend(f"    | {line}" for line in self.screen.splitlines())
        return "\n".join(lines)


class Unreachable(MuxcoreError):
    """A host did not answer. What runs there is unaffected, and the message says what is known."""

    exit_status = 69
