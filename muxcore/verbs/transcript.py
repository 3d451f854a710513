import collections
import dataclasses
import json
import threading
from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

from muxcore.agent_protocol import KeepsTranscript
from muxcore.agents import accounts
from muxcore.agents.activity import observe
from muxcore.agents.records import batches
from muxcore.context import Context
from muxcore.errors import BadInput, NotFound, Refused
from muxcore.hints import hint
from muxcore.journal import launches, runs
from muxcore.launches.evidence import note_seen
from muxcore.model.documents import TranscriptEntry
from muxcore.model.options import Option
from muxcore.model.records import JobRecord, LaunchRecord
from muxcore.model.transcripts import Listing
from muxcore.monitor import RELAXED
from muxcore.plugins import agents
from muxcore.verbs import refs
from muxcore.verbs.request import Caller, Ref, Request

_LONGEST_WAIT = 10.0  # seconds, after which a follower gets an empty page and asks again
_PAGE = 200_000  # characters, after which a page ends at the next mark
_LONGEST_TAIL = 100_000


class TranscriptPage(NamedTuple):
    entries: tuple[TranscriptEntry, ...]
    cursor: str
    at_end: bool
    ref: str  # ask for the next page by this, since a name may pass to another launch


class ReadTranscript(Request[TranscriptPage]):
    """Print an agent's conversation: prompts, tool calls, denials and answers.

    One request gives the first page, or the one after `cursor`. A job's transcript has the
    conversations of all its steps and tries.
    """

    verb = "transcript"
    task = "look and wait"
    examples = ("fix", "plan.toml:fix --follow --tail 20")
    only_reads = True
    tool = """Read the end of an agent's conversation: prompts, tool calls, denials and answers."""

    ref: Ref
    _: KW_ONLY
    follow: Annotated[bool, Option("go on printing until the agent ends", for_models=False)] = False
    tail: Annotated[int | None, Option("start with the last N entries", "N")] = None
    cursor: str | None = None
    is_glance: bool = False  # for a display that reads by itself, so that it counts as no look

    @property
    def follows(self) -> bool:
        return self.follow

    def perform(self, context: Context) -> TranscriptPage:
        if self.tail is not None and not 0 <= self.tail <= _LONGEST_TAIL:
            raise BadInput(f"tail is a number of entries, from 0 to {_LONGEST_TAIL:,}.")
        owner = refs.launch_or_job(context.journal, self.ref)
        reader, limit = _Reader(context, self.cursor), context.deadline.within(_LONGEST_WAIT)
        tail = None if self.cursor else self.tail
        while True:
            sources, is_live = _sources(context, owner)
            goes_on = self.follow and is_live
            if tail is None:
                entries = reader.page(sources, goes_on)
            else:
                entries, tail = reader.tail(sources, goes_on, tail), None
            at_end = reader.has_caught_up and not goes_on
            if at_end and not (entries or self.cursor or is_live or self.tail == 0):
                raise NotFound(
                    f"the agent of {self.ref} has no record of a conversation: it wrote none, or "
                    f"that has been deleted. {hint('logs', self.ref)} has what it printed."
                )
            if entries or at_end or limit.over:
                if isinstance(owner, LaunchRecord) and not self.is_glance:
                    note_seen(context.journal, owner)
                return TranscriptPage(tuple(entries), reader.cursor(), at_end, owner.ref)
            limit.pause(RELAXED)


def _sources(context: Context, owner: LaunchRecord | JobRecord) -> tuple[list[LaunchRecord], bool]:
    """The newest launch of each conversation, oldest first, and whether more may come."""
    found = [
        observe(context, launch.id).launch if launch.is_live else accounts.close(context, launch)
        for launch in launches.belonging_to(context.journal, owner)
    ]
    is_live = any(launch.is_live for launch in found)
    if isinstance(owner, JobRecord):
        job, run = context.journal.reread(owner), runs.stored_run(context.journal, owner.run)
        is_live |= bool(job and job.has_work and run.state == "running")
    has_agent = any(launch.has_agent for launch in found)
    if not (has_agent or (is_live and isinstance(owner, JobRecord))):
        raise Refused(
            f"{owner.ref} has run no known agent, so it has no conversation. "
            f"{hint('logs', owner.ref)} has what it printed."
        )
    return list(
        {launch.transcript: launch for launch in found if launch.transcript}.values()
    ), is_live


class _Reader:
    def __init__(self, context: Context, cursor: str | None) -> None:
        self._context, self.has_caught_up = context, False
        self._marks: dict[str, str | None] = {}
        self._listing = Listing()
        if cursor:
            try:
                marks, listing = json.loads(cursor)
                self._marks, self._listing = dict(marks), Listing.from_plain(listing)
            except (ValueError, TypeError, LookupError):
                raise BadInput("that is no cursor of a transcript. Leave it out.") from None

    def cursor(self) -> str:
        return json.dumps([self._marks, self._listing.to_plain()])

    def page(self, sources: list[LaunchRecord], goes_on: bool) -> list[TranscriptEntry]:
        entries, size = [], 0
        for batch in self._batches(sources, goes_on):
            entries += batch
            if (size := size + sum(len(entry.text) + 50 for entry in batch)) > _PAGE:
                break
        return entries

    def tail(self, sources: list[LaunchRecord], goes_on: bool, count: int) -> list[TranscriptEntry]:
        """It tries the last few hundred entries first, as the record may be huge."""
        readings = [accounts.reading_of(self._context.journal, launch) for launch in sources]
        near_end = {reading.transcript or "": reading.track.waymarks[0] for reading in readings}
        for marks, chosen in ((near_end, sources[-1:]), ({}, sources)):
            is_whole = not any(marks.values()) and chosen == sources
            self._marks, self._listing = dict(marks), Listing()
            entries = collections.deque[TranscriptEntry](maxlen=count + 2)
            for batch in self._batches(chosen, goes_on):
                entries += batch
            if is_whole or len(entries) == count + 2:  # the first two may lack their beginnings
                break
        for reading in readings[: len(sources) - len(chosen)]:
            self._marks[reading.transcript or ""] = reading.track.mark
        return list(entries)[max(0, len(entries) - count) :]

    def _batches(
        self, sources: list[LaunchRecord], goes_on: bool
    ) -> Iterator[list[TranscriptEntry]]:
        self.has_caught_up, time = False, None
        for launch in sources:
            agent, name = agents.load(self._context.plugins, launch.agent or ""), launch.transcript
            if not (name and isinstance(agent, KeepsTranscript)):
                continue
            limits = accounts.reading_of(self._context.journal, launch).output_limits
            for entries, mark in batches(agent, name, self._marks.get(name), limits):
                if mark is None:
                    break
                listed: list[TranscriptEntry] = []
                for entry in entries:
                    time = entry.time or time
                    listed += self._listing.add(entry._replace(time=time))
                self._marks[name] = mark
                yield listed
        is_busy = any(launch.activity == "working" for launch in sources)
        self.has_caught_up = True
        if not (goes_on and is_busy):
            yield list(self._listing.release(texts_too=not goes_on))


def entries_of(
    caller: Caller, request: ReadTranscript, cancel: threading.Event | None = None
) -> Iterator[TranscriptEntry]:
    """From that request's page to the last, or until `cancel` is set."""
    while True:
        page = caller.call(request, cancel=cancel)
        yield from page.entries
        if page.at_end or (cancel and cancel.is_set()):
            return
        request = dataclasses.replace(request, ref=page.ref, cursor=page.cursor, tail=None)
