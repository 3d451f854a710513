"""Reads a conversation. A transcript is "DATABASE#v2:SESSION".

OpenCode changes an answer in place, also when it tries a request again. So a mark lies before the
last answer until something follows that, and lists the entries of it that have been given already.
"""

import dataclasses
import json
import re
from collections.abc import Iterator

from muxcore.agent_toolkit import is_unpaid, summary_of, text_of
from muxcore.entries import (
    Damage,
    Denial,
    End,
    Entry,
    Limit,
    Mark,
    Prompt,
    Subagent,
    Text,
    ToolCall,
    ToolResult,
    Unknown,
    Wake,
    WorkBegan,
    WorkEnded,
)
from muxcore_opencode.database import Fields, Unreadable
from muxcore_opencode.usage import spent
from muxcore_opencode.v2.database import Message, Session

Keyed = Iterator[tuple[object, Entry]]  # each entry with what tells it from others in its message

_BOOKKEEPING = ("agent-switched", "model-switched", "location-switched", "shell", "skill", "system")
_DECLINED = "The user declined this tool call"
_ENDS_TURN = (_DECLINED, "The user dismissed this question")
_WITHHELD = re.compile(r'No tool named "shell"')
_PASSING = re.compile(r"provider\.(quota|.*-limit|internal|transport|timeout)")


@dataclasses.dataclass
class _Place:
    after: int = 0  # the number of the last message that will not change
    given: list[str] = dataclasses.field(default_factory=list)
    last: str = "idle"  # or "prompt", or how the last answer finished; "" if it never did
    model: str | None = None
    work: list[str] = dataclasses.field(default_factory=list)  # in the background


def read(transcript: str, since: str | None) -> Iterator[Entry | Mark]:
    try:
        yield from _Reader(Session.parse(transcript), _Place(**json.loads(since or "{}"))).read()
    except (Unreadable, ValueError, TypeError):
        yield Damage()


