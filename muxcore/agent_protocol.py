"""What an agent plugin is. The core knows nothing else about any agent.

Only `Agent` is required. A plugin reads the program's screen and records, and never writes to them.
It keeps no state between calls, which may come from several threads and processes at once. When it
does not recognise what it sees, it says so, and does not guess.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from muxcore.entries import Entry, Limit, Mark, WorkBegan
from muxcore.screen import Screen
from muxcore.values import Value

Activity = Literal["starting", "idle", "working", "blocked", "limited", "unknown"]
PermissionLevel = Literal["read", "edit", "all"]
ProgramState = Literal["idle", "working", "blocked", "done", "error"]


class Turn(NamedTuple):
    """What muxcore has made of a plugin's entries."""

    prompt: str
    state: Literal["working", "done", "failed", "interrupted"]
    answer: str | None = None  # whole and unrendered; for a failed turn, the error
    began: float | None = None  # seconds since the epoch
    sure: bool = True  # as its `End` was


class ProgramStatus(NamedTuple):
    """What a program has said of itself with OSC 7501. Anything in the pane can print that.

    So it may inform an activity, but `takes_prompt` and a `Menu` must rest on the screen.
    """

    state: ProgramState
    id: str = ""  # of the part that it is about, such as a session; "" for the whole program
    app: str = ""
    kind: str = ""  # what it is blocked on, such as "permission"
    message: str = ""


class AgentProcess(Value):
    """The outermost of the launch's processes that the plugin recognises."""

    pid: int
    argv: Sequence[str]  # without what led to the program, such as `node` or `npx`
    cwd: str
    env: Mapping[str, str]
    started_at: float  # seconds since the epoch
    family: Sequence[int]  # its pid and its descendants', parents first; none once it has ended
    launch: str = ""  # the id of its launch
    screen: Screen | None = None
    # What muxcore has read so far. The record outranks the screen, which may only quote a sign.
    transcript: str | None = None
    turn: Turn | None = None  # the last since this launch began
    work: Sequence[WorkBegan] = ()  # begun in the background, and not recorded as ended
    statuses: Sequence[ProgramStatus] = ()  # the last for each id, newest last; none with no log
    columns: int = 0  # the pane's width; 0 with no log


class Choice(NamedTuple):
    """One option of a dialog, as the screen shows it."""

    label: str  # without its number, its check box or its description
    selected: bool = False
    means: Literal["yes", "no"] | None = None  # "yes" allows this one action, and nothing later
    text: Literal["needed", "optional"] | None = None  # it takes a free-text answer
    ticked: bool | None = None  # for a check box, which confirming ticks or clears
    number: int | None = None  # as shown. It orders a list that scrolls, and is never pressed
    shortcut: str | None = None  # a key that picks it, for an option that cannot be selected


class Menu(NamedTuple):
    """A dialog's options. Keys have the names that `muxcore keys` takes."""

    choices: Sequence[Choice]  # those in sight
    question: str = ""  # the dialog's text above them, which tells it from another dialog
    is_cut: bool = False  # some of the question may be out of sight
    scrolls: bool = False  # some choices may be
    typed: str | None = None  # what a field for text holds, while that field has the keyboard
    back: str = "Up"
    forward: str = "Down"
    confirm: str = "Enter"
    edit: str | None = None  # opens the selected choice's field, if selecting it does not
    asks_again: bool = False  # the same dialog wants the choice just made to be confirmed again


class Observation(NamedTuple):
    activity: Activity
    dialog: str | None = None  # its text, when the activity is "blocked"
    box: Literal["empty", "filled", "hidden"] = "hidden"  # the input box
    # It is safe to type now: a paste if the box is empty, and Enter once the paste has filled it.
    # Say so only when no dialog can open and take the Enter. For most agents, that is when idle.
    takes_prompt: bool = False
    limit: Limit | None = None  # one that the screen shows. muxcore then says "limited"
    background: int | None = None  # how many commands run there, if the record cannot tell
    ended: Sequence[str] = ()  # the ids of `process.work` that is over, with no record of that
    # Processes that discard their turn on SIGTERM. To stop them, muxcore sends SIGKILL at once.
    kill_at_once: Sequence[int] = ()
    locked_out: str | None = None  # the words of a failed log-in that the record does not have
    menu: Menu | None = None  # the dialog's options, from which `answer` picks
    sign: str = ""  # what showed the activity, for `agents --explain`


class Keystrokes(NamedTuple):
    """How to put a text into the input box, and submit it."""

    paste: str
    pause: float = 0.0  # seconds that the agent needs between a paste and Enter
    is_command: bool = False  # the agent acts on it itself, and the model does not get it
    erase: str = ""  # typed until the box is empty, if the agent leaves the text there
    cuts: Sequence[int] = ()  # where to split a text that is too long for one paste, `pause` apart


class Conversation(NamedTuple):
    """What muxcore knows when it builds a command."""

    id: str  # a new UUID for each start, for agents that let their caller name a session
    args: Sequence[str]  # the user's own flags
    interactive: bool  # False: answer one prompt, and exit
    cwd: str
    env: Mapping[str, str]
    transcript: str | None = None  # from `KeepsTranscript`, once it is known


class Permissions(NamedTuple):
    """What the user lets the agent do without asking."""

    level: PermissionLevel | None  # None leaves the agent's own settings, and only adds `allow`
    allow: Sequence[str] = ()  # shell commands
    verify: str | None = None  # the step's check, which "edit" lets the agent run


