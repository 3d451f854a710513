"""Which dialog an agent is at, and which of its options an answer means.

A dialog keeps its id until there is a sign that another has taken its place: other text, another
process, progress in the agent's record, or an answer that muxcore itself gave. In doubt it gets a
new id, since a caller who is refused can look again.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from muxcore.agent_protocol import Choice, Menu, Observation
from muxcore.model.records import LaunchRecord

_SHORTEST_PART = 3  # of a label, that can pick it
_TELLING = 10  # letters, in a row that is to be found in a tool call
_COMPARED = 30  # letters of a tool call, which a dialog may show shortened


class Progress(NamedTuple):
    """How far an agent's records have got, with those of its subagents."""

    steps: int = 0  # prompts, and results of tools
    stepped_at: float | None = None
    calls: Mapping[str, str] = {}  # those with no result yet, by id


class OpenDialog(NamedTuple):
    """What all looks at one dialog have shown. A launch's record holds it as JSON."""

    pid: int
    seen_at: float  # first
    question: str  # the fullest view of it
    is_cut: bool
    choices: Sequence[Choice]  # with those that have scrolled out of sight
    steps: int
    calls: Sequence[str]  # the tool calls that it seems to be about
    gone_by: float | None = None  # once it is answered. A dialog that shows later is another

    @classmethod
    def seen(cls, seen: Observation, pid: int, time: float, progress: Progress) -> Self:
        menu = seen.menu or Menu((), seen.dialog or "")
        choices = [choice._replace(selected=False) for choice in menu.choices]
        calls = [name for name, call in progress.calls.items() if name and _is_about(menu, call)]
        return cls(pid, time, menu.question, menu.is_cut, choices, progress.steps, calls)

    @classmethod
    def of(cls, launch: LaunchRecord) -> Self | None:
        if not (launch.dialog_id and launch.dialog_state):
            return None
        found = cls(*json.loads(launch.dialog_state))
        return found._replace(choices=[Choice(*choice) for choice in found.choices])

    def is_still(self, now: Self, progress: Progress) -> bool:
        if self.has_ended(now, progress):
            return False
        if now.is_cut and self.choices and not now.choices:  # a description fills the pane
            return True
        return _asks_alike(self, now) and _offers_alike(self, now)

    def with_view(self, now: Self) -> Self:
        """With what a later look has added."""
        choices = list(self.choices)
        for choice in now.choices:
            index = next((i for i, old in enumerate(choices) if is_same(old, choice)), None)
            if index is None:
                choices.append(choice)
            elif _is_fuller(choice.label, choices[index].label) and choice.text != "needed":
                choices[index] = choice
        choices.sort(key=lambda choice: (choice.number is None, choice.number or 0))
        view = now if now.choices and _is_fuller(now.question, self.question) else self
        return self._replace(
            question=view.question,
            is_cut=view.is_cut,
            choices=choices,
            calls=self.calls or now.calls,
        )

    def has_ended(self, now: Self, progress: Progress) -> bool:
        """Whatever the screen shows. A record may lag, and other calls may end meanwhile."""
        is_later = progress.stepped_at is None or progress.stepped_at > self.seen_at
        is_awaited = bool(self.calls) and all(call in progress.calls for call in self.calls)
        has_moved_on = progress.steps != self.steps and is_later and not is_awaited
        return has_moved_on or now.pid != self.pid


def followed(
    launch: LaunchRecord, now: OpenDialog, progress: Progress, new_id: str
) -> LaunchRecord:
    """The record, after a look that has shown a dialog."""
    known = OpenDialog.of(launch)
    if known and known.is_still(now, progress):
        if known.gone_by is None or now.seen_at < known.gone_by:
            return launch._replace(dialog_state=json.dumps(known.with_view(now)))
        if launch.chosen:  # its answerer died, perhaps before the key, so no answer is announced
            return launch._replace(chosen=None)
    return opened(launch, now, new_id)


def opened(launch: LaunchRecord, now: OpenDialog, new_id: str) -> LaunchRecord:
    return launch._replace(dialog_id=new_id, dialog_state=json.dumps(now), chosen=None)


def answered(launch: LaunchRecord, label: str | None, gone_by: float | None) -> LaunchRecord:
    known = OpenDialog.of(launch)
    state = json.dumps(known._replace(gone_by=gone_by)) if known else None
    return launch._replace(dialog_state=state, chosen=label if known else None)


def options_of(launch: LaunchRecord) -> tuple[str, ...] | None:
    known = OpenDialog.of(launch)
    return tuple(choice.label for choice in known.choices) if known else None


def is_same(one: Choice, other: Choice) -> bool:
    """In two views of one dialog. A pane may cut a label short, and typed text replaces one."""
    if not (one.number and other.number):
        return gist(one.label) == gist(other.label)
    first, second = sorted((gist(one.label), gist(other.label)), key=len)
    is_field = "needed" in (one.text, other.text)
    return one.number == other.number and (is_field or second.startswith(first))


def named(choices: Sequence[Choice], words: str | None) -> list[Choice]:
    """The options that the words name outright. None names the option for a free-text answer."""
    if words is None:
        return [choice for choice in choices if choice.text == "needed"]
    exact = [choice for choice in choices if _plain(choice.label) == _plain(words)]
    meant = [choice for choice in choices if choice.means == _plain(words)]
    return [choice for choice in meant if choice in exact] or meant or exact


def matching(choices: Sequence[Choice], words: str | None) -> list[Choice]:
    """Or else those that have the words in their label. "yes" and a number are never a part."""
    part = _plain(words or "")
    is_part = len(part) >= _SHORTEST_PART and part != "yes" and not part.isdigit()
    return named(choices, words) or [c for c in choices if is_part and part in _plain(c.label)]


def listed(labels: Sequence[str]) -> str:
    return ", ".join(json.dumps(label, ensure_ascii=False) for label in labels)


def gist(dialog: str) -> str:
    """What stays of a dialog's text when it is wrapped, its selection moves or its clock ticks."""
    text = re.sub(r"(?m)^[ │┃]*[>*] |[\[(][ x*][])]", "", dialog)
    text = re.sub(r"(?<=..\(|.[,\u00b7] |in )(\d+[hm] ?)*\d+s\b", "", text)
    return "".join(c for c in "".join(text.split()) if c.isascii() or c.isalnum())


def _is_fuller(text: str, other: str) -> bool:
    return len(gist(text)) > len(gist(other))


def _asks_alike(one: OpenDialog, other: OpenDialog) -> bool:
    def is_part(part: str, whole: str) -> bool:
        page = gist(whole)
        return all(gist(row) in page for row in part.split("\n"))

    if not (one.is_cut or other.is_cut):
        return gist(one.question) == gist(other.question)
    return is_part(one.question, other.question) or is_part(other.question, one.question)


def _offers_alike(known: OpenDialog, now: OpenDialog) -> bool:
    by_number = {choice.number: choice for choice in known.choices if choice.number}
    if by_number or not (known.choices and now.choices):
        return all(is_same(by_number[c.number], c) for c in now.choices if c.number in by_number)
    return any(is_same(old, new) for old in known.choices for new in now.choices)


def _is_about(menu: Menu, call: str) -> bool:
    """A call is its tool's name and a summary. Of a path, a dialog may show only the end."""
    summary = call.partition(" ")[2]
    start = gist(summary if " " in summary else summary.rpartition("/")[2])[:_COMPARED]
    rows = (gist(row) for row in menu.question.split("\n"))
    return bool(start and start in gist(menu.question)) or any(
        len(row) >= _TELLING and row in gist(summary) for row in rows
    )


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("\u2019", "'").split())
