"""The request that starts a command."""

import contextlib
import json
import os
import time
from collections.abc import Mapping, Sequence

from muxcore.agents.activity import observe
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.errors import BadInput, LaunchFailed, MuxcoreError
from muxcore.launches.evidence import status_of
from muxcore.launches.launcher import DEFAULT_TIMEOUT, LaunchSpec
from muxcore.model.documents import LaunchStatus
from muxcore.model.durations import Duration, seconds, seconds_or_none
from muxcore.model.launches import NO_AGENT
from muxcore.model.messages import checked
from muxcore.plugins import backends
from muxcore.protocol import Place


class StartLaunch(Request[LaunchStatus]):
    command: tuple[str, ...] = ()
    backend: str | None = None
    name: str | None = None
    cwd: str | None = None
    env: Mapping[str, str] | None = None
    timeout: Duration = DEFAULT_TIMEOUT
    ready_delay: Duration | None = None
    gate: bool = True
    close: bool = False
    agent: str | None = None
    prompt: str | None = None
    key: str | None = None
    place: Place | None = None
    session: str | None = None
    log: bool = True

    def perform(self, context: Context) -> LaunchStatus:
        from muxcore.launches import launcher

        directory = absolute("." if self.cwd is None else self.cwd)
        prompt = None if self.prompt is None else checked(self.prompt)
        command, holds_prompt = self._command(context, prompt, directory)
        spec = LaunchSpec(
            command,
            backends.choose(context.plugins, self.backend, context.deadline),
            directory,
            self.env or {},
            name=self.name,
            timeout=seconds(self.timeout, "timeout"),
            ready_delay=seconds_or_none(self.ready_delay, "ready delay"),
            gate=self.gate,
            close=self.close,
            agent=self.agent,
            prompt_pending=holds_prompt,
            key=self.key,
            digest=None
            if self.key is None
            else _digest(self.command, self.agent, prompt, self.cwd),
            place=self.place,
            session=self.session,
            log=self.log,
        )
        record = launcher.launch(context, spec)
        if prompt and not holds_prompt:
            self._send_prompt(context, record.id, prompt)
        with contextlib.suppress(MuxcoreError):  # it has started, whatever goes wrong now
            record = observe(context, record.id)
        return status_of(context.journal, record)

    def _command(
        self, context: Context, prompt: str | None, directory: str
    ) -> tuple[Sequence[str], bool]:
        """The argv, and whether it holds the prompt. One that was given is never changed."""
        if self.agent not in (None, NO_AGENT):
            from muxcore.agents.commands import interactive_command
            from muxcore.plugins import agents

            agents.load(context.plugins, self.agent)
            if not self.command:
                env = self.env or {}
                return interactive_command(context.plugins, self.agent, prompt, directory, env)
            if self.command[0].startswith("-"):
                raise BadInput(
                    f"the command begins with a flag. Give it whole: -- {self.agent} FLAG..."
                )
        if prompt and not self.command:
            raise BadInput("a prompt needs an agent. Name one with --agent; see `muxcore agents`.")
        return self.command, False

    def _send_prompt(self, context: Context, launch_id: str, prompt: str) -> None:
        from muxcore.launches.launcher import no_outcome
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
            "", self.name, "failed", self.backend or "", None, "", "", self.cwd or "",
            sends=0, pid=None, exit_code=None, error=cause,
            created_at=now, started_at=None, ended_at=now,
        )  # fmt: skip
        return LaunchFailed(status, "")


def _digest(*parts: object) -> str:
    import hashlib

    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def absolute(directory: str) -> str:
    if not directory:  # most likely a variable that was not set
        raise BadInput("the directory's name is empty. Give one, or leave it out.")
    try:
        # Links are kept, as `cd` keeps them, except that `link/..` is not where the link lies.
        return (os.path.realpath if ".." in directory.split("/") else os.path.abspath)(directory)
    except (FileNotFoundError, ValueError):
        raise BadInput("the directory does not exist. Name another with --cwd.") from None
