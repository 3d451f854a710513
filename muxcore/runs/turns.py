"""Watches the agent of a step in flight: its turn, its limits, and what it spends."""

import time

from muxcore.agents.activity import Look
from muxcore.entries import Limit
from muxcore.journal import messages, new_id, writer
from muxcore.model import limits
from muxcore.model.plans import Step
from muxcore.model.records import AttemptRecord, LaunchRecord, MessageRecord, StopReason
from muxcore.runs import budgets
from muxcore.runs.lease import DrivenRun
from muxcore.runs.steps import CurrentStep, StepAgent
from muxcore.system import processes

_SETTLING = 1.0  # an agent may go straight on to a prompt that it had queued
_LONGEST_REPLY = 300.0  # a text that is not marked as the answer may be followed by a tool call
_GIVING_UP = 2.0  # after an error, an agent may yet show that it will try again
_TURN_BEGINS = 30.0  # an idle agent that has recorded no turn by then never got its prompt
_BACKGROUND = 1800.0  # for background commands, in a step with no timeout
_FIRST_ANSWER = 60.0  # with no news of a limit by then, the run's other steps may start


class TurnWatch:
    def __init__(self, driven: DrivenRun) -> None:
        self._context, self._journal = driven.context, driven.journal
        self._due: tuple[StopReason, str] | None = None  # and the moment when it was first seen

    def reset(self) -> None:
        self._due = None

    def reason_to_stop(
        self, current: CurrentStep, attempt: AttemptRecord, launch: LaunchRecord, look: Look | None
    ) -> StopReason | None:
        """A reason counts only once it has held for a while."""
        reason, patience = self._reason(current, attempt, launch, look)
        if reason is None:
            self.reset()
            return None
        if self._due is None or self._due[0] != reason:
            self._due = reason, processes.moment()
        return reason if processes.seconds_since(self._due[1]) >= patience else None

    def _reason(
        self, current: CurrentStep, attempt: AttemptRecord, launch: LaunchRecord, look: Look | None
    ) -> tuple[StopReason | None, float]:
        step, fold = current.step, look and look.reading.fold
        if look and fold and fold.limit and step.has_agent and not step.ready:
            return self._at_limit(current, launch, look, fold.limit), _GIVING_UP * step.interactive
        self._let_others_start(current, launch)
        if fold and fold.is_locked_out and step.has_agent:
            return "unanswered", 0
        is_busy = launch.activity in ("starting", "working", "blocked", "limited")
        turn = None if is_busy or not fold or fold.has_queued else fold.last
        # An agent that has answered spends no more, and its work need not be thrown away.
        has_answered = fold and fold.last and fold.last.state == "done" and not fold.work
        if (
            look
            and not has_answered
            and budgets.fault(self._journal, current.job, current.definition)
        ):
            return "budget", 0
        if not step.ends_with_turn:
            return _reason_if_lingering(step, look)
        if look and turn and turn.state == "done":
            if look.background and step.background == "wait":
                return "background" if step.timeout is None else None, _BACKGROUND
            return "answered", _SETTLING
        if look and turn and turn.state == "failed":
            return "unanswered", look.patience_with(turn)
        if not (is_busy or turn) and self._has_lost_prompt(attempt):
            return "unanswered", _TURN_BEGINS
        return None, 0  # an interrupted turn means that a person has taken over

    def _at_limit(
        self, current: CurrentStep, launch: LaunchRecord, look: Look, limit: Limit
    ) -> StopReason | None:
        """An agent that waits by itself is left alone. Any other is ended, and resumed later."""
        job, step, now = current.job, current.step, time.time()
        if not look.reading.fold.limit_at(now):
            limit = limit._replace(resumes=False)
        after = limits.waiting(job, look.name, limit, now, has_spent=bool(launch.usage))
        is_typed_at = not (limit.resumes or step.continues) and step.interactive
        if is_typed_at and job.limited_until:  # muxcore cannot resume a command of the user's own
            after = job
        if limits.is_too_long(after, step, now) or not (
            limit.resumes or (is_typed_at and look.seen.box != "hidden")
        ):
            if limit.until:  # the agent may record only an interruption as it is ended
                writer.replace(self._journal, job, after._replace(limited_since=job.limited_since))
            return "limit"
        with self._journal.transaction():
            is_due = is_typed_at and now >= (after.limited_until or now)
            after = after._replace(limited_until=None) if is_due else after
            if (after == job or writer.replace(self._journal, job, after)) and is_due:
                is_asked = look.reading.fold.has_prompt
                text = (not is_asked and StepAgent(self._context, current).prompt) or "continue"
                writer.add(
                    self._journal, MessageRecord(new_id(), job.ref, "steer", text, literal=True)
                )
        return None

    def _let_others_start(self, current: CurrentStep, launch: LaunchRecord) -> None:
        if current.job.limited_agent and launch.process:
            age = processes.seconds_since(launch.process)
            if launch.usage or launch.activity == "blocked" or age > _FIRST_ANSWER:
                writer.replace(self._journal, current.job, limits.lifted(current.job))

    def _has_lost_prompt(self, attempt: AttemptRecord) -> bool:
        """A prompt that was not seen to arrive is never sent again, so the attempt must fail."""
        prompt = attempt.typed and messages.find(self._journal, attempt.message or "")
        return bool(prompt and prompt.state in ("unknown", "withdrawn", "refused"))


def _reason_if_lingering(step: Step, look: Look | None) -> tuple[StopReason | None, float]:
    """A one-shot agent that has answered may stay for as long as its background commands run."""
    if not (look and look.background and step.has_agent) or step.ready:
        return None, 0
    turn = look.reading.fold.last
    if not turn or turn.state != "done":
        return None, 0
    if step.background == "wait":
        return "background" if step.timeout is None else None, _BACKGROUND
    return "answered", _SETTLING if turn.sure else _LONGEST_REPLY
