"""The journal's records: of launches, messages, runs, jobs, steps and attempts."""

import functools
import json
from typing import Literal, NamedTuple

from muxcore.agent_protocol import Activity
from muxcore.errors import BadInput
from muxcore.model import wire
from muxcore.model.transitions import JobState, LaunchState, MessageState, RunState
from muxcore.protocol import Place

NO_AGENT = "none"  # the caller has said that the command is not to be treated as an agent

# A driver ends an interactive agent once its turn is over, with an answer or without.
# It also ends an agent that has given up at a usage limit, has spent its budget, or has had only
# background commands left for too long.
# An observer ends a restored agent that is in another conversation, or goes to work by itself.
StopReason = Literal[
    "abort", "timeout", "answered", "unanswered", "limit", "budget", "background",
    "sleep", "strayed", "unasked",
]  # fmt: skip

LARGEST_MESSAGE = 128_000  # bytes; a follow-up becomes one argument, and Linux allows 128 KiB

MessageKind = Literal["steer", "follow_up"]


class LaunchRecord(NamedTuple):
    id: str
    name: str | None
    state: LaunchState
    backend: str
    command: str  # for display, shortened
    cwd: str
    boot: str
    created_at: float
    deadline: float  # on the kernel's steady clock; past this, anyone may revoke
    close_on_success: bool = False
    pane: str | None = None  # a Pane, as JSON
    pane_closed: bool = False
    sends: int = 0
    process: str | None = None  # the command's ProcessId
    stop_reason: StopReason | None = None
    exit_code: int | None = None
    error: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    agent: str | None = None  # its plugin's name; NO_AGENT; or None while none is recognised
    activity: Activity | None = None
    dialog: str | None = None
    transcript: str | None = None  # the agent's, as last seen
    prompt_pending: bool = False  # its command holds a prompt that the agent is yet to take
    parent: str | None = None
    key: str | None = None  # for display; `journal/requests.py` is what recognises a repeat
    conversation: str | None = None  # the agent's own id for its transcript
    usage: str | None = None  # a stored `usage.Total`
    accounted: bool = False  # it has ended, and its agent's record has been read to that end
    limited_until: float | None = None
    background: int | None = None  # how many commands its agent has running there
    dialog_id: str | None = None
    dialog_state: str | None = None  # a stored `menus.OpenDialog`
    chosen: str | None = None  # the label that `answer` has confirmed, until the dialog has gone
    origin: str | None = None  # the first launch of its line, if this is a later one
    resumes: str | None = None  # the launch whose place it takes, until it is in that conversation
    restored_as: str | None = None  # the launch that has taken its place
    earlier_usage: str | None = None  # that of its line, before this launch
    task: str | None = None  # the start of its conversation's first prompt
    branch: str | None = None  # that its directory had checked out, when it was last observed
    waiting_since: float | None = None  # when its dialog opened, or its last turn ended

    @property
    def ref(self) -> str:
        return self.id

    @property
    def first_id(self) -> str:
        return self.origin or self.id

    @property
    def label(self) -> str:
        return f"launch {self.id} ({self.name})" if self.name else f"launch {self.id}"

    @property
    def is_live(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def succeeded(self) -> bool:
        return self.state == "exited" and self.exit_code == 0

    @property
    def has_agent(self) -> bool:
        return self.agent not in (None, NO_AGENT)

    def without_activity(self) -> "LaunchRecord":
        return self.without_dialog()._replace(activity=None, limited_until=None, background=None)

    def without_dialog(self) -> "LaunchRecord":
        return self._replace(dialog=None, dialog_id=None, dialog_state=None, chosen=None)


class MessageRecord(NamedTuple):
    id: str
    recipient: str  # a launch's id, or RUN:JOB
    kind: MessageKind
    text: str
    state: MessageState = "queued"
    when_ready: bool = False
    sender: str | None = None  # the process that is to type it, if it is for a launch
    wakes: bool = False  # sent when its job had no command running, so it ends a parking
    finished: bool = False  # nobody is trying to deliver it any more
    refusal: str | None = None  # why it will never be typed
    literal: bool = False  # none of an agent's prefixes may act on it
    force: bool = False  # it is typed as for an unknown program
    transcript: str | None = None  # the agent's, with its mark, just before this was typed
    mark: str | None = None

    @property
    def ref(self) -> str:
        return self.id


def checked(text: str) -> str:
    """The text as it is stored. No argument can hold a NUL, so that becomes its picture."""
    if not isinstance(text, str):
        raise BadInput(f"the message must be a string, not {type(text).__name__}.")
    text = text.replace("\0", "\u2400")
    if len(text.encode(errors="replace")) > LARGEST_MESSAGE:
        raise BadInput(
            f"the message is over {LARGEST_MESSAGE:,} bytes. Put it in a file, and send its name."
        )
    if not text.strip():
        raise BadInput("the message is empty. Give some text, or - to read it from standard input.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise BadInput("the message is not valid UTF-8. Convert it, and send it again.")
    return text


# What the current step needs next. "feedback" is to be told why its last try failed, and "ready"
# is a service that needs nothing. In "merge", its steps are done and it is in its target's queue.
Phase = Literal["command", "continue", "feedback", "verify", "verified", "ready", "merge"]
Kind = Literal["command", "continue", "follow_up", "verify", "setup"]
Outcome = Literal["succeeded", "failed", "lost", "withdrawn", "aborted", "limited"]

OUTLINE = "outline"  # the version of a job whose definition has been pruned


class RunRecord(NamedTuple):
    id: str
    plan: str  # its path, or a queue's name
    state: RunState  # "running" holds only while the driver's lock is held
    backend: str
    backend_asked: bool
    generation: int
    owner: int  # the last driver's pid, for people to read
    created_at: float
    ended_at: float | None = None
    parallel: int = 1
    notify: str | None = None  # an argv, as JSON
    place: Place | None = None
    session: str | None = None
    pruned: bool = False  # only its outline is left: its jobs, their steps and how far they got
    budget: str | None = None  # a `usage.Budget`, as JSON

    @property
    def ref(self) -> str:
        return self.id


class Merging(NamedTuple):
    """A job's merge, from when it joins its target's queue until it has landed."""

    cwd: str  # in its repository
    target: str
    squash: bool
    last_step: int  # the position of the step that it follows
    since: float  # its place in the queue
    is_asked_for: bool = False  # by the verb `merge`, so the plan has no say in it
    verify: tuple[str, ...] | None = None  # a check besides the job's own
    spare_tries: int | None = 0  # on top of `retries`. With None, no fault goes to the agent
    fault: str | None = None  # what its agent was last told
    failed_check: str | None = None  # the launch whose output goes with that
    is_bringing: bool = False  # the target's tip may be in the worktree, but not its submodules
    tip: str | None = None  # the target's commit that this round builds on
    head: str | None = None  # the worktree's commit, with that brought in
    candidate: str | None = None  # the commit that the target is to move to
    passed: int = 0  # how many checks

    def stored(self) -> str:
        return json.dumps(self._asdict())


@functools.lru_cache(maxsize=4096)
def _merging(stored: str) -> Merging:
    merging: Merging = wire.from_plain(Merging, json.loads(stored))
    return merging


class JobRecord(NamedTuple):
    run: str
    name: str
    position: int
    needs: str  # names, one to a line
    state: JobState = "not_started"
    steps_done: int = 0
    phase: Phase = "command"
    in_flight: int | None = None  # an attempt's number
    failures: int = 0  # of the current step
    losses: int = 0  # of the current step, under a live driver
    transcript_mark: str | None = None  # where it ended before the last command or follow-up
    reason: str | None = None
    action: str | None = None
    version: str | None = None  # its definition's digest; None if version 0.1 wrote it
    service_step: int | None = None  # its position
    failed_at: str | None = None  # a moment, from which its retry is delayed
    conversation: str | None = None  # the id that its agent was last started with
    transcript: str | None = None  # the one that the mark is in, if a plugin found it
    passed: str = ""  # names, with spaces between, of variables that come from its caller
    limited_agent: str | None = None  # set while the job waits for this agent's usage limit
    limited_until: float | None = None  # when it goes on, if that is known
    limited_since: float | None = None  # when the model last refused it, after having answered
    paused: bool = False  # it parked with its work intact, so a retry goes on from its phase
    merged: str | None = None  # the commit by which its work last reached its target
    head: str | None = None  # the commit that its branch starts at, if that was fixed at once
    after: str = ""  # names, one to a line
    merging: str | None = None  # a stored `Merging`
    before_check: str | None = None  # its worktree's tree, until a check's files are set aside
    sent_back: bool = False  # a message has reopened its step, whose conversation must go on

    @property
    def ref(self) -> str:
        return f"{self.run}:{self.name}"

    @property
    def merge(self) -> Merging:
        """Only for a job that is `merging`."""
        return _merging(self.merging or "")

    @property
    def has_work(self) -> bool:
        return self.state in ("not_started", "running", "interrupted")

    @property
    def needed(self) -> list[str]:
        return self.needs.splitlines()

    @property
    def awaited(self) -> list[str]:
        return self.after.splitlines()

    @property
    def meets_needs(self) -> bool:
        return self.state == "done" or (self.state == "running" and self.phase == "ready")

    @property
    def is_serving(self) -> bool:
        return self.steps_done == self.service_step


class StepRecord(NamedTuple):
    """Enough of a step to notice an edit and to accept a message. Its job's definition has all."""

    run: str
    job: str
    position: int
    name: str
    digest: str
    interactive: bool
    continues: bool


class AttemptRecord(NamedTuple):
    number: int | None  # given by the journal
    run: str
    job: str
    step: str
    kind: Kind
    launch: str
    generation: int
    owner: int
    message: str | None = None  # the one passed as its last argument
    outcome: Outcome | None = None  # None while in flight
    typed: bool = False  # its message is typed after the start, and is no argument
