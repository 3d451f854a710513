"""Records a step's next launch in the journal, and only then starts it."""

import contextlib
import os
import time
from typing import Any

from muxcore.agents.records import Reading
from muxcore.errors import LaunchFailed, NoOutcome
from muxcore.hints import Reader, worded_for
from muxcore.journal import launches, new_id, runs, writer
from muxcore.launches.folder import READY_LIMIT, TIME_LIMIT, LaunchFolder
from muxcore.launches.launcher import DEFAULT_TIMEOUT, Launcher, LaunchSpec
from muxcore.messages import mailbox
from muxcore.model import limits, recovery
from muxcore.model.options import LaunchOptions
from muxcore.model.records import (
    AttemptRecord,
    JobRecord,
    Kind,
    MessageRecord,
)
from muxcore.runs import results
from muxcore.runs.lease import DrivenRun
from muxcore.runs.merger import before_check
from muxcore.runs.services import Port
from muxcore.runs.steps import CurrentStep, StepAgent, StepCommand, agent_of, feedback
from muxcore.system.processes import ProcessId


def held_until(driven: DrivenRun, current: CurrentStep) -> float | None:
    journal, run, now = driven.journal, current.job.run, time.time()
    limited = runs.limited_jobs(journal, run)
    # Whoever looks can find an agent limited, a moment before its job's worker notes that.
    for launch in launches.live(journal):
        job = runs.job_of_launch(journal, launch.id) if launch.activity == "limited" else None
        if job and job.run == run and not job.limited_agent:
            limited.append(job._replace(limited_agent=launch.agent))
    if not limited:
        return None
    agent = current.job.limited_agent or agent_of(driven.context.plugins, current.step)
    return limits.held_until(agent, limited, now)


class Dispatch:
    """Records and starts a step's next launch.

    The constructor raises `BadInput` or `BackendError` if the command cannot be started.
    """

    def __init__(
        self, driven: DrivenRun, current: CurrentStep, kind: Kind, waiting: MessageRecord | None
    ) -> None:
        agent = StepAgent(driven.context, current)
        must_go_on = (current.job.merging or current.job.sent_back) and agent.has_succeeded()
        if kind == "continue" and not (must_go_on or agent.can_resume()):
            kind = "command"  # the agent had recorded nothing, so a message follows a new start
        takes_message = kind in ("continue", "follow_up") and current.job.phase != "feedback"
        self._driven, self._current, self._kind = driven, current, kind
        self._message = waiting if takes_message else None
        self._command, self._job = self._prepare(agent)
        label = current.label(kind)
        self._context = driven.context._replace(
            progress=lambda text: driven.context.report(f"{label}: {text}")
        )
        self._launcher = Launcher(self._context, self._spec())
        self.launch_id = self._launcher.id

    def start(self) -> str | None:
        """The launch's id, if it started. All else is read back from the journal."""
        with self._launcher as launcher:
            if self._kind != "setup":
                self._inform_observers()
            with self._driven.journal.transaction(synced=True):
                if not self._record():
                    return None
            with (
                contextlib.suppress(LaunchFailed, NoOutcome),
                worded_for(Reader(writes_plans=True)),
            ):
                launcher.start()
                self._context.report(f"started as launch {launcher.id}")
                return launcher.id
        return None

    def _inform_observers(self) -> None:
        """Write down what other processes need to judge the launch if this driver dies."""
        step = self._current.step
        folder = LaunchFolder(self._driven.journal.root, self._launcher.id)
        folder.set_limit(READY_LIMIT if step.ready else TIME_LIMIT, step.timeout)
        if step.ready and step.ready.port:
            Port(folder, step.ready.port).note_before_start()
        if self._kind != "verify" and step.has_agent and self._job.transcript:
            reading = Reading(folder, time.time())
            reading.tie(self._job.transcript, self._job.transcript_mark)
            reading.save()

    def _prepare(self, agent: StepAgent) -> tuple[StepCommand, JobRecord]:
        job, step, kind = self._current.job, self._current.step, self._kind
        if kind == "setup":
            return StepCommand(self._current.definition.setup or ()), job
        if kind == "verify":
            return StepCommand(step.verify or ()), before_check(self._current)
        if kind == "command":
            command, job = agent.start()
        elif job.phase == "feedback":
            command = agent.resume(feedback(self._driven.context, self._current))
        else:
            command = agent.resume(self._message.text if self._message else "continue")
        if recovery.moves_mark(job, step, kind):
            job = agent.marked(job, starts_anew=kind == "command")
        return command, job

    def _spec(self) -> LaunchSpec:
        current, run = self._current, self._driven.settings()
        definition, step = current.definition, current.step
        agent = None if self._kind in ("verify", "setup") else step.agent
        is_setup = self._kind == "setup"  # which is the job's, and not the step's
        holds_prompt = self._command.prompt is not None and not self._command.typed
        of_run = {"backend": run.backend, "place": run.place, "session": run.session}
        options: dict[str, Any] = {
            k: of_run.get(k) if v is None else v for k, v in step.launch_options().items()
        }
        return LaunchSpec(
            self._command.argv,
            current.directory if is_setup else current.cwd,
            current.job_env if is_setup else {**current.env, **self._command.env},
            LaunchOptions(**options),
            title=current.label(self._kind),
            timeout=step.start_timeout or DEFAULT_TIMEOUT,
            agent=agent,
            prompt_pending=step.has_agent and holds_prompt,
            about={"run": run.id, "job": definition.name, "step": step.name, "kind": self._kind},
            files=results.inputs_file(self._driven.context, current.job, definition),
        )

    def _record(self) -> bool:
        """False if the job, or its message, has changed since it was read."""
        driven, journal, job = self._driven, self._driven.journal, self._current.job
        message, command, launch_id = self._message, self._command, self._launcher.id
        if journal.reread(job) != job or driven.is_aborted():
            return False
        if self._kind != "verify" and held_until(driven, self._current):
            return False
        if message and not command.typed and not mailbox.take(journal, message):
            return False
        own_prompt = None
        if command.typed and not message:
            message = own_prompt = MessageRecord(
                new_id(), launch_id, "steer", command.prompt or "",
                sender=str(ProcessId.of(os.getpid())), literal=True,
            )  # fmt: skip
        attempt = AttemptRecord(
            None, job.run, job.name, self._current.step.name, self._kind, launch_id,
            driven.run.generation, os.getpid(), message.id if message else None,
            typed=command.typed,
        )  # fmt: skip
        number = writer.add(journal, attempt)
        after = self._job._replace(state="running", in_flight=number, limited_until=None)
        writer.replace(journal, job, after)
        self._launcher.record()
        if own_prompt:
            writer.add(journal, own_prompt)
        return True
