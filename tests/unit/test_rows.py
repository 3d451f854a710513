"""The rows of `status` and the dashboard: their order, what is hidden, and their columns."""

import dataclasses

import pytest
from wcwidth import wcswidth

from muxcore.model.documents import AttemptStatus, JobStatus, LaunchStatus, RunStatus
from muxcore.model.rows import LONG_AGO, MOST_ENDED, View, arranged, as_line, laid_out
from muxcore.model.usage import Usage
from muxcore.system.branches import branch_at

NOW = 1000


def launch(id, state, at, activity=None, **more):
    facts = (None, "", "true", "/", 1, None, None, None, at, None, None)
    return dataclasses.replace(
        LaunchStatus(id, None, state, "pty", *facts, activity=activity), **more
    )


def run(id, state, at, *jobs):
    return RunStatus(id, "/plan.toml", state, "pty", 1, None, at, None, jobs)


def job(name, state, launch=None, activity=None):
    attempts = (AttemptStatus("step", "command", launch, 1, 1),) if launch else ()
    return JobStatus(name, state, "step", None, None, attempts, (), activity)


def listed(*statuses, **view):
    return [("!" if row.needs_person else "") + row.ref for row in rows_of(*statuses, **view)]


def rows_of(*statuses, **view):
    return arranged(statuses, NOW, View(**view)).rows


def test_the_longest_wait_comes_first_then_what_is_live_then_what_has_ended():
    found = listed(
        launch("asks", "running", 1, "blocked", waiting_since=9),
        launch("asked", "running", 2, "blocked", waiting_since=8),
        launch("older", "running", 2),
        launch("newer", "running", 3),
        launch("ended", "lost", 4),
    )
    assert found == ["!asked", "!asks", "newer", "older", "ended"]


def test_a_job_is_one_row_until_it_is_unfolded():
    jobs = job("calm", "not_started"), job("asks", "running", "step", "blocked")
    found = run("r", "running", 2, *jobs), launch("step", "running", 1, "blocked")
    assert listed(*found) == ["!r:asks", "r", "r:calm"]
    assert listed(*found, unfolded=None) == ["!r:asks", "step", "r", "r:calm"]


def test_a_parked_job_of_a_replaced_run_needs_nobody():
    found = listed(run("old", "parked", 1, job("j", "parked")), run("new", "done", 2))
    assert found == ["new", "old", "old:j"]


def test_only_what_has_ended_is_hidden_and_a_filter_finds_it():
    old = NOW - LONG_AGO
    kept = launch("live", "running", old), launch("sleeps", "asleep", old)
    night = run("r", "parked", old, job("good", "done"), job("bad", "parked"))
    assert listed(*kept, night, launch("gone", "exited", old)) == ["!r:bad", "live", "sleeps", "r"]
    assert listed(*kept, night, words="DONE goo") == ["r", "r:good"]
    ended = [launch(f"e{at}", "lost", at) for at in range(MOST_ENDED + 3)]
    rows, hidden = arranged(ended, NOW, View())
    assert (rows[-1].ref, hidden, len(listed(*ended, shows_all=True))) == ("e3", 3, len(ended))


def test_an_agent_that_was_ended_after_its_turn_reads_as_a_success():
    attempt = AttemptStatus("step", "command", "agent", 1, 1, "succeeded")
    done = JobStatus("j", "done", None, None, None, (attempt,), (), None)
    *_, step = rows_of(run("r", "done", 2, done), launch("agent", "aborted", 1), unfolded=None)
    assert (step.name, step.state) == ("j/step", "succeeded")


def test_a_limited_job_shows_its_time_its_branch_and_its_cost():
    facts = {"limited_until": 2e9, "usage": Usage(1200, 300, cost=0.4), "cost_is_estimate": True}
    limited = dataclasses.replace(job("j", "running", "agent", "limited"), branch="fix/1", **facts)
    _, row = rows_of(run("r", "running", 1, limited))
    assert (row.state, row.needs_person, row.cost) == ("limited", False, "~$0.40")
    assert row.summary.startswith("limited until 2033-05-1")
    assert row.notes == ("step: step", "branch: fix/1", "usage: 1.5k tokens, ~$0.40")


@pytest.mark.parametrize("width", [40, 80, 200])
@pytest.mark.parametrize("text", ["word " * 60, "漢字" * 60, "\x1b[2J\n" * 60])
def test_a_row_fits_whatever_it_holds(width, text):
    facts = dict.fromkeys(("name", "task", "branch"), text) | {"usage": Usage(1, 1, cost=12.5)}
    rows = rows_of(launch("0123456789", "running", 1, "blocked", waiting_since=NOW - 600, **facts))
    widths, [cells] = laid_out(rows, width, NOW)
    assert 0 < wcswidth(as_line(cells)) <= width
    if width >= 80:
        assert (cells["WAITED"].strip(), cells["COST"].strip()) == ("10m", "$12.50")
        assert widths["BRANCH"] >= 12 and widths["TASK"] >= 16


def test_a_branch_is_read_from_a_checkout_or_a_worktree(tmp_path):
    files = {
        "main/.git/HEAD": "ref: refs/heads/main\n",
        "main/.git/worktrees/w/HEAD": "ref: refs/heads/fix/1\n",
        "main/w/.git": "gitdir: ../.git/worktrees/w\n",
        "main/detached/.git/HEAD": "0" * 40,
        "main/src/file": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = [branch_at(str(tmp_path / "main" / name)) for name in ("src", "w", "detached")]
    assert found == ["main", "fix/1", None]
