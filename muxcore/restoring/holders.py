"""Finds a process that has a conversation open, whoever started it."""

import contextlib
import dataclasses
import math

from muxcore.agent_protocol import Agent, AgentProcess, Resumes, SharesRecords
from muxcore.agent_toolkit import option
from muxcore.agents import detection, ties
from muxcore.agents.activity import observe
from muxcore.agents.records import Track
from muxcore.context import Context
from muxcore.errors import BackendError
from muxcore.journal import launches
from muxcore.launches.family import Family
from muxcore.launches.folder import LaunchFolder
from muxcore.model.records import LaunchRecord
from muxcore.system.processes import LAUNCH_VARIABLE, kernel

_LAST_WRITE = 3.0  # seconds after its last output, by which an agent has done with its record


def holder_of(context: Context, launch: LaunchRecord, agent: Agent) -> str | None:
    """Such as "launch 1a2b3c has" or "process 4711 may have". `launch` has ended."""
    assert isinstance(agent, Resumes)
    cleared = set[str | None]()
    for other in launches.live(context.journal) if launch.conversation else ():
        if other.agent in (None, launch.agent) and other.cwd == launch.cwd and other.started_at:
            other = observe(context, other.id).launch
        if other.is_live and other.conversation == launch.conversation:
            return f"launch {other.id} has"
        if other.conversation and other.cwd == launch.cwd:
            cleared.add(other.id)  # its command may still name the conversation that it has left
    own = Family(LaunchFolder(context.journal.root, launch.id), launch.process)
    own.find()
    left_behind = {member.pid for member in own.members}
    for process in kernel.everyone():
        argv = [word for word in kernel.arguments(process.pid) if word]
        if not (found := detection.recognised({"": agent}, argv)):
            continue
        if process.pid in left_behind:
            return f"process {process.pid} has"
        if not launch.conversation or kernel.variable(process.pid, LAUNCH_VARIABLE) in cleared:
            continue
        facts = detection.described(process, found[1], launch)
        with contextlib.suppress(BackendError):
            transcript = agent.transcript(facts)
            named = agent.conversation_id(transcript) if transcript else None
            is_starting = not named and any(word.endswith(launch.conversation) for word in argv)
            if is_starting or named == launch.conversation:
                return f"process {process.pid} has"
            if facts.cwd == launch.cwd and _may_hold(context, launch, agent, facts):
                return f"process {process.pid} may have"
    return None


def _may_hold(context: Context, launch: LaunchRecord, agent: Resumes, other: AgentProcess) -> bool:
    """For an agent in the same directory, whose conversation no file of its own names."""
    transcript = launch.transcript or ""
    if agent.transcript(dataclasses.replace(other, argv=other.argv[:1])):
        return False
    left_at = max(_last_sign(context, each) for each in launches.line_of(context.journal, launch))
    since = other.started_at if other.started_at > left_at else left_at + _LAST_WRITE
    # Such options as `--continue` choose a conversation, and take no value.
    choosers = {*agent.resuming.dropped} & {*agent.resuming.switches}
    if option(other.argv, *choosers) is not None and _was_latest(agent, other, transcript):
        return True
    opened_at = getattr(agent, "opened_at", ties.changed_at)(transcript)
    return bool((opened_at or _moved_at(agent, transcript)) > since)


def _last_sign(context: Context, launch: LaunchRecord) -> float:
    """A lost launch's `ended_at` may only be when that was noticed, days later."""
    folder = LaunchFolder(context.journal.root, launch.id)
    noted_at = max(folder.changed_at("log"), folder.changed_at("ending"))
    return (launch.state == "lost" and noted_at) or launch.ended_at or 0


def _was_latest(agent: Resumes, other: AgentProcess, transcript: str) -> bool:
    """In its directory, when the other process started."""
    own = _moved_at(agent, transcript, other.started_at)
    names = agent.candidates(other, own) if isinstance(agent, SharesRecords) else ()
    return bool(own) and all(_moved_at(agent, name, other.started_at) <= own for name in names)


def _moved_at(agent: Resumes, transcript: str, until: float = math.inf) -> float:
    return Track(transcript).catch_up(agent, until).fold.moved_at or 0
