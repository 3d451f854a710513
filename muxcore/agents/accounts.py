"""Closes the account of an agent that has ended: its last turn, and all that it spent."""

import contextlib
import functools
from collections.abc import Iterable

from muxcore import logs
from muxcore.agent_protocol import Agent, AgentProcess, ExplainsExit, NamesConversations
from muxcore.agents import ties
from muxcore.agents.detection import given_argv, recognised
from muxcore.agents.records import Reading
from muxcore.context import Context
from muxcore.errors import BackendError, BadPlugin, MuxcoreError, Refused, StorageError
from muxcore.journal import Journal, launches, writer
from muxcore.launches import panes, recipes
from muxcore.launches.folder import LaunchFolder
from muxcore.model.records import NO_AGENT, LaunchRecord
from muxcore.model.usage import Total
from muxcore.plugins import agents
from muxcore.plugins.faults import blamed_on
from muxcore.system.processes import server_environment

LAST_LINES = 200
_LAST_TURNS = 2000  # lines of output, in which to look for a conversation
_LAST_WRITE = 0.2  # seconds after its end, by which an agent has dated its last entry


def reading_of(journal: Journal, launch: LaunchRecord) -> Reading:
    """As it was last stored. Nothing is read from the agent's record."""
    reading = Reading(LaunchFolder(journal.root, launch.id), launch.created_at)
    if launch.transcript and not reading.transcript:
        reading.tie(launch.transcript)
    return reading


def with_reading(launch: LaunchRecord, agent: Agent, reading: Reading) -> LaunchRecord:
    """A total never shrinks, so it outlives both the agent's files and the stored reading."""
    old, new = Total.parse(launch.usage).usage, reading.meter.total
    if new.usage and not (old and old.tokens > new.usage.tokens):
        launch = launch._replace(usage=new.stored())
    transcript = reading.transcript
    is_another = launch.transcript not in (None, transcript)
    launch = launch._replace(task=(None if is_another else launch.task) or reading.fold.task)
    if transcript and (transcript != launch.transcript or not launch.conversation):
        launch = launch._replace(transcript=transcript, conversation=None)
        with contextlib.suppress(BackendError):
            if isinstance(agent, NamesConversations):
                launch = launch._replace(conversation=agent.conversation_id(transcript))
    return launch


def _is_open(launch: LaunchRecord) -> bool:
    return not (launch.is_live or launch.accounted or launch.agent in (None, NO_AGENT))


def close_all(context: Context, records: Iterable[LaunchRecord]) -> list[LaunchRecord]:
    return [close(context, record) for record in records]


def close(context: Context, launch: LaunchRecord, transcript: str | None = None) -> LaunchRecord:
    """`transcript` is the caller's own evidence, for an agent that was never seen alive."""
    is_news = transcript and not (launch.is_live or launch.transcript)
    if not (_is_open(launch) or (is_news and launch.has_agent)):
        return launch
    reading, after = reading_of(context.journal, launch), launch._replace(accounted=True)
    with contextlib.suppress(BadPlugin, BackendError):
        agent = agents.load(context.plugins, launch.agent or "")
        if launch.started_at:
            _read_to_end(context, launch, agent, reading, transcript)
        after = with_reading(after, agent, reading)
    was_used = launch.resumes and not launch.stop_reason and reading.fold.has_prompt
    if was_used and launches.line_of(context.journal, launch)[-1].id == launch.id:
        after = after._replace(resumes=None)  # by a person, before any observer saw it arrive
    reading.save()
    with contextlib.suppress(StorageError, Refused):
        changes = ("accounted", "usage", "task", "transcript", "conversation", "resumes")
        writer.change(context.journal, launch, **{name: getattr(after, name) for name in changes})
    return after


def move(context: Context, launch: LaunchRecord, agent: Agent, transcript: str) -> LaunchRecord:
    """Tie a closed account to the conversation that its agent turns out to have ended in."""
    reading = reading_of(context.journal, launch)
    ties.tie(context, launch, reading, transcript)
    reading.catch_up(agent, (launch.ended_at or 0) + _LAST_WRITE)
    reading.save()
    return with_reading(launch, agent, reading)


def ended_process(launch: LaunchRecord, agent: Agent) -> AgentProcess:
    """As far as its command shows."""
    argv = given_argv(launch)
    argv = list((recognised({"": agent}, argv) or ("", argv))[1])
    settings = (word.partition("=") for word in given_argv(launch)[: -len(argv)])  # as to `env`
    env = server_environment() | {name: value for name, equals, value in settings if equals}
    return AgentProcess(0, argv, launch.cwd, env, launch.created_at, ())


def end_of_output(context: Context, launch: LaunchRecord, lines: int = LAST_LINES) -> str:
    log = LaunchFolder(context.journal.root, launch.id) / "log"
    try:
        if logs.is_recorded(log):
            return "".join(page.text for page in logs.pages(log, ended=True, tail=lines))
        return panes.screen_output(context, launch)
    except MuxcoreError:
        return ""


def last_words(context: Context, launch: LaunchRecord) -> str:
    """The very end of its output, as ": WORDS" to follow a cause. Empty if it printed nothing."""
    words = " ".join(end_of_output(context, launch).strip().splitlines()[-3:]).split()
    return f": {' '.join(words)[-300:]}" if words else ""


def _read_to_end(
    context: Context, launch: LaunchRecord, agent: Agent, reading: Reading, transcript: str | None
) -> None:
    until = (launch.ended_at or 0) + _LAST_WRITE  # a later launch may go on in the same record
    if transcript and not reading.transcript:
        reading.tie(transcript)
    process = ended_process(launch, agent)
    reading.note_limits(agent, process)
    reading.catch_up(agent, until)
    ties.update(context, launch, agent, process, reading)
    reading.catch_up(agent, until)
    if recipes.is_kept(context.journal.root, launch):
        output = functools.partial(end_of_output, context, launch, _LAST_TURNS)
        ties.follow_unseen_switch(context, launch, agent, process, reading, output)
        reading.catch_up(agent, until)
    fold = reading.fold
    has_answered = launch.succeeded and fold.last and fold.last.state == "done" and not fold.work
    if isinstance(agent, ExplainsExit) and launch.state == "exited" and not has_answered:
        with blamed_on(f"agent {launch.agent}", BackendError):
            said = end_of_output(context, launch)
            for entry in agent.last_words(said, launch.exit_code or 0, launch.ended_at or 0):
                fold.add(entry._replace(time=entry.time or launch.ended_at))
    if fold.limit:
        fold.limit = fold.limit._replace(resumes=False)
