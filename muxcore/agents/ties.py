"""Decides which conversation is a launch's own.

A tie is made, and changed, only on evidence:

- The plugin names the transcript, from an id on the command line or a file that the process holds.
- A prompt that the launch was given turns up in exactly one record that cannot be another's.
- The agent is alone in its directory, one record has moved, and the agent shows that turn.
- The agent has ended, a record changed after its own, and its output has that record's last turns.

So the screen never chooses between two conversations. In doubt there is no tie, and so no answer.
Where an agent was left with no prompt is a question for `restoring/places.py`.
"""

import contextlib
import dataclasses
import functools
import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from muxcore.agent_protocol import (
    Agent,
    AgentProcess,
    ConfirmsPrompts,
    KeepsTranscript,
    SharesRecords,
    Turn,
)
from muxcore.agent_toolkit import shows
from muxcore.agents.detection import given_argv
from muxcore.agents.records import Reading, Track
from muxcore.context import Context
from muxcore.errors import BackendError
from muxcore.journal import launches
from muxcore.launches.folder import LaunchFolder
from muxcore.model.arguments import digest, digests
from muxcore.model.carets import squeezed
from muxcore.model.records import LaunchRecord
from muxcore.screen import Screen
from muxcore.system.locks import try_lock
from muxcore.system.paths import storage_errors
from muxcore.system.processes import ProcessId

_FILE = "expected"
_ROUNDING = 0.01  # seconds, as records have milliseconds
_LATE = 120.0  # seconds by which an agent has recorded a prompt, even if it waits for the model
_TELLING = 60  # characters of an answer, which no other conversation has by chance
_CHANCE = 8  # characters of a prompt, such as "continue", that any output may have
_MOST_TURNS = 1000
_MOST_OTHERS = 20  # records in which the search keeps its place


class Expected(NamedTuple):
    """The last prompt that was typed, and the time in which the agent took it."""

    text: str
    since: float
    until: float | None = None  # None while its sender still has the directory's turn


def expect(folder: LaunchFolder, prompt: Expected) -> None:
    (draft := folder / f"{_FILE}.new").write_text(json.dumps(prompt))
    draft.replace(folder / _FILE)


@contextlib.contextmanager
def directory_turn(context: Context, process: AgentProcess) -> Iterator[bool]:
    """Agents that share a directory are prompted one at a time. False if it is another's turn.

    The time of a prompt then shows whose it is, even if they are all asked the same.
    """
    name = hashlib.sha256(os.fsencode(process.cwd)).hexdigest()[:2]  # so that few files pile up
    with storage_errors():
        (directory := context.journal.root / "turns").mkdir(mode=0o700, exist_ok=True)
    lock = try_lock(directory / f"{name}.lock")
    try:
        yield lock is not None
    finally:
        if lock is not None:
            os.close(lock)


def is_named(reading: Reading) -> bool:
    """Does the plugin name the launch's conversation, and would it name the next after `/new`?"""
    is_current = reading.transcript is not None and reading.transcript == reading.ties.get("named")
    return is_current and not reading.ties.get("is_named_by_command")


def update(
    context: Context, launch: LaunchRecord, agent: Agent, process: AgentProcess, reading: Reading
) -> None:
    """Tie the reading to the launch's conversation. A process with no `family` has ended."""
    if not isinstance(agent, KeepsTranscript):
        return
    if "arguments" not in reading.ties:
        reading.ties["arguments"] = digests(process.argv)
    if process.family:
        reading.ties["process"] = [process.family[:3], process.started_at]
    found = _newly_named(agent, process, reading)
    if not found and isinstance(agent, SharesRecords):
        found = _Search(context, launch, agent, process, reading).result()
    tie(context, launch, reading, found)


