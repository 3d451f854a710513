"""The one fold of a conversation's entries into turns, and the verdict on an interrupted step."""

import zlib
from typing import Any, Literal, NamedTuple, Self

from muxcore.agent_protocol import Turn
from muxcore.entries import (
    Damage,
    Denial,
    End,
    Entry,
    Forgotten,
    Limit,
    Prompt,
    Text,
    ToolCall,
    ToolResult,
    Unknown,
    Unqueued,
    Wake,
    WorkBegan,
    WorkEnded,
)

# A fold is stored at each look, so nothing in it may grow with the conversation.
_MOST_IDS, _MOST_CALLS, _MOST_WORK, _MOST_DENIALS = 300, 50, 100, 20
_LONGEST_SUMMARY = 200
LONGEST_TASK = 80
_SHORTEST_OVERLAP, _LONGEST_OVERLAP = 6, 4000  # characters. A shorter one may be chance

LATE_RESUME = 600.0  # seconds after a reset, by which an agent has gone on if it is going to
_UNDATED_LIMIT = 900.0  # seconds for which a limit with no reset time is taken to hold


class Judgement(NamedTuple):
    """What should become of a step that was interrupted."""

    verdict: Literal["restart", "continue", "finished", "park"]
    why: str = ""  # worded to follow "the step was interrupted, and"


DAMAGED = Judgement("park", "its transcript is cut off or cannot be read")
UNRECOGNISED = Judgement("park", "its transcript is not in a form that the plugin knows")
STOPPED = Judgement("park", "its transcript ends in a turn that was aborted")
CUT_CALL = Judgement("park", "its transcript ends in a tool call with no result")


class _Slot(NamedTuple):
    turn: Turn
    prompt_id: str | None = None
    is_queued: bool = False
    is_forgotten: bool = False


