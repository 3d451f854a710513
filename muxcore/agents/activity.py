"""Looks at a launch's agent, and brings its activity, its conversation and its usage up to date.

Any process may do this.
"""

import contextlib
import dataclasses
import functools
import logging
import os
import time
from typing import NamedTuple

from muxcore import logs
from muxcore.agent_protocol import Observation, Observes, Turn
from muxcore.agents import accounts, arrivals, ties
from muxcore.agents.detection import FoundAgent, find
from muxcore.agents.statuses import statuses_of
from muxcore.context import Context
from muxcore.entries import End, WorkEnded
from muxcore.errors import BackendError, BadPlugin, Refused, StorageError
from muxcore.hints import hint
from muxcore.journal import launches, runs, writer
from muxcore.launches import panes
from muxcore.launches.evidence import ask_to_stop, reconcile
from muxcore.launches.family import skip_grace
from muxcore.launches.folder import SEEN, TIME_LIMIT, LaunchFolder
from muxcore.model import attention, menus
from muxcore.model.advice import for_dialog
from muxcore.model.events import has_new_activity
from muxcore.model.menus import OpenDialog, gist
from muxcore.model.records import NO_AGENT, LaunchRecord
from muxcore.plugins import agents
from muxcore.plugins.faults import blamed_on
from muxcore.protocol import ReadsScreen
from muxcore.screen import Screen
from muxcore.system.branches import branch_at
from muxcore.system.processes import ProcessId

log = logging.getLogger(__name__)

PROMPT_SENDER = "prompt-sender"  # a file that names the process that is to type the first prompt
_REDRAW = 0.15  # seconds, after which a half-drawn screen is whole
_GLANCE = 0.05  # shorter, for when a person may be waiting to hear of a dialog
_RESIZING = 1.5  # an agent may take this long to redraw a pane that has changed its size
_SETTLING = 1.0
_NEXT_PART = 8.0  # on a busy disk, the rest of a cut answer is recorded well after it has come
_FURTHER_LOOKS = 3
_NOTHING_KNOWN = ("unknown", "starting")  # an agent with no known sign is "starting" at first
_FIRST_PROMPT = 15.0  # an agent that is idle for this long is not going to take its prompt
_GUESSED_PROMPT = 4.0  # shorter, as what seemed a prompt may be the value of a flag
_TIE_TRUSTED_FOR = 3.0  # the search for a conversation is too slow for every look
_LIMIT_CHECK = 5.0  # how often the timeout of a limited agent is put off
_COUNTDOWN = 65.0  # seconds by which a time on a screen may be rounded
_STARTING = 60.0  # by then, an agent has taken any prompt in its command


