"""Decides which conversation is a launch's own.

A tie is made, and changed, only on evidence:

- The plugin names the transcript, from an id on the command line or a file that the process holds.
- A prompt that the launch was given turns up in exactly one record that no other launch has.
- The agent is alone in its directory, one such record is new, and the screen shows its last words.

So the screen never chooses between two conversations.
"""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from muxcore.agent_protocol import Agent, AgentProcess, KeepsTranscript, SharesRecords, Turn
from muxcore.agent_toolkit import INVISIBLE, shows
from muxcore.agents.records import Reading, Track
from muxcore.context import Context
from muxcore.journal import launches
from muxcore.launches.folder import LaunchFolder
from muxcore.model.carets import squeezed
from muxcore.model.records import LaunchRecord
from muxcore.system.locks import try_lock
from muxcore.system.paths import storage_errors

_FILE = "expected"
_ROUNDING = 0.01  # seconds, as records have milliseconds


class Expected(NamedTuple):
    """The last prompt that was typed, and the time in which the agent took it."""

    text: str
    since: float
    until: float | None = None  # None while its sender still has the directory's turn


def expect(folder: LaunchFolder, prompt: Expected) -> None:
    (draft := folder / f"{_FILE}.new").write_text(json.dumps(prompt))
    draft.replace(folder / _FILE)


def _neighbours(context: Context, launch: LaunchRecord) -> list[LaunchRecord]:
    """The other live launches of the same agent."""
    others = launches.live(context.journal)
    return [other for other in others if other.id != launch.id and other.agent == launch.agent]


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
    """Is the launch tied by its plugin's own evidence?"""
    return reading.transcript is not None and reading.transcript == reading.ties.get("named")


def _note_command(reading: Reading, argv: Sequence[str]) -> None:
    """Any argument may be a prompt. Only digests are kept, since any may also be a secret."""
    words = [*argv[1:], *(word.partition("=")[2] for word in argv[1:]), " ".join(argv[1:])]
    reading.ties.setdefault("arguments", [_digest(word) for word in words if word.strip()])


def update(
    context: Context, launch: LaunchRecord, agent: Agent, process: AgentProcess, reading: Reading
) -> None:
    """Tie the reading to the launch's conversation. A process with no `family` has ended."""
    if not isinstance(agent, KeepsTranscript):
        return
    _note_command(reading, process.argv)
    reading.ties["checked_at"] = time.time()
    found = agent.transcript(process) if process.family else None
    if found == reading.ties.get("named"):
        found = None  # it is no news, and better evidence may have come since
    elif found:
        reading.ties["named"] = found
    if not found and isinstance(agent, SharesRecords):
        found = _Search(context, launch, agent, process, reading).result()
    if found and found != reading.transcript:
        # If it is resumed, what an earlier launch spent in it is not counted again.
        reading.tie(found, since=launches.last_use(context.journal, found, launch))
        reading.ties.pop("others", None)


class _Search:
    """Looks among the records that could be the launch's, and that no other launch is tied to."""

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

    def result(self) -> str | None:
        reading, expected = self._reading, self._expected(self._launch)
        if expected and expected.since != reading.ties.get("found"):
            if any(_is_prompt(turn, expected) for turn in reading.fold.turns):
                found = reading.transcript
            else:
                found = self._with_prompt(expected)
            if found:
                reading.ties["found"] = expected.since
                return found
        if reading.transcript is None:
            arguments = reading.ties["arguments"]
            if found := self._only(lambda turn: _digest(turn.prompt) in arguments):
                return None if self._has_twin(found) else found
        return self._on_screen()

    def _expected(self, launch: LaunchRecord) -> Expected | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            folder = LaunchFolder(self._context.journal.root, launch.id)
            return Expected(*json.loads((folder / _FILE).read_bytes()))
        return None

    def _with_prompt(self, expected: Expected) -> str | None:
        until = expected.until or time.time()
        if found := self._only(lambda t: _is_prompt(t, expected) and (t.began or 0) <= until):
            return found
        # The agent may have been slow to record it. That is no doubt unless another was asked too.
        for other in _neighbours(self._context, self._launch):
            theirs = self._expected(other)
            is_twin = theirs and theirs.text == expected.text and other.cwd == self._launch.cwd
            if theirs and is_twin and self._reading_of(other).ties.get("found") != theirs.since:
                return None
        return self._only(lambda turn: _is_prompt(turn, expected))

    def _has_twin(self, transcript: str) -> bool:
        """Was a launch that is still untied started in the same place, with the same prompt?"""
        prompts = {_digest(turn.prompt) for turn in self._others()[transcript].fold.turns}
        return any(
            not other.transcript
            and other.cwd == self._launch.cwd
            and not prompts.isdisjoint(self._reading_of(other).ties.get("arguments", ()))
            for other in _neighbours(self._context, self._launch)
        )

    def _on_screen(self) -> str | None:
        """For a conversation that a person began by typing in the pane."""
        screen, own = self._process.screen, self._reading.fold.moved_at or 0
        newer = [each for each in self._others().values() if (each.fold.moved_at or 0) > own]
        if len(newer) != 1 or not screen or not (turn := newer[0].fold.last):
            return None
        answer = turn.answer if turn.state == "done" else None
        is_shown = shows(screen, answer or turn.prompt)
        if is_shown and answer and (earlier := self._reading.fold.last):
            is_shown = answer != earlier.answer or shows(screen, turn.prompt)
        return newer[0].transcript if is_shown and not self._has_neighbour() else None

    def _only(self, is_sought: Callable[[Turn], bool]) -> str | None:
        found = [n for n, track in self._others().items() if any(map(is_sought, track.fold.turns))]
        return found[0] if len(found) == 1 else None

    def _others(self) -> dict[str, Track]:
        reading, agent = self._reading, self._agent
        names = set(agent.candidates(self._process, reading.since)) - {reading.transcript}
        if names:
            names -= launches.transcripts_in_use(self._context.journal, self._launch)
        known, tracks = reading.ties.get("others", {}), {}
        for name in sorted(filter(None, names)):
            is_known = name in known
            track = Track.from_plain(known[name]) if is_known else Track(name, since=reading.since)
            tracks[name] = track.catch_up(agent)
        reading.ties["others"] = {name: track.to_plain() for name, track in tracks.items()}
        return tracks

    def _reading_of(self, launch: LaunchRecord) -> Reading:
        return Reading(LaunchFolder(self._context.journal.root, launch.id), launch.created_at)

    def _has_neighbour(self) -> bool:
        """Is another process of this agent running in the same directory, whoever started it?"""
        import psutil  # too slow to import for `status`

        process, own = self._process, {*self._process.family}
        with contextlib.suppress(psutil.Error):
            own.update(parent.pid for parent in psutil.Process(process.pid).parents())
        for other in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_here = other.pid not in own and other.cwd() == process.cwd
                argv = other.cmdline() if is_here else []
                if any(map(self._agent.recognises, filter(None, (argv, argv[1:])))):
                    return True  # the second is for `node SCRIPT`
        return False


def _is_prompt(turn: Turn, expected: Expected) -> bool:
    is_new = turn.began is None or turn.began >= expected.since - _ROUNDING
    return is_new and squeezed(expected.text) in squeezed(turn.prompt)


def _digest(text: str) -> str:
    letters = "".join(text.replace(INVISIBLE, "").split())
    return hashlib.sha256(letters.encode(errors="replace")).hexdigest()[:16]
