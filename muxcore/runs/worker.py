"""Takes one job as far as it will go. It keeps nothing in memory that the journal does not have."""

import contextlib
import os
import time
from collections.abc import Callable

from muxcore.agents import accounts
from muxcore.errors import BackendError, BadInput, StorageError
from muxcore.journal import events, launches, messages, new_id, runs, writer
from muxcore.launches import evidence, interruptions, panes
from muxcore.launches.family import end_family, name_survivors
from muxcore.launches.folder import LaunchFolder
from muxcore.model import endings, limits, merges, recovery
from muxcore.model.conversations import Fold, brief
from muxcore.model.plans import JobDefinition
from muxcore.model.records import (
    AttemptRecord,
    JobRecord,
    LaunchRecord,
    MessageRecord,
    Outcome,
)
from muxcore.monitor import RELAXED, USUAL, pause_until_change
from muxcore.runs import budgets, edits, merger, services
from muxcore.runs.attendant import Attendant
from muxcore.runs.damage import damaged, missing_folder
from muxcore.runs.dispatch import Dispatch, held_until
from muxcore.runs.lease import DrivenRun
from muxcore.runs.merger import Merger
from muxcore.runs.services import Port
from muxcore.runs.steps import CurrentStep, StepAgent, agent_of
from muxcore.runs.workplace import Workplace, setup_failure
from muxcore.system import processes
from muxcore.system.processes import acting_for, kernel

_SIGNAL_PAUSE = 0.5  # what cut a launch off may be a signal that is about to reach the driver