class Look:
    """What an agent shows at one moment.

    If its plugin or the backend fails, the activity is `unknown` and there is no transcript.
    """

    def __init__(self, context: Context, launch: LaunchRecord, found: FoundAgent) -> None:
        self._context, self._launch = context, launch._replace(agent=found.name)
        self.name, self.agent, self.process = found.name, found.agent, found.process
        self._folder = LaunchFolder(context.journal.root, launch.id)
        self.reading = accounts.reading_of(context.journal, launch)
        self.reading.note_limits(self.agent, self.process)
        self.seen = Observation("unknown")
        self.screen: Screen | None = None
        self.fault: str | None = None
        self._is_suspended, self._time = found.suspended, time.time()
        try:
            self.screen = screen_of(context, launch)
        except BackendError as error:
            self._fail(error)
        if self.screen is None and not self.fault:
            self.fault = f"backend {launch.backend} cannot read a pane's screen"
        self._observe()
        age = time.time() - self._folder.changed_at("searched")
        is_steady = self.seen.activity == launch.activity and 0 <= age < _TIE_TRUSTED_FOR
        if not (is_steady and self.reading.transcript):
            self.transcript  # noqa: B018
        self.reading.save()

    @functools.cached_property
    def transcript(self) -> str | None:
        """After a search for new evidence."""
        reading, before = self.reading, self.reading.transcript
        with contextlib.suppress(BackendError):
            launch = self._launch._replace(activity=self.seen.activity)
            ties.update(self._context, launch, self.agent, self.process, reading)
        if reading.transcript:
            self._folder.stamp("searched")
        if reading.transcript != before:
            self._observe()
            reading.save()
        return reading.transcript

    @property
    def background(self) -> int:
        """How many commands the agent has running in the background."""
        if self.seen.background is not None:
            return self.seen.background
        return sum(work.kind == "command" for work in self.reading.fold.work)

    @property
    def dialog(self) -> OpenDialog:
        return OpenDialog.seen(self.seen, self.process.pid, self._time, self.reading.progress)

    def patience_with(self, turn: Turn | None) -> float:
        """Seconds for an agent that seems idle to add to a turn, or to begin a queued turn."""
        may_be_a_part = getattr(self.agent, "answers_in_parts", False)
        return _NEXT_PART if may_be_a_part and turn and turn.state == "failed" else _SETTLING

    def is_at(self, dialog: OpenDialog) -> bool:
        is_open = self.seen.activity == "blocked" and self.seen.box == "hidden"
        return is_open and dialog.is_still(self.dialog, self.reading.progress)

    def refresh(self) -> None:
        """Read the screen and the record again, and nothing that is slow."""
        self.seen, self._time = Observation("unknown"), time.time()
        self.screen = screen_of(self._context, self._launch)
        self._observe()

    def _observe(self) -> None:
        reading = self.reading
        with contextlib.suppress(BackendError):
            reading.catch_up(self.agent)
        self.process = dataclasses.replace(
            self.process,
            screen=self.screen,
            transcript=reading.transcript,
            turn=reading.fold.last,
            work=reading.fold.work,
            statuses=statuses_of(self._folder),
            columns=logs.width_of(self._folder / "log"),
        )
        if self.screen and isinstance(self.agent, Observes) and not self._is_suspended:
            try:
                self.seen = self._with_record(self.agent.observe(self.process, self.screen))
            except BackendError as error:
                self._fail(error)

    def _with_record(self, seen: Observation) -> Observation:
        """An agent that seems idle may be waiting for its subagents, or for a limit to reset."""
        reading, fold, now = self.reading, self.reading.fold, time.time()
        for work in seen.ended:
            fold.add(WorkEnded(work, now))
        if seen.locked_out:
            fold.add(End("locked_out", seen.locked_out, now))
        if seen.kill_at_once:
            skip_grace(self._folder, seen.kill_at_once)
        if seen.limit:
            until, known = seen.limit.until, fold.limit and fold.limit.until
            if until and known and known > now and abs(until - known) < _COUNTDOWN:
                until = known  # or each look at a countdown would be news for the journal
            fold.add(seen.limit._replace(time=seen.limit.time or now, until=until))
        elif fold.limit and fold.last and fold.last.state == "failed" and not fold.limit.resumes:
            reading.is_limit_shown = False  # the record has the limit now
        elif reading.is_limit_shown and seen.activity != "unknown":
            fold.lift_limit(now)
        reading.is_limit_shown = bool(seen.limit or (reading.is_limit_shown and fold.limit))
        may_retry = (last := fold.last) and last.state == "failed" and not last.sure
        if fold.limit and may_retry and not seen.limit:
            fold.limit = fold.limit._replace(resumes=seen.activity == "working")  # it tries again
        if seen.limit or (seen.activity in ("idle", "working") and fold.limit_at(now)):
            return seen._replace(activity="limited", limit=fold.limit)
        if seen.activity == "idle" and any(work.kind == "subagent" for work in fold.work):
            return seen._replace(activity="working")
        return seen

    def _fail(self, error: BackendError) -> None:
        log.debug("launch %s cannot be observed: %s", self._launch.id, error)
        self.fault = str(error).rstrip(".")

    def hindrance(self) -> str:
        """Why the agent takes no message now, and what the user can do."""
        ref = self.process.launch
        match self.seen:
            case Observation(activity="unknown"):
                cause = self.fault or f"{self.plugin()} does not recognise what it shows"
                why = hint("agents", "--explain", ref)
                return f"{cause}. Look at {why}; `send --force` types regardless."
            case Observation(activity="blocked"):
                labels = [choice.label for choice in self.dialog.choices]
                return f"it is at a dialog. {for_dialog(ref, None, labels)}."
            case Observation(activity="limited", limit=limit) if limit:
                return f"it waits for a limit to reset ({limit.text}). See {hint('status', ref)}."
            case Observation(box="filled"):
                return f"its input box holds a draft. Look at {hint('capture', ref)}."
            case Observation(activity="idle", box="hidden"):
                return f"its input box is not in sight. Look at {hint('agents', '--explain', ref)}."
        return f"it is {self.seen.activity}. Allow more time with --timeout."

    def plugin(self) -> str:
        """The plugin's name, with the agent's version and the version that was tested."""
        spec, version = agents.spec_of(self._context.plugins, self.name), ""
        with contextlib.suppress(BadPlugin), blamed_on(f"agent {self.name}"):
            version = spec.version()
        tested = f", tested with {spec.tested_with}" if spec.tested_with else ""
        if agents.is_newer(version, spec.tested_with):
            tested += "; the agent is newer, and may have changed"
        return f"the {self.name} plugin (found version {version or 'unknown'}{tested})"


