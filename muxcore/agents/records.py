"""Reads an agent's record through its plugin, each time only what has been added since."""

import contextlib
import json
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any, Self

from muxcore.agent_protocol import Agent, AgentProcess, KeepsTranscript, LimitsOutput
from muxcore.agents.prices import Prices
from muxcore.entries import Bill, Damage, End, Entry, Mark, Prompt, Rewritten, Spent, Subagent
from muxcore.errors import BackendError
from muxcore.launches.folder import LaunchFolder
from muxcore.model.conversations import DAMAGED, Fold, Judgement
from muxcore.model.menus import Progress
from muxcore.model.usage import Meter
from muxcore.plugins.faults import blamed_on

_FILE, _FORMAT = "conversation", 1
_BETWEEN_WAYMARKS = 500  # entries
_CUT_OFF = "The answer reached the model's output limit, and may lack its end"


def batches(
    agent: KeepsTranscript, transcript: str, since: str | None, limits: Collection[int] = ()
) -> Iterator[tuple[list[Entry], str | None]]:
    """Each run of entries with the mark after it. Those that no mark follows come with None.

    An answer whose length is among the `limits` has failed, unless the agent goes on with it.
    """
    batch: list[Entry] = []
    with blamed_on("the agent's plugin", BackendError):
        for entry in agent.read(transcript, since):
            if isinstance(entry, Mark):
                yield batch, entry.place
                batch = []
            elif isinstance(entry, End) and any(length in limits for length in entry.lengths):
                batch.append(End("failed", _CUT_OFF, entry.time, entry.id, sure=False))
            else:
                batch.append(entry)
    if batch:
        yield batch, None


def first_prompt_in(agent: KeepsTranscript, transcript: str) -> str | None:
    entries = (entry for batch, _ in batches(agent, transcript, None) for entry in batch)
    return next((entry.text for entry in entries if isinstance(entry, Prompt)), None)


class Track:
    """A place in one transcript, and the fold of the entries up to there that are not too old."""

    def __init__(
        self, transcript: str, mark: str | None = None, since: float = 0.0, keep: int = 3
    ) -> None:
        self.transcript, self.mark, self.fold = transcript, mark, Fold(keep)
        self.waymarks: list[str | None] = [mark, mark]  # from the first, the end is quick to read
        self.is_cut = False  # it ends in damage, which may be a line that is being written
        self._since, self._keep, self._passed = since, keep, 0
        self._time: float | None = None
        self._counted_to = 0.0  # the time of the last entry before the record was rewritten

    def catch_up(
        self,
        agent: KeepsTranscript,
        until: float = math.inf,
        count: Callable[[Spent | Bill | Subagent], None] = lambda _: None,
        limits: Collection[int] = (),
    ) -> Self:
        self.is_cut = False
        for entries, mark in batches(agent, self.transcript, self.mark, limits):
            if mark is None:
                self.is_cut = any(isinstance(entry, Damage) for entry in entries)
                break
            for entry in entries:
                self._add(entry, until, count)
            self.mark, self._passed = mark, self._passed + len(entries)
            if self._passed > _BETWEEN_WAYMARKS:
                self.waymarks, self._passed = [self.waymarks[1], mark], 0
        return self

    def verdict(self, agent: KeepsTranscript) -> Judgement:
        """A rewritten record with no times does not show which of its turns are the step's."""
        if self.is_cut or (self._counted_to and not self._since):
            return DAMAGED
        return self.fold.verdict(resumes_in_call=getattr(agent, "resumes_in_tool_call", False))

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"fold": self.fold.to_plain()}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        vars(track := cls("")).update(plain, fold=Fold.from_plain(plain["fold"]))
        return track

    def _add(
        self, entry: Entry, until: float, count: Callable[[Spent | Bill | Subagent], None]
    ) -> None:
        if isinstance(entry, Rewritten):
            self._counted_to = max(self._counted_to, self._time or 0.0, 1.0)
            self.fold, self._time, self.waymarks = Fold(self._keep), None, [None, None]
            return
        time = entry.time if isinstance(entry.time, int | float) else self._time
        self._time = time
        if isinstance(entry, Subagent):
            count(entry)
        elif isinstance(entry, Bill) and entry.began and entry.began < self._since:
            return  # it has another launch's tokens too, as in a forked conversation
        elif time is not None and not self._since <= time <= until:
            return
        elif not isinstance(entry, Spent | Bill):
            self.fold.add(entry if entry.time == time else entry._replace(time=time))
        elif (time or 0.5) > self._counted_to:
            count(entry)