class Worker:
    def __init__(
        self, driven: DrivenRun, name: str, wake_up: int, tidy: Callable[[], None]
    ) -> None:
        """`wake_up` turns readable when the job has news. `tidy` closes the finished panes."""
        self._driven, self._journal, self._control = driven, driven.journal, driven.control
        self._clock = driven.control.deadline.clock
        self._name, self._wake_up, self._tidy = name, wake_up, tidy
        self._current: CurrentStep | None = None
        self._workplace: Workplace | None = None
        self._attendant: Attendant | None = None
        self._merger: Merger | None = None
        self._adopted: str | None = None  # the last launch that was seen running
        self._hang_ups = driven.control.hang_ups  # at the last dispatch
        self._held_until: float | None = None

    def work(self, *, is_merging: bool) -> float | None:
        """Returns a wall time if a usage limit holds the job back. It takes no room meanwhile.

        It also returns when the job joins or leaves its target's queue, which the driver keeps.
        """
        try:
            while not self._control.deadline.over and (current := self._read()):
                if (current.job.phase == "merge") != is_merging:
                    break
                with acting_for(edits.recall(self._journal.root, current.job.run, self._name)):
                    if not self._take_next_action(current):
                        break
        finally:
            if self._merger:
                self._merger.give_up_turn()
        return self._held_until

    def _take_next_action(self, current: CurrentStep) -> bool:
        """False if the job can go no further for now."""
        job, journal = current.job, self._journal
        attempt = runs.in_flight(journal, job)
        launch = launches.find(journal, attempt.launch) if attempt else None
        if launch:
            launch = evidence.reconcile(self._driven.context.journal, launch.id, self._clock)
        if launch and (fault := missing_folder(journal, launch)):
            raise damaged(self._driven.run, f"job {job.name!r} {fault}")
        revoked = bool(launch and LaunchFolder(journal.root, launch.id).claim() == "revoked")
        revoked &= not (launch and launch.started_at)  # a power cut can empty a runner's claim
        generation = self._driven.run.generation
        finding = recovery.assess(job, attempt, launch, revoked=revoked, generation=generation)
        if finding == "boundary":
            return self._advance(current)
        if finding == "corrupt" or attempt is None or launch is None:
            raise damaged(self._driven.run, f"job {job.name!r} has no dispatch record")
        current = current._replace(launched_in=launch.cwd)
        if finding == "adopt":
            return self._attend(current, attempt, launch)
        if job.phase == "ready":  # at once, so that nothing more starts on the strength of it
            writer.replace(journal, job, recovery.unready(job))
            return True
        if finding == "succeeded" and self._was_cut_short(current, attempt, launch):
            finding = "lost"
        return self._conclude(current, attempt, launch, finding, revoked)

    def _read(self) -> CurrentStep | None:
        """None if the job has no work, or `up` has removed it."""
        with self._journal.snapshot():
            job = runs.find_job(self._journal, self._driven.run.id, self._name)
            if job is None or not job.has_work:
                return None
            if self._current is None or self._current.job.version != job.version:
                definition = self._definition(job)
                self._current = CurrentStep(self._driven.run_ref, job, definition, definition.cwd)
                context = self._driven.context
                self._workplace = Workplace(context, definition) if definition.worktree else None
        self._current = self._current._replace(job=job)
        return self._workplace.around(self._current) if self._workplace else self._current

    def _definition(self, job: JobRecord) -> JobDefinition:
        if (definition := runs.definition(self._journal, job)) is None:
            raise damaged(self._driven.run, f"job {job.name!r} has no definition")
        return definition

    def _advance(self, current: CurrentStep) -> bool:
        """Complete the step, or dispatch its next launch."""
        job, step, journal = current.job, current.step, self._journal
        if job.before_check:
            return self._tidy_after_check(current)
        if job.phase == "merge":
            return self._merge(current)
        message = messages.next_waiting(journal, job.ref)
        kind = recovery.next_kind(job, step, message is not None)
        if kind is None:
            after = merger.after_step(self._driven.context, current)
            with journal.transaction():
                if message == messages.next_waiting(journal, job.ref):  # none slipped in
                    writer.replace(journal, job, after)
            return True
        if not self._may_begin(job):
            return False
        if (
            job.failed_at
            and (left := step.retry_delay - processes.seconds_since(job.failed_at)) > 0
        ):
            self._pause([], left)
            return True
        fault = kind != "verify" and budgets.fault(journal, job, current.definition)
        if fault and agent_of(self._driven.context.plugins, step):
            writer.replace(journal, job, recovery.paused(limits.lifted(job), step, fault))
            self._driven.context.report(f"{current.label()}: {fault}")
            return True
        if kind != "verify" and (until := held_until(self._driven, current)):
            self._held_until = until
            return False
        try:
            if self._workplace and self._prepare(self._workplace, current):
                return True  # that took time, so everything is looked at again
            dispatch = Dispatch(self._driven, current, kind, message)
        except (BadInput, BackendError) as error:
            cause = f"could not start: {error}"
            failed = recovery.after_failure(job, step, cause, ran=False)
            writer.replace(journal, job, failed._replace(failed_at=processes.moment()))
            self._driven.context.report(f"{current.label(kind)}: {cause}")
            return True
        self._start(dispatch)
        return True

    def _may_begin(self, job: JobRecord) -> bool:
        """Whether anything new may be started for the job."""
        self._driven.hear_requests()
        if self._control.draining or self._driven.is_aborted():
            return False
        if not (are_met := services.needs_are_met(self._driven.context.journal, job)):
            self._pause([], 0.1)  # the driver may be yet to learn of it
        return are_met

    def _merge(self, current: CurrentStep) -> bool:
        """Take the merge's next action. A drain lets a merge land if it has passed its checks."""
        assert self._workplace
        try:
            if not (at_work := self._merger_in_turn(current.job)):
                self._pause([], USUAL)  # another run is merging into the same target
                return self._may_begin(current.job)
            if (action := at_work.next_action(current)) in ("prepare", "check"):
                if not self._may_begin(current.job):
                    return False
                if self._prepare(self._workplace, current):
                    return True
            if at_work.take(action, current):
                self._start(Dispatch(self._driven, current, "verify", None))
        except (BadInput, BackendError, StorageError, OSError) as error:
            cause = f"is held up: {str(error).rstrip('.')}"
            with self._journal.transaction():  # the action may have written before it failed
                job = self._journal.reread(current.job)
                if job and job.has_work and job.phase == "merge" and not job.in_flight:
                    parked = merges.parked(job, current.definition, cause)
                    writer.replace(self._journal, job, parked)
            self._driven.context.report(f"{self._name} (merge): {cause}")
        return True

    def _merger_in_turn(self, job: JobRecord) -> Merger | None:
        assert self._workplace
        self._merger = self._merger or Merger(self._driven, self._workplace.worktree)
        return self._merger if self._merger.take_turn(job) else None

    def _tidy_after_check(self, current: CurrentStep) -> bool:
        after = current.job._replace(before_check=None)
        try:
            merger.tidy_after_check(self._driven.context, current)
        except (BadInput, BackendError, OSError) as error:
            cause = f"could not undo what its check wrote: {error}"
            after = recovery.paused(after, current.step, cause)
        writer.replace(self._journal, current.job, after)
        return True

    def _prepare(self, workplace: Workplace, current: CurrentStep) -> bool:
        """Do the next thing that the job's worktree needs. False if it is ready."""
        if not workplace.is_whole():
            workplace.make(current.job)
            return True
        if workplace.setup.state() == "passed":
            return False
        with workplace.worktree.if_unused() as is_free:
            if is_free and workplace.setup.state() == "due":
                dispatch = Dispatch(self._driven, current, "setup", None)
                workplace.setup.note_start(dispatch.launch_id)
                self._start(dispatch)
                return True
        self._pause([], RELAXED)  # another job or launch shares the worktree, and is at it
        return True

    def _start(self, dispatch: Dispatch) -> None:
        self._hang_ups = self._control.hang_ups
        self._adopted = dispatch.start() or self._adopted
        self._tidy()

    def _attend(self, current: CurrentStep, attempt: AttemptRecord, launch: LaunchRecord) -> bool:
        if current.step.ready and self._control.draining:
            return False  # it would never finish, so the drain does not wait for it
        if self._adopted != launch.id and launch.state == "running":
            self._adopted = launch.id
            self._driven.context.report(
                f"{current.label(attempt.kind)}: adopted launch {launch.id}"
            )
        if current.job.phase == "merge":
            with contextlib.suppress(BadInput):  # an earlier driver's turn ended with that driver
                self._merger_in_turn(current.job)
        if self._attendant is None or self._attendant.launch_id != launch.id:
            self._attendant = Attendant(self._driven, launch, self._tidy)
        self._settle_message(attempt, launch)
        self._pause([launch], self._attendant.attend(current, attempt, launch))
        return True

    def _pause(self, watched: list[LaunchRecord], longest: float) -> None:
        pause_until_change(self._driven.context, watched, longest, self._wake_up)
        with contextlib.suppress(BlockingIOError):
            os.read(self._wake_up, 4096)

    def _conclude(
        self,
        current: CurrentStep,
        attempt: AttemptRecord,
        launch: LaunchRecord,
        outcome: Outcome,
        revoked: bool,
    ) -> bool:
        """Record how an attempt ended. False if that is better left to the next driver."""
        step, after = current.step, current.job._replace(in_flight=None, reason=None)
        witnessed = self._adopted == launch.id or attempt.generation == self._driven.run.generation
        folder = LaunchFolder(self._journal.root, launch.id)
        never_ran = outcome == "failed" and revoked
        if never_ran or (outcome == "lost" and witnessed):
            self._control.deadline.pause(_SIGNAL_PAUSE)
        if self._control.draining and (never_ran or outcome == "lost"):
            return False
        cause, fold, is_false_start = recovery.failure_of(attempt.kind, launch), Fold(), False
        if self._workplace:
            self._workplace.note_launches(current.job)
        if attempt.kind not in ("verify", "setup") and launch.started_at:
            agent = StepAgent(self._driven.context, current)
            launch, fold = agent.close_account(launch)
            outcome = endings.outcome_of(outcome, step, launch, fold)
            if outcome != "succeeded" and not launch.stop_reason:
                interruptions.interrupt(self._driven.context.plugins, folder, launch)
            took_message = attempt.message and not attempt.typed  # which is never sent again
            if outcome == "failed" and not (fold.has_prompt or took_message):
                is_false_start = agent.started_falsely(launch)
            if outcome == "failed" and launch.has_agent:
                is_told = step.has_agent and launch.exit_code
                output = accounts.end_of_output(self._driven.context, launch) if is_told else ""
                cause = endings.cause_of(step, launch, fold, output)
        after = after if outcome in ("limited", "withdrawn") else limits.lifted(after)
        if never_ran and self._hang_ups != self._control.hang_ups:
            outcome = "withdrawn"  # the driver's terminal took a call to the backend down with it
        elif is_false_start:
            outcome, after = "withdrawn", recovery.after_false_start(after, step, cause)
        elif never_ran and kernel.now() < launch.deadline and self._has_no_pane(launch):
            # The launch did not time out: its multiplexer went away.
            outcome, after = "withdrawn", recovery.after_false_start(after, step, cause)
        elif attempt.kind == "setup":
            if outcome in ("failed", "lost"):
                end_family(folder, launch.process, self._clock)
                cause = setup_failure(self._driven.context, launch)
            after = recovery.after_setup(after, outcome, cause, witnessed)
        elif after.phase == "merge" and outcome in ("succeeded", "failed"):
            after = merger.after_check(current, after, launch, outcome)
        elif outcome == "limited":
            end_family(folder, launch.process, self._clock)
            after = endings.after_limit(after, step, launch, fold, time.time())
        elif why := self._why_paused(current, attempt, launch, outcome, fold, cause):
            after = endings.after_pause(after, step, fold, why)
        elif outcome == "failed" or (outcome == "succeeded" and step.ready):
            outcome, cause = "failed", cause + self._port_obstacle(current, launch)
            after = recovery.after_failure(after, step, cause, ran=launch.started_at is not None)
            after = after._replace(failed_at=processes.moment())
        elif outcome == "succeeded":
            after = recovery.after_success(after, attempt.kind)._replace(failed_at=None)
        elif outcome == "aborted":
            after = recovery.after_abort(after, f"step {step.name} was aborted")
        elif outcome == "lost":
            end_family(folder, launch.process, self._clock)  # or it could overlap the next attempt
            judged = StepAgent(self._driven.context, current).judge(launch)
            after = recovery.after_loss(after, step, attempt.kind, judged, witnessed)
        if step.ready and outcome == "failed":
            end_family(folder, launch.process, self._clock)  # a child may still hold its port
        survivors = name_survivors(folder)
        if survivors and outcome in ("failed", "lost"):
            after = recovery.after_survival(after, step, survivors)
        with self._journal.transaction():
            if not writer.replace(self._journal, current.job, after):
                return True
            writer.change(self._journal, attempt, outcome=outcome)
            self._settle_message(attempt, launch)
            if outcome == "limited":
                self._note_limit(after, attempt, launch, fold)
        result: str = outcome
        if is_false_start:
            result = "its agent failed as it started, which spends no retry"
        elif outcome == "failed":
            result = cause if fold.last else recovery.failure_of("command", launch)
        elif after.limited_agent and outcome == "limited":
            result = limits.reason(after.limited_agent, after.limited_until, time.time())
        self._driven.context.report(f"{current.label(attempt.kind)}: {result}")
        return True

    def _why_paused(
        self,
        current: CurrentStep,
        attempt: AttemptRecord,
        launch: LaunchRecord,
        outcome: Outcome,
        fold: Fold,
        cause: str,
    ) -> str | None:
        """What only a person can mend, so that no retry is spent on it."""
        job, step, definition = current.job, current.step, current.definition
        if outcome == "failed" and launch.stop_reason == "budget":
            return budgets.fault(self._journal, job, definition) or cause
        if outcome == "failed" and (fold.is_locked_out or launch.stop_reason == "background"):
            return cause
        if outcome != "succeeded" or attempt.kind == "verify" or not step.has_agent:
            return None
        if not launch.usage and budgets.applies(self._journal, job, definition):
            return "has a budget that cannot be measured, as its agent recorded no tokens"
        if fold.denials and not (step.interactive or step.verify or definition.worktree):
            answer = brief(fold.last.answer or "") if fold.last else ""
            return (
                f"was denied a tool, with nobody there to ask: {endings.denials(fold)}. Its answer "
                f'was "{answer}". Give it `permissions`, `allow` or a `verify`'
            )
        return None

    def _note_limit(
        self, job: JobRecord, attempt: AttemptRecord, launch: LaunchRecord, fold: Fold
    ) -> None:
        """An agent may exit before anyone has seen it limited, and may forget its message."""
        if "limited" not in events.activities(self._journal, launch.id):
            seen = launch._replace(
                activity="limited", limited_until=fold.limit and fold.limit.until
            )
            events.append(self._journal, "agent.limited", seen._replace(exit_code=None, error=None))
        message = messages.find(self._journal, attempt.message or "")
        if message and message.recipient == job.ref and not fold.has_prompt:
            writer.add(self._journal, MessageRecord(new_id(), job.ref, "follow_up", message.text))

    def _port_obstacle(self, current: CurrentStep, launch: LaunchRecord) -> str:
        """A clause to add to the cause of a failure, if another process holds the port."""
        port = current.step.ready and current.step.ready.port
        folder = LaunchFolder(self._journal.root, launch.id)
        obstacle = port and launch.started_at and Port(folder, port).look(launch).obstacle
        return f", and {obstacle}" if obstacle else ""

    def _was_cut_short(
        self, current: CurrentStep, attempt: AttemptRecord, launch: LaunchRecord
    ) -> bool:
        """Many servers and agents exit 0 on a hang-up or at a shutdown, with their work undone."""
        step = current.step
        if (
            attempt.kind in ("verify", "setup")
            or launch.stop_reason
            or not (step.ready or step.ends_with_turn)
        ):
            return False
        if not (self._control.draining or self._has_no_pane(launch)):
            return False
        judged = None if step.ready else StepAgent(self._driven.context, current).judge(launch)
        return judged is None or judged.verdict != "finished"

    def _has_no_pane(self, launch: LaunchRecord) -> bool:
        with contextlib.suppress(BackendError, BadInput):
            return not panes.exists(self._driven.context, launch)
        return False

    def _settle_message(self, attempt: AttemptRecord, launch: LaunchRecord) -> None:
        """A message passed as an argument has been delivered once the command has started."""
        if attempt.typed or not (message := messages.find(self._journal, attempt.message or "")):
            return
        if launch.state == "failed":  # it never ran, so no one saw it
            writer.change(self._journal, message, state="queued")
        elif not message.finished and launch.started_at is not None:
            writer.change(self._journal, message, state="delivered", finished=True)