class Sighting(NamedTuple):
    """A launch's record, and the look that it comes from. With no agent, there is no look."""

    launch: LaunchRecord
    look: Look | None


def observe(context: Context, launch_id: str) -> Sighting:
    """Reconcile the launch, look at its agent, and save what was seen."""
    for _ in range(_FURTHER_LOOKS):
        sighting, is_settled = _observe_once(context, launch_id)
        if is_settled:
            return sighting
    return sighting._replace(launch=sighting.launch._replace(dialog_id=None))


def _observe_once(context: Context, launch_id: str) -> tuple[Sighting, bool]:
    """With whether its dialog's id is the one that other observers will give too."""
    before = reconcile(context.journal, launch_id, context.deadline.clock)
    if before.state != "running" or before.agent == NO_AGENT:
        return Sighting(accounts.close(context, before), None), True
    try:
        now = _steady_look(context, before)
        after = _as_seen(context, before, now) if now else before.without_activity()
    except BadPlugin:  # its plugin has been uninstalled, or is broken
        now, after = None, before.without_activity()._replace(activity="unknown")
    if now and before.resumes:
        after = _on_arrival(context, before, after, now)
    saved = _saved(context, before, after)
    if _has_timed_out(context, saved, now):
        ask_to_stop(context.journal, launch_id, "timeout")
        return Sighting(reconcile(context.journal, launch_id, context.deadline.clock), None), True
    if saved.stop_reason != before.stop_reason:
        return Sighting(reconcile(context.journal, launch_id, context.deadline.clock), None), True
    if saved.dialog_id and (saved.dialog_id != before.dialog_id or saved.chosen != before.chosen):
        stored = launches.find(context.journal, launch_id)
        is_new = saved.dialog_id != before.dialog_id
        return Sighting(saved, now), bool(is_new and stored and stored.dialog_id == saved.dialog_id)
    return Sighting(saved, now), True


def _on_arrival(
    context: Context, before: LaunchRecord, after: LaunchRecord, now: Look
) -> LaunchRecord:
    arrival = arrivals.judge(context, before, after, now.reading)
    if arrival == "arrived":
        return after._replace(resumes=None)
    activity = now.seen.activity if now.seen.activity in ("blocked", "unknown") else "starting"
    now.seen = now.seen._replace(activity=activity, takes_prompt=False)
    after = after._replace(activity=activity)
    return after if arrival == "awaited" else after._replace(stop_reason=arrival)


def _has_timed_out(context: Context, launch: LaunchRecord, look: Look | None) -> bool:
    """The time that an agent has waited for limits is added to its step's timeout."""
    folder = LaunchFolder(context.journal.root, launch.id)
    if not launch.is_live or folder.time_left(TIME_LIMIT, launch.process) > 0:
        return False
    if look and (waited := look.reading.fold.waited_by(time.time())):
        folder.put_off_time_limit(waited + _LIMIT_CHECK * (look.seen.activity == "limited"))
    return folder.time_left(TIME_LIMIT, launch.process) <= 0


