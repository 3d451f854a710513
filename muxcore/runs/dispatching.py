"""The only path by which a run starts anything."""

import contextlib
import os

from muxcore.errors import LaunchFailed, NoOutcome
from muxcore.journal import new_id, writer
from muxcore.launches.folder import READY_LIMIT, TIME_LIMIT, LaunchFolder
from muxcore.launches.launcher import Launcher
from muxcore.launches.spec import DEFAULT_TIMEOUT, LaunchSpec
from muxcore.messages import mailbox
from muxcore.model import recovery
from muxcore.model.messages import MessageRecord
from muxcore.model.runs import AttemptRecord, JobRecord, Kind
from muxcore.runs.conversations import Command, StepAgent
from muxcore.runs.current import Current
from muxcore.runs.driven import DrivenRun
from muxcore.runs.feedback import feedback
from muxcore.runs.ports import Port
from muxcore.system.processes import ProcessId


class Dispatch:
    """Making one raises `BadInput` or `BackendError` if its command cannot be started."""

    def __init__(
        self, driven: DrivenRun, current: Current, kind: Kind, waiting: MessageRecord | None
    ) -> None:
        agent = StepAgent(driven.context, current)
        if kind == "continue" and not agent.can_resume():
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

    def start(self) -> str | None:
        """The launch's id, if it started. All else is read back from the journal."""
        with self._launcher as launcher:
            self._inform_observers()
            with self._driven.journal.transaction(synced=True):
                if not self._record():
                    return None
            with contextlib.suppress(LaunchFailed, NoOutcome):
                launcher.start()
                self._context.report(f"started as launch {launcher.id}")
                return launcher.id
        return None

    def _inform_observers(self) -> None:
        """They may have to judge the launch when this driver has gone."""
        step, folder = (
            self._current.step,
            LaunchFolder(self._driven.journal.root, self._launcher.id),
        )
        folder.set_limit(READY_LIMIT if step.ready else TIME_LIMIT, step.timeout)
        if step.ready and step.ready.port:
            Port(folder, step.ready.port).note_before_start()

    def _prepare(self, agent: StepAgent) -> tuple[Command, JobRecord]:
        job, step, kind = self._current.job, self._current.step, self._kind
        if kind == "verify":
            return Command(step.verify or ()), job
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
        agent = None if self._kind == "verify" else step.agent
        holds_prompt = self._command.prompt is not None and not self._command.typed
        return LaunchSpec(
            self._command.argv,
            definition.backend or run.backend,
            current.cwd,
            current.env,
            title=current.label(self._kind),
            timeout=step.start_timeout or DEFAULT_TIMEOUT,
            ready_delay=step.ready_delay,
            gate=step.gate,
            agent=agent,
            prompt_pending=step.has_agent and holds_prompt,
            place=definition.place or run.place,
            session=definition.session or run.session,
            log=definition.log,
            about={"run": run.id, "job": definition.name, "step": step.name, "kind": self._kind},
        )

    def _record(self) -> bool:
        """False if the job, or its message, has changed since it was read."""
        driven, journal, job = self._driven, self._driven.journal, self._current.job
        message, command, launch_id = self._message, self._command, self._launcher.id
        if journal.reread(job) != job or driven.is_aborted():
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
        writer.replace(journal, job, self._job._replace(state="running", in_flight=number))
        self._launcher.record()
        if own_prompt:
            writer.add(journal, own_prompt)
        return True
