"""What a fleet refuses, and that its records stay within Temporal's limits. No server is up."""

import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.harness import cli
from support.plans import job, step

from muxcore.errors import BadInput
from muxcore.model.documents import AttemptStatus, JobStatus, RunStatus
from muxcore.model.plans import JobDefinition, Plan, Step
from muxcore.temporal import Fleet, records, submission
from muxcore.temporal.host import Permit, clocks
from muxcore.temporal.workflow import MOST_ATTEMPTS
from muxcore.testing import require
from muxcore.verbs.abort import Abort
from muxcore.verbs.merge import Merge
from muxcore.verbs.prune import Prune
from muxcore.verbs.refs import Find
from muxcore.verbs.retry import Retry
from muxcore.verbs.wait import Wait


@pytest.fixture
def nowhere():
    """A port of our own, on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize("verb", ["run", "status", "wait", "abort", "retry", "worker"])
def test_an_unreachable_server_exits_69(harness, nowhere, verb):
    refs = [] if verb == "worker" else [harness.plan(job("one"))]
    done = cli(verb, *refs, "--temporal", nowhere)
    assert (done.returncode, f"cannot reach Temporal at {nowhere}" in done.stderr) == (69, True)
    assert not harness.log()


@pytest.mark.parametrize(
    ("jobs", "keys", "named"),
    [
        ([job("db", step("serve", ready={"port": 1}))], {}, "job 'db', step 'serve': `ready`"),
        ([job("one")], {"notify": ["true"]}, "`notify` cannot span hosts"),
        ([job("one", worktree="b", merge="main")], {}, "job 'one': `merge` cannot span hosts"),
        ([job("one", queue="muxcore-runs")], {}, "job 'one': `queue`"),
        ([job("one", env={"A": random.Random(0).randbytes(800_000).hex()})], {}, "768 KiB"),
    ],
    ids=["ready", "notify", "merge", "queue", "size"],
)
def test_what_cannot_span_hosts_is_refused_by_name(harness, nowhere, jobs, keys, named):
    done = cli("run", harness.plan(*jobs, **keys), "--temporal", nowhere)
    assert (done.returncode, named in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    "words",
    [
        ("worker", "--slots", "0"),
        ("worker", "--queue", ""),
        ("worker", "--name=-x"),
        ("status", "--host", "north"),
        ("abort", "plan.toml", "--close"),
    ],
    ids=" ".join,
)
def test_bad_flags_are_refused_before_any_connection(harness, nowhere, words):
    assert cli(*words, "--temporal", nowhere).returncode == 2


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        (Abort(["r"], tree=True), "`abort` with `tree`"),
        (Wait(["r"], output="x"), "`wait` with `output`"),
        (Retry("r:j", key="k"), "`retry` with `key`"),
        (Retry("r:j", check=True), "`retry` with `check`"),
        (Merge(["r:j"]), "`merge`"),
        (Prune(), "`prune`"),
        (Find("r:j", "launch"), "a job's launch"),
    ],
)
def test_a_verb_or_option_that_cannot_span_is_refused_by_name(sandbox, nowhere, request_, named):
    with pytest.raises(BadInput, match=f"{named} cannot span a fleet"):
        Fleet(nowhere).call(request_)


def test_without_the_extra_it_says_how_to_install_it(harness, nowhere):
    absent = "import sys; sys.modules['temporalio'] = None"
    done = harness.cli("status", "--temporal", nowhere, preamble=absent)
    assert (done.returncode, "pip install" in done.stderr) == (2, True), done.stderr


def test_a_permit_that_has_lapsed_cannot_be_renewed():
    permit = Permit(60)
    permit.renew(clocks())
    assert not permit.is_set()
    steady, wall = clocks()
    permit.renew((steady, wall - 61))  # as after a suspend, which only the wall clock shows
    permit.renew(clocks())
    assert permit.is_set()


def test_the_largest_run_fits_in_one_payload(sandbox):
    chance = random.Random(0)

    def noise(size):
        return chance.randbytes(size).hex()

    def seen(name):
        attempts = tuple(
            AttemptStatus("s", "command", noise(5), 1, 4242, "exited", f"%{n}", 1, *times)
            for n in range(MOST_ATTEMPTS // 2000)
            for times in [[1.8e9 + 1e5 * chance.random() for _ in "ab"]]
        )
        status = JobStatus(name, "parked", "s", "step s exited with status 1", None, attempts, ())
        return RunStatus(noise(5), name, "parked", "pty", 1, None, 1.8e9, None, (status,))

    names = [f"job-{number}" for number in range(2000)]
    jobs = {n: JobDefinition(n, "/", {}, (), (Step("s", (noise(310),)),)) for n in names}
    plan = Plan("/plan.toml", 200, None, jobs)
    assert len(records.pack(plan)) > 0.9 * submission.LARGEST_PACKED_PLAN
    run = submission.new_run(plan, None)
    for name in names:
        host = records.Host(noise(6), noise(16))
        run.jobs[name] = run.jobs[name]._replace(host=host, seen=records.to_json(seen(name)))
    assert len(records.pack(run)) < 2_000_000


def test_the_demo_runs_its_plan_on_both_workers():
    require("temporal")
    demo = Path(__file__).parents[3] / "docs/demo_fleet.py"
    done = subprocess.run([sys.executable, demo], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("done: 5 done", "host: north", "host: south"))
