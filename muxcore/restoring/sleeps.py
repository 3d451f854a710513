"""Ends the process of an idle agent, if that loses nothing and the agent can be woken."""

import contextlib
import time

from muxcore.agents import ties
from muxcore.agents.activity import Look, observe
from muxcore.context import Context
from muxcore.errors import MuxcoreError, Refused
from muxcore.journal import messages
from muxcore.launches import panes
from muxcore.launches.evidence import ask_to_stop, current, reconcile
from muxcore.launches.family import Family, name_survivors, process_tree, survivors
from muxcore.launches.folder import LaunchFolder
from muxcore.messages.input import Input, NotListening
from muxcore.messages.to_agent import clear_leftover
from muxcore.model.options import spell
from muxcore.model.records import LaunchRecord
from muxcore.model.resuming import CannotResume
from muxcore.monitor import USUAL, Monitor
from muxcore.restoring import places
from muxcore.restoring.commands import Comeback
from muxcore.restoring.starts import refusing
from muxcore.system.processes import ProcessId

_LOCKED = 1.0  # seconds for a sender to finish, or another `sleep` to take its look
_STOPPING = 15.0  # seconds for its processes to end, even if the caller has less
_DRAWING = 3.0  # seconds for an agent that has just come back to draw, and to read its input
_MOST_PROCESSES = 1000
_A_MESSAGE = "a message is on its way to it"


def sleep(context: Context, launch: LaunchRecord, idle: float) -> LaunchRecord:
    """Raises `Refused`, with nothing ended, unless it has been idle for `idle` seconds."""
    launch = current(context.journal, launch)
    try:
        with refusing(launch, "is not put to sleep"):
            _end_if_idle(context, launch, idle)
    except MuxcoreError:
        if reconcile(context.journal, launch.id).stop_reason != "sleep":  # by another request
            raise
    folder = LaunchFolder(context.journal.root, launch.id)
    launch = _await_end(Monitor(context, launch.id), folder)
    if (names := name_survivors(folder)) or launch.is_live:
        raise Refused(f"{launch.label} is to sleep, but SIGKILL did not end {names or 'it'}.")
    if launch.stop_reason != "sleep":
        raise Refused(f"{launch.label} is not put to sleep, as it is {launch.state}.")
    with contextlib.suppress(MuxcoreError):  # waking it closes the pane too
        panes.close(context, launch)
    return places.settle(context, context.journal.reread(launch) or launch)[0]


def _end_if_idle(context: Context, launch: LaunchRecord, idle: float) -> None:
    journal = context.journal
    if launch.state != "running":
        raise CannotResume(f"it is {launch.state}")
    launch, look, place = _idle_place(context, launch, idle)
    Comeback(context, places.moved(launch, look.agent, place), place).command({})
    to = Input(context, launch)
    # With both locks, nothing that muxcore types can come between the last look and the end.
    with contextlib.ExitStack() as locks:
        is_clear = locks.enter_context(to.lock("message.lock", _LOCKED)) and clear_leftover(to)
        if not (is_clear and locks.enter_context(to.lock(seconds=_LOCKED))):
            raise CannotResume(_A_MESSAGE)
        _check_nothing_is_detached(to)
        last, last_look = _last_look(context, to, idle)
        is_same = (last.transcript, last_look.screen) == (launch.transcript, look.screen)
        if not is_same and _place(context, last, last_look)[:2] != place[:2]:
            raise CannotResume("it has just changed its conversation")
        places.keep_for_waking(to.folder, place)
        with journal.transaction(synced=True):
            waiting = messages.next_waiting(journal, launch.id)
            if waiting and waiting.sender and ProcessId.parse(waiting.sender).find():
                raise CannotResume(_A_MESSAGE)
            ask_to_stop(journal, launch.id, "sleep")
        _await_end(to.monitor, to.folder)


def _await_end(monitor: Monitor, folder: LaunchFolder) -> LaunchRecord:
    monitor = monitor.regardless(_STOPPING)
    return monitor.until_record(lambda record: not record.is_live or survivors(folder))


def _idle_place(
    context: Context, launch: LaunchRecord, idle: float
) -> tuple[LaunchRecord, Look, places.Place]:
    drawing = context.deadline.within(_DRAWING)
    while True:
        launch, look = _idle_launch(context, launch, idle)
        place = _place(context, launch, look)
        if place.is_seen or ties.is_named(look.reading):
            return launch, look, place
        if drawing.over:
            raise CannotResume(
                "its screen does not show the end of its conversation, so it may be in another. "
                "Scroll down there, or send it a prompt"
            )
        drawing.pause(4 * USUAL)


def _place(context: Context, launch: LaunchRecord, look: Look) -> places.Place:
    return places.find(context, launch, look.agent, look.process, look.reading)


def _idle_launch(context: Context, launch: LaunchRecord, idle: float) -> tuple[LaunchRecord, Look]:
    launch, look = observe(context, launch.id)
    if look and look.transcript != launch.transcript:  # the property searches for a new one
        launch, look = observe(context, launch.id)
    if look is None:
        raise CannotResume("it runs no known agent" if launch.is_live else f"it is {launch.state}")
    if reason := _why_awake(launch, look, idle):
        raise CannotResume(reason)
    return launch, look


def _why_awake(launch: LaunchRecord, look: Look, idle: float) -> str | None:
    fold = look.reading.fold
    if launch.activity != "idle":
        doing = {
            "blocked": "is at a dialog",
            "limited": "is waiting for a limit to reset",
            "unknown": "is not known to be idle",
        }
        return f"it {doing.get(launch.activity or 'unknown', f'is {launch.activity}')}"
    if look.seen.box != "empty":
        return "its input box holds a draft" if look.seen.box == "filled" else "its box is hidden"
    if fold.has_queued:
        return "it has a prompt in its queue"
    if look.background or fold.work:
        return "it has work in the background"
    rested = time.time() - max(fold.moved_at or 0, launch.started_at or 0)
    return f"it has been idle for only {spell(rested)}" if idle and rested < idle else None


def _last_look(context: Context, to: Input, idle: float) -> tuple[LaunchRecord, Look]:
    """With nothing unread before it or after. That may be only a terminal's reply to a query."""
    reading = context.deadline.within(_DRAWING)
    while True:
        if _has_read_all(to):
            seen = _idle_launch(context, to.launch, idle)
            if _has_read_all(to):
                return seen
        if reading.over:
            raise CannotResume("it has not read all that was typed")
        reading.pause(USUAL)


def _has_read_all(to: Input) -> bool:
    with contextlib.suppress(NotListening):
        return not to.listener().modes.unread
    return False


def _check_nothing_is_detached(to: Input) -> None:
    """A server that it started with `nohup` is in no record, and would end with the agent."""
    family, command = Family(to.folder, to.launch.process), to.process()
    family.find()
    own = {each.pid for each in process_tree(command, _MOST_PROCESSES)} if command else set()
    for member in sorted(family.members):
        if member.pid not in own and (found := member.find()):
            raise CannotResume(f"it has left process {found.pid} ({found.name}) in the background")