class Fold:
    """Where a conversation stands, after the entries that it has been given.

    It keeps the newest `keep` turns. What an agent does unasked is a turn with an empty prompt.
    """

    def __init__(self, keep: int = 3) -> None:
        self.limit: Limit | None = None
        self.waited = 0.0  # seconds spent at earlier limits
        self.is_locked_out = False
        self.denials: list[str] = []
        self.task: str | None = None  # the start of the first prompt
        self.moved_at: float | None = None  # the time of the last entry that changed a turn
        self.steps = 0  # prompts and results, any of which may have closed a dialog
        self.stepped_at: float | None = None
        self._keep, self._count = keep, 0
        self._slots: dict[str, _Slot] = {}  # by number, as JSON has it
        self._current: list[str] = []  # several prompts can share one answer
        self._said: list[tuple[str | None, str]] = []
        self._unfinished = ""  # what was said before an error, which a later text may continue
        self._calls: dict[str, str] = {}  # those with no result yet, and what each is
        self._work: dict[str, tuple[WorkBegan, list[str]]] = {}  # with the turns that began it
        self._seen: dict[str, None] = {}
        self._doubt: Literal["damage", "message", "bookkeeping"] | None = None

    @property
    def turns(self) -> list[Turn]:
        """Oldest first."""
        return [self._turn(number) for number in self._slots]

    @property
    def last(self) -> Turn | None:
        """The turn that the agent was last at work on."""
        return self._turn(self._current[-1]) if self._current else None

    @property
    def work(self) -> list[WorkBegan]:
        return [began for began, _ in self._work.values()]

    @property
    def calls(self) -> dict[str, str]:
        """Those with no result yet, by id."""
        return self._calls

    def outline(self) -> "Fold":
        """A fold that knows only of this one's steps and calls."""
        fold = Fold()
        fold.steps, fold.stepped_at, fold._calls = self.steps, self.stepped_at, self._calls
        return fold

    @property
    def said(self) -> str:
        return "".join(text for _, text in self._said)

    @property
    def has_queued(self) -> bool:
        return any(slot.is_queued for slot in self._slots.values())

    @property
    def has_prompt(self) -> bool:
        """Would the agent, if it were resumed, know what it was asked?"""
        return any(not (slot.is_queued or slot.is_forgotten) for slot in self._slots.values())

    def limit_at(self, now: float) -> Limit | None:
        """The limit, unless it must be over by now."""
        if (limit := self.limit) is None or (limit.resumes and limit.until is None):
            return limit
        end = limit.until or (limit.time or now) + _UNDATED_LIMIT
        return limit if now < end + LATE_RESUME * limit.resumes else None

    def waited_by(self, now: float) -> float:
        return self.waited + (max(0.0, now - (self.limit.time or now)) if self.limit else 0.0)

    def verdict(self, *, resumes_in_call: bool) -> Judgement:
        if self._doubt == "damage":
            return DAMAGED
        if self._doubt == "message" or (self._doubt and not self._slots):
            return UNRECOGNISED
        if not self.has_prompt or (last := self.last) is None:
            return Judgement("restart")
        if last.state == "interrupted":
            return STOPPED
        if self._calls and not resumes_in_call:
            return CUT_CALL
        is_whole = last.state == "done" and last.sure and not (self.has_queued or self._work)
        return Judgement("finished" if is_whole else "continue")

    def add(self, entry: Entry) -> bool:
        """False if it is a repeat, which changes nothing."""
        if self._is_repeat(entry):
            return False
        if (
            isinstance(entry, ToolResult | Denial | Prompt)
            and getattr(entry, "how", "") != "queued"
        ):
            self.steps, self.stepped_at = self.steps + 1, entry.time
        match entry:
            case Prompt():
                self._prompt(entry)
            case Unqueued(text):
                for number in self._queued(text)[: None if text is None else 1]:
                    del self._slots[number]
            case Forgotten(prompt_id):
                self._forget(prompt_id)
            case Text(text, _, name, continues):
                self._go_on(entry.time)
                if continues:
                    text, self._said = _joined(self.said or self._unfinished, text), []
                self._said = [each for each in self._said if name is None or each[0] != name]
                self._said.append((name, text))
            case ToolCall(tool, summary, _, name):
                self._go_on(entry.time, anew=True)
                self._calls[name or ""] = brief(f"{tool} {summary}")
                _trim(self._calls, _MOST_CALLS)
            case ToolResult() | Denial():
                self._result(entry)
            case WorkBegan(name):
                self._work[name] = entry._replace(summary=brief(entry.summary)), self._current
                _trim(self._work, _MOST_WORK)
            case WorkEnded(name):
                _, owners = self._work.pop(name, (None, []))
                if entry.wakes:
                    self._current = [*(n for n in owners if n in self._slots), *self._open()]
                    self._current = list(dict.fromkeys(self._current))
                    self._go_on(entry.time, anew=True)
            case Wake():
                self._go_on(entry.time, anew=True)
            case Limit():
                self._meet(entry)
            case End():
                self._end(entry)
            case Unknown(is_message):
                self._doubt = "message" if is_message else self._doubt or "bookkeeping"
            case Damage():  # it may have been a prompt, so what follows need not answer ours
                self._current, self._said, self._doubt = [], [], "damage"
        return True

    def lift_limit(self, now: float | None) -> None:
        self.waited = self.waited if now is None else self.waited_by(now)
        self.limit = None

    def to_plain(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        fold = cls()
        vars(fold).update(plain)
        fold.limit = plain["limit"] and Limit(*plain["limit"])
        fold._slots = {n: _Slot(Turn(*turn), *rest) for n, (turn, *rest) in plain["_slots"].items()}
        fold._work = {n: (WorkBegan(*began), by) for n, (began, by) in plain["_work"].items()}
        return fold

    def _turn(self, number: str) -> Turn:
        turn = self._slots[number].turn
        waits = any(work.kind == "subagent" and number in by for work, by in self._work.values())
        is_interim = waits and turn.state == "done"
        return turn._replace(state="working", answer=None) if is_interim else turn

    def _is_repeat(self, entry: Entry) -> bool:
        if not isinstance(entry, Prompt | Text | ToolCall | ToolResult | Denial | End):
            return False
        if entry.id is None:
            return False
        text = entry.text.encode(errors="replace") if isinstance(entry, Text) else b""
        if (key := f"{type(entry).__name__} {entry.id} {zlib.crc32(text)}") in self._seen:
            return True
        self._seen[key] = None
        _trim(self._seen, _MOST_IDS)
        return False

    def _open(self) -> list[str]:
        return [number for number in self._current if self._slots[number].turn.state == "working"]

    def _queued(self, text: str | None) -> list[str]:
        slots = self._slots.items()
        return [n for n, slot in slots if slot.is_queued and text in (None, slot.turn.prompt)]

    def _new(self, slot: _Slot) -> str:
        self._count += 1
        self._slots[str(self._count)] = slot
        while len(self._slots) > self._keep + len(self._current[-self._keep :]):
            spare = (n for n in self._slots if n not in self._current[-self._keep :])
            del self._slots[dropped := next(spare)]
            self._current = [number for number in self._current if number != dropped]
        return str(self._count)

    def _set(self, numbers: list[str], **changes: Any) -> None:
        for number in numbers:
            slot = self._slots[number]
            self._slots[number] = slot._replace(turn=slot.turn._replace(**changes))

    def _prompt(self, prompt: Prompt) -> None:
        self.task = self.task or as_task(prompt.text)
        slot = _Slot(Turn(prompt.text, "working", began=prompt.time), prompt.id)
        if prompt.how == "queued":
            self._new(slot._replace(is_queued=True))
            return
        if waiting := self._queued(prompt.text):
            number = waiting[0]
            self._slots[number] = slot._replace(turn=self._slots[number].turn)
        else:
            number = self._new(slot)
        if prompt.how == "new":  # Escape before the first token may leave no entry
            self._set(self._open(), state="interrupted")
            self._calls = {}
        self._current = [*self._open(), number]
        self._go_on(prompt.time, anew=True)

    def _forget(self, prompt_id: str) -> None:
        is_later = False
        for number, slot in self._slots.items():
            if is_later := is_later or slot.prompt_id == prompt_id:
                self._slots[number] = slot._replace(is_forgotten=True)
                self._calls = {}

    def _go_on(self, time: float | None, *, anew: bool = False) -> None:
        self._current = self._current or [self._new(_Slot(Turn("", "working", began=time)))]
        self._set(self._current, state="working", answer=None, sure=True)
        self.lift_limit(time)
        self.is_locked_out, self._doubt, self.moved_at = False, None, time
        if anew:
            self._said, self._unfinished = [], ""

    def _result(self, result: ToolResult | Denial) -> None:
        call = self._calls.pop(result.id or "", None)
        if isinstance(result, Denial):
            self.denials = [*self.denials, call or brief(result.text)][-_MOST_DENIALS:]
        if self._open() or not self._current:  # an agent may close a call after the turn's end
            self._go_on(result.time, anew=True)

    def _meet(self, limit: Limit) -> None:
        """The wait began with the first of a series, which may also be all that has the reset."""
        if first := self.limit:
            is_ahead = first.until and first.until > (limit.time or 0)
            until = limit.until or (first.until if is_ahead else None)
            limit = limit._replace(text=limit.text or first.text, time=first.time, until=until)
        self.limit = limit._replace(text=brief(limit.text, 1000))

    def _end(self, end: End) -> None:
        if not self._current and end.state != "interrupted":
            slot = _Slot(Turn("", "working", began=end.time), is_forgotten=end.state != "done")
            self._current = [self._new(slot)]
        last = self._slots[self._current[-1]].turn if self._current else None
        # A later "done" can only add to an answer. A later error can say more than an earlier one.
        may_follow = {"done": ("done",), "interrupted": ()}.get(end.state, ("failed",))
        if last is None or (last.sure and last.state not in ("working", *may_follow)):
            return
        if end.state == "limited":
            self._meet(Limit(end.text or "", end.time, end.until, resumes=False))
        elif not (end.state == last.state == "failed"):
            self.lift_limit(end.time)
        if end.state == "done":
            answer = (self.said or last.answer or "") if end.text is None else end.text
            self._set(self._current, state="done", answer=answer, sure=end.sure)
        elif end.state == "interrupted":
            self._set(self._current, state="interrupted", answer=end.text, sure=end.sure)
        else:
            self._set(self._current, state="failed", answer=end.text or last.answer, sure=end.sure)
        if end.state != "done":
            self._said, self._unfinished = [], self.said or self._unfinished
        self.is_locked_out |= end.state == "locked_out"
        self._calls, self._doubt, self.moved_at = {}, None, end.time


def brief(text: str, longest: int = _LONGEST_SUMMARY) -> str:
    """An agent's words on one line, fit to be stored."""
    line = " ".join(text[: 4 * longest].encode(errors="replace").decode().replace("\0", "").split())
    return line if len(line) <= longest else f"{line[: longest - 3]}..."


def as_task(prompt: str) -> str | None:
    """Enough to know it by, and no more, since a prompt may hold a secret."""
    return brief(prompt.lstrip().replace("\u2060", ""), LONGEST_TASK) or None


def _joined(start: str, rest: str) -> str:
    """Words that the model has repeated at the seam count once."""
    sizes = (len(start), *range(min(len(start), _LONGEST_OVERLAP), 0, -1))
    repeated = (n for n in sizes if n >= _SHORTEST_OVERLAP and rest.startswith(start[-n:]))
    return start + rest[next(repeated, 0) :]


def _trim(newest_last: dict[str, Any], most: int) -> None:
    if len(newest_last) > most:
        del newest_last[next(iter(newest_last))]
