"""What a run is to do. The journal holds this, so a run does not depend on its plan's file."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from muxcore.agent_protocol import PermissionLevel
from muxcore.model.options import LaunchOptions
from muxcore.model.records import NO_AGENT
from muxcore.model.usage import Budget
from muxcore.protocol import Place

OnInterrupt = Literal["restart", "continue", "park"]
OnFail = Literal["restart", "continue"]
Background = Literal["wait", "stop"]
Argv = tuple[str, ...]

MAX_WAIT = 8 * 3600.0


class Ready(NamedTuple):
    """How to tell that a service is ready. Every sign that is given must show."""

    port: int | None = None
    output: str | None = None  # a regular expression
    command: Argv | None = None


@dataclass
class Step(LaunchOptions):
    name: str
    command: Argv  # empty if its agent's plugin builds it
    verify: Argv | None = None
    timeout: float | None = None
    interactive: bool = False
    retries: int = 0
    on_interrupt: OnInterrupt = "restart"
    continue_with: Argv | None = None
    transcript: str | None = None  # relative to the step's directory
    on_park: str | None = None
    cwd: str | None = None  # relative to the job's directory
    env: Mapping[str, str] | None = None
    start_timeout: float | None = None
    retry_delay: float = 0.0
    on_fail: OnFail = "restart"
    ready: Ready | None = None
    agent: str | None = None
    prompt: str | None = None
    args: Argv = ()
    permissions: PermissionLevel | None = None
    allow: Argv = ()  # shell commands
    background: Background = "wait"
    max_wait: float = MAX_WAIT  # for a usage limit
    inputs: Argv = ()  # names of earlier steps and jobs, or patterns

    @property
    def has_agent(self) -> bool:
        return self.agent not in (None, NO_AGENT)

    @property
    def continues(self) -> bool:
        """Whether there is a command that takes up the work again, with a message."""
        return self.continue_with is not None or not self.command

    @property
    def ends_with_turn(self) -> bool:
        return self.has_agent and self.interactive and not self.ready

    def digest(self) -> str:
        """Of the keys that differ from their defaults, so that adding a key changes no digest."""
        given = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return _digest({field.name: value for field, value in given if value != field.default})


class JobDefinition(NamedTuple):
    name: str
    cwd: str  # with a worktree, this only says which repository it is of
    env: Mapping[str, str]
    needs: tuple[str, ...]
    steps: tuple[Step, ...]
    item: str | None = None
    worktree: str | None = None  # its branch
    queue: str | None = None  # which kind of worker runs it, in a fleet
    added: bool = False  # by `add`, so that it stays although the plan lacks it
    budget: Budget | None = None
    merge: str | None = None  # the branch that its work goes into
    squash: bool = False
    changes: bool = True  # its agent is expected to change something in its worktree
    base: str | None = None  # where its branch starts
    setup: Argv | None = None  # run once in its worktree
    after: tuple[str, ...] = ()  # like `needs`, but met however those jobs ended

    @property
    def waits_for_others(self) -> bool:
        return bool(self.needs or self.after)

    @property
    def is_service(self) -> bool:
        return self.steps[-1].ready is not None

    def digest(self) -> str:
        return _digest(self._replace(steps=()), *(step.digest() for step in self.steps))


class Plan(NamedTuple):
    path: str  # absolute; or, for a run that has no file, its name
    parallel: int
    backend: str | None
    jobs: Mapping[str, JobDefinition]
    notify: Argv | None = None
    place: Place | None = None
    session: str | None = None
    budget: Budget | None = None


def is_file(path: str) -> bool:
    return path.startswith("/")


def is_managed(path: str) -> bool:
    """Whether it is one job of a fleet's run, which only that fleet may drive."""
    return not is_file(path) and ":" in path


def _digest(value: object, *parts: str) -> str:
    return hashlib.sha256("".join([json.dumps(value, sort_keys=True), *parts]).encode()).hexdigest()
