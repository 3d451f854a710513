"""The decisions of a driver, with no I/O."""

from dataclasses import replace

import pytest
from support.clock import StoppedClock

from muxcore.model import graph, recovery
from muxcore.model.conversations import Judgement
from muxcore.model.plans import Step
from muxcore.model.records import AttemptRecord, JobRecord, LaunchRecord
from muxcore.runs.lease import Control
from muxcore.system.deadline import Deadline

STEP = Step("s", ("true",), verify=("true",))
JOB = JobRecord("r1", "j", 0, "", state="running")
ATTEMPT = AttemptRecord(7, "r1", "j", "s", "command", "l1", generation=1, owner=99)
IN_FLIGHT = JOB._replace(in_flight=7)


def launch(state, **fields):
    return LaunchRecord("l1", None, state, "tmux", "true", "/", "boot", 0, 60, **fields)


@pytest.mark.parametrize(
    ("job", "attempt", "found", "revoked", "finding"),
    [
        (JOB, None, None, False, "boundary"),
        (IN_FLIGHT, ATTEMPT, launch("failed"), True, "withdrawn"),
        (IN_FLIGHT, ATTEMPT._replace(generation=2), launch("failed"), True, "failed"),
        (IN_FLIGHT, ATTEMPT, launch("failed"), False, "failed"),
        (IN_FLIGHT, ATTEMPT, launch("pending"), False, "adopt"),
        (IN_FLIGHT, ATTEMPT, launch("running"), False, "adopt"),
        (IN_FLIGHT, ATTEMPT, launch("exited", exit_code=0), False, "succeeded"),
        (IN_FLIGHT, ATTEMPT, launch("exited", exit_code=1), False, "failed"),
        (IN_FLIGHT, ATTEMPT, launch("lost"), False, "lost"),
        (IN_FLIGHT, ATTEMPT, launch("aborted", stop_reason="abort"), False, "aborted"),
        (IN_FLIGHT, ATTEMPT, launch("aborted", stop_reason="abort"), True, "aborted"),
        (IN_FLIGHT, ATTEMPT, launch("aborted", stop_reason="timeout"), False, "failed"),
        (IN_FLIGHT, ATTEMPT, launch("failed", stop_reason="abort"), False, "aborted"),
        (IN_FLIGHT, ATTEMPT, launch("aborted", stop_reason="answered"), False, "succeeded"),
        (IN_FLIGHT, ATTEMPT, launch("lost", stop_reason="answered"), False, "succeeded"),
        (IN_FLIGHT, ATTEMPT, launch("aborted", stop_reason="unanswered"), False, "failed"),
        (IN_FLIGHT, None, None, False, "corrupt"),
        (IN_FLIGHT, ATTEMPT, None, False, "corrupt"),
    ],
)
def test_what_a_resume_finds(job, attempt, found, revoked, finding):
    assert recovery.assess(job, attempt, found, revoked=revoked, generation=2) == finding


def test_a_step_goes_from_command_to_verify_to_done():
    assert recovery.next_kind(JOB, STEP, False) == "command"
    job = recovery.after_success(JOB, "command")
    assert recovery.next_kind(job, replace(STEP, verify=None), False) is None
    assert recovery.next_kind(job, STEP, False) == "verify"
    job = recovery.after_success(job, "verify")
    assert recovery.next_kind(job, STEP, False) is None
    assert recovery.after_step(job, 2) == JOB._replace(steps_done=1)
    assert recovery.after_step(job, 1).state == "done"


@pytest.mark.parametrize(
    ("kind", "on_interrupt", "then"),
    [
        ("command", "restart", "command"),
        ("command", "continue", "continue"),
        ("command", "park", "parked"),
        ("verify", "restart", "verify"),
        ("verify", "park", "verify"),
    ],
)
def test_a_loss_applies_on_interrupt_and_spends_no_retry(kind, on_interrupt, then):
    step = replace(STEP, on_interrupt=on_interrupt, continue_with=("true",))
    job = recovery.after_loss(JOB, step, kind, None, witnessed=False)
    assert (recovery.next_kind(job, step, False) if job.has_work else job.state) == then
    assert job.failures == 0


@pytest.mark.parametrize(("witnessed", "state"), [(True, "parked"), (False, "running")])
def test_only_losses_under_a_live_driver_count_towards_the_limit(witnessed, state):
    job = JOB._replace(losses=recovery.MOST_LOSSES)
    assert recovery.after_loss(job, STEP, "command", None, witnessed).state == state


@pytest.mark.parametrize(
    ("phase", "kind", "verdict", "then"),
    [
        ("command", "command", "restart", "command"),
        ("command", "command", "continue", "continue"),
        ("command", "command", "finished", "verify"),
        ("continue", "continue", "restart", "continue"),
        ("feedback", "continue", "restart", "feedback"),
        ("feedback", "continue", "continue", "continue"),
    ],
)
def test_a_lost_agent_keeps_its_conversation_and_the_feedback_it_never_saw(
    phase, kind, verdict, then
):
    step = Step("s", (), agent="any", on_interrupt="continue")
    after = recovery.after_loss(JOB._replace(phase=phase), step, kind, Judgement(verdict), False)
    assert after.phase == then


def test_each_step_has_retries_of_its_own():
    step = replace(STEP, retries=1)
    once = recovery.after_failure(JOB, step, "broke")
    assert once.has_work
    assert recovery.after_failure(once, step, "broke").reason == "step s broke (2 tries)"
    assert recovery.after_failure(recovery.after_step(once, 2), step, "broke").has_work


@pytest.mark.parametrize(
    ("first", "second", "ending"),
    [
        ("done", "done", "done"),
        ("done", "not_started", "interrupted"),
        ("parked", "not_started", "parked"),
        ("aborted", "not_started", "aborted"),
        ("done", "parked", "parked"),
    ],
)
def test_how_a_run_ends(first, second, ending):
    jobs = [JOB._replace(state=first), JobRecord("r1", "k", 1, "j", state=second)]
    assert graph.ending(jobs) == ending


@pytest.mark.parametrize("grace", [0.5, 5, 900])
def test_a_drain_keeps_time_back_and_is_never_put_off(grace):
    control = Control(Deadline(clock=StoppedClock()), grace)
    control.drain()
    deadline = control.deadline.at
    assert grace / 2 <= deadline <= grace - 0.25
    control.drain(3600)
    assert control.deadline.at == deadline
    control.drain(0)
    assert control.deadline.over