class _Reader:
    def __init__(self, session: Session, place: _Place) -> None:
        self._session, self._place, self._created = session, place, session.created()

    def read(self) -> Iterator[Entry | Mark]:
        place, last_step = self._place, self._session.last_step()
        for message in self._session.messages(place.after):
            yield from self._new_entries(message)
            may_change = message.type == "assistant" or message.fields.get("status") == "running"
            if may_change and message.type != "shell" and message.number >= last_step:
                break
            place.after, place.given = message.number, []
            yield self._mark()
        for note in self._session.waiting_notes() if place.work else ():
            if (note.get("metadata") or {}).get("state") == "cancelled":  # it wakes nobody
                yield from (ended._replace(wakes=False) for ended in self._news(note, None))
        yield self._mark()

    def _mark(self) -> Mark:
        return Mark(json.dumps(vars(self._place)))

    def _new_entries(self, message: Message) -> Iterator[Entry]:
        entries: list[tuple[object, Entry]]
        try:
            entries = [*self._entries(message)] if message.fields else [("", Damage())]
        except (TypeError, LookupError, AttributeError, ValueError):
            entries = [("", Unknown(True, message.created))]
        for part, entry in entries:
            if (key := f"{part} {type(entry).__name__}") not in self._place.given:
                self._place.given.append(key)
                if isinstance(entry, WorkBegan):
                    self._place.work.append(entry.id)
                yield entry

    def _entries(self, message: Message) -> Keyed:
        place, fields, time = self._place, message.fields, message.created
        match message.type:
            case "user":
                if place.last == "stop":  # the prompt had waited, so the session was never idle
                    yield "", End("done", None, time)
                joins = place.last in ("prompt", "tool-calls", "length")
                yield "", Prompt(fields["text"], time, message.id, "joins" if joins else "new")
                place.last = "prompt"
            case "assistant":
                yield from self._of_answer(message)
            case "idle":
                if fields["outcome"] == "failed":
                    yield "", _failure(fields.get("error") or {}, time)
                elif place.last != "idle":  # it is also idle after a compaction by hand
                    outcome = {"succeeded": End("done"), "interrupted": End("interrupted")}
                    yield "", outcome[fields["outcome"]]._replace(time=time)
                place.last = "idle"
            case "synthetic":
                yield from (("", ended) for ended in self._news(fields, time))
            case "compaction":
                yield from self._spent(message)
            case other if other not in _BOOKKEEPING:
                yield "", Unknown(True, time)

    def _of_answer(self, message: Message) -> Keyed:
        place, fields, parts = self._place, message.fields, message.fields["content"]
        if place.last == "length" and not place.given:  # it adds to an answer that was cut off
            place.given.append(" Wake")
        yield "", Wake(message.created)
        if parts and "retry" not in fields and any(key.endswith("Limit") for key in place.given):
            yield "after a limit", Wake(message.changed)
        for index, part in enumerate(parts):
            if part["type"] == "text" and part["text"]:  # which is empty until it is whole
                yield index, Text(part["text"], message.changed, f"{message.id} {index}")
            elif part["type"] == "tool" and part["state"]["status"] != "streaming":
                yield from ((index, entry) for entry in self._of_call(part, message.id))
        yield from self._spent(message)
        place.last = "" if fields.get("error") else fields.get("finish", "")
        if retry := fields.get("retry"):
            error, time = retry["error"], message.changed
            yield retry["attempt"], Limit(error["message"], time, _reset(error, time))
        if retry and fields["time"].get("completed") and parts:  # the next answer has the rest
            place.last = "length"
        errors = (part.get("state", {}).get("error", {}).get("message") for part in parts)
        if fields["time"].get("completed") and any(error in _ENDS_TURN for error in errors):
            place.last = "idle"  # though no such message follows
            yield "", End("interrupted", None, fields["time"]["completed"] / 1000)

    def _of_call(self, part: Fields, message: str) -> Iterator[Entry]:
        state, times, name = part["state"], part["time"], f"{message} {part['id']}"
        summary, notes = summary_of(state["input"]), state.get("metadata") or {}
        yield ToolCall(part["name"], summary, times.get("ran", times["created"]) / 1000, name)
        if child := part["name"] == "subagent" and notes.get("sessionID"):
            yield Subagent(str(self._session._replace(id=child)))
        if state["status"] == "running":
            return
        ended, error = times.get("completed", times["created"]) / 1000, state.get("error", {})
        why = error.get("message", "")
        if _WITHHELD.match(why):
            yield Denial("It may run no command", ended, name)
        elif why == _DECLINED or error.get("type") == "permission.rejected":
            yield Denial(why, ended, name)
        else:
            yield ToolResult(why or text_of(state.get("content")), ended, name)
        work = child or notes.get("shellID")
        if work and not error and notes.get("status") == "running":
            yield WorkBegan(work, "subagent" if child else "command", summary, ended)

    def _news(self, note: Fields, time: float | None) -> Iterator[WorkEnded]:
        about = note.get("metadata") or {}
        if (work := about.get("childID") or about.get("shellID")) in self._place.work:
            self._place.work = [each for each in self._place.work if each != work]
            yield WorkEnded(work, time, wakes=True)

    def _spent(self, message: Message) -> Keyed:
        fields, place = message.fields, self._place
        if model := fields.get("model"):
            place.model = f"{model['providerID']}/{model['id']}"
        if fields.get("tokens") and message.created >= self._created:  # a fork has copies
            yield "", spent(fields, place.model, message.changed, message.id)


def _failure(error: Fields, time: float) -> End:
    kind, text = error.get("type", ""), error.get("message") or "the turn failed"
    if kind == "provider.auth" or is_unpaid(error.get("status"), f"{text} {error.get('response')}"):
        return End("locked_out", text, time)
    if _PASSING.fullmatch(kind):
        return End("limited", text, time, until=_reset(error, time))
    return End("failed", text, time)


def _reset(error: Fields, time: float) -> float | None:
    return time + error["retryAfterMs"] / 1000 if error.get("retryAfterMs") else None