class Reading:
    """All that has been read of one launch's conversations. It is kept in the launch's directory.

    Observers do not lock it. If one replaces a newer reading, the next look reads that part again.
    """

    def __init__(self, folder: LaunchFolder, since: float) -> None:
        self._folder, self.since = folder, since
        self.transcript: str | None = None  # the conversation that the launch is tied to
        self.tracks: dict[str, Track] = {}  # with earlier conversations, and those of subagents
        self.subagents: list[str] = []
        self.meter = Meter()
        self.is_limit_shown = False  # the fold's limit comes from the screen, and ends with it
        self.output_limits: list[int] = []  # all that the agent's settings have had
        self.ties: dict[str, Any] = {}  # for `ties.py`
        self._text = ""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            text = (folder / _FILE).read_text()
            if (plain := json.loads(text)).pop("format") == _FORMAT:
                tracks = {name: Track.from_plain(each) for name, each in plain["tracks"].items()}
                meter = Meter.from_plain(plain["meter"])
                vars(self).update(plain, tracks=tracks, meter=meter, _text=text)

    @property
    def track(self) -> Track:
        """With no transcript, an empty track, which can still hold a limit from the screen."""
        return self.tracks.setdefault(self.transcript or "", Track(""))

    @property
    def fold(self) -> Fold:
        return self.track.fold

    @property
    def progress(self) -> Progress:
        folds = [track.fold for track in self.tracks.values()]
        times = [fold.stepped_at for fold in folds if fold.stepped_at]
        calls = {name: call for fold in folds for name, call in fold.calls.items()}
        return Progress(sum(fold.steps for fold in folds), max(times, default=None), calls)

    def tie(self, transcript: str, mark: str | None = None, since: float = 0.0) -> None:
        """What the transcript holds before `mark` or `since` is none of this launch's doing."""
        self.tracks.setdefault(transcript, Track(transcript, mark, max(since, self.since)))
        self.subagents = [each for each in self.subagents if each != transcript]
        self.transcript = transcript

    def note_limits(self, agent: Agent, process: AgentProcess) -> None:
        if isinstance(agent, LimitsOutput):
            with contextlib.suppress(BackendError), blamed_on("the agent's plugin", BackendError):
                self.output_limits = sorted({*self.output_limits, *agent.output_limits(process)})

    def catch_up(self, agent: Agent, until: float = math.inf) -> None:
        if not (self.transcript and isinstance(agent, KeepsTranscript)):
            return
        prices = Prices(self._folder.root)

        def count(entry: Spent | Bill | Subagent) -> None:
            if not isinstance(entry, Subagent):
                self.meter.add(entry, prices.estimate)
            elif entry.transcript not in self.tracks:
                self.tracks[entry.transcript] = Track(entry.transcript, since=self.since)
                self.subagents.append(entry.transcript)

        self.track.catch_up(agent, until, count, self.output_limits)
        for name in self.subagents:  # it grows, if a subagent has its own
            track = self.tracks[name].catch_up(agent, until, count)
            track.fold = track.fold.outline()  # its turns do not matter

    def save(self) -> None:
        plain = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        tracks = {name: track.to_plain() for name, track in self.tracks.items()}
        text = json.dumps(
            plain | {"tracks": tracks, "meter": self.meter.to_plain(), "format": _FORMAT}
        )
        if text != self._text:
            with contextlib.suppress(OSError):  # the disk is full, or the launch has been pruned
                self._folder.write(_FILE, text)
                self._text = text
