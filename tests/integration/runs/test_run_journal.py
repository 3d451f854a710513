"""Old, corrupt and forgotten records."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.harness import is_alive
from support.plans import held, job, step

import muxcore
from muxcore.journal.schema import MIGRATIONS

FORMAT_1 = Path(__file__).parents[2] / "data" / "journal-format-1.sql"


def test_a_journal_from_the_launch_only_code_gains_runs_and_keeps_its_launches(harness):
    harness.sandbox.state_dir.mkdir()
    with closing(sqlite3.connect(harness.sandbox.state_dir / "journal.db")) as connection:
        connection.executescript(FORMAT_1.read_text())
    before = harness.sql("SELECT * FROM launches")
    assert muxcore.run(harness.plan(job("a"))).state == "done"
    assert harness.sql("PRAGMA user_version") == [(len(MIGRATIONS),)]
    after = harness.sql("SELECT * FROM launches")
    assert [new[: len(old)] for old, new in zip(before, after, strict=False)] == before
    assert muxcore.get("seven").status().exit_code == 7


DAMAGE = [
    "DELETE FROM attempts WHERE step = 'b'",
    "DELETE FROM attempts WHERE step = 'a'",
    "DELETE FROM launches WHERE state = 'running'",
    "DELETE FROM jobs",
    "DELETE FROM steps",
    "UPDATE jobs SET in_flight = NULL",
    "UPDATE jobs SET steps_done = 0",
    "UPDATE jobs SET steps_done = 9",
    "UPDATE jobs SET steps_done = 'one'",
    "UPDATE jobs SET state = 'done'",
    "UPDATE jobs SET state = 'parked'",
    "UPDATE jobs SET phase = 'bogus'",
    "UPDATE runs SET state = 'bogus'",
    "UPDATE runs SET generation = 'one'",
]


def test_what_no_crash_can_cause_halts_and_is_left_untouched(harness):
    harness.plan(job("j", step("a"), held("b"), step("c")))
    harness.crash_in("b")
    harness.release("b")
    journal = sqlite3.connect(harness.sandbox.state_dir / "journal.db")
    with closing(journal), closing(sqlite3.connect(":memory:")) as sound:
        journal.backup(sound)
        for damage in DAMAGE:
            harness.sql(damage)
            before = harness.dump()
            with pytest.raises(muxcore.CorruptState):
                muxcore.run(harness.path)
            assert (harness.dump(), harness.log()) == (before, ["a", "b"]), damage
            sound.backup(journal)
    assert muxcore.run(harness.path).state == "done"


def test_a_corrupt_run_gives_status_4_until_it_is_started_afresh(harness):
    harness.plan(job("j", held("a")))
    harness.crash_in("a")
    harness.sql("UPDATE jobs SET in_flight = NULL")
    before = harness.dump()
    for words in (["run", "--detach", harness.path], ["resume", harness.path], ["resume"]):
        result = harness.cli(*words)
        assert (result.returncode, "job 'j'" in result.stderr) == (4, True)
    assert harness.dump() == before
    harness.plan(job("b"))
    assert muxcore.run(harness.path, fresh=True).state == "done"
    assert not is_alive(harness.pid("a"))


def test_a_missing_launch_directory_is_corrupt_and_not_a_loss(harness):
    harness.plan(job("j", held("a")))
    harness.crash_in("a")
    (harness.sandbox.state_dir / "launches").rename(harness.sandbox.home / "moved")
    with pytest.raises(muxcore.CorruptState, match="is missing"):
        harness.run().resume()
    assert harness.log() == ["a"]


def test_prune_forgets_ended_runs_whose_panes_are_gone(harness):
    failing = job("j", step("a"), step("b", ["false"]))
    done = muxcore.run(harness.plan(job("a"), file="done.toml"), detach=True)
    parked = muxcore.run(harness.plan(failing, file="parked.toml"))
    done.wait()
    assert muxcore.prune("1h") == []
    assert done.id in muxcore.prune()
    assert "output of a" in muxcore.get(parked.status().jobs[0].attempts[0].launch).capture()
    parked.abort()
    assert muxcore.prune() == [], "the pane of its failed step is still open"
    parked.close()
    assert parked.id in muxcore.prune()
    assert not [
        line for line in harness.dump() if re.match('INSERT INTO "(launches|events|mess)', line)
    ]
    assert not list(harness.sandbox.state_dir.glob("launches/*"))
    assert not list(harness.sandbox.state_dir.glob("drivers/*.log"))


def test_prune_never_makes_an_earlier_run_the_newest(harness):
    earlier = muxcore.run(harness.plan(job("j", step("a", ["false"]))))
    later = muxcore.run(harness.plan(job("j")), fresh=True)
    assert earlier.id not in muxcore.prune(), "its failed pane is still open"
    assert muxcore.get(harness.path).id == later.id
    earlier.close()
    assert earlier.id in muxcore.prune()
    assert muxcore.get(harness.path).id == later.id
