"""A local run and a fleet's run get the same answers from the one job graph."""

import pytest

from muxcore.errors import BadInput, Refused
from muxcore.model import graph
from muxcore.model.records import JobRecord
from muxcore.temporal.records import Host, Job


def local(name, state, *needs):
    in_flight = 1 if state == "running" else None
    return JobRecord("r", name, 0, "\n".join(needs), state, in_flight=in_flight)


def on_fleet(name, state, *needs):
    phase = "waiting" if state in ("not_started", "interrupted") else state
    return Job(name, "q", needs, phase, None if state == "not_started" else Host("h", "id"))


@pytest.fixture(params=[local, on_fleet])
def job(request):
    return request.param


def test_jobs_that_have_begun_go_first_and_needs_hold_others_back(job):
    jobs = [
        job("new", "not_started", "done"),
        job("held", "not_started", "new"),
        job("begun", "interrupted"),
        job("busy", "running", "new"),
        job("done", "done"),
    ]
    assert [each.name for each in graph.startable(jobs)] == ["busy", "begun", "new"]


@pytest.mark.parametrize(
    ("first", "aborted", "ending"),
    [
        ("done", False, "interrupted"),
        ("done", True, "aborted"),
        ("parked", False, "parked"),
        ("aborted", False, "aborted"),
    ],
)
def test_how_a_run_ends_with_a_job_left(job, first, aborted, ending):
    jobs = [job("a", first), job("b", "not_started", "a")]
    assert graph.ending(jobs, aborted=aborted) == ending


@pytest.mark.parametrize(
    "states", [["done"], ["parked", "aborted", "done"], ["aborted", "done", "not_started"]]
)
def test_a_run_stands_for_its_one_unfinished_job(job, states):
    jobs = [job(f"j{number}", state) for number, state in enumerate(states)]
    assert graph.only_job("r", jobs[::-1]).name == "j0"


def test_a_run_with_two_jobs_under_way_names_both(job):
    with pytest.raises(BadInput, match=r"Name one of: r:a, r:b$"):
        graph.only_job("r", [job("a", "running"), job("b", "parked"), job("c", "done")])


def test_a_waiting_job_names_its_unmet_needs_and_cannot_be_retried(job):
    jobs = {"a": job("a", "parked"), "b": job("b", "done")}
    waiting = job("c", "not_started", "a", "b")
    assert graph.waiting_for_needs(waiting, jobs)[0] == "needs a (parked)"
    assert all(map(graph.may_retry, jobs.values()))
    with pytest.raises(Refused, match="r:c is not started"):
        graph.check_may_retry("r", waiting, "Wait.")
