"""The order of the dashboard's rows."""

import dataclasses

from muxcore.feed import Snapshot
from muxcore.model.documents import AttemptStatus, JobStatus, LaunchStatus, RunStatus
from muxcore.model.usage import Usage
from muxcore.watch.rows import MOST_ENDED, arranged


def launch(id, state, at, activity=None):
    facts = (None, "", "true", "/", 1, None, None, None, at, None, None)
    return LaunchStatus(id, None, state, "pty", *facts, activity=activity)


def run(id, state, at, *jobs):
    return RunStatus(id, "/plan.toml", state, "pty", 1, None, at, None, jobs)


def job(name, state, launch=None, activity=None):
    attempts = (AttemptStatus("step", "command", launch, 1, 1),) if launch else ()
    return JobStatus(name, state, "step", None, None, attempts, (), activity)


def listed(*statuses):
    return [("!" if row.needs_person else "") + row.ref for row in rows_of(*statuses)]


def rows_of(*statuses):
    return arranged([Snapshot(None, statuses, "up")])


def test_blocked_comes_before_live_and_live_before_ended():
    found = listed(
        launch("blocked", "running", 1, "blocked"),
        launch("older", "running", 2),
        launch("newer", "running", 3),
        launch("ended", "lost", 4),
    )
    assert found == ["!blocked", "newer", "older", "ended"]


def test_a_blocked_step_calls_once_through_its_job():
    jobs = job("calm", "not_started"), job("asks", "running", "step", "blocked")
    found = listed(run("r", "running", 2, *jobs), launch("step", "running", 1, "blocked"))
    assert found == ["!r:asks", "r", "r:calm", "step"]


def test_a_parked_job_of_a_replaced_run_needs_nobody():
    found = listed(run("old", "parked", 1, job("j", "parked")), run("new", "done", 2))
    assert found == ["new", "old", "old:j"]


def test_only_ended_rows_are_ever_left_out():
    ended = [launch(f"e{at}", "lost", at) for at in range(1, MOST_ENDED + 2)]
    found = listed(launch("live", "running", 0), *ended)
    assert (found[0], found[-1], len(found)) == ("live", "e2", MOST_ENDED + 1)


def test_an_agent_that_was_ended_after_its_turn_reads_as_a_success():
    attempt = AttemptStatus("step", "command", "agent", 1, 1, "succeeded")
    done = JobStatus("j", "done", None, None, None, (attempt,), (), None)
    *_, step = rows_of(run("r", "done", 2, done), launch("agent", "aborted", 1))
    assert (step.name, step.state) == ("j:step", "succeeded")


def test_a_limited_job_shows_its_time_its_branch_and_its_cost():
    facts = {"limited_until": 2e9, "usage": Usage(1200, 300, cost=0.4), "cost_is_estimate": True}
    limited = dataclasses.replace(job("j", "running", "agent", "limited"), branch="fix/1", **facts)
    _, row = rows_of(run("r", "running", 1, limited))
    assert (row.state, row.needs_person, row.cost) == ("limited", False, "~$0.40")
    assert row.summary.startswith("limited until 2033-05-1")
    assert row.notes == ("branch: fix/1", "usage: 1.5k tokens, ~$0.40")
