"""Brings a launch's `agent`, `activity` and `dialog` up to date. Any process may do this."""

from __future__ import annotations

import contextlib
import time
from typing import TYPE_CHECKING

from muxcore.context import Context
from muxcore.errors import BadInput, Refused, StorageError
from muxcore.journal import writer
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.observing import settle
from muxcore.model.events import has_new_activity
from muxcore.model.launches import NO_AGENT, LaunchRecord
from muxcore.system.processes import ProcessId

if TYPE_CHECKING:
    from muxcore.agents.looking import Look

PROMPT_SENDER = "prompt-sender"  # a file that names the process that is to type the first prompt
_REDRAW = 0.15  # seconds, after which a half-drawn screen is whole
_GLANCE = 0.05  # shorter, for when a person may be waiting to hear of a dialog
_FURTHER_LOOKS = 3
_NOTHING_KNOWN = ("unknown", "starting")  # an agent with no known sign is "starting" at first
_FIRST_PROMPT = 15.0  # an agent that is idle for this long is not going to take its prompt
_GUESSED_PROMPT = 4.0  # less, as the argument may have been the value of a flag
_STARTING = 60.0  # by then, an agent has taken any prompt in its command


def observe(context: Context, launch_id: str) -> LaunchRecord:
    """The launch's record, brought up to date."""
    return observe_closely(context, launch_id)[0]


def observe_closely(context: Context, launch_id: str) -> tuple[LaunchRecord, Look | None]:
    """The record, and the look that it comes from. There is none if no agent is running."""
    before = settle(context.journal, launch_id)
    if before.state != "running" or before.agent == NO_AGENT:
        return before, None
    try:
        now = _steady_look(context, before)
    except BadInput:  # its plugin has been uninstalled, or is broken
        return _saved(context, before, before._replace(activity="unknown", dialog=None)), None
    if now is None:
        return _saved(context, before, before._replace(activity=None, dialog=None)), None
    return _saved(context, before, _as_seen(context, before, now)), now


def has_prompt_sender(context: Context, launch_id: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        sender = (LaunchFolder(context.journal.root, launch_id) / PROMPT_SENDER).read_text()
        return ProcessId.parse(sender).find() is not None
    return False


def _steady_look(context: Context, launch: LaunchRecord) -> Look | None:
    """A screen caught between two states can pass for a new dialog, or for nothing known.

    So that nobody is called in vain, a dialog is believed only once the next look agrees, and
    nothing known only if every further look does.
    """
    from muxcore.agents.looking import look

    now, earlier = look(context, launch), launch
    for _ in range(_FURTHER_LOOKS):
        if now is None:
            break
        later = launch._replace(activity=now.seen.activity, dialog=now.seen.dialog)
        is_doubtful = later.activity == "blocked" or (
            later.activity in _NOTHING_KNOWN and earlier.activity not in (None, *_NOTHING_KNOWN)
        )
        if not is_doubtful or not has_new_activity(earlier, later):
            break
        is_first_dialog = later.activity == "blocked" and launch.activity != "blocked"
        pause = _GLANCE if is_first_dialog else _REDRAW
        context.deadline.regardless(pause).pause(pause)
        if later.activity == "blocked" or now.screen is None:  # a stuck multiplexer is slow to fail
            earlier = later
        now = look(context, launch)
    return now


def _as_seen(context: Context, before: LaunchRecord, now: Look) -> LaunchRecord:
    may_be_pending = before.prompt_pending or _notices_prompt(context, before, now)
    pending = may_be_pending and _is_yet_to_take_prompt(context, before, now)
    if pending and now.seen.activity == "idle":
        now.seen = now.seen._replace(activity="starting", takes_prompt=False)
    activity, dialog = now.seen.activity, now.seen.dialog
    if activity == "idle" and has_prompt_sender(context, before.id):
        activity = "starting"
    transcript = before.transcript
    if not transcript or activity != before.activity:  # or else it is hardly worth the search
        transcript = now.transcript or transcript
    return before._replace(
        agent=now.name,
        activity=activity,
        dialog=dialog if activity == "blocked" else None,
        transcript=transcript,
        prompt_pending=pending,
    )


def _notices_prompt(context: Context, launch: LaunchRecord, now: Look) -> bool:
    """At the first look at a user's own command: does one of its arguments seem to be a prompt?"""
    argv = now.process.argv
    has_sentence = any(" " in word for word in argv[1:])
    has_operand = len(argv) > 1 and not any(word.startswith("-") for word in argv[-2:])
    is_new = launch.activity is None and time.time() - now.process.started_at < _STARTING
    if is_noticed := is_new and (has_sentence or has_operand):
        with contextlib.suppress(OSError):
            (LaunchFolder(context.journal.root, launch.id) / "prompt-guessed").touch()
    return is_noticed


def _is_yet_to_take_prompt(context: Context, launch: LaunchRecord, now: Look) -> bool:
    """An agent shows an empty box for a moment before it takes the prompt in its command."""
    turns = now.turns(now.transcript, None)
    turns = [turn for turn in turns if turn.began is None or turn.began >= launch.created_at]
    if now.seen.activity != "idle":
        return not turns
    folder = LaunchFolder(context.journal.root, launch.id)
    first_idle = folder / "first-idle"
    patience = _GUESSED_PROMPT if (folder / "prompt-guessed").exists() else _FIRST_PROMPT
    with contextlib.suppress(OSError):
        if not first_idle.exists():
            first_idle.touch()
        if time.time() - first_idle.stat().st_mtime > patience:
            return False
    return all(turn.state == "working" for turn in turns)


def _saved(context: Context, before: LaunchRecord, after: LaunchRecord) -> LaunchRecord:
    # If another observer has written meanwhile, its look may be the newer one, and it stands.
    with contextlib.suppress(StorageError, Refused):
        if after != before and not writer.replace(context.journal, before, after):
            stored = settle(context.journal, before.id)
            return after if stored.is_live else stored
    return after
