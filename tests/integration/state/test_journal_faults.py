"""A journal that cannot be trusted is refused, and left as it was."""

import contextlib
import sqlite3
import subprocess

import pytest
from support.harness import cli, cli_json

import muxcore
from muxcore.journal import database


def in_sql(statement):
    def damage(path):
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute(statement)

    return damage


DAMAGE = {
    "newer": in_sql("PRAGMA user_version = 99"),
    "not a database": lambda path: path.write_bytes(b"plain text\n" * 500),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "table gone": in_sql("DROP TABLE launches"),
    "unknown state": in_sql("UPDATE launches SET state = 'dancing'"),
    "unreadable pane": in_sql("UPDATE launches SET pane = '{'"),
}


@pytest.mark.sample("newer", "not a database", "cut short", "unknown state")
@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_halts_with_status_4(sandbox, kind):
    cli("launch", "--name", "n", "--wait", "--", "true")
    journal = sandbox.state_dir / "journal.db"
    DAMAGE[kind](journal)
    before = journal.read_bytes()
    for words in (["status"], ["status", "n"], ["capture", "n"], ["close", "n"]):
        done = cli(*words)
        assert (done.returncode, done.stderr.count("\n")) == (4, 1)
        assert str(journal) in done.stderr
    assert cli_json("wait", "n")[1]["exit_status"] == 4
    assert journal.read_bytes() == before


def test_a_busy_journal_refuses_writers_and_serves_readers(sandbox, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.1)
    cli("status")
    with contextlib.closing(sqlite3.connect(sandbox.state_dir / "journal.db")) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert muxcore.index().launches == ()
        with pytest.raises(muxcore.Refused, match="busy"):
            muxcore.launch(["true"])
    assert list(sandbox.state_dir.glob("launches/*")) == []


def test_many_first_openers_at_once(sandbox):
    openers = [subprocess.Popen(["muxcore", "status"], stdout=subprocess.DEVNULL) for _ in range(8)]
    assert [opener.wait() for opener in openers] == [0] * 8
    assert sandbox.state_dir.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "statement", ["INSERT INTO history VALUES (NULL)", "SELECT nothing_such FROM runs", "SELECT ?"]
)
def test_a_mistake_of_muxcores_own_is_not_called_damage(sandbox, statement):
    with pytest.raises(muxcore.MuxcoreError, match="a bug in muxcore") as error:
        database.Journal(sandbox.state_dir).query(statement)
    assert error.value.exit_status == 1
