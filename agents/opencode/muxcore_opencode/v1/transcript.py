"""Reads a conversation. A transcript is "DATABASE#SESSION".

OpenCode changes a message in place until it is complete. So a mark lies before the first unfinished
message, and lists the entries beyond it that have been given already.
"""

import dataclasses
import json
import re
from collections.abc import Iterator

from muxcore.agent_toolkit import summary_of, text_of
from muxcore.entries import (
    Damage,
    Denial,
    End,
    Entry,
    Mark,
    Prompt,
    Spent,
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
from muxcore_opencode.v1 import errors
from muxcore_opencode.v1.database import Message, Session

Keyed = Iterator[tuple[str, Entry]]  # each entry with the id of the row that it comes from

_OWN_COMMAND = "The following tool was executed by the user"
_TASK_NEWS = re.compile(r'<task id="(\w+)" state="(?:completed|error)">')
_ENDS_TURN = (
    "The user rejected permission to use this specific tool call.",
    "The user dismissed this question",
)
_DENIED = re.compile(r"The user (?:rejected permission|has specified a rule)[^.]*")


@dataclasses.dataclass
class _Place:
    after: tuple[int, str] = (0, "")  # the time and id of the last finished message
    given: list[str] = dataclasses.field(default_factory=list)
    stopped_at: int = 0  # when a turn was last cut short
    was_killed: bool = False  # the last answer was left unfinished
    own_command: str | None = None  # the message of the last command that a person ran with `!`
    tasks: list[str] = dataclasses.field(default_factory=list)  # subagents in the background

    @classmethod
    def parse(cls, mark: str | None) -> "_Place":
        plain = json.loads(mark or "{}")
        return cls((plain, "~")) if isinstance(plain, int) else cls(**plain)  # 0.1 had only a time

    def mark(self) -> Mark:
        return Mark(json.dumps(vars(self)))


def read(transcript: str, since: str | None) -> Iterator[Entry | Mark]:
    try:
        yield from _Reader(Session.parse(transcript), _Place.parse(since)).read()
    except (Unreadable, ValueError, TypeError):
        yield Damage()


class _Reader:
    def __init__(self, session: Session, place: _Place) -> None:
        self._session, self._place, self._created = session, place, session.created()

    def read(self) -> Iterator[Entry | Mark]:
        place, is_queued = self._place, False
        for message in self._session.messages(place.after):
            is_finished = not is_queued and self._is_finished(message)
            for row, entry in self._entries(message, is_finished, is_queued):
                if (key := f"{row} {type(entry).__name__}") not in place.given:
                    place.given.append(key)
                    yield entry
            if is_finished:
                rows = {message.id, *message.parts}
                place.given = [key for key in place.given if key.split()[0] not in rows]
                place.after = message[:2]
                yield place.mark()
            is_queued = not is_finished
        for task in [*place.tasks]:  # OpenCode gives no news of a subagent that was stopped
            if errors.is_abort(self._session._replace(id=task).last_fields()):
                place.tasks.remove(task)
                yield WorkEnded(task)
        yield place.mark()

    def _is_finished(self, message: Message) -> bool:
        """A prompt is written before its parts. A process that was killed never ends its answer."""
        match message.fields:
            case {"role": "user"} if not _prompt(message):
                return any(self._session.messages(message[:2]))
            case {"role": "assistant"} if not _completed(message):
                return "assistant" in self._roles_after(message)
        return True

    def _roles_after(self, message: Message) -> Iterator[object]:
        return (later.fields.get("role") for later in self._session.messages(message[:2]))

    def _entries(
        self, message: Message, is_finished: bool, is_queued: bool
    ) -> list[tuple[str, Entry]]:
        role, time = message.fields.get("role"), message.created / 1000
        try:
            if is_queued:
                text = role == "user" and _prompt(message)
                return [(f"{message.id} queued", Prompt(text, time, how="queued"))] if text else []
            if role == "user":
                return [*self._of_user(message)] if is_finished else []
            if role == "assistant":
                return [*self._of_assistant(message, is_finished)]
        except (TypeError, LookupError, AttributeError, ValueError):
            pass
        return [(message.id, Unknown(True, time) if message.fields else Damage(time))]

    def _of_user(self, message: Message) -> Keyed:
        place, time = self._place, message.created / 1000
        if text := _prompt(message):
            yield message.id, Prompt(text, time, message.id, "new" if place.was_killed else "joins")
            place.was_killed = False
            if message.created < place.stopped_at:  # it was queued, and will get no answer
                yield message.id, End("interrupted", None, place.stopped_at / 1000)
            return
        for row, part in message.parts.items():
            if part.get("type") == "compaction" and part.get("auto"):
                yield row, Wake(time)
            elif part.get("text") == _OWN_COMMAND:
                place.own_command = message.id
            elif news := _TASK_NEWS.match(part.get("text", "")):
                place.tasks = [task for task in place.tasks if task != news[1]]
                yield row, WorkEnded(news[1], time, wakes=True)

    def _of_assistant(self, message: Message, is_finished: bool) -> Keyed:
        place, fields, completed = self._place, message.fields, _completed(message)
        if place.own_command and fields.get("parentID") == place.own_command:
            return
        if not fields.get("summary"):  # what a compaction writes is no answer
            yield message.id, Wake(message.created / 1000)
            for row, part in message.parts.items():
                yield from ((row, entry) for entry in self._of_part(row, part))
        if message.created >= self._created and (used := _spent(message)):  # a fork has copies
            yield message.id, used
        place.was_killed = is_finished and not completed
        if completed and (end := self._end(message, completed / 1000)):
            yield message.id, end
            if fields.get("error") or end.state == "interrupted":
                place.stopped_at = completed

    def _of_part(self, row: str, part: Fields) -> Iterator[Entry]:
        match part:
            case {"type": "step-start"}:  # there is another if a broken stream is tried again
                yield Wake()
            case {"type": "text", "text": str(text), "time": {"end": end}} if text:
                yield Text(text, end / 1000, row)
            case {"type": "tool", "state": {"status": "running" | "completed" | "error"} as state}:
                yield from self._of_call(row, part["tool"], state)
            case {"type": "tool", "state": {"status": "pending"}}:
                pass
            case {"type": "tool"}:
                yield Unknown(is_message=True)

    def _of_call(self, row: str, tool: str, state: Fields) -> Iterator[Entry]:
        began, ended = state["time"]["start"] / 1000, state["time"].get("end", 0) / 1000
        arguments, notes = state.get("input"), state.get("metadata") or {}
        is_withheld = tool == "invalid" and state["input"].get("tool") == "bash"
        summary = summary_of(arguments)
        yield ToolCall(*(("bash", "") if is_withheld else (tool, summary)), began, row)
        if task := tool == "task" and notes.get("sessionId"):
            yield Subagent(str(self._session._replace(id=task)))
        if state["status"] == "running":
            return
        if denied := _DENIED.search(state.get("error", "")):
            yield Denial(denied[0], ended, row)
        elif is_withheld and "unavailable tool" in summary:
            yield Denial("It may run no command", ended, row)
        else:
            yield ToolResult(text_of(state.get("output") or state.get("error")), ended, row)
        is_new = f"{row} WorkBegan" not in self._place.given
        if task and is_new and notes.get("background") and state["status"] == "completed":
            self._place.tasks = list(dict.fromkeys([*self._place.tasks, task]))
            yield WorkBegan(task, "subagent", summary, ended)

    def _end(self, message: Message, time: float) -> End | None:
        """How a turn ended, if this answer ends one."""
        fields = message.fields
        calls = [
            part["state"]
            for part in message.parts.values()
            if part.get("type") == "tool" and not part.get("metadata", {}).get("providerExecuted")
        ]
        if fields.get("error"):
            return errors.end_of(fields, time)
        if any(call.get("error") in _ENDS_TURN for call in calls):
            goes_on = next(self._roles_after(message), None) == "assistant"  # it can be set to
            return None if goes_on else End("interrupted", None, time)
        if (
            fields.get("summary")
            or calls
            or fields.get("finish") in (None, "tool-calls", "unknown")
        ):
            return None
        if fields["finish"] == "stop":
            return End("done", None, time)
        return End("failed", f"the answer was cut off ({fields['finish']})", time)


def _completed(message: Message) -> int | None:
    match message.fields:
        case {"time": {"completed": int(milliseconds)}}:
            return milliseconds
    return None


def _prompt(message: Message) -> str:
    """A person's words, or those of a command that starts a subagent."""
    parts = [part for part in message.parts.values() if not part.get("synthetic")]
    tasks = [{"text": part.get("prompt")} for part in parts if part.get("type") == "subtask"]
    return text_of([part for part in parts if part.get("type") == "text"] or tasks)


def _spent(message: Message) -> Spent | None:
    fields = message.fields
    if not (fields.get("finish") and fields.get("tokens")):
        return None
    model = f"{fields.get('providerID')}/{fields.get('modelID')}"
    return spent(fields, model, (_completed(message) or message.created) / 1000, message.id)