def follow_unseen_switch(
    context: Context,
    launch: LaunchRecord,
    agent: Agent,
    ended: AgentProcess,
    reading: Reading,
    output: Callable[[], str],
) -> None:
    """A person may have begun or changed the conversation since the last look.

    If that may be so and cannot be told, the other records are noted as "rivals".
    """
    if not isinstance(agent, KeepsTranscript) or launch.stop_reason == "sleep":  # it has looked
        return
    own = [ProcessId.parse(launch.process).pid] if launch.process else []
    pids, started_at = reading.ties.get("process", (own, launch.created_at))
    found = None
    for pid in pids:  # a killed process may leave a file that names it
        bare = dataclasses.replace(ended, pid=pid, argv=ended.argv[:1], started_at=started_at)
        with contextlib.suppress(BackendError):
            found = found or agent.transcript(bare)
    reading.ties["is_named_at_end"] = bool(found)
    if not found and isinstance(agent, SharesRecords):
        search = _Search(context, launch, agent, ended, reading)
        found, reading.ties["rivals"] = search.in_output(output)
    tie(context, launch, reading, found)


def tie(context: Context, launch: LaunchRecord, reading: Reading, found: str | None) -> None:
    """If the conversation is resumed, what an earlier launch spent in it is not counted again."""
    if found and found != reading.transcript:
        earlier = launch.resumes and Reading(LaunchFolder(context.journal.root, launch.resumes), 0)
        track = earlier.tracks.get(found) if earlier else None
        since = launches.last_use(context.journal, found, launch)
        reading.tie(found, track.mark if track else None, since)
        reading.ties.get("others", {}).pop(found, None)


def _newly_named(agent: KeepsTranscript, process: AgentProcess, reading: Reading) -> str | None:
    """A name that has been given before is no news, as better evidence may have come since."""
    if not process.family:  # all that is left is its command, which names its first conversation
        with contextlib.suppress(BackendError):
            return None if reading.transcript else agent.transcript(process)
        return None
    found = agent.transcript(process)
    if not found or found == reading.ties.get("named"):
        return None
    bare = dataclasses.replace(process, argv=process.argv[:1])
    reading.ties.update(named=found, is_named_by_command=agent.transcript(bare) != found)
    return found


