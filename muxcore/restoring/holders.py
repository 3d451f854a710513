"""Finds a process that has a conversation open, whoever started it."""

import contextlib

from muxcore.agent_protocol import Agent, Resumes
from muxcore.agents import detection
from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import BackendError
from muxcore.journal import launches
from muxcore.launches.family import Family
from muxcore.launches.folder import LaunchFolder
from muxcore.model.records import LaunchRecord
from muxcore.system.processes import LAUNCH_VARIABLE, kernel


def holder_of(context: Context, launch: LaunchRecord, agent: Agent) -> str | None:
    """Such as "launch 1a2b3c" or "process 4711". `launch` is the one that has ended."""
    cleared = set[str | None]()
    for other in launches.live(context.journal):
        if other.agent in (None, launch.agent) and other.cwd == launch.cwd and other.started_at:
            other = observe(context, other.id).launch
        if other.is_live and other.conversation == launch.conversation:
            return f"launch {other.id}"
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
            return f"process {process.pid}"
        if kernel.variable(process.pid, LAUNCH_VARIABLE) in cleared:
            continue
        facts = detection.described(process, found[1], launch)
        with contextlib.suppress(BackendError):
            assert isinstance(agent, Resumes)
            if transcript := agent.transcript(facts):
                if agent.conversation_id(transcript) == launch.conversation:
                    return f"process {process.pid}"
            elif any(word.endswith(launch.conversation or "\0") for word in argv):
                return f"process {process.pid}"  # it is still starting
    return None
