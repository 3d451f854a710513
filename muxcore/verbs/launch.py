"""The code for agents and messages is imported late, so that no plain command waits for it."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal, NamedTuple, get_args

from muxcore.agent_protocol import BuildsCommands, Conversation, PermissionLevel, Permissions, Warns
from muxcore.agents.permissions import granted
from muxcore.context import Context
from muxcore.errors import BadInput, LaunchFailed, MuxcoreError
from muxcore.hints import hint
from muxcore.launches import launcher, panes
from muxcore.launches.evidence import status_of
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.launcher import DEFAULT_TIMEOUT, LaunchSpec, no_outcome
from muxcore.launches.recipes import Recipe
from muxcore.model.conversations import as_task
from muxcore.model.documents import LaunchStatus
from muxcore.model.keys import key_for
from muxcore.model.options import Duration, LaunchOptions, Option, check_name, seconds
from muxcore.model.records import NO_AGENT, LaunchRecord, checked
from muxcore.plugins import Plugins, backends
from muxcore.protocol import Pane, Place
from muxcore.verbs import refs
from muxcore.verbs.request import Key, Request, StrPath

_FIRST_LOOKS = (0.5, 3.0)  # seconds before each; a command that ends at once needs none

Argv = Annotated[
    Sequence[StrPath],
    Option(
        "its argv; for a shell command, sh -c ...",
        "-- COMMAND...",
        positional=True,
        for_models="command",
    ),
]


@dataclass(kw_only=True, eq=False, repr=False)
class CommandOptions(LaunchOptions):
    """What `launch` and `add` share."""

    cwd: Annotated[StrPath | None, Option("the command's directory (default: this one)", "D")] = (
        None
    )
    env: Annotated[
        Mapping[str, str] | None, Option("add a variable; with no value, pass yours", "K[=V]")
    ] = None
    timeout: Annotated[Duration, Option("give up if it has not started by then (60s)", "T")] = (
        DEFAULT_TIMEOUT
    )
    agent: Annotated[
        str | None,
        Option("the agent that it is, or none; with no command, start that agent", "NAME"),
    ] = None
    prompt: Annotated[str | None, Option("the agent's first prompt", "TEXT", once=True)] = None
    args: Annotated[
        Sequence[str],
        Option("an argument for the command that --agent builds", "A", flag="--arg"),
    ] = ()
    permissions: Annotated[
        PermissionLevel | None, Option("what the agent may do unasked: read, edit or all", "P")
    ] = None
    allow: Annotated[Sequence[str], Option("a command that the agent may run unasked", "C")] = ()
    worktree: Annotated[str | None, Option("run in a git worktree on this branch", "BRANCH")] = None
    base: Annotated[str | None, Option("where that branch starts (default: HEAD)", "REV")] = None
    setup: Annotated[
        str | Sequence[str] | None,
        Option("a shell command to run first, once, in the new worktree", "C", once=True),
    ] = None
    key: Key = None

    def worktree_options(self) -> dict[str, Any]:
        """Those that were given, as a plan would have them."""
        setup = list(self.setup) if isinstance(self.setup, tuple) else self.setup
        given = {"worktree": self.worktree, "base": self.base, "setup": setup}
        if self.worktree is None and (self.base, setup) != (None, None):
            raise BadInput("--base and --setup are for a worktree. Give --worktree BRANCH.")
        return {key: value for key, value in given.items() if value is not None}

    def check_agent_options(self, has_command: bool) -> None:
        if self.permissions not in (None, *get_args(PermissionLevel)):
            raise BadInput(f"bad permissions {self.permissions!r}. Use read, edit or all.")
        if not all(command.strip() for command in self.allow):
            raise BadInput("--allow needs a command, as in --allow 'make lint'.")
        given = {"--arg": self.args, "--permissions": self.permissions, "--allow": self.allow}
        for flag in (flag for flag, value in given.items() if value):
            if has_command or self.agent in (None, NO_AGENT):
                raise BadInput(
                    f"{flag} is for a command that muxcore builds. Give --agent and no command, "
                    "or put the agent's own flags in the command."
                )

    def directory(self) -> str:
        if not (path := "." if self.cwd is None else os.fspath(self.cwd)):  # an unset variable?
            raise BadInput("the directory's name is empty. Give one, or leave it out.")
        if "\0" in path:
            raise BadInput("the directory's name holds a NUL byte. Name another with --cwd.")
        try:
            # Links are kept, as `cd` keeps them, except that `link/..` is not where the link lies.
            return (os.path.realpath if ".." in path.split("/") else os.path.abspath)(path)
        except FileNotFoundError:
            raise BadInput("the directory does not exist. Name another with --cwd.") from None


class StartLaunch(Request[LaunchStatus], CommandOptions):
    """Start a command in a new pane.

    It returns once the exec has succeeded. `LaunchFailed` means that the command never will start.
    Cancelling revokes a launch that is still pending. With the place "here", the command runs in
    the caller's own terminal, and it returns once the command has ended.
    """

    verb = "launch"
    task = "start and stop"
    examples = (
        "--agent NAME --name fix --prompt 'Make the tests pass'",
        "--name server --env PORT=8000 -- ./serve",
        "--wait --close -- sh -c 'make && make test'",
        "--place here -- make menuconfig",
    )
    tool = """Start a command or a coding agent in a new terminal pane, as the user, exactly
    once. Returns when it has started, and it outlives this server. Follow with `wait`, `logs` or
    `ask`."""

    argv: Argv = ()
    _: KW_ONLY
    name: Annotated[str | None, Option("a name to use as REF; refused while it is live", "N")] = (
        None
    )
    close: Annotated[bool, Option("close the pane if the command succeeds")] = False
    place: Annotated[  # wider than a job's, which cannot run in its caller's terminal
        Literal[Place, "here"] | None,
        Option("split, window, background or here (default: a split, if there is room)", "P"),
    ] = None  # type: ignore[assignment]
    is_awaited: bool = False  # as in `LaunchSpec`

    def perform(self, context: Context) -> LaunchStatus:
        directory = self.directory()
        prompt = None if self.prompt is None else checked(self.prompt)
        self.check_agent_options(bool(self.argv))
        cwd, start_there = directory, None
        if in_worktree := self.worktree_options():
            from muxcore.runs.workplace import for_launch  # which is slow to import

            cwd, start_there = for_launch(directory, in_worktree)
        command, holds_prompt, grant = self._command(context.plugins, prompt, cwd)
        check_name("key", self.key)
        key = key_for(
            "launch",
            self.key,
            command=self.argv,
            directory=os.path.realpath(directory),
            environment=self.env or {},
            agent=self.agent,
            prompt=prompt,
            name=self.name,
            close=self.close,
            worktree=in_worktree,
            arguments=self.args,
            permissions=[self.permissions, *self.allow],
            **self.launch_options(),
        )
        spec = LaunchSpec(
            command,
            directory,
            {**(self.env or {}), **grant},
            LaunchOptions(**self.launch_options()),
            name=self.name,
            timeout=seconds(self.timeout, "timeout"),
            close=self.close,
            agent=self.agent,
            prompt_pending=holds_prompt,
            key=key,
            recipe=None if self.agent == NO_AGENT else self._recipe(),
            task=prompt and as_task(prompt),
            is_awaited=self.is_awaited,
        )
        start = start_there or launcher.launch
        if self.place == "here":
            record = self._run_here(context, spec, start, None if holds_prompt else prompt)
            return status_of(context.journal, record)
        spec.options.backend = backends.choose(context.plugins, self.backend, context.deadline)
        record = start(context, spec)
        if prompt and not holds_prompt:
            self._send_prompt(context, record.id, prompt)
        with contextlib.suppress(MuxcoreError, ImportError):  # it has started, whatever goes wrong
            from muxcore.agents.activity import observe

            record = observe(context, record.id).launch
        return status_of(context.journal, record)

    def _recipe(self) -> Recipe:
        given = Recipe(tuple(map(str, self.argv)), self.launch_options(), tuple(self.env or ()))
        return given._replace(args=self.args, permissions=self.permissions, allow=self.allow)

    def _run_here(
        self,
        context: Context,
        spec: LaunchSpec,
        start: Callable[[Context, LaunchSpec], LaunchRecord],
        prompt: str | None,
    ) -> LaunchRecord:
        from muxcore.agents.activity import observe
        from muxcore.launches import here

        def meanwhile(context: Context, launch_id: str) -> None:
            if prompt:
                self._send_prompt(context, launch_id, prompt)
            for pause in _FIRST_LOOKS:  # or an agent that nobody looks at would stay unknown
                context.deadline.pause(pause)
                if context.deadline.over or observe(context, launch_id).launch.agent:
                    return

        if self.session:
            raise BadInput("the place `here` is this terminal, so it has no --session. Drop one.")
        spec.options.backend = here.backend_around(context, self.backend)
        spec.options.place = None  # for the pane of a worktree's setup
        return here.run(context, spec, start, meanwhile)

    def _command(
        self, plugins: Plugins, prompt: str | None, cwd: str
    ) -> tuple[Sequence[str], bool, Mapping[str, str]]:
        """The argv, whether it holds the prompt, and its variables. A given argv never changes."""
        given = tuple(map(str, self.argv))
        if self.agent is None or self.agent == NO_AGENT:
            if prompt and not given:
                raise BadInput(
                    f"a prompt needs an agent. Name one with --agent; see {hint('agents')}."
                )
            return given, False, {}
        import uuid

        from muxcore.plugins import agents

        agent = agents.load(plugins, self.agent)
        if given and given[0].startswith("-"):
            raise BadInput(
                f"the command begins with a flag. Give it whole, as in -- {self.agent} FLAG..., or "
                "give each flag as --arg=FLAG."
            )
        if given:
            return given, False, {}
        if not isinstance(agent, BuildsCommands):
            raise BadInput(
                f"the plugin of agent {self.agent} builds no commands. Give one after --."
            )
        prompt = None if getattr(agent, "starts_without_prompt", False) else prompt
        env = {**os.environ, **(self.env or {})}
        conversation = Conversation(str(uuid.uuid4()), self.args, True, cwd, env)
        permissions = Permissions(self.permissions, self.allow)
        conversation, grant = granted(self.agent, agent, permissions, conversation)
        return agent.start(conversation, prompt), prompt is not None, grant

    def _send_prompt(self, context: Context, launch_id: str, prompt: str) -> None:
        from muxcore.messages import first_prompt

        try:
            limited = context.within(seconds(self.timeout, "timeout"))
            arrived = first_prompt.send(limited, launch_id, prompt)
        except MuxcoreError as error:
            cause = f"has started, but its prompt was not sent: {error}"
            raise no_outcome(launch_id, cause) from None
        if not arrived:
            raise no_outcome(launch_id, "has started, and was not seen to take its prompt")

    def cancellation(self) -> LaunchFailed:
        """It has no record, so its status has no id."""
        cause, now = "it was cancelled before it began", time.time()
        status = LaunchStatus(
            "", self.name, "failed", self.backend or "", None, "", "", os.fspath(self.cwd or ""),
            sends=0, pid=None, exit_code=None, error=cause,
            created_at=now, started_at=None, ended_at=now,
        )  # fmt: skip
        return LaunchFailed(status, "")


class AgentWarning(Request[str | None]):
    """A promise that muxcore cannot keep for a launch's agent, as it was started."""

    verb = "launch.warning"
    only_reads = True

    ref: str

    def perform(self, context: Context) -> str | None:
        from muxcore.agents.detection import find

        found = find(context, refs.one_launch(context.journal, self.ref))
        if found and isinstance(found.agent, Warns):
            return found.agent.warning(found.process.argv)
        return None


class Ending(NamedTuple):
    status: int | None  # as a shell has it; None if the command has not given one
    signal: int | None


class ReadEnding(Request[Ending]):
    """How the launch's command ended, even if it was aborted or lost."""

    verb = "launch.ending"
    only_reads = True

    id: str

    def perform(self, context: Context) -> Ending:
        notes = LaunchFolder(context.journal.root, self.id).notes("")
        return Ending(notes.exit_code, notes.signal)


class IsViewed(Request[bool]):
    """Is the launch's pane on someone's screen?"""

    verb = "launch.is_viewed"
    only_reads = True

    ref: str

    def perform(self, context: Context) -> bool:
        return panes.is_viewed(context, refs.one_launch(context.journal, self.ref))


class PaneHandle(Request[Pane]):
    """The backend's own handle to the pane."""

    verb = "launch.pane"
    only_reads = True

    ref: str

    def perform(self, context: Context) -> Pane:
        return panes.locate(context, refs.one_launch(context.journal, self.ref))[1]
