"""A job at its current step, with that step's directory, variables, commands and agent."""

import contextlib
import functools
import os
import re
import shlex
import uuid
from collections.abc import Collection, Mapping
from typing import NamedTuple

from muxcore.agent_protocol import (
    Agent,
    BuildsCommands,
    Conversation,
    KeepsTranscript,
    Permissions,
    StartsFalsely,
)
from muxcore.agents import accounts
from muxcore.agents.detection import given_argv, recognised
from muxcore.agents.permissions import granted
from muxcore.agents.records import Track
from muxcore.context import Context
from muxcore.errors import BackendError, BadInput, BadPlan
from muxcore.journal import events, launches, runs
from muxcore.model import endings, inputs, merges, recovery
from muxcore.model.conversations import STOPPED, Fold, Judgement
from muxcore.model.plans import Argv, JobDefinition, Step
from muxcore.model.records import JobRecord, Kind, LaunchRecord
from muxcore.plugins import Plugins, agents
from muxcore.runs import results
from muxcore.system.installed import declared
from muxcore.system.processes import server_environment
from muxcore.worktrees.notes import Worktree

_LAST_WORDS = 5.0  # a record this close to an agent's end was caused by what ended the agent
LAST_CHARACTERS = 16_000  # at four bytes each, this still fits in one argument


class CurrentStep(NamedTuple):
    run: str  # the REF by which its commands know its run
    job: JobRecord
    definition: JobDefinition
    directory: str  # the job's, which may be its worktree
    launched_in: str | None = None  # the directory of the launch in flight, which no edit changes
    worktree: Worktree | None = None

    @property
    def step(self) -> Step:
        return merges.as_it_runs(self.definition.steps[self.job.steps_done], self.job)

    @property
    def cwd(self) -> str:
        if self.launched_in or self.step.cwd is None:
            return self.launched_in or self.directory
        return os.path.realpath(os.path.join(self.directory, os.path.expanduser(self.step.cwd)))

    @property
    def env(self) -> Mapping[str, str]:
        return {"MUXCORE_STEP": self.step.name, **self.job_env, **(self.step.env or {})}

    @property
    def job_env(self) -> Mapping[str, str]:
        own, item = {"MUXCORE_RUN": self.run, "MUXCORE_JOB": self.job.name}, self.definition.item
        own |= self.worktree.env() if self.worktree else {}
        own |= {} if item is None else {"MUXCORE_ITEM": item}
        return {**own, **self.definition.env}

    def label(self, kind: Kind = "command") -> str:
        suffix = "" if kind == "command" else f" ({kind.replace('_', '-')})"
        if kind == "verify" and self.job.phase == "merge":
            return f"{self.job.name} (merge check)"
        return f"{self.job.name}/{self.step.name}{suffix}"


class StepCommand(NamedTuple):
    argv: Argv
    prompt: str | None = None
    typed: bool = False  # the argv lacks the prompt, which is to be typed after the start
    env: Mapping[str, str] = {}  # what its permissions add


def check_agents(plugins: Plugins, place: str, jobs: Collection[JobDefinition]) -> None:
    load = functools.cache(functools.partial(agents.load, plugins))
    for job in jobs:
        for step in filter(lambda step: step.has_agent, job.steps):
            key = "agent"
            try:
                _check_able(plugin := load(step.agent), step)
                key = "permissions" if step.permissions else "allow"
                env = {**os.environ, **job.env, **(step.env or {})}
                conversation = Conversation("", step.args, step.interactive, job.cwd, env)
                granted(step.agent or "", plugin, _permissions(step), conversation)
            except BadInput as error:
                where = f"{place}: job {job.name!r}, step {step.name!r}"
                raise BadPlan(f"{where}: `{key}`: {error}") from None
        if job.budget:
            check_measurable(plugins, f"{place}: job {job.name!r}", [job])


def check_measurable(plugins: Plugins, place: str, jobs: Collection[JobDefinition]) -> None:
    """Refuse a budget for these jobs, if nothing would count what they spend."""
    named = {agent_of(plugins, step) for job in jobs for step in job.steps}
    for name in sorted(filter(None, named)):
        if not isinstance(agents.load(plugins, name), KeepsTranscript):
            raise BadPlan(f"{place}: `budget`: the plugin of {name} counts no tokens. Remove it.")
    if not any(named):
        raise BadPlan(
            f"{place}: `budget` cannot be measured, as no step runs a known agent. Name the agent "
            "with `agent`, or remove the budget."
        )


def agent_of(plugins: Plugins, step: Step) -> str | None:
    """The agent that the step names, or that its command seems to run."""
    if step.agent:
        return step.agent if step.has_agent else None
    words = set(re.findall(r"[\w-]+", " ".join(step.command)))
    return next((name for name in agents.names(plugins) if name in words), None)


def _permissions(step: Step) -> Permissions:
    return Permissions(step.permissions, step.allow, as_typed(step.verify) if step.verify else None)


