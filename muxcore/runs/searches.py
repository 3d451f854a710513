"""The search of a launch's output for a pattern."""

from dataclasses import dataclass

from muxcore import logs
from muxcore.context import Context
from muxcore.errors import BackendError, BadInput, PaneGone
from muxcore.launches import panes
from muxcore.launches.folder import LaunchFolder
from muxcore.model.launches import LaunchRecord
from muxcore.runs.patterns import Matcher, compiled

_OVERLAP = 8192  # characters of earlier output that a match may reach back into
_TURN = 0.5  # seconds of searching, after which the caller gets to see to other things
_SHORTEST_TURN = 0.05  # so that a wait with no time at all still looks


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
        deadline = self._context.deadline
        page = logs.read_page(log, reading.cursor, ended=ended, follow=True, deadline=deadline)
        has_caught_up = page.at_end or page.cursor == reading.cursor
        reading.cursor = page.cursor
        if page.text:
            reading.matcher.add(text := reading.earlier + page.text)
            start = text.rfind("\n", 0, -_OVERLAP) + 1  # of a line, or `^` would match in mid-line
            reading.earlier, reading.unsettled = text[start:], ""
        may_lack_its_end = ended and deadline.over and not page.complete
        if has_caught_up and not may_lack_its_end:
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
