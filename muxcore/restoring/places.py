"""Finds the conversation in which a person left an agent, although they sent no prompt there.

`/new` and `/resume` leave no trace in most agents' records, but they replace what is on the screen.
So the last screen is compared with the conversations. A screen that only lacks the agent's own
proves nothing, as it may be scrolled or covered. For a new conversation, the plugin must agree.
"""

import contextlib
import dataclasses
import json
import math
from typing import NamedTuple

from muxcore import logs
from muxcore.agent_protocol import Agent, AgentProcess, Resumes, SharesRecords, Turn
from muxcore.agents import accounts, ties
from muxcore.agents.records import Reading, Track, first_prompt_in
from muxcore.context import Context
from muxcore.errors import BackendError, BadPlugin, Refused, StorageError
from muxcore.journal import writer
from muxcore.launches import recipes
from muxcore.launches.folder import LaunchFolder
from muxcore.model.conversations import as_task
from muxcore.model.records import LaunchRecord
from muxcore.plugins import agents
from muxcore.restoring.views import View
from muxcore.screen import Screen
from muxcore.system.paths import storage_errors

_AT_SLEEP, _SETTLED = "place-at-sleep", "place"  # files of the launch
_SEARCH = 5.0  # seconds for reading other conversations, newest first


class Place(NamedTuple):
    transcript: str | None = None
    is_new: bool = False  # a conversation with no prompt yet, which may have no record
    is_seen: bool = True  # if not, it is only the last that the agent is known to have been in
    rivals: tuple[str, ...] = ()  # conversations that the screen fits as well


def find(
    context: Context, launch: LaunchRecord, agent: Agent, process: AgentProcess, reading: Reading
) -> Place:
    """From `process.screen`, which is its last if it has ended."""
    own, view = reading.transcript, View(process.screen.rows if process.screen else ())
    if not isinstance(agent, Resumes) or _is_at_work(reading) or not (own or launch.origin):
        return Place(own)
    if own and first_prompt_in(agent, own) is None:
        return Place(own, is_new=_was_never_prompted(launch, agent, own, reading))
    turns = (reading.fold.turns or _turns(agent, own, launch)) if own else []
    if any(map(view.shows, turns)) or reading.ties.get("is_named_at_end"):
        return Place(own)
    others = _others(context, launch, agent, process, own)
    if shown := [name for name, turn in others.items() if view.shows(turn)]:
        return Place(shown[0]) if len(shown) == 1 else Place(own, rivals=tuple(shown))
    if any(map(view.may_show, turns)):
        return Place(own)
    later = [turn for turn in others.values() if (turn.began or 0) > launch.created_at]
    if not own:  # it came back in a new one
        return Place(is_new=not later)
    began_anew = getattr(agent, "began_anew", lambda _: False)
    is_new = began_anew(dataclasses.replace(process, transcript=own, turn=reading.fold.last))
    is_new = is_new and not any(view.has(turn.prompt) for turn in later)
    return Place(own, is_new, is_seen=is_new)


def keep_for_waking(folder: LaunchFolder, place: Place) -> None:
    with storage_errors():
        folder.write(_AT_SLEEP, json.dumps(place))


def settle(context: Context, launch: LaunchRecord) -> tuple[LaunchRecord, Place]:
    """Make an ended launch's record name the conversation that it was left in."""
    launch = accounts.close(context, launch)
    folder, place = LaunchFolder(context.journal.root, launch.id), Place(launch.transcript)
    if launch.is_live or not (launch.started_at and recipes.is_kept(folder.root, launch)):
        return launch, place
    with contextlib.suppress(BadPlugin, BackendError):
        agent = agents.load(context.plugins, launch.agent or "")
        if not (known := _stored(folder, _SETTLED)):
            known = _at_end(context, launch, agent, folder)
            with contextlib.suppress(OSError):
                folder.write(_SETTLED, json.dumps(known))
        place = known
        before = launch
        if place.transcript and place.transcript != launch.transcript:
            launch = accounts.move(context, launch, agent, place.transcript)
        launch = moved(launch, agent, place)
        if launch != before:
            with contextlib.suppress(StorageError, Refused):
                names = ("usage", "task", "transcript", "conversation")
                writer.change(context.journal, before, **{n: getattr(launch, n) for n in names})
    return launch, place


def moved(launch: LaunchRecord, agent: Agent, place: Place) -> LaunchRecord:
    if place.is_new:
        return launch._replace(conversation=None, task=None)
    is_known = place.transcript == launch.transcript and launch.task
    if is_known or not (place.transcript and isinstance(agent, Resumes)):
        return launch
    return launch._replace(
        transcript=place.transcript,
        conversation=agent.conversation_id(place.transcript),
        task=as_task(first_prompt_in(agent, place.transcript) or ""),
    )


def _at_end(context: Context, launch: LaunchRecord, agent: Agent, folder: LaunchFolder) -> Place:
    if launch.stop_reason == "sleep":
        return _stored(folder, _AT_SLEEP) or Place(launch.transcript)
    reading = accounts.reading_of(context.journal, launch)
    if rivals := reading.ties.get("rivals"):
        return Place(launch.transcript, rivals=tuple(rivals))
    screen = Screen(logs.last_screen(folder / "log") or folder.saved_screen() or "", (0, 0))
    process = dataclasses.replace(accounts.ended_process(launch, agent), screen=screen)
    return find(context, launch, agent, process, reading)


def _stored(folder: LaunchFolder, name: str) -> Place | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return Place(*json.loads((folder / name).read_bytes()))
    return None


def _is_at_work(reading: Reading) -> bool:
    return bool(reading.fold.last and reading.fold.last.state == "working")


def _was_never_prompted(launch: LaunchRecord, agent: Resumes, own: str, reading: Reading) -> bool:
    """As opposed to a record that has been removed, or an agent that was never used."""
    is_gone = reading.track.mark is not None and Track(own).catch_up(agent).mark is None
    has_past = launch.origin or any(name not in ("", own) for name in reading.tracks)
    return bool(has_past and not (launch.task or is_gone))


def _turns(agent: Resumes, transcript: str, launch: LaunchRecord) -> list[Turn]:
    return Track(transcript).catch_up(agent, launch.ended_at or math.inf).fold.turns


def _others(
    context: Context, launch: LaunchRecord, agent: Resumes, process: AgentProcess, own: str | None
) -> dict[str, Turn]:
    """The last answered turn of each conversation, or else its last."""
    names = {*agent.candidates(process, 0)} if isinstance(agent, SharesRecords) else set()
    found, searching = {}, context.deadline.regardless(_SEARCH)
    for name in sorted(names - {own or ""}, key=ties.changed_at, reverse=True):
        if turns := [] if searching.over else _turns(agent, name, launch):
            found[name] = next((turn for turn in reversed(turns) if turn.answer), turns[-1])
    return found