def as_typed(argv: Argv) -> str:
    return argv[2] if argv[:2] == ("sh", "-c") and len(argv) == 3 else shlex.join(argv)


def _check_able(plugin: Agent, step: Step) -> None:
    if not step.command and not isinstance(plugin, BuildsCommands):
        raise BadInput(f"the plugin of {step.agent} builds no commands. Give a `command`.")
    if step.ends_with_turn and not isinstance(plugin, KeepsTranscript):
        raise BadInput(
            f"the plugin of {step.agent} cannot tell when a turn ends. Remove `interactive`."
        )


class StepAgent:
    """Builds a step's commands and reads its transcript. The step need not have an `agent`.

    Its methods raise `BadInput` for a plugin that is gone, and `BackendError` for one that fails.
    """

    def __init__(self, context: Context, current: CurrentStep) -> None:
        self._context, self._current = context, current
        self._job, self._step = current.job, current.step

    def start(self) -> tuple[StepCommand, JobRecord]:
        """The step's command, and the job with the conversation that this begins."""
        step, job = self._step, self._job._replace(conversation=None)
        prompt = self.prompt
        if step.command:
            return StepCommand(step.command, prompt, typed=prompt is not None), job
        job = job._replace(conversation=str(uuid.uuid4()))
        builder = self._builder()
        typed = step.interactive and getattr(builder, "starts_without_prompt", False)
        conversation, env = self._granted(self._conversation(job))
        argv = builder.start(conversation, None if typed else prompt)
        return StepCommand(tuple(argv), prompt, typed and prompt is not None, env), job

    @property
    def prompt(self) -> str | None:
        return results.prompt_with_inputs(self._context, self._job, self._current.definition)

    def resume(self, text: str) -> StepCommand:
        if self._step.continue_with:
            # The space keeps the program from taking it for an option or a file to include.
            word = f" {text}" if text.startswith(("-", "@")) else text
            return StepCommand((*self._step.continue_with, word), text)
        if self.transcript is None:
            raise BadInput(f"the conversation of {self._step.agent} cannot be found.")
        builder = self._builder()
        conversation, env = self._granted(self._conversation(self._job, self.transcript))
        argv = builder.resume(conversation, text)
        typed = self._step.interactive and getattr(builder, "resumes_without_prompt", False)
        return StepCommand(tuple(argv), text, typed, env)

    def can_resume(self) -> bool:
        return bool(self._step.continue_with or self.transcript)

    def has_succeeded(self) -> bool:
        """Whether the conversation holds work, so that a new start would be no way to go on."""
        return any(map(recovery.has_succeeded, self._launches()))

    def marked(self, job: JobRecord, *, starts_anew: bool) -> JobRecord:
        """The job, with a note of where its transcript ends now."""
        transcript = self._named_transcript() if starts_anew else self.transcript
        reader = self._reader() if transcript else None
        mark = None
        if reader and transcript:
            last = self._launches()[-1:]
            known = [accounts.reading_of(self._context.journal, launch).track for launch in last]
            since = next((track.mark for track in known if track.transcript == transcript), None)
            mark = Track(transcript, since).catch_up(reader).mark
        return job._replace(transcript=transcript, transcript_mark=mark)

    def judge(self, launch: LaunchRecord) -> Judgement | None:
        """What should become of the step, now that it is lost. None if nothing can tell."""
        try:
            if not (self._step.transcript or self._step.has_agent) or not (
                reader := self._reader()
            ):
                return None
            if self.transcript is None:
                return None if self._step.command else Judgement("restart")
            track = Track(self.transcript, self._mark_in(self.transcript))
            limits = accounts.reading_of(self._context.journal, launch).output_limits
            judged = track.catch_up(reader, limits=limits).verdict(reader)
            if judged == STOPPED and self._gave_up_as_it_ended(launch):
                return Judgement("continue")
            return judged
        except (BadInput, BackendError) as error:
            return Judgement("park", f"its transcript cannot be judged: {error}")

    def started_falsely(self, launch: LaunchRecord) -> bool:
        """Never true of a user's script, which may have done something before it ran the agent."""
        plugins, step = self._context.plugins, self._step
        with contextlib.suppress(BadInput, BackendError):
            name = launch.exit_code and agent_of(plugins, step)
            if name and isinstance(agent := agents.load(plugins, name), StartsFalsely):
                is_own = step.command or step.continue_with
                if not is_own or recognised({name: agent}, given_argv(launch)):
                    return agent.is_false_start(accounts.end_of_output(self._context, launch))
        return False

    def close_account(self, launch: LaunchRecord) -> tuple[LaunchRecord, Fold]:
        """The ended launch with all that it spent, and what its agent recorded in it."""
        transcript = None
        if self._step.has_agent and not launch.transcript:
            with contextlib.suppress(BadInput, BackendError):
                transcript = self.transcript
        launch = accounts.close(self._context, launch, transcript)
        return launch, accounts.reading_of(self._context.journal, launch).fold

    @functools.cached_property
    def transcript(self) -> str | None:
        if self._step.transcript or not self._step.has_agent:
            return self._named_transcript()
        history = self._launches()
        if seen := next(filter(None, (launch.transcript for launch in reversed(history))), None):
            return seen
        if self._job.transcript or not (history and self._job.conversation):
            return self._job.transcript
        conversation, prompt = self._conversation(self._job), self.prompt or ""
        return self._builder().find_transcript(conversation, prompt, history[0].created_at)

    def _gave_up_as_it_ended(self, launch: LaunchRecord) -> bool:
        """On a hang-up, an agent may record its turn as interrupted, as it does for a person."""
        if not (self._step.has_agent and launch.ended_at):
            return False
        with contextlib.suppress(OSError):
            return abs(launch.ended_at - os.path.getmtime(self.transcript or "")) < _LAST_WORDS
        # The transcript is no file. An agent that a person interrupted would have been seen idle.
        seen = events.activities(self._context.journal, launch.id)
        return not (seen[-1:] == ["idle"] and {"working", "blocked"}.intersection(seen))

    def _named_transcript(self) -> str | None:
        name = self._step.transcript
        return name and os.path.join(self._current.cwd, os.path.expanduser(name))

    def _mark_in(self, transcript: str) -> str | None:
        return self._job.transcript_mark if self._job.transcript in (None, transcript) else None

    def _launches(self) -> list[LaunchRecord]:
        """The launches of the step's current conversation, oldest first."""
        journal, found = self._context.journal, []
        for attempt in reversed(runs.attempts(journal, self._job)):
            if attempt.step != self._step.name:
                continue  # a message or a merge has taken the job back to this step
            is_agents = attempt.kind not in ("verify", "setup")
            if is_agents and (launch := launches.find(journal, attempt.launch)):
                found.append(launch)
            if attempt.kind == "command":
                break
        return found[::-1]

    def _conversation(self, job: JobRecord, transcript: str | None = None) -> Conversation:
        step, env = self._step, {**server_environment(), **self._current.env}
        known = (launch.conversation for launch in reversed(self._launches()))
        name = job.conversation or next(filter(None, known), "")
        return Conversation(name, step.args, step.interactive, self._current.cwd, env, transcript)

    def _granted(self, conversation: Conversation) -> tuple[Conversation, Mapping[str, str]]:
        name = self._step.agent or ""
        plugin = agents.load(self._context.plugins, name)
        return granted(name, plugin, _permissions(self._step), conversation)

    def _builder(self) -> BuildsCommands:
        plugin = agents.load(self._context.plugins, self._step.agent or "")
        if not isinstance(plugin, BuildsCommands):
            raise BadInput(f"the plugin of {self._step.agent} builds no commands.")
        return plugin

    def _reader(self) -> KeepsTranscript | None:
        """The step's agent; else the one that its command runs; else the declared default."""
        plugins, step = self._context.plugins, self._step
        if step.agent and step.has_agent:
            candidates = [agents.load(plugins, step.agent)]
        else:
            installed = agents.load_all(plugins)
            candidates = [each for each in installed.values() if each.recognises(step.command)]
            candidates += [
                installed[n] for n in sorted(declared("default_transcript") & {*installed})
            ]
        return next((each for each in candidates if isinstance(each, KeepsTranscript)), None)


