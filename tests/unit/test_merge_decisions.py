"""What becomes of a job in its target's queue, and of one that is sent back."""

import pytest

from muxcore.model import merges, recovery
from muxcore.model.plans import JobDefinition, Step
from muxcore.model.records import JobRecord, Merging

AGENT = Step("fix", (), ("test",), agent="robot", retries=1)
REVIEW = Step("review", (), agent="robot", permissions="read")
LINT = Step("lint", ("true",), ("lint",))
ROUND = {"tip": "tip", "head": "head", "candidate": "new"}


def defined(*steps, **keys):
    return JobDefinition("j", "/", {}, (), steps, worktree="j", **{"merge": "main", **keys})


def in_queue(definition, name="j", **facts):
    merge = Merging("/", "main", False, len(definition.steps) - 1, 0)._replace(**facts)
    job = JobRecord("r", name, 0, "", "running", merge.last_step, "merge")
    return job._replace(merging=merge.stored())


@pytest.mark.parametrize(
    ("facts", "keys", "seen", "action"),
    [
        ({}, {}, {}, "prepare"),
        (ROUND, {}, {}, "check"),
        ({**ROUND, "passed": 1}, {}, {}, "check"),
        ({**ROUND, "passed": 2}, {}, {}, "land"),
        ({**ROUND, "passed": 2, "verify": ("more",)}, {}, {}, "check"),
        ({**ROUND, "passed": 2, "tip": "earlier"}, {}, {}, "prepare"),
        ({**ROUND, "passed": 2}, {}, {"has_mail": True}, "listen"),
        (ROUND, {"merge": None}, {"has_mail": True, "has_landed": True}, "finish"),
        (ROUND, {"merge": "release"}, {}, "withdraw"),
        (ROUND, {"squash": True}, {}, "withdraw"),
        ({**ROUND, "is_asked_for": True}, {"merge": None}, {}, "check"),
    ],
)
def test_the_next_action(facts, keys, seen, action):
    definition = defined(AGENT, LINT, LINT, **keys)
    seen = {"has_landed": False, "has_mail": False, **seen}
    assert merges.next_action(in_queue(definition, **facts), definition, "tip", **seen) == action


@pytest.mark.parametrize(
    ("steps", "failures", "spare", "outcome"),
    [
        ((AGENT,), 0, 0, ("running", 0, "feedback")),
        ((AGENT, REVIEW, LINT), 0, 0, ("running", 0, "feedback")),
        ((LINT, REVIEW), 0, 1, ("running", 1, "feedback")),
        ((AGENT, LINT), 1, 0, ("parked", 1, "merge")),
        ((AGENT, LINT), 1, 1, ("running", 0, "feedback")),
        ((AGENT,), 0, None, ("parked", 0, "merge")),
        ((LINT,), 0, 1, ("parked", 0, "merge")),
    ],
)
def test_a_fault_goes_to_the_step_that_wrote_the_work_within_its_retries(
    steps, failures, spare, outcome
):
    job = in_queue(definition := defined(*steps), spare_tries=spare)._replace(failures=failures)
    job = merges.after_fault(job, definition, "conflicts", "Mend it.")
    assert (job.state, job.steps_done, job.phase) == outcome


def test_nothing_starts_a_blank_conversation_on_a_conflict():
    job = merges.after_fault(in_queue(both := defined(AGENT, LINT)), both, "conflicts", "")
    step = merges.as_it_runs(AGENT, job)
    lost = recovery.after_loss(job, step, "continue", None, witnessed=False)
    failed = recovery.after_failure(job._replace(failures=0), step, "failed")
    for after in (job, lost, failed, job._replace(phase="command")):
        assert recovery.next_kind(after, step, message_waits=False) == "continue"
    answered = recovery.after_success(job, "continue")
    assert recovery.next_kind(answered, step, message_waits=False) is None
    back = merges.after_step(answered, both, now=9)
    assert (back.steps_done, back.phase, back.failures, back.merge.since) == (1, "merge", 1, 0)


def test_a_lost_check_is_run_again_in_the_same_round():
    job = in_queue(defined(AGENT), **ROUND)
    assert recovery.after_loss(job, AGENT, "verify", None, witnessed=False) == job


def test_each_queue_gives_its_turn_to_the_job_that_has_waited_longest():
    cases = {"late": ("main", 2), "early": ("main", 1), "other": ("release", 3)}
    jobs = [in_queue(defined(LINT), n, target=t, since=s) for n, (t, s) in cases.items()]
    assert merges.whose_turn(jobs, ()) == {"early", "other"}
    assert merges.whose_turn(jobs, [("/", "main")]) == {"other"}
    assert merges.whose_turn([jobs[0]._replace(in_flight=1), jobs[1]], ()) == {"late"}


@pytest.mark.parametrize(
    ("steps", "commit", "has_mail", "outcome"),
    [
        ((AGENT,), "new", False, ("done", None)),
        ((REVIEW,), "new", False, ("done", "merged into main unchecked, as it has no `verify`")),
        ((AGENT,), None, False, ("done", "main already has all of its work")),
        ((AGENT, LINT), "new", True, ("running", None)),
    ],
)
def test_how_a_merge_ends(steps, commit, has_mail, outcome):
    job = in_queue(definition := defined(*steps))._replace(merged="earlier")
    job = merges.finished(job, definition, commit, has_mail=has_mail)
    assert (job.state, job.reason) == outcome
    assert (job.merged, job.merging) == (commit or "earlier", None)


@pytest.mark.parametrize(
    ("state", "at", "has_begun", "outcome"),
    [
        ("done", 3, False, (0, "verify", "continue")),
        ("parked", 2, True, (0, "verify", "continue")),
        ("parked", 1, True, (1, "continue", "continue")),
        ("parked", 0, False, (0, "command", "restart")),
    ],
)
def test_a_message_wakes_the_step_that_can_take_it(state, at, has_begun, outcome):
    definition = defined(AGENT, REVIEW, LINT)
    job = merges.woken(JobRecord("r", "j", 0, "", state, at), definition, has_begun=has_begun)
    step = merges.as_it_runs(definition.steps[job.steps_done], job)
    assert (job.state, job.steps_done, job.phase, step.on_fail) == ("interrupted", *outcome)


@pytest.mark.parametrize("merging", [None, "{", "[]", Merging("/", "main", False, 5, 0).stored()])
def test_a_merge_that_no_crash_could_have_left_is_corrupt(merging):
    job = JobRecord("r", "j", 0, "", "interrupted", phase="merge", merging=merging)
    assert recovery.inconsistency(job, ["fix"], []).startswith("has a merge")