class _Party:
    """A launch, and the prompts that it was given."""

    def __init__(
        self, context: Context, launch: LaunchRecord, reading: Reading | None = None
    ) -> None:
        self.launch, self._folder = launch, LaunchFolder(context.journal.root, launch.id)
        self.reading = reading or Reading(self._folder, launch.created_at)

    @functools.cached_property
    def arguments(self) -> set[str]:
        known = {*self.reading.ties.get("arguments", ()), *digests(given_argv(self.launch))}
        with contextlib.suppress(OSError, ValueError):
            known.update((self._folder / "arguments").read_text().split())
        return known

    @functools.cached_property
    def awaited(self) -> Expected | None:
        """The last prompt that was typed, unless its record has been found."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            typed = Expected(*json.loads((self._folder / _FILE).read_bytes()))
            return None if typed.since == self.reading.ties.get("found") else typed
        return None

    def was_typed(self, turn: Turn, late: float = _LATE) -> bool:
        if not (typed := self.awaited):
            return False
        until = (typed.until or time.time()) + late
        is_in_time = turn.began is None or typed.since - _ROUNDING <= turn.began <= until
        return is_in_time and squeezed(typed.text) in squeezed(turn.prompt)

    def was_started_with(self, turn: Turn) -> bool:
        launch = self.launch
        if self.reading.transcript or launch.transcript:
            return False
        began = turn.began or launch.created_at
        is_in_time = launch.created_at - _ROUNDING <= began <= (launch.ended_at or math.inf)
        return is_in_time and digest(turn.prompt) in self.arguments


class _Search:
    """Looks among the records that could be the launch's."""

    def __init__(
        self,
        context: Context,
        launch: LaunchRecord,
        agent: SharesRecords,
        process: AgentProcess,
        reading: Reading,
    ) -> None:
        self._context, self._launch, self._agent = context, launch, agent
        self._process, self._reading = process, reading
        self._own = _Party(context, launch, reading)

    def result(self) -> str | None:
        own, typed = self._own, self._own.awaited
        if typed and (found := self._with_typed_prompt(typed)):
            self._reading.ties["found"] = typed.since
            return found
        if self._reading.transcript is None and (
            found := self._only(own.was_started_with, self._reading.since, is_doubtful=True)
        ):
            return found
        return self._while_alone()

    def _with_typed_prompt(self, typed: Expected) -> str | None:
        own = self._own
        if any(map(own.was_typed, self._reading.fold.turns)):
            return self._reading.transcript
        if found := self._only(lambda turn: own.was_typed(turn, late=0), typed.since):
            return found
        if self._is_in_turn():  # the prompt waits in the agent's queue
            return None
        return self._only(own.was_typed, typed.since, is_doubtful=True)

    def _only(
        self, is_sought: Callable[[Turn], bool], since: float, *, is_doubtful: bool = False
    ) -> str | None:
        """The one record with such a turn. Without `is_doubtful`, its time shows whose it is."""
        found = {
            name: turn
            for name, turns in self._others(since).items()
            for turn in turns
            if is_sought(turn)
            and not self._could_be_a_neighbours(turn, 0 if is_doubtful else since)
        }
        if len(found) != 1:
            return None
        [(name, turn)] = found.items()
        may_lag = is_doubtful or isinstance(self._agent, ConfirmsPrompts)
        return None if may_lag and self._could_be_a_strangers(turn) else name

    def _could_be_a_neighbours(self, turn: Turn, since: float = 0) -> bool:
        """With `since`, the launch took the directory's turn then, which ended earlier turns."""
        for other in self._neighbours:
            if other.awaited and other.awaited.since > since and other.was_typed(turn):
                return True
        return not since and any(other.was_started_with(turn) for other in self._neighbours)

    def _could_be_a_strangers(self, turn: Turn) -> bool:
        """While the launch's own record may be unwritten, the one that is there proves nothing."""
        typed = self._own.awaited
        is_at_rest = self._launch.activity == "idle" and not (typed and typed.until is None)
        is_late = time.time() > (turn.began or self._process.started_at) + _LATE
        if is_at_rest or is_late or not self._process.family:
            return False
        live = (other.launch.process for other in self._neighbours if other.launch.is_live)
        known = [ProcessId.parse(process).pid for process in live if process]
        return has_company(self._agent, self._process, besides=known)

    def _while_alone(self) -> str | None:
        """For a prompt that a person typed, or that reached the agent through a file."""
        screen, fold = self._process.screen, self._reading.fold
        if not screen or self._is_in_turn():  # it may be running a copy of itself as a tool
            return None
        if len(newer := self._newer()) != 1:
            return None
        [(name, [*_, turn])] = newer.items()
        if self._reading.transcript:
            is_shown = _shows_anew(screen, turn, fold.turns)
        else:
            is_at_work = turn.state == self._launch.activity == "working"
            is_shown = is_at_work or shows(screen, _answer(turn) or turn.prompt)
        if not is_shown or self._could_be_a_neighbours(turn):
            return None
        return None if has_company(self._agent, self._process) else name

    def in_output(self, output: Callable[[], str]) -> tuple[str | None, list[str]]:
        """The newest record whose turns the ended agent showed, or those that it may have."""
        if not (newer := self._newer()):
            return None, []
        screen, own = Screen(output(), (0, 0)), list[Turn]()
        for name in filter(None, self._reading.tracks):  # whose earlier turns may show too
            own += Track(name, keep=_MOST_TURNS).catch_up(self._agent).fold.turns
        is_blank, rivals = not any(screen.rows), list[str]()
        for name in sorted(newer, key=lambda name: -(self._track(name).fold.moved_at or 0)):
            turns = [turn for turn in newer[name] if not self._could_be_a_neighbours(turn)]
            others = [turn for other in newer if other != name for turn in newer[other]]
            telling = (turn for turn in turns if _answer(turn) or len(turn.prompt) > _CHANCE)
            if not rivals and any(_shows_anew(screen, turn, own + others) for turn in telling):
                return name, []
            known = {turn.prompt for turn in own}
            if any(is_blank or (t.prompt not in known and shows(screen, t.prompt)) for t in turns):
                rivals.append(name)
        return None, rivals

    def _newer(self) -> dict[str, list[Turn]]:
        """The last turns of the records that have moved since the launch's own did."""
        own = self._reading.fold.moved_at or 0
        return {
            name: turns
            for name, turns in self._others(max(own, self._reading.since)).items()
            if turns and (self._track(name).fold.moved_at or 0) > own
        }

    def _is_in_turn(self) -> bool:
        last = self._reading.fold.last
        return bool(last and last.state == "working" and self._launch.activity != "idle")

    def _others(self, since: float) -> dict[str, list[Turn]]:
        """The last turns of the records that have changed, without those of other launches."""
        names = set(self._agent.candidates(self._process, since)) - {self._reading.transcript}
        found = {}
        for name in sorted(filter(None, names)):
            if (held := self._held_until.get(name, 0.0)) < (self._launch.ended_at or math.inf):
                turns = self._track(name).fold.turns
                found[name] = [turn for turn in turns if not held or (turn.began or 0) > held]
        return found

    def _track(self, name: str) -> Track:
        known = self._reading.ties.setdefault("others", {})
        since = self._reading.since
        track = Track.from_plain(known[name]) if name in known else Track(name, since=since)
        known[name] = track.catch_up(self._agent, self._launch.ended_at or math.inf).to_plain()
        if len(known) > _MOST_OTHERS:
            del known[next(iter(known))]
        return track

    @functools.cached_property
    def _contemporaries(self) -> list[LaunchRecord]:
        return launches.alongside(self._context.journal, self._launch)

    @functools.cached_property
    def _neighbours(self) -> list[_Party]:
        """Those in the same directory. One that nobody has looked at yet has no `agent`."""
        return [
            _Party(self._context, other)
            for other in self._contemporaries
            if other.cwd in (self._launch.cwd, self._process.cwd)
            and (other.agent == self._launch.agent or (not other.agent and self._may_be_it(other)))
        ]

    def _may_be_it(self, launch: LaunchRecord) -> bool:
        """Its command may run the agent through a shell."""
        words = launch.command.replace("'", " ").split()
        return any(self._agent.recognises([word]) for word in words)

    @functools.cached_property
    def _held_until(self) -> dict[str, float]:
        """For each transcript, until when its turns are another launch's."""
        uses = [(other.transcript, other.ended_at or math.inf) for other in self._contemporaries]
        for other in self._neighbours:
            reading = other.reading
            uses += [(reading.transcript, other.launch.ended_at or math.inf)]
            uses += [(name, track.fold.moved_at or 0) for name, track in reading.tracks.items()]
            uses += [(name, math.inf) for name in reading.subagents]
        return {name: until for name, until in sorted(uses, key=lambda use: use[1]) if name}