def feedback(context: Context, current: CurrentStep) -> str:
    """The prompt that tells an agent how its last try, or the check of that try, failed."""
    journal, merge = context.journal, current.job.merge if current.job.merging else None
    if merge and merge.fault:
        check = launches.find(journal, merge.failed_check or "")
        return _with_output(context, current, merge.fault, check)
    for attempt in reversed(runs.attempts(journal, current.job)):
        launch = launches.find(journal, attempt.launch) if attempt.outcome == "failed" else None
        if launch is None or launch.started_at is None or attempt.kind == "setup":
            continue
        said = f"The check `{as_typed(current.step.verify or ())[:500]}`"
        if attempt.kind != "verify" and current.step.has_agent:
            fold = accounts.reading_of(journal, launch).fold
            if current.step.ends_with_turn or launch.succeeded:  # its output tells nothing
                return f"Your last try {endings.cause_of(current.step, launch, fold)}. Continue."
        said = said if attempt.kind == "verify" else "The last try"
        said += f" {recovery.failure_of('command', launch)}."
        return _with_output(context, current, said, launch)
    return "continue"


def _with_output(
    context: Context, current: CurrentStep, said: str, launch: LaunchRecord | None
) -> str:
    output = accounts.end_of_output(context, launch)[-LAST_CHARACTERS:] if launch else ""
    output = output.replace("\0", "").strip("\n")
    text = f"{said} The end of its output:\n\n{output}" if output.strip() else said
    text = results.quoted_for(context, current.step.agent, text)
    return inputs.as_text(text) if current.step.has_agent else text
