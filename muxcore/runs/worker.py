"""Takes one job as far as it will go. It keeps nothing in memory that the journal does not have."""

import contextlib
import math
import os
import time
from collections.abc import Callable

from muxcore.errors import BackendError, BadInput, LaunchFailed, NoOutcome, TimedOut
from muxcore.journal import launches, messages, runs, writer
from muxcore.launches import observing
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.launcher import Launcher
from muxcore.launches.sleeping import pause_until_change
from muxcore.launches.spec import LaunchSpec
from muxcore.messages import delivery, mailbox
from muxcore.messages.keyboard import LineTooLong, NotListening
from muxcore.model import recovery
from muxcore.model.launches import LaunchRecord
from muxcore.model.messages import MessageRecord
from muxcore.model.plans import Argv, Step
from muxcore.model.runs import AttemptRecord, JobRecord, Kind, Outcome
from muxcore.runs import transcript
from muxcore.runs.checking import damaged
from muxcore.runs.driven import DrivenRun

_SIGNAL_PAUSE = 0.5  # what cut a launch off may be a signal that is about to reach the driver


class Worker:
    def __init__(
        self, driven: DrivenRun, name: str, wake_up: int, started: Callable[[], None]
    ) -> None:
        self._driven, self._journal, self._control = driven, driven.journal, driven.control
        self._name, self._wake_up, self._started = name, wake_up, started
        self._adopted: str | None = None  # the last launch that was seen running
        if (definition := runs.definition(self._journal, self._job())) is None:
            raise damaged(driven.run, f"job {name!r} has no definition")
        self._plan = definition

    def work(self) -> None:
        while not self._control.deadline.over and (job := self._job()).has_work:
            step = self._plan.steps[job.steps_done]
            attempt = runs.in_flight(self._journal, job)
            launch = attempt and launches.find(self._journal, attempt.launch)
            launch = launch and observing.settle(self._driven.context.journal, launch.id)
            revoked = bool(
                launch and LaunchFolder(self._journal.root, launch.id).claim() == "revoked"
            )
            generation = self._driven.run.generation
            finding = recovery.assess(job, attempt, launch, revoked=revoked, generation=generation)
            if finding == "boundary":
                if not self._advance(job, step):
                    return
            elif finding == "corrupt" or attempt is None or launch is None:
                raise damaged(self._driven.run, f"job {job.name!r} has no dispatch record")
            elif finding == "adopt":
                self._watch(job, step, attempt, launch)
            elif not self._conclude(job, step, attempt, launch, finding, revoked):
                return

    def _job(self) -> JobRecord:
        job = runs.find_job(self._journal, self._driven.run.id, self._name)
        if job is None:
            raise damaged(self._driven.run, f"job {self._name!r} has vanished")
        return job

    def _advance(self, job: JobRecord, step: Step) -> bool:
        """Complete the step or dispatch its next launch. False if the run is winding down."""
        message = messages.next_waiting(self._journal, job.ref)
        kind = recovery.next_kind(job, step, message is not None)
        if kind is None:
            with self._journal.transaction():
                if message == messages.next_waiting(self._journal, job.ref):  # none slipped in
                    writer.replace(
                        self._journal, job, recovery.after_step(job, len(self._plan.steps))
                    )
            return True
        self._driven.hear_requests()
        if self._control.draining or self._driven.is_aborted():
            return False
        self._dispatch(job, step, kind, message if kind in ("continue", "follow_up") else None)
        return True

    def _dispatch(
        self, job: JobRecord, step: Step, kind: Kind, message: MessageRecord | None
    ) -> None:
        """The only path by which a run starts anything."""
        driven, journal = self._driven, self._journal
        spec = LaunchSpec(
            _argv(step, kind, message), driven.run.backend, self._plan.cwd, self._plan.env,
            title=f"{job.name}/{step.name}",
        )  # fmt: skip
        label = _label(job.name, step.name, kind)
        context = driven.context._replace(progress=lambda text: self._report(label, text))
        try:
            launcher = Launcher(context, spec)
        except BadInput as error:
            cause = f"could not start: {error}"
            writer.replace(journal, job, recovery.after_failure(job, step, cause))
            context.report(cause)
            return
        mark = job.transcript_mark
        if kind in ("command", "follow_up") and step.transcript:
            mark = transcript.mark(self._transcript(step.transcript))
        with launcher:
            with self._journal.transaction(synced=True):
                if self._job() != job or driven.is_aborted():
                    return
                if message and not mailbox.take(journal, message):
                    return
                attempt = AttemptRecord(
                    None, job.run, job.name, step.name, kind, launcher.id,
                    driven.run.generation, os.getpid(), message and message.id,
                )  # fmt: skip
                number = writer.add(journal, attempt)
                writer.change(journal, job, state="running", in_flight=number, transcript_mark=mark)
                launcher.record()
            # What came of it is read back from the journal, as it would be after a crash.
            with contextlib.suppress(LaunchFailed, NoOutcome):
                launcher.start()
                self._adopted = launcher.id
                context.report(f"started as launch {launcher.id}")
        self._started()

    def _watch(
        self, job: JobRecord, step: Step, attempt: AttemptRecord, launch: LaunchRecord
    ) -> None:
        if self._adopted != launch.id and launch.state == "running":
            self._adopted = launch.id
            self._report(_label(job.name, step.name, attempt.kind), f"adopted launch {launch.id}")
        self._settle_message(attempt, launch)
        limit = (launch.started_at or math.inf) + (step.timeout or math.inf)
        if time.time() >= limit:
            observing.ask_to_stop(self._journal, launch.id, "timeout")
            return
        longest = limit - time.time()
        message = messages.next_waiting(self._journal, job.ref)
        steerable = step.interactive and attempt.kind != "verify" and launch.state == "running"
        if steerable and message and message.kind == "steer":
            if self._steer(launch, message, longest):
                return
            longest = min(longest, 0.5)
        pause_until_change(self._driven.context, [launch], longest, self._wake_up)
        with contextlib.suppress(BlockingIOError):
            os.read(self._wake_up, 4096)

    def _steer(self, launch: LaunchRecord, message: MessageRecord, longest: float) -> bool:
        context = self._driven.context.within(longest)._replace(journal=self._journal)
        try:
            delivery.deliver(context, delivery.keyboard_for(context, launch), message)
        except LineTooLong as error:  # its sender may have left
            self._driven.context.report(f"{self._name}: message {message.id} is dropped: {error}")
        except (NotListening, TimedOut, BackendError):
            return False
        return True

    def _conclude(
        self,
        job: JobRecord,
        step: Step,
        attempt: AttemptRecord,
        launch: LaunchRecord,
        outcome: Outcome,
        revoked: bool,
    ) -> bool:
        """Record how an attempt ended. False if that is better left to the next driver."""
        witnessed = self._adopted == launch.id or attempt.generation == self._driven.run.generation
        never_ran = outcome == "failed" and revoked
        if never_ran or (outcome == "lost" and witnessed):
            self._control.deadline.pause(_SIGNAL_PAUSE)
        if self._control.draining and (never_ran or outcome == "lost"):
            return False
        if never_ran and launch.created_at <= self._control.hung_up_at:
            outcome = "withdrawn"  # the driver's terminal took a call to the backend down with it
        after = job._replace(in_flight=None)
        if outcome == "succeeded":
            after = recovery.after_success(after, attempt.kind)
        elif outcome == "failed":
            after = recovery.after_failure(after, step, recovery.failure_of(attempt.kind, launch))
        elif outcome == "aborted":
            after = recovery.after_abort(after, f"step {step.name} was aborted")
        elif outcome == "lost":
            observing.end_survivors(self._journal, launch)
            path = step.transcript and self._transcript(step.transcript)
            reading = transcript.judge(path, job.transcript_mark) if path else None
            after = recovery.after_loss(after, step, attempt.kind, reading, witnessed)
        with self._journal.transaction():
            if not writer.replace(self._journal, job, after):
                return True
            writer.change(self._journal, attempt, outcome=outcome)
            self._settle_message(attempt, launch)
        result = outcome if outcome != "failed" else recovery.failure_of("command", launch)
        self._report(_label(job.name, step.name, attempt.kind), result)
        return True

    def _settle_message(self, attempt: AttemptRecord, launch: LaunchRecord) -> None:
        """A message passed as an argument has been delivered once the command has started."""
        message = messages.find(self._journal, attempt.message) if attempt.message else None
        if message and launch.state == "failed":  # it never ran, so no one saw it
            writer.change(self._journal, message, state="queued")
        elif message and not message.finished and launch.started_at is not None:
            writer.change(self._journal, message, state="delivered", finished=True)

    def _transcript(self, name: str) -> str:
        return os.path.join(self._plan.cwd, os.path.expanduser(name))

    def _report(self, label: str, text: str) -> None:
        self._driven.context.report(f"{label}: {text}")


def _label(job: str, step: str, kind: Kind) -> str:
    return f"{job}/{step}" + ("" if kind == "command" else f" ({kind.replace('_', '-')})")


def _argv(step: Step, kind: Kind, message: MessageRecord | None) -> Argv:
    if kind == "command":
        return step.command
    if kind == "verify":
        return step.verify or ()
    text = message.text if message else "continue"
    # The space keeps the program from taking the message for an option or a file to include.
    return (*(step.continue_with or ()), f" {text}" if text.startswith(("-", "@")) else text)