class Grant(NamedTuple):
    """What to add to the agent's command, so that it has those permissions and no more."""

    args: Sequence[str] = ()
    env: Mapping[str, str] = {}


class Resuming(NamedTuple):
    """How a user's command becomes one that goes on in a conversation, and gives no prompt.

    An option takes the next word as its value, unless that word starts with `-`.
    """

    words: Sequence[str]  # put after the program, with `{id}` and `{transcript}` filled in
    dropped: Sequence[str] = ()  # options that choose a conversation, or carry a prompt
    switches: Sequence[str] = ()  # options that take no value, dropped or not
    lists: Sequence[str] = ()  # options that take every word up to the next option
    one_shot: Sequence[str] = ()  # options and subcommands of a command that cannot be resumed
    keeps_operands: bool = False  # its other words name a directory, say, and are no prompt


@runtime_checkable
class Agent(Protocol):
    def recognises(self, argv: Sequence[str]) -> bool:
        """Is this the agent? `argv[0]` is a program, a script or an npm package."""


@runtime_checkable
class Observes(Protocol):
    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        """What the agent is doing. It is called many times a second, so it should run nothing.

        If it knows its box only while that holds one line, give the class `sees_one_line = True`.
        """


@runtime_checkable
class ShapesText(Protocol):
    """If the agent acts on mentions other than `@path`, add `quoted(text)`, which disarms them."""

    def keystrokes(self, text: str, *, literal: bool) -> Keystrokes:
        """With `literal`, no prefix or completion of the agent's may act on the text."""


@runtime_checkable
class KeepsTranscript(Protocol):
    """Transcripts and marks are strings that only the plugin reads, such as a path."""

    def transcript(self, process: AgentProcess) -> str | None:
        """Where this process records its conversation, or None if there is no evidence.

        Evidence is an id on its command line, or a file that names the process or that it holds
        open. The screen, the directory and the time are no evidence.
        """

    def read(self, transcript: str, since: str | None) -> Iterable[Entry | Mark]:
        """The entries after a mark, or from the start, followed by a new mark.

        It is called many times a second, so it must not read what lies before the mark. If the
        agent can be resumed after a tool call that has no result, give the class
        `resumes_in_tool_call = True`. Otherwise such a step parks. If it may record the last part
        of an answer after it looks idle, `answers_in_parts = True` has muxcore wait for that.
        """


@runtime_checkable
class SharesRecords(Agent, KeepsTranscript, Protocol):
    def candidates(self, process: AgentProcess, since: float) -> Iterable[str]:
        """The transcripts that could be this process's, and have changed since that time.

        muxcore looks in them for the prompts that it gave. It also asks once the process has ended.
        """


@runtime_checkable
class NamesConversations(Protocol):
    def conversation_id(self, transcript: str) -> str | None:
        """The agent's own id for the conversation."""


@runtime_checkable
class LimitsOutput(Protocol):
    def output_limits(self, process: AgentProcess) -> Iterable[int]:
        """For an agent that does not record why an answer ended: where its model would stop.

        A turn has failed if its `End` has one of these numbers of tokens among its `lengths`.
        """


@runtime_checkable
class ExplainsExit(Protocol):
    def last_words(self, output: str, exit_code: int, time: float) -> Iterable[Entry]:
        """What only the end of its output shows, once it has exited with no answer."""


@runtime_checkable
class StartsFalsely(Protocol):
    def is_false_start(self, output: str) -> bool:
        """Did it fail before it did anything, and may another start work? That spends no retry."""


@runtime_checkable
class Interrupts(Protocol):
    def interrupt(
        self, family: Sequence[int], env: Mapping[str, str], transcript: str | None
    ) -> Sequence[int]:
        """Ask the agent to give up work that would outlast its processes, within a few seconds.

        It is called before muxcore ends the launch's processes, which are `family`, and after a
        step has failed or been lost. Returns pids, as for `Observation.kill_at_once`.
        """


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
class Resumes(KeepsTranscript, NamesConversations, Protocol):
    """`transcript` must name the conversation of a process that was started with these words.

    If the agent would go on by itself, add `resting_args(transcript)`: flags that prevent it.

    `began_anew(process)` may say that it has left `process.transcript` for a conversation with no
    prompt yet. It is asked if `process.screen` shows no known turn, also once the agent has ended.
    `opened_at(transcript)` may say when it was last opened, if the record does not change then.
    """

    resuming: Resuming


@runtime_checkable
class EnforcesPermissions(Protocol):
    def grant(self, permissions: Permissions, conversation: Conversation) -> Grant:
        """Raises `muxcore.BadInput`, naming what the agent cannot enforce."""


@runtime_checkable
class Warns(Protocol):
    def warning(self, argv: Sequence[str]) -> str | None:
        """A promise that muxcore cannot keep for this command, and what would mend it."""


class AgentSpec(Value):
    """What a plugin registers. Building one should import and run nothing slow."""

    name: str
    protocol: int  # write the number: it says what the plugin was built for
    create: Callable[[], Agent]
    program: str  # looked for on PATH
    version: Callable[[], str] = lambda: ""  # of the installed program
    tested_with: str = ""  # the versions whose signs the plugin knows
    # If given, the agent is not created just to ask about a command whose first word holds none of
    # these. That saves its imports, and the question, for every command that is no such agent.
    named_with: tuple[str, ...] = ()
