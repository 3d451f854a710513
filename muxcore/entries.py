"""What an agent plugin turns its agent's record into: plain entries, in the order they happened.

A plugin says what each line of the record is. It does not work out turns, verdicts or totals,
which `model/conversations.py` and `model/usage.py` do for every agent alike.

`time` is in seconds since the epoch. An entry without one has the time of the entry before it.
`id` is for agents that write one thing more than once: a repeat with the same id counts once.
"""

from typing import Literal, NamedTuple


class Prompt(NamedTuple):
    """A person's words. The agent's own notes to the model are no prompts.

    A "new" prompt begins a turn, and a turn that is still open counts as interrupted. A prompt that
    "joins" shares the answer of the open turn, if there is one. A "queued" prompt waits, until a
    later prompt with the same text takes it up.
    """

    text: str
    time: float | None = None
    id: str | None = None
    how: Literal["new", "joins", "queued"] = "new"


class Unqueued(NamedTuple):
    """A queued prompt will not be taken up. With no text, none of them will."""

    text: str | None = None
    time: float | None = None


class Forgotten(NamedTuple):
    """The agent has taken the prompt with this id, and all since, out of the conversation."""

    prompt_id: str
    time: float | None = None


class Text(NamedTuple):
    """What the model said. The texts since the last prompt or tool, joined, are the answer."""

    text: str
    time: float | None = None
    id: str | None = None  # a later text with this id replaces this one
    continues: bool = False  # it is the rest of a cut text, and may repeat that text's last words


class ToolCall(NamedTuple):
    name: str
    summary: str = ""  # such as the command, or the file's path
    time: float | None = None
    id: str | None = None


class ToolResult(NamedTuple):
    text: str = ""
    time: float | None = None
    id: str | None = None  # of its call


class Denial(NamedTuple):
    """The result of a call that the agent was not allowed to make."""

    text: str = ""  # why
    time: float | None = None
    id: str | None = None  # of its call


class WorkBegan(NamedTuple):
    """Work that goes on in the background. A turn is not over until its subagents have ended."""

    id: str
    kind: Literal["subagent", "command"]
    summary: str = ""
    time: float | None = None


class WorkEnded(NamedTuple):
    """If the agent is going to act on the news, give this entry only once it does, with `wakes`."""

    id: str
    time: float | None = None
    wakes: bool = False


class Wake(NamedTuple):
    """The agent goes on with its last turn by itself, as after a hook, a limit or a compaction."""

    time: float | None = None


class Limit(NamedTuple):
    """The model has refused a request for now: a usage limit, or an outage.

    It lasts until the model is heard again. If the agent gives the turn up, an `End` follows.
    """

    text: str = ""  # the agent's own words
    time: float | None = None
    until: float | None = None  # when it resets
    resumes: bool = True  # the agent goes on by itself, and asks the model little meanwhile


class End(NamedTuple):
    """The agent has stopped. Anything that it does afterwards opens the turn again.

    "limited" is a failure that waiting will mend. "locked_out" is one that only a person can mend,
    such as a failed log-in or an empty balance. An answer that was cut off has "failed".
    """

    state: Literal["done", "failed", "interrupted", "limited", "locked_out"]
    text: str | None = None  # the error; or the answer, if that is not the last `Text`
    time: float | None = None
    id: str | None = None
    until: float | None = None  # when the limit resets
    sure: bool = True  # False: it is an end only if the agent then stays idle
    # For `LimitsOutput`: the tokens of the last response, in each way that a limit may count them.
    lengths: tuple[int, ...] = ()


class Spent(NamedTuple):
    """The tokens of one response. Leave out what the agent does not record."""

    input: int | None = None  # without cached tokens
    output: int | None = None  # with reasoning
    cache_read: int | None = None
    cache_write: int | None = None
    cost: float | None = None  # the agent's own figure, in US dollars
    model: str | None = None  # for an estimate, if there is no such figure
    time: float | None = None
    id: str | None = None  # a later entry with this id replaces this one
    cache_write_1h: int = 0  # the part of `cache_write` that is kept for an hour, at a higher price


class Bill(NamedTuple):
    """The agent's own figures for all that it has spent since its last bill, subagents included.

    A launch's bills stand in for its `Spent` entries, unless those have more tokens.
    """

    input: int
    output: int
    cache_read: int
    cache_write: int
    cost: float
    began: float | None = None  # for a first bill. One that began before the launch is passed over
    time: float | None = None


class Subagent(NamedTuple):
    """Another transcript, whose tokens count towards this one. It may be named more than once."""

    transcript: str
    time: float | None = None


class Unknown(NamedTuple):
    """Something that the plugin does not know. A step is not judged by guesswork."""

    is_message: bool = False  # it is part of the conversation, and not bookkeeping
    time: float | None = None


class Damage(NamedTuple):
    """A part of the record that is cut off, or cannot be read."""

    time: float | None = None


class Rewritten(NamedTuple):
    """The record no longer fits the mark, so the entries that follow start from its beginning."""

    time: float | None = None


class Mark(NamedTuple):
    """A place from which `read` can go on. Entries count once a mark has followed them."""

    place: str


Entry = (
    Prompt
    | Unqueued
    | Forgotten
    | Text
    | ToolCall
    | ToolResult
    | Denial
    | WorkBegan
    | WorkEnded
    | Wake
    | Limit
    | End
    | Spent
    | Bill
    | Subagent
    | Unknown
    | Damage
    | Rewritten
)
