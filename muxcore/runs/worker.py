"""Takes one job as far as it will go. It keeps nothing in memory that the journal does not have."""

import contextlib
import math
import os
import time
from collections.abc import Callable

from muxcore.errors import BackendError, BadInput, LaunchFailed, NoOutcome, TimedOut
from muxcore.journal import launches, messages, runs
from muxcore.journal.launches import LaunchRecord
from muxcore.journal.messages import MessageRecord
from muxcore.journal.runs import AttemptRecord, JobRecord, Kind, Outcome
from muxcore.launches import observing
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.launcher import Launcher
from muxcore.launches.request import LaunchRequest
from muxcore.messages import sending
from muxcore.messages.keyboard import LineTooLong, NotListening
from muxcore.runs import admission, recovery, transcript
from muxcore.runs.plan import Argv, Step
from muxcore.runs.shift import Shift

_SIGNAL_PAUSE = 0.5  # what cut a launch off may be a signal that is about to reach the driver


class Worker:
    def __init__(self, shift: Shift, name: str, doorbell: int, started: Callable[[], None]) -> None:
        self._shift, self._journal, self._control = shift, shift.journal, shift.control
        self._plan = shift.plan.jobs[name]
        self._doorbell, self._started = doorbell, started
        self._adopted: str | None = None  # the last launch that was seen running

    def work(self) -> None:
        while not self._control.stop.is_set() and (job := self._job()).has_work:
            step = self._plan.steps[job.steps_done]
            attempt = runs.in_flight(self._journal, job)
            launch = attempt and launches.find(self._journal, attempt.launch)
            launch = launch and observing.settle(self._journal, launch.id)
            revoked = bool(
                launch and LaunchFolder(self._journal.root, launch.id).claim() == "revoked"
            )
            generation = self._shift.run.generation
            finding = recovery.assess(job, attempt, launch, revoked=revoked, generation=generation)
            if finding == "boundary":
                if not self._advance(job, step):
                    return
            elif finding == "corrupt" or attempt is None or launch is None:
                raise admission.damaged(self._shift.run, f"job {job.name!r} has no dispatch record")
            elif finding == "adopt":
                self._watch(job, step, attempt, launch)
            elif not self._conclude(job, step, attempt, launch, finding, revoked):
                return

    def _job(self) -> JobRecord:
        job = runs.find_job(self._journal, self._shift.run.id, self._plan.name)
        if job is None:
            raise admission.damaged(self._shift.run, f"job {self._plan.name!r} has vanished")
        return job

    def _advance(self, job: JobRecord, step: Step) -> bool:
        """Complete the step or dispatch its next launch. False if the run is winding down."""
        message = messages.next_waiting(self._journal, job.ref)
        kind = recovery.next_kind(job, step, message is not None)
        if kind is None:
            with self._shift.transaction():
                if message == messages.next_waiting(self._journal, job.ref):  # none slipped in
                    self._save(job, recovery.after_step(job, len(self._plan.steps)))
            return True
        self._shift.hear_requests()
        if self._control.draining or self._shift.is_aborted():
            return False
        self._dispatch(job, step, kind, message if kind in ("continue", "follow_up") else None)
        return True

    def _dispatch(
        self, job: JobRecord, step: Step, kind: Kind, message: MessageRecord | None
    ) -> None:
        """The only path by which a run starts anything."""
        shift, journal = self._shift, self._journal
        request = LaunchRequest(
            _argv(step, kind, message), shift.run.backend, self._plan.cwd, self._plan.env,
            title=f"{job.name}/{step.name}",
        )  # fmt: skip
        try:
            launcher = Launcher(journal, request)
        except BadInput as error:
            cause = f"could not start: {error}"
            with shift.transaction():
                self._save(job, recovery.after_failure(job, step, cause))
            shift.report(f"{request.title}: {cause}")
            return
        mark = job.transcript_mark
        if kind in ("command", "follow_up") and step.transcript:
            mark = transcript.mark(self._transcript(step.transcript))
        with launcher:
            with shift.transaction(synced=True):
                if self._job() != job or shift.is_aborted():
                    return
                if message and not messages.take(journal, message.id):
                    return
                launcher.record()
                attempt = AttemptRecord(
                    None, job.run, job.name, step.name, kind, launcher.id,
                    shift.run.generation, os.getpid(), message and message.id,
                )  # fmt: skip
                number = journal.insert("attempts", attempt._asdict())
                runs.save_job(
                    journal, job._replace(state="running", in_flight=number, transcript_mark=mark)
                )
            # What came of it is read back from the journal, as it would be after a crash.
            with contextlib.suppress(LaunchFailed, NoOutcome):
                launcher.start(self._control.stop, lambda text: self._report(attempt, text))
                self._adopted = launcher.id
                self._report(attempt, f"started as launch {launcher.id}")
        self._started()

    def _watch(
        self, job: JobRecord, step: Step, attempt: AttemptRecord, launch: LaunchRecord
    ) -> None:
        if self._adopted != launch.id and launch.state == "running":
            self._adopted = launch.id
            self._report(attempt, f"adopted launch {launch.id}")
        if attempt.message and launch.state == "running":
            self._settle_message(attempt.message, launch)
        limit = (launch.started_at or math.inf) + (step.timeout or math.inf)
        if time.time() >= limit:
            with self._shift.transaction():
                launches.ask_to_stop(self._journal, launch.id, "timeout", time.time())
            return
        longest = limit - time.time()
        message = messages.next_waiting(self._journal, job.ref)
        steerable = step.interactive and attempt.kind != "verify" and launch.state == "running"
        if steerable and message and message.kind == "steer":
            if self._steer(launch, message, limit):
                return
            longest = min(longest, 0.5)
        observing.pause_until_change(self._journal, [launch], longest, self._doorbell)
        with contextlib.suppress(BlockingIOError):
            os.read(self._doorbell, 4096)

    def _steer(self, launch: LaunchRecord, message: MessageRecord, limit: float) -> bool:
        def give_up() -> bool:
            return self._control.stop.is_set() or time.time() >= limit

        try:
            sending.steer(
                self._journal,
                launch,
                message,
                give_up,
                lambda: self._shift.transaction(synced=True),
            )
        except LineTooLong as error:  # its sender may have left
            self._shift.report(f"{self._plan.name}: message {message.id} is dropped: {error}")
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
        witnessed = self._adopted == launch.id or attempt.generation == self._shift.run.generation
        never_ran = outcome == "failed" and revoked
        if never_ran or (outcome == "lost" and witnessed):
            self._control.stop.wait(_SIGNAL_PAUSE)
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
            observing.end_survivors(launch)
            path = step.transcript and self._transcript(step.transcript)
            reading = transcript.judge(path, job.transcript_mark) if path else None
            after = recovery.after_loss(after, step, attempt.kind, reading, witnessed)
        if attempt.message:
            self._settle_message(attempt.message, launch)
        with self._shift.transaction():
            if not self._save(job, after):
                return True
            self._journal.update("attempts", {"outcome": outcome}, number=attempt.number)
            if attempt.message and launch.state == "failed":  # it never ran, so no one saw it
                messages.change(self._journal, attempt.message, state="queued")
        self._report(
            attempt, outcome if outcome != "failed" else recovery.failure_of("command", launch)
        )
        return True

    def _settle_message(self, message_id: str, launch: LaunchRecord) -> None:
        """A message passed as an argument has been delivered once the command has started."""
        message = messages.find(self._journal, message_id)
        if message and not message.finished and launch.started_at is not None:
            with self._shift.transaction():
                messages.change(self._journal, message_id, state="delivered", finished=True)

    def _save(self, before: JobRecord, after: JobRecord) -> bool:
        """In a transaction. False if an abort has changed the job since it was read."""
        if unchanged := self._job() == before:
            runs.save_job(self._journal, after)
        return unchanged

    def _transcript(self, name: str) -> str:
        return os.path.join(self._plan.cwd, os.path.expanduser(name))

    def _report(self, attempt: AttemptRecord, text: str) -> None:
        kind = "" if attempt.kind == "command" else f" ({attempt.kind.replace('_', '-')})"
        self._shift.report(f"{attempt.job}/{attempt.step}{kind}: {text}")


def _argv(step: Step, kind: Kind, message: MessageRecord | None) -> Argv:
    if kind == "command":
        return step.command
    if kind == "verify":
        return step.verify or ()
    text = message.text if message else "continue"
    # The space keeps the program from taking the message for an option or a file to include.
    return (*(step.continue_with or ()), f" {text}" if text.startswith(("-", "@")) else text)
