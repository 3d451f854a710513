"""What a wait may return for, short of the end: an activity, some output, or stillness."""

from collections.abc import Sequence
from typing import get_args

from muxcore.agent_protocol import Activity
from muxcore.agents.observing import observe
from muxcore.context import Context
from muxcore.errors import BackendError, BadInput, PaneGone
from muxcore.launches import panes
from muxcore.model.launches import NO_AGENT, LaunchRecord
from muxcore.runs.lookout import refreshed
from muxcore.runs.searches import OutputSearch
from muxcore.system.processes import ProcessId

_POLL = 0.1
_WRAPPER = 5.0  # seconds that a command has to turn out to be an agent


class Condition:
    def __init__(
        self, context: Context, until: Sequence[str], output: str | None, idle: float | None
    ) -> None:
        if unknown := set(until) - set(get_args(Activity)):
            choices = ", ".join(get_args(Activity))
            raise BadInput(f"{min(unknown)!r} is no activity. Choose from: {choices}.")
        self._context, self._until, self._idle = context, until, idle
        self._output = None if output is None else OutputSearch(context, output)
        self._last: dict[str, tuple[int, float]] = {}
        self.reads_output = output is not None

    @property
    def interval(self) -> float:
        """Seconds until it is worth checking again."""
        longest = _POLL if self._until or self._output else 60.0
        return longest if self._idle is None else min(longest, 0.5, max(0.02, self._idle / 8))

    def check_applies(self, launch: LaunchRecord) -> None:
        if not self._until or launch.agent not in (None, NO_AGENT):
            return
        if launch.agent is None and launch.is_live and not self._context.deadline.over:
            young = not launch.process or ProcessId.parse(launch.process).age() < _WRAPPER
            if young or observe(self._context, launch.id).agent:
                return
        raise BadInput(
            f"launch {launch.id} is no known agent, so it has no activity. Wait with --idle or "
            "--output instead, or name the agent with `launch --agent`."
        )

    def has_printed(self, launches: Sequence[LaunchRecord]) -> bool:
        return any(self._output and self._output.finds_it(launch) for launch in launches)

    def is_searching(self, launches: Sequence[LaunchRecord]) -> bool:
        """Whether some of what they have printed is yet to be searched."""
        return any(self._output and self._output.is_behind(launch) for launch in launches)

    def is_met(self, launch: LaunchRecord) -> bool:
        """By its activity or its stillness."""
        if launch.state != "running" or not (self._until or self._idle is not None):
            return False
        deadline = self._context.deadline
        try:
            with deadline.for_plugins():
                launch = refreshed(self._context, launch)
                return launch.activity in self._until or self._is_still(launch)
        except BackendError as error:
            if isinstance(error, PaneGone) or deadline.over:
                return False
            raise

    def missed_by_ending(self) -> str | None:
        """What an ending leaves unmet, worded to follow "it ended". What has ended is idle."""
        if self._idle is not None or "idle" in self._until:
            return None
        missed = [f"with no match of {self._output.pattern[:80]!r}"] if self._output else []
        missed += [f"while it was not {' or '.join(self._until)}"] if self._until else []
        return " and ".join(missed) or None

    def caveat(self) -> str:
        """A sentence to add to the news that there was no match."""
        if self._output and self._output.gave_up():
            return " The pattern was too slow to be tried on all of the output, so simplify it."
        return ""

    def _is_still(self, launch: LaunchRecord) -> bool:
        if self._idle is None:
            return False
        if launch.activity in ("starting", "working"):
            self._last.pop(launch.id, None)
            return False
        at_rest = launch.activity in ("idle", "blocked")
        seen = hash(launch.activity if at_rest else panes.capture(self._context, launch))
        now = self._context.deadline.clock.now()
        if self._last.setdefault(launch.id, (seen, now))[0] != seen:
            self._last[launch.id] = (seen, now)
        return now - self._last[launch.id][1] >= self._idle
