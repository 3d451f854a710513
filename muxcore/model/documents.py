"""What callers are given: things as they stood at one moment. Times are seconds since the epoch."""

from typing import Literal, NamedTuple

from muxcore.agent_protocol import Activity
from muxcore.model.records import Kind, MessageKind
from muxcore.model.transitions import JobState, LaunchState, MessageState, RunState
from muxcore.model.usage import Usage
from muxcore.values import Value

WhyKept = Literal["pane_open", "pane_in_use", "backend_failed", "unfinished", "asleep", "awaited"]


class LaunchStatus(Value):
    id: str
    name: str | None
    state: LaunchState
    backend: str
    pane: str | None
    script: str
    command: str
    cwd: str
    sends: int
    pid: int | None
    exit_code: int | None
    error: str | None
    created_at: float
    started_at: float | None
    ended_at: float | None
    agent: str | None = None
    activity: Activity | None = None
    dialog: str | None = None
    parent: str | None = None
    key: str | None = None
    host: str | None = None  # None on this machine
    conversation: str | None = None  # the agent's own id
    limited_until: float | None = None
    background: int | None = None  # how many commands its agent has running there
    usage: Usage | None = None
    cost_is_estimate: bool = False
    dialog_id: str | None = None
    options: tuple[str, ...] | None = None  # the labels of its dialog's options
    restored_as: str | None = None  # the launch in which its agent has gone on
    action: str | None = None  # how to bring a lost agent back
    task: str | None = None  # the start of its agent's first prompt
    branch: str | None = None
    waiting_since: float | None = None  # when its dialog opened, or its last turn ended
    unseen: bool = False  # nobody has looked since that turn ended


class AttemptStatus(Value):
    step: str
    kind: Kind
    launch: str
    generation: int
    owner: int
    # Its launch's, or None if that was pruned. An agent that was ended after its turn succeeded.
    state: LaunchState | Literal["succeeded"] | None = None
    pane: str | None = None
    exit_code: int | None = None
    started_at: float | None = None
    ended_at: float | None = None


class MessageStatus(Value):
    id: str
    state: MessageState
    kind: MessageKind


class JobStatus(Value):
    name: str
    state: JobState
    step: str | None  # the one it is at
    reason: str | None
    action: str | None
    attempts: tuple[AttemptStatus, ...]
    messages: tuple[MessageStatus, ...]
    activity: Activity | None = None  # of the agent in its newest launch
    dialog: str | None = None
    host: str | None = None
    limited_until: float | None = None
    usage: Usage | None = None
    cost_is_estimate: bool = False
    merged: str | None = None  # the commit by which its work last reached its target
    branch: str | None = None  # of its worktree
    dialog_id: str | None = None
    options: tuple[str, ...] | None = None  # the labels of its dialog's options
    task: str | None = None  # the start of its first prompt
    waiting_since: float | None = None  # when it parked, or its agent's dialog opened


class RunStatus(Value):
    id: str
    plan: str
    state: RunState
    backend: str
    generation: int
    owner: int | None  # the live driver's pid
    created_at: float
    ended_at: float | None
    jobs: tuple[JobStatus, ...]
    host: str | None = None
    pruned: bool = False
    usage: Usage | None = None
    cost_is_estimate: bool = False


class Message(Value):
    id: str
    state: MessageState
    kind: MessageKind
    deferred: bool = False  # it was never meant to be delivered at once


class Index(Value):
    launches: tuple[LaunchStatus, ...]
    runs: tuple[RunStatus, ...]
    action: str | None = None  # what to do, if much has piled up


class Kept(Value):
    ref: str
    reason: WhyKept


class Pruned(Value):
    pruned: tuple[str, ...]
    kept: tuple[Kept, ...]


class Left(Value):
    id: str
    name: str | None
    reason: str


class Changed(Value):
    """The agents that were restored or put to sleep, and those that were not."""

    launches: tuple[LaunchStatus, ...]
    left: tuple[Left, ...]
    error: str | None = None  # the reasons that make the request a failure
    exit_status: int = 0


TurnState = Literal["working", "done", "failed", "interrupted"]


class Answer(Value):
    id: str  # of the message
    state: MessageState  # of the message, as `send` reports it
    answer: str | None = None  # None unless the turn is done
    activity: Activity | None = None
    dialog: str | None = None
    turn: TurnState | None = None  # None if the agent was not seen to begin one
    error: str | None = None  # the agent's, for a turn that failed
    dialog_id: str | None = None
    options: tuple[str, ...] | None = None  # the labels of its dialog's options


class Answered(Value):
    """The option that was confirmed, and where the agent stands after that."""

    dialog_id: str
    label: str
    activity: Activity | None = None
    next_dialog: str | None = None  # after a check box, it is still the same dialog
    next_dialog_id: str | None = None
    next_options: tuple[str, ...] | None = None


class TranscriptEntry(Value):
    kind: Literal[
        "prompt", "text", "tool", "result", "denied", "background", "limit", "answer", "error"
    ]
    time: float | None
    text: str


class Report(NamedTuple):
    """Where one thing stands. A job's status is that of its run, with that job alone."""

    kind: Literal["launch", "run", "job"]
    ref: str  # as it was given
    status: LaunchStatus | RunStatus
    matched: bool = False  # it met the condition of a wait
    no_match: str | None = None  # says that it ended with that condition unmet