def has_prompt_sender(context: Context, launch_id: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        sender = (LaunchFolder(context.journal.root, launch_id) / PROMPT_SENDER).read_text()
        return ProcessId.parse(sender).find() is not None
    return False


def screen_of(context: Context, launch: LaunchRecord) -> Screen | None:
    """None if its backend cannot tell."""
    try:
        if screen := context.read_ahead(launch):
            return screen
        backend, pane = panes.locate(context, launch)
    except BadPlugin:  # its backend has been uninstalled
        return None
    return backend.screen(pane) if isinstance(backend, ReadsScreen) else None


def _steady_look(context: Context, launch: LaunchRecord) -> Look | None:
    """Look until the result can be trusted. None if the launch is running no known agent.

    A half-drawn screen can pass for a new dialog, or for nothing known, and would call a person in
    vain. So a dialog counts only if the next look agrees, and `unknown` only if all looks do.
    """

    def look() -> Look | None:
        found = find(context, launch)
        return found and Look(context, launch, found)

    now, earlier, redrawing = look(), launch, context.deadline.regardless(_RESIZING)
    while now and _may_be_garbled(launch, now) and not redrawing.over:
        redrawing.pause(_REDRAW)
        now = look()
    for _ in range(_FURTHER_LOOKS):
        if now is None:
            break
        later = _with_dialog(earlier, now)._replace(activity=now.seen.activity)
        is_doubtful = later.activity == "blocked" or (
            later.activity in _NOTHING_KNOWN and earlier.activity not in (None, *_NOTHING_KNOWN)
        )
        is_growing = earlier != launch and gist(earlier.dialog or "") != gist(later.dialog or "")
        if not is_doubtful or not (is_growing or has_new_activity(earlier, later)):
            break
        is_first_dialog = later.activity == "blocked" and launch.activity != "blocked"
        pause = _GLANCE if is_first_dialog else _REDRAW
        context.deadline.regardless(pause).pause(pause)
        if later.activity == "blocked" or now.screen is None:  # a stuck multiplexer is slow to fail
            earlier = later
        now = look()
    return now


def _may_be_garbled(launch: LaunchRecord, now: Look) -> bool:
    """Only the screen says that the dialog has gone, and it may just have been resized."""
    known, progress = OpenDialog.of(launch), now.reading.progress
    if not (known and now.screen) or known.gone_by or known.has_ended(now.dialog, progress):
        return False
    if now.seen.activity == "blocked":
        return not known.is_still(now.dialog, progress)
    return now.seen.activity in _NOTHING_KNOWN


def _as_seen(context: Context, before: LaunchRecord, now: Look) -> LaunchRecord:
    may_be_pending = before.prompt_pending or _notices_prompt(context, before, now)
    pending = may_be_pending and _is_yet_to_take_prompt(context, before, now)
    if pending and now.seen.activity == "idle":
        now.seen = now.seen._replace(activity="starting", takes_prompt=False)
    activity = now.seen.activity
    if activity == "idle" and has_prompt_sender(context, before.id):
        activity = "starting"
    after = accounts.with_reading(_with_dialog(before, now), now.agent, now.reading)._replace(
        agent=now.name,
        activity=activity,
        prompt_pending=pending,
        limited_until=now.seen.limit.until if now.seen.limit else None,
        background=now.background,
        branch=branch_at(now.process.cwd),
    )
    return after._replace(waiting_since=_waiting_since(context, before, after, now))


def _waiting_since(
    context: Context, before: LaunchRecord, after: LaunchRecord, now: Look
) -> float | None:
    """A turn calls for no look if a person has interrupted it, or a job's driver reads it."""
    folder, fold = LaunchFolder(context.journal.root, before.id), now.reading.fold
    since = attention.waiting_since(before, after, fold, folder.changed_at("log") or time.time())
    if since and since != before.waiting_since and after.activity == "idle":
        was_interrupted = fold.last and fold.last.state == "interrupted"
        if was_interrupted or runs.job_of_launch(context.journal, before.id):
            folder.stamp(SEEN)
    return since


def _with_dialog(launch: LaunchRecord, now: Look) -> LaunchRecord:
    if now.seen.activity != "blocked":
        return launch.without_dialog()
    followed = menus.followed(launch, now.dialog, now.reading.progress, new_dialog_id())
    return followed._replace(dialog=now.seen.dialog)


def new_dialog_id() -> str:
    return f"d{os.urandom(4).hex()}"


def _notices_prompt(context: Context, launch: LaunchRecord, now: Look) -> bool:
    """At the first look at a user's own command: does one of its arguments seem to be a prompt?"""
    argv = now.process.argv
    has_sentence = any(" " in word for word in argv[1:])
    has_operand = len(argv) > 1 and not any(word.startswith("-") for word in argv[-2:])
    is_new = launch.activity is None and time.time() - now.process.started_at < _STARTING
    if is_noticed := is_new and not launch.origin and (has_sentence or has_operand):
        with contextlib.suppress(OSError):
            (LaunchFolder(context.journal.root, launch.id) / "prompt-guessed").touch()
    return is_noticed


def _is_yet_to_take_prompt(context: Context, launch: LaunchRecord, now: Look) -> bool:
    """An agent shows an empty box for a moment before it takes the prompt in its command."""
    turns = now.reading.fold.turns if now.transcript else []
    if now.seen.activity != "idle":
        return not turns
    folder = LaunchFolder(context.journal.root, launch.id)
    patience = _GUESSED_PROMPT if (folder / "prompt-guessed").exists() else _FIRST_PROMPT
    is_early = folder.age_of_first("first-idle") <= patience
    return is_early and all(turn.state == "working" for turn in turns)


def _saved(context: Context, before: LaunchRecord, after: LaunchRecord) -> LaunchRecord:
    # If another observer has saved a look meanwhile, that may be newer, so it is not overwritten.
    with contextlib.suppress(StorageError, Refused):
        if after != before and not writer.replace(context.journal, before, after):
            stored = reconcile(context.journal, before.id)
            return after if stored.is_live else stored
    return after
