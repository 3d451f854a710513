"""A conversation as people read it: its prompts, tool calls, denials and answers."""

import re
from collections.abc import Iterator
from typing import Any, Self

from muxcore.entries import (
    Denial,
    End,
    Entry,
    Limit,
    Prompt,
    Text,
    ToolCall,
    ToolResult,
    Wake,
    WorkBegan,
    WorkEnded,
)
from muxcore.model.conversations import Fold, brief
from muxcore.model.documents import TranscriptEntry

_LONGEST_DETAIL = 2000  # of a tool's arguments or result. Prompts and answers are whole


class Listing:
    """Only what follows a text shows whether it is an answer, so the last text is held back."""

    def __init__(self) -> None:
        self._fold = Fold(keep=1)
        self._held: TranscriptEntry | None = None
        self._given = ""  # the answer that was last listed, which a later text may extend

    def add(self, entry: Entry) -> Iterator[TranscriptEntry]:
        fold = self._fold
        was_unsure = fold.last and not fold.last.sure
        if not fold.add(entry):
            return
        if isinstance(entry, Text):
            self._held = TranscriptEntry("text", entry.time, fold.said)
        elif isinstance(entry, End) and entry.state == "done":
            last = fold.last
            if last and last.state == "done":  # and no subagent is still at work
                if entry.text and self._held and not self._held.text.endswith(entry.text):
                    yield from self.release()
                self._held = TranscriptEntry("answer", entry.time, last.answer or "")
        elif isinstance(entry, Wake) or (isinstance(entry, WorkEnded) and entry.wakes):
            yield from self._release_as_text()
        elif shown := _shown(entry, fold.denials[-1:]):
            is_interim = isinstance(entry, ToolCall) or (was_unsure and isinstance(entry, End))
            yield from self._release_as_text() if is_interim else self.release()
            self._given = ""
            yield shown

    def release(self, *, texts_too: bool = True) -> Iterator[TranscriptEntry]:
        held = self._held
        if held and (texts_too or held.kind == "answer"):
            self._held = None
            if held.text.strip() and held.text != self._given:
                self._given = held.text
                yield held

    def _release_as_text(self) -> Iterator[TranscriptEntry]:
        self._held = self._held and TranscriptEntry("text", self._held.time, self._held.text)
        yield from self.release()

    def to_plain(self) -> list[Any]:
        return [self._fold.to_plain(), self._held and vars(self._held), self._given]

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Self:
        listing, (fold, held, given) = cls(), plain
        listing._fold, listing._given = Fold.from_plain(fold), given
        listing._held = held and TranscriptEntry(**held)
        return listing


def _shown(entry: Entry, denied: list[str]) -> TranscriptEntry | None:
    match entry:
        case Prompt(text, time, _, "new" | "joins"):
            return TranscriptEntry("prompt", time, text)
        case ToolCall(name, summary, time):
            return TranscriptEntry("tool", time, _cut(f"{name} {summary}".strip()))
        case ToolResult(text, time):
            return TranscriptEntry("result", time, _cut(text))
        case Denial(text, time):
            return TranscriptEntry(
                "denied", time, ": ".join(filter(None, dict.fromkeys([*denied, brief(text)])))
            )
        case WorkBegan(_, kind, summary, time):
            return TranscriptEntry("background", time, _cut(f"{kind} {summary}".strip()))
        case Limit(text, time) | End("limited", text, time):
            return TranscriptEntry("limit", time, _cut(text or "The model refused the request."))
        case End("interrupted", text, time):
            return TranscriptEntry("error", time, text or "The turn was interrupted.")
        case End(_, text, time):
            return TranscriptEntry("error", time, _cut(text or "The turn failed."))
    return None


def _cut(text: str) -> str:
    left_out = len(text) - _LONGEST_DETAIL
    return f"{text[:_LONGEST_DETAIL]}... ({left_out:,} more characters)" if left_out > 0 else text


def as_lines(entry: TranscriptEntry) -> list[str]:
    """For a screen. A tool's result gets one line, as it is seldom what the reader is after."""
    lines = entry.text.strip("\n").splitlines() or [""]
    if entry.kind == "result":
        more = f" (+{len(lines) - 1} lines)" if len(lines) > 1 else ""
        return [brief(lines[0], 100) + more]
    return lines


def compact(screen: str) -> str:
    """Shorten the rules and padding with which an agent fills its own, larger, pane."""
    screen = re.sub(r"([ \u2500-\u259f])\1{20,}", lambda found: found[1] * 20, screen)
    return re.sub(r"\n( *\n)+", "\n\n", screen)
