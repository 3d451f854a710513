"""Attends to a launch in flight: its timeout, its messages, its readiness and its agent's turn."""

import contextlib
import math
from collections.abc import Callable

from muxcore.agents.activity import Look, observe
from muxcore.errors import BackendError, BadInput, TimedOut
from muxcore.journal import messages, writer
from muxcore.launches import evidence
from muxcore.launches.folder import TIME_LIMIT, LaunchFolder
from muxcore.messages import delivery, to_agent
from muxcore.messages.input import TYPING_FAULTS, Input, NotListening
from muxcore.messages.to_program import Keyboard, UnfitText
from muxcore.model.records import AttemptRecord, LaunchRecord, MessageRecord
from muxcore.monitor import RELAXED
from muxcore.runs import budgets
from muxcore.runs.lease import DrivenRun
from muxcore.runs.services import ReadinessProbe
from muxcore.runs.steps import CurrentStep, agent_of
from muxcore.runs.turns import TurnWatch
from muxcore.system import processes

_NEXT_LOOK = 0.4  # seconds until an interactive agent is observed again
_PATIENCE = 2.0  # then the mailbox is read again, as the message may have been withdrawn
_UNHURRIED_LOOK = 1.0  # until a one-shot agent is, unless it has a budget


class Attendant:
    """A worker calls `attend`, and sleeps in the monitor for as long as that says."""

    def __init__(self, driven: DrivenRun, launch: LaunchRecord, tidy: Callable[[], None]) -> None:
        self.launch_id = launch.id
        self._driven, self._journal, self._tidy = driven, driven.journal, tidy
        self._probe: ReadinessProbe | None = None
        self._last_said = ""
        self._names_agent: bool | None = None
        self._began = processes.moment()
        self._turn = TurnWatch(driven)

    def attend(self, current: CurrentStep, attempt: AttemptRecord, launch: LaunchRecord) -> float:
        """Do what is due, and return the seconds until something else may be."""
        step, is_ready = current.step, current.job.phase == "ready"
        if launch.state != "running" or launch.process is None or launch.stop_reason:
            return RELAXED
        if attempt.kind == "setup":
            return math.inf
        # A service that an earlier driver started may have been ready for days.
        adopted_service = step.ready and attempt.generation != self._driven.run.generation
        age = processes.seconds_since(self._began if adopted_service else launch.process)
        left = math.inf if is_ready or step.timeout is None else step.timeout - age
        if left <= 0 and launch.has_agent and not step.ready:
            launch = observe(self._driven.context, launch.id).launch  # it allows for usage limits
            folder = LaunchFolder(self._journal.root, launch.id)
            left = max(RELAXED, folder.time_left(TIME_LIMIT, launch.process))
        if left <= 0:
            evidence.ask_to_stop(self._journal, launch.id, "timeout")
            return 0
        if attempt.kind == "verify":
            return left
        self._clear_leftover(launch)
        message = self._to_type(current, attempt)
        left_to_look, look = math.inf, None
        has_budget = budgets.applies(self._journal, current.job, current.definition)
        is_watched = has_budget or self._may_run_agent(current, launch)
        if message or is_watched:
            launch, look = observe(self._driven.context, launch.id)
            is_urgent = step.interactive or (has_budget and look)
            left_to_look = _NEXT_LOOK if is_urgent else _UNHURRIED_LOOK
        if message:
            self._turn.reset()
            return 0 if self._type(current, launch, message, left) else min(left, _NEXT_LOOK)
        try:
            if step.ready and not is_ready:
                self._probe = self._probe or ReadinessProbe(self._driven.context, step.ready)
                if self._probe.is_ready(self._driven.context.within(left), current, launch):
                    self._declare_ready(current)
                left_to_look = min(1.0, max(0.05, age / 10))
            elif is_watched and launch.is_live:
                self._check_turn(current, attempt, launch, look)
        except (BadInput, BackendError) as error:
            self._report_once(current, str(error))
            left_to_look = 1.0
        return min(left, left_to_look)

    def _clear_leftover(self, launch: LaunchRecord) -> None:
        """An earlier driver may have died between a paste and its Enter."""
        if (LaunchFolder(self._journal.root, launch.id) / to_agent.NOTE).exists():
            with contextlib.suppress(*TYPING_FAULTS):
                to = Input(self._driven.context._replace(journal=self._journal), launch)
                with to.lock("message.lock") as held:
                    if held:
                        to_agent.clear_leftover(to, sends_again=True)

    def _to_type(self, current: CurrentStep, attempt: AttemptRecord) -> MessageRecord | None:
        prompt = attempt.typed and messages.find(self._journal, attempt.message or "")
        if prompt and prompt.state == "queued":
            return prompt._replace(when_ready=True, literal=True)
        if not current.step.interactive:
            return None
        sent = messages.accepted(self._journal, current.job.ref)
        waiting = [each for each in sent if (each.kind, each.state) == ("steer", "queued")]
        return max(waiting, key=lambda each: each.force, default=None)  # a forced one goes first

    def _type(
        self, current: CurrentStep, launch: LaunchRecord, message: MessageRecord, longest: float
    ) -> bool:
        if current.step.has_agent and not launch.activity and not message.force:
            return False  # its process is not to be seen yet, so nothing shows that typing is safe
        if launch.activity and not message.force:
            longest = min(longest, _PATIENCE)
        context = self._driven.context.within(longest)._replace(journal=self._journal)
        try:
            delivery.deliver(context, Keyboard(Input(context, launch), _PATIENCE), message)
        except UnfitText as error:  # its sender may have left
            self._report_once(current, f"message {message.id} is dropped: {error}")
        except (NotListening, TimedOut, BackendError):
            return False
        return True

    def _declare_ready(self, current: CurrentStep) -> None:
        writer.replace(self._journal, current.job, current.job._replace(phase="ready"))
        self._report_once(current, "ready")
        self._tidy()

    def _may_run_agent(self, current: CurrentStep, launch: LaunchRecord) -> bool:
        if self._names_agent is None:  # the step cannot be edited while it is in flight
            self._names_agent = bool(agent_of(self._driven.context.plugins, current.step))
        return launch.has_agent or self._names_agent

    def _check_turn(
        self, current: CurrentStep, attempt: AttemptRecord, launch: LaunchRecord, look: Look | None
    ) -> None:
        if reason := self._turn.reason_to_stop(current, attempt, launch, look):
            with self._journal.transaction(synced=True):
                if not self._to_type(current, attempt):  # a later message becomes a follow-up
                    evidence.ask_to_stop(self._journal, launch.id, reason)

    def _report_once(self, current: CurrentStep, text: str) -> None:
        if text != self._last_said:
            self._last_said = text
            self._driven.context.report(f"{current.label()}: {text}")
