"""What an agent plugin is. The core knows nothing else about any agent.

Only `Agent` is required. A plugin reads the program's screen and records, and never writes to them.
It keeps no state between calls, which may come from several threads and processes at once. When it
does not recognise what it sees, it says so, and does not guess.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from muxcore.screen import Screen

Activity = Literal["starting", "idle", "working", "blocked", "unknown"]


@dataclass(frozen=True)
class AgentProcess:
    """The outermost of the launch's processes that the plugin recognises."""

    pid: int
    argv: Sequence[str]  # without what led to the program, such as `node` or `npx`
    cwd: str
    env: Mapping[str, str]
    started_at: float  # seconds since the epoch
    family: Sequence[int]  # its pid and those of its descendants, parents first
    launch: str = ""  # the id of its launch
    screen: Screen | None = None  # for agents that leave no other sign of whose transcript it is


class Observation(NamedTuple):
    activity: Activity
    dialog: str | None = None  # its text, when the activity is "blocked"
    box: Literal["empty", "filled", "hidden"] = "hidden"  # the input box
    # It is safe to type now: a paste if the box is empty, and Enter once the paste has filled it.
    # Say so only when no dialog can open and take the Enter. For most agents, that is when idle.
    takes_prompt: bool = False


class Keystrokes(NamedTuple):
    """How to put a text into the input box, and submit it."""

    paste: str
    pause: float = 0.0  # seconds that the agent needs between a paste and Enter
    is_command: bool = False  # the agent acts on it itself, and the model does not get it
    erase: str = ""  # typed until the box is empty, if the agent leaves the text there


class Turn(NamedTuple):
    prompt: str
    state: Literal["working", "done", "failed", "interrupted"]
    answer: str | None = None  # whole and unrendered; for a failed turn, the error
    began: float | None = None  # seconds since the epoch; needed if a transcript is found late


class Judgement(NamedTuple):
    """What should become of a step that was interrupted."""

    verdict: Literal["restart", "continue", "finished", "park"]
    why: str = ""  # worded to follow "the step was interrupted, and"


class Conversation(NamedTuple):
    """What muxcore knows when it builds a command."""

    id: str  # a new UUID for each start, for agents that let their caller name a session
    args: Sequence[str]  # the user's own flags
    interactive: bool  # False: answer one prompt, and exit
    cwd: str
    env: Mapping[str, str]
    transcript: str | None = None  # from `KeepsTranscript`, once it is known


@runtime_checkable
class Agent(Protocol):
    def recognises(self, argv: Sequence[str]) -> bool:
        """Is this the agent? `argv[0]` is a program, a script or an npm package."""


@runtime_checkable
class Observes(Protocol):
    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        """What the agent is doing. It is called many times a second, so it should run nothing."""


@runtime_checkable
class ShapesText(Protocol):
    def keystrokes(self, text: str, *, literal: bool) -> Keystrokes:
        """With `literal`, no prefix or completion of the agent's may act on the text."""


@runtime_checkable
class KeepsTranscript(Protocol):
    """Transcripts and marks are strings that only the plugin reads, such as a path."""

    def transcript(self, process: AgentProcess) -> str | None:
        """Where this process, and no other, records its conversation. None until that is known."""

    def mark(self, transcript: str) -> str | None:
        """Where the transcript ends now. None stands for its start."""

    def turns(self, transcript: str, since: str | None) -> Sequence[Turn]:
        """A turn for each prompt that the agent took after the mark, oldest first."""

    def judge(self, transcript: str, since: str | None) -> Judgement:
        """How to go on after the agent has died, judged by what it added after the mark."""


@runtime_checkable
class ConfirmsPrompts(Protocol):
    def took_prompt(self, process: AgentProcess, screen: Screen, text: str) -> bool:
        """For an agent that takes a prompt some time before its transcript shows it."""


@runtime_checkable
class BuildsCommands(Protocol):
    """If the agent ignores the prompt of an interactive `resume`, leave it out of the argv and give
    the class `resumes_without_prompt = True`. muxcore then sends the prompt as a message.
    `starts_without_prompt = True` asks the same for an interactive `start`, which then gets None.
    """

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        """The argv of a new conversation. The model must get the prompt as text."""

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        """The argv that continues `conversation.transcript` with one more prompt."""

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        """The transcript of an agent that started after `since`, and died before it was seen."""


@runtime_checkable
class Warns(Protocol):
    def warning(self, argv: Sequence[str]) -> str | None:
        """A promise that muxcore cannot keep for this command, and what would mend it."""


@dataclass(frozen=True)
class AgentSpec:
    """What a plugin registers. Building one should import and run nothing slow."""

    name: str
    protocol: int  # write the number: it says what the plugin was built for
    create: Callable[[], Agent]
    program: str  # looked for on PATH
    version: Callable[[], str] = lambda: ""  # of the installed program
    tested_with: str = ""  # the versions whose signs the plugin knows
