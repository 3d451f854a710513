"""What a wait may return for, short of the end: an activity, some output, or stillness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from muxcore import logs
from muxcore.agent_protocol import Activity
from muxcore.agents.observing import observe
from muxcore.context import Context
from muxcore.errors import BackendError, BadInput, PaneGone
from muxcore.launches import panes
from muxcore.launches.folder import LaunchFolder
from muxcore.model.launches import NO_AGENT, LaunchRecord
from muxcore.runs.lookout import refreshed
from muxcore.runs.patterns import Matcher, compiled
from muxcore.system.processes import ProcessId

_POLL = 0.1
_WRAPPER = 5.0  # seconds that a command has to turn out to be an agent
_OVERLAP = 8192  # characters of earlier output that a match may reach back into
_TURN = 0.5  # seconds of searching, after which the caller gets to see to other things
_SHORTEST_TURN = 0.05  # so that a wait with no time at all still looks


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


@dataclass
class _Reading:
    """How far the search of one launch's output has got."""

    matcher: Matcher
    cursor: logs.Cursor | None = None
    earlier: str = ""  # the end of the text before the cursor
    unsettled: str = ""  # the text that may yet change, as it was last searched
    has_more: bool = True
    is_whole: bool = False  # the command has ended, and all its output has been read

    @property
    def is_behind(self) -> bool:
        return not self.matcher.found and (self.has_more or self.matcher.has_work)


class OutputSearch:
    """Looks for a pattern in all that a launch has printed, reading each part of its log once."""

    def __init__(self, context: Context, pattern: str) -> None:
        try:
            self._compiled = compiled(pattern)
        except ValueError as error:
            raise BadInput(f"bad pattern {pattern[:80]!r}: {error}. Correct it.") from None
        self._context, self.pattern = context, pattern
        self._readings: dict[str, _Reading] = {}

    def finds_it(self, launch: LaunchRecord) -> bool:
        """Searches for a short turn. The next call goes on from there."""
        if launch.state in ("pending", "failed"):
            return False
        reading = self._readings.setdefault(launch.id, _Reading(Matcher(self._compiled)))
        deadline, matcher = self._context.deadline, reading.matcher
        turn = deadline.regardless(max(_SHORTEST_TURN, min(_TURN, deadline.left)))
        reading.has_more = not reading.is_whole
        while reading.is_behind:
            if reading.has_more and not matcher.has_quick_work:
                self._read(launch, reading)
            matcher.work()
            if turn.over:
                break
        return matcher.found

    def is_behind(self, launch: LaunchRecord) -> bool:
        """Whether its last turn left work to do."""
        return launch.id in self._readings and self._readings[launch.id].is_behind

    def gave_up(self) -> bool:
        return any(reading.matcher.gave_up for reading in self._readings.values())

    def _read(self, launch: LaunchRecord, reading: _Reading) -> None:
        log, ended = LaunchFolder(self._context.journal.root, launch.id) / "log", not launch.is_live
        if not logs.is_recorded(log):
            self._reach_end(reading, self._screen(launch), ended)
            return
        page = logs.read_page(log, reading.cursor, ended=ended, follow=True)
        has_caught_up = page.at_end or page.cursor == reading.cursor
        reading.cursor = page.cursor
        if page.text:
            reading.matcher.add(text := reading.earlier + page.text)
            start = text.rfind("\n", 0, -_OVERLAP) + 1  # of a line, or `^` would match in mid-line
            reading.earlier, reading.unsettled = text[start:], ""
        if has_caught_up:
            # A follower is not given lines that may yet change, such as a prompt's.
            rest = "" if ended else logs.read_page(log, page.cursor, ended=False).text
            self._reach_end(reading, rest, ended)

    def _reach_end(self, reading: _Reading, unsettled: str, ended: bool) -> None:
        if unsettled and unsettled != reading.unsettled:
            reading.matcher.add(reading.earlier + unsettled)
        reading.unsettled, reading.has_more, reading.is_whole = unsettled, False, ended

    def _screen(self, launch: LaunchRecord) -> str:
        deadline = self._context.deadline
        try:
            with deadline.for_plugins():
                return panes.screen_output(self._context, launch).text
        except BackendError as error:
            if isinstance(error, PaneGone) or deadline.over:
                return ""
            raise