def changed_at(transcript: str) -> float:
    """0 for a record that is no file."""
    try:
        return os.path.getmtime(transcript)
    except OSError:
        return 0.0


def _answer(turn: Turn) -> str:
    return (turn.answer or "") if turn.state == "done" else ""


def _shows_anew(screen: Screen, turn: Turn, earlier: list[Turn]) -> bool:
    """Does the screen show the turn, in words that are not left over from earlier turns?"""
    said, answer = {text for each in earlier for text in (each.prompt, each.answer)}, _answer(turn)
    words = {answer} if len(answer) > _TELLING and answer not in said else {turn.prompt, answer}
    words -= {""}
    return bool(words - said) and all(shows(screen, text) for text in words)


def has_company(agent: Agent, process: AgentProcess, besides: Collection[int] = ()) -> bool:
    """Is another process of this agent running in the same directory, whoever started it?

    Those in `besides` do not count, and nor do their descendants.
    """
    import psutil  # too slow to import for `status`

    own = {*process.family}
    with contextlib.suppress(psutil.Error):
        own.update(parent.pid for parent in psutil.Process(process.pid).parents())
    for other in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            is_here = other.pid not in own and other.cwd() == process.cwd
            argv = [word for word in other.cmdline() if word] if is_here else []
            # The second is for `node SCRIPT`.
            is_agent = any(map(agent.recognises, filter(None, (argv, argv[1:]))))
            if is_agent and not any(each.pid in besides for each in (other, *other.parents())):
                return True
    return False
