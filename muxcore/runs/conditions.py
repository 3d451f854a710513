"""What a wait may return for, short of the end: an activity, some output, or stillness."""

import re
from collections.abc import Sequence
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
from muxcore.system.processes import ProcessId

_POLL = 0.1
_WRAPPER = 5.0  # seconds that a command has to turn out to be an agent
_OVERLAP = 8192  # characters of earlier output that a match may reach back into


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
        self.interval = 60.0 if idle is None else min(0.5, max(0.02, idle / 8))
        if until or self._output:
            self.interval = min(self.interval, _POLL)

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

    def is_met(self, launch: LaunchRecord) -> bool:
        if launch.state != "running":
            return False
        deadline = self._context.deadline
        try:
            with deadline.for_plugins():
                if self._output and self._output.finds_it(launch):
                    return True
                if self._until or self._idle is not None:
                    launch = refreshed(self._context, launch)
                return launch.activity in self._until or self._is_still(launch)
        except BackendError as error:
            if isinstance(error, PaneGone) or deadline.over:
                return False
            raise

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


class OutputSearch:
    """Looks for a pattern in all that a launch has printed, reading each part of its log once."""

    def __init__(self, context: Context, pattern: str) -> None:
        try:
            self._pattern = re.compile(pattern, re.MULTILINE)
        except (re.error, RecursionError, OverflowError) as error:
            raise BadInput(f"bad pattern {pattern[:80]!r}: {error}. Correct it.") from None
        self._context = context
        self._read: dict[str, tuple[logs.Cursor | None, str]] = {}

    def finds_it(self, launch: LaunchRecord) -> bool:
        log = LaunchFolder(self._context.journal.root, launch.id) / "log"
        if not logs.is_recorded(log):
            screen = panes.cut_output(panes.capture(self._context, launch), launch.id)
            return bool(self._pattern.search(screen.text))
        cursor, text = self._read.get(launch.id, (None, ""))
        while True:
            page = logs.read_page(log, cursor, ended=False, follow=True)
            if self._pattern.search(text := text + page.text):
                return True
            if page.cursor == cursor:
                break
            cursor, text = (
                page.cursor,
                text[text.find("\n", -_OVERLAP) + 1 :] if len(text) > _OVERLAP else text,
            )
        self._read[launch.id] = (cursor, text)
        # A follower is not given lines that may yet change, such as a prompt's.
        rest = logs.read_page(log, cursor, ended=False).text
        return bool(rest and self._pattern.search(text + rest))
