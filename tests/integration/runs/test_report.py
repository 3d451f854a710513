"""`report` on real runs and repositories. The journeys have it with real agents and merges."""

import asyncio
import json
import re

from support.mcp_client import connect
from support.plans import git, job, repository, step
from support.stand_in_ssh import use_stand_in_ssh

import muxcore
from muxcore import aio

FIELDS = "name state reason action answer denied branch worktree changes merged usage"


def test_it_tells_the_same_in_text_json_and_python_and_after_clean(harness):
    repo = repository(harness.sandbox.home / "app")
    work = step("s", "printf 'a\\nb\\n' > new")
    plan = harness.plan(
        job("good", work, cwd=str(repo), worktree="fix/good"),
        job("bad", step("s", "test -e mended")),
    )
    run = muxcore.run(plan)
    document = json.loads(harness.cli("report", "--json").stdout)
    assert [list(document), list(document["jobs"][0])] == [["jobs", "usage"], FIELDS.split()]
    assert document["jobs"][0]["changes"] == {"files": 1, "added": 2, "removed": 0}
    assert document == run.report().as_json() == asyncio.run(aio.report(plan)).as_json()

    text = harness.cli("report").stdout
    assert re.search(r"(?s)Needs you\n  bad: .*Done\n  good  1 file \+2 -0\n.*muxcore diff", text)
    harness.sandbox.write("mended", "")
    assert harness.cli(*re.search(r"(?m)^ +muxcore (retry .*)", text)[1].split()).returncode == 0
    assert run.wait().state == "done"

    tree = run.report().jobs[0].worktree
    git(tree, "add", "new")
    git(tree, "commit", "-qm", "New")
    git(repo, "merge", "-q", "fix/good")
    assert muxcore.clean([run.id]).removed
    [good] = muxcore.report(f"{plan}:good").jobs
    assert (good.branch, good.worktree, good.changes) == ("fix/good", None, (1, 2, 0))
    assert "1 file +2 -0" in harness.cli("report", f"{plan}:good").stdout


def test_with_no_run_it_covers_the_last_day_and_whatever_is_unfinished(harness):
    assert json.loads(harness.cli("report", "--json").stdout) == {"jobs": [], "usage": None}
    assert "no run to report on" in harness.cli("report").stdout
    for name, command in [("old", "true"), ("stuck", "false"), ("one", "true"), ("two", "true")]:
        muxcore.add(name, [command], name=name).run.wait()
    harness.sql("UPDATE runs SET ended_at = ended_at - 90000 WHERE plan IN ('old', 'stuck')")
    assert [each.name for each in muxcore.report().jobs] == ["stuck", "one", "two"]
    muxcore.get("stuck").abort()
    harness.sql("UPDATE runs SET ended_at = ended_at - 90000")
    assert [each.name for each in muxcore.report().jobs] == ["two"]


def test_a_model_and_a_person_read_it_from_another_host(harness):
    use_stand_in_ssh(harness.sandbox)
    plan = harness.plan(job("good", step("s", ["true"])), job("bad", step("s", ["false"])))
    run = muxcore.Client(host="far").run(plan)
    assert (
        f"  muxcore --host far retry {run.id}:bad\n"
        in harness.cli("--host", "far", "report").stdout
    )
    with connect(harness.sandbox, "--host", "far") as server:
        assert [each["name"] for each in server.call("report")["jobs"]] == ["bad", "good"]
