"""Numbered migrations. `PRAGMA user_version` counts those applied; a released one never changes."""

import contextlib
import json
import os
import shlex
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from muxcore.hints import Reader, hint, worded_for
from muxcore.model.keys import RequestKey, fingerprint

LAUNCHES = """
CREATE TABLE launches (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    name TEXT,
    state TEXT NOT NULL,
    backend TEXT NOT NULL,
    command TEXT NOT NULL,
    cwd TEXT NOT NULL,
    boot TEXT NOT NULL,
    created_at REAL NOT NULL,
    deadline REAL NOT NULL,
    close_on_success INTEGER NOT NULL,
    pane TEXT,
    pane_closed INTEGER NOT NULL,
    sends INTEGER NOT NULL,
    process TEXT,
    stop_reason TEXT,
    stop_asked_at REAL,
    exit_code INTEGER,
    error TEXT,
    started_at REAL,
    ended_at REAL
);
CREATE INDEX launches_by_name ON launches (name) WHERE name IS NOT NULL;
CREATE INDEX live_launches ON launches (number) WHERE state IN ('pending', 'running')
"""

RUNS = """
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    plan TEXT NOT NULL,
    state TEXT NOT NULL,
    backend TEXT NOT NULL,
    backend_asked INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    created_at REAL NOT NULL,
    ended_at REAL
);
CREATE INDEX runs_by_plan ON runs (plan);
CREATE TABLE jobs (
    run TEXT NOT NULL,
    name TEXT NOT NULL,
    position INTEGER NOT NULL,
    needs TEXT NOT NULL,
    state TEXT NOT NULL,
    steps_done INTEGER NOT NULL,
    phase TEXT NOT NULL,
    in_flight INTEGER,
    failures INTEGER NOT NULL,
    losses INTEGER NOT NULL,
    transcript_mark TEXT,
    reason TEXT,
    action TEXT,
    PRIMARY KEY (run, name)
);
CREATE TABLE steps (
    run TEXT NOT NULL,
    job TEXT NOT NULL,
    position INTEGER NOT NULL,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    interactive INTEGER NOT NULL,
    continues INTEGER NOT NULL,
    PRIMARY KEY (run, job, position)
);
CREATE TABLE attempts (
    number INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    job TEXT NOT NULL,
    step TEXT NOT NULL,
    kind TEXT NOT NULL,
    launch TEXT NOT NULL UNIQUE,
    generation INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    message TEXT,
    outcome TEXT
);
CREATE INDEX attempts_by_job ON attempts (run, job)
"""

MESSAGES = """
CREATE TABLE messages (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    recipient TEXT NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    state TEXT NOT NULL,
    when_ready INTEGER NOT NULL,
    sender TEXT,
    wakes INTEGER NOT NULL,
    finished INTEGER NOT NULL,
    refusal TEXT
);
CREATE INDEX messages_by_recipient ON messages (recipient, state)
"""

# This only adds, so that a driver of the earlier version can go on with its run. What is already
# there gets one event, for the state that it is in.
HISTORY = """
ALTER TABLE runs ADD parallel INTEGER NOT NULL DEFAULT 1;
ALTER TABLE jobs ADD definition TEXT;
CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    type TEXT NOT NULL,
    ref TEXT NOT NULL,
    launch TEXT,
    run TEXT,
    job TEXT,
    facts TEXT NOT NULL DEFAULT '{}'
);
CREATE INDEX events_by_launch ON events (launch) WHERE launch IS NOT NULL;
CREATE INDEX events_by_run ON events (run) WHERE run IS NOT NULL;
CREATE TABLE history (pruned_through INTEGER NOT NULL);
INSERT INTO history VALUES (0);
UPDATE messages SET state = 'refused' WHERE refusal IS NOT NULL;
INSERT INTO events (time, type, ref, launch, run, job, facts)
    SELECT coalesce(ended_at, created_at), 'launch.' || state, id, id, run, job,
        json_object('exit_code', exit_code)
    FROM launches LEFT JOIN attempts ON launch = id ORDER BY launches.number;
INSERT INTO events (time, type, ref, run, job)
    SELECT created_at, 'job.' || jobs.state, id || ':' || name, id, name
    FROM jobs JOIN runs ON run = id ORDER BY number, position;
INSERT INTO events (time, type, ref, run)
    SELECT coalesce(ended_at, created_at), 'run.' || state, id, id FROM runs ORDER BY number;
INSERT INTO events (time, type, ref, launch, run, job, facts)
    SELECT time, 'message.' || state, recipient, launch, run, job, json_object('message', id)
    FROM messages JOIN events ON ref = recipient ORDER BY number
"""

AGENTS = """
ALTER TABLE launches ADD agent TEXT;
ALTER TABLE launches ADD activity TEXT;
ALTER TABLE launches ADD dialog TEXT;
ALTER TABLE launches ADD transcript TEXT;
ALTER TABLE launches ADD prompt_pending INTEGER NOT NULL DEFAULT 0;
ALTER TABLE launches ADD parent TEXT;
ALTER TABLE launches ADD key TEXT;
ALTER TABLE launches ADD digest TEXT;
CREATE INDEX launches_by_parent ON launches (parent) WHERE parent IS NOT NULL;
CREATE UNIQUE INDEX launches_by_key ON launches (key) WHERE key IS NOT NULL;
ALTER TABLE messages ADD literal INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD force INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD transcript TEXT;
ALTER TABLE messages ADD mark TEXT
"""

# `jobs.changed` is the value of `runs.changes` when the job was last written.
QUEUES = """
ALTER TABLE runs ADD notify TEXT;
ALTER TABLE runs ADD place TEXT;
ALTER TABLE runs ADD session TEXT;
ALTER TABLE runs ADD changes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD changed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD version TEXT;
ALTER TABLE jobs ADD service_step INTEGER;
ALTER TABLE jobs ADD failed_at TEXT;
ALTER TABLE jobs ADD retry_key TEXT;
ALTER TABLE jobs ADD conversation TEXT;
ALTER TABLE jobs ADD transcript TEXT;
ALTER TABLE attempts ADD typed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX jobs_by_change ON jobs (run, changed);
CREATE INDEX open_panes ON launches (id) WHERE pane IS NOT NULL AND NOT pane_closed
"""

# An added job's launch options move from the job to its one step. A driver of version 0.1 takes no
# changes, so it loses its place as its run's owner, and requests wait until it has left. The
# columns launches.digest and jobs.retry_key stay, empty: SQLite before 3.35 cannot drop a column.
REQUESTS = """
ALTER TABLE runs ADD pruned INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD passed TEXT NOT NULL DEFAULT '';
CREATE TABLE requests (
    verb TEXT NOT NULL,
    key TEXT NOT NULL,
    scope TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    owner TEXT NOT NULL,
    message TEXT,
    outcome TEXT,
    PRIMARY KEY (verb, key, scope)
);
CREATE INDEX requests_by_owner ON requests (owner);
DROP INDEX launches_by_key;
UPDATE jobs SET definition = json_set(definition,
    '$.steps[0].backend', json_extract(definition, '$.backend'),
    '$.steps[0].place', json_extract(definition, '$.place'),
    '$.steps[0].session', json_extract(definition, '$.session'),
    '$.steps[0].log', json(json_type(definition, '$.log')))
WHERE json_valid(definition) AND json_extract(definition, '$.added');
UPDATE runs SET owner = 0 WHERE id IN (SELECT run FROM jobs WHERE definition IS NULL);
UPDATE launches SET pane_closed = 1 WHERE backend = 'wezterm' AND json_valid(pane)
    AND json_extract(pane, '$.details.wezterm') IS NULL
"""

CONVERSATIONS = """
ALTER TABLE launches ADD conversation TEXT;
ALTER TABLE launches ADD usage TEXT;
ALTER TABLE launches ADD accounted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE launches ADD limited_until REAL;
ALTER TABLE launches ADD background INTEGER;
ALTER TABLE runs ADD budget TEXT;
ALTER TABLE jobs ADD limited_agent TEXT;
ALTER TABLE jobs ADD limited_until REAL;
ALTER TABLE jobs ADD limited_since REAL;
ALTER TABLE jobs ADD head TEXT;
ALTER TABLE jobs ADD paused INTEGER NOT NULL DEFAULT 0;
CREATE INDEX launches_by_transcript ON launches (transcript) WHERE transcript IS NOT NULL;
CREATE INDEX limited_jobs ON jobs (run) WHERE limited_agent IS NOT NULL
"""

MERGES = """
ALTER TABLE jobs ADD after TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD merged TEXT;
ALTER TABLE jobs ADD merging TEXT;
ALTER TABLE jobs ADD before_check TEXT;
ALTER TABLE jobs ADD sent_back INTEGER NOT NULL DEFAULT 0
"""

DIALOGS = """
ALTER TABLE launches ADD dialog_id TEXT;
ALTER TABLE launches ADD dialog_state TEXT;
ALTER TABLE launches ADD chosen TEXT
"""

RESTORING = """
ALTER TABLE launches ADD origin TEXT;
ALTER TABLE launches ADD resumes TEXT;
ALTER TABLE launches ADD restored_as TEXT;
ALTER TABLE launches ADD earlier_usage TEXT;
CREATE INDEX launches_by_origin ON launches (origin) WHERE origin IS NOT NULL;
CREATE INDEX sleeping_launches ON launches (number) WHERE state = 'asleep'
"""

ATTENTION = """
ALTER TABLE launches ADD task TEXT;
ALTER TABLE launches ADD branch TEXT;
ALTER TABLE launches ADD waiting_since REAL
"""

MIGRATIONS = (
    LAUNCHES,
    RUNS,
    MESSAGES,
    HISTORY,
    AGENTS,
    QUEUES,
    REQUESTS,
    CONVERSATIONS,
    MERGES,
    DIALOGS,
    RESTORING,
    ATTENTION,
)


def migrate(connection: sqlite3.Connection, version: int, root: Path) -> None:
    """Inside the caller's transaction."""
    for migration in MIGRATIONS[version:]:
        _execute(connection, migration)
        if migration is REQUESTS:
            _carry_over_keys(connection, root)
            _reword_advice(connection)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def is_as_migrated(connection: sqlite3.Connection, version: int) -> bool:
    """Whether the journal has every table, column and index that its migrations made."""
    sql = """SELECT object.name, part.name
        FROM sqlite_master AS object LEFT JOIN pragma_table_info(object.name) AS part"""
    with contextlib.closing(sqlite3.connect(":memory:")) as model:
        for migration in MIGRATIONS[:version]:
            _execute(model, migration)
        return set(model.execute(sql)) <= set(connection.execute(sql))


def _execute(connection: sqlite3.Connection, statements: str) -> None:
    for statement in statements.split(";"):
        connection.execute(statement)


def _carry_over_keys(connection: sqlite3.Connection, root: Path) -> None:
    """Each fingerprint has the parts that version 0.1 recorded. See also `mailbox.py`."""
    sql = "INSERT OR IGNORE INTO requests VALUES (?, ?, ?, ?, ?, NULL, '')"
    for key, owner in [*_keys_of_launches(connection), *_keys_of_jobs(connection)]:
        connection.execute(sql, (*key.identity, json.dumps(key.fingerprint), owner))
    for path in root.glob("launches/*/keys-*"):  # its name and its text are digests already
        launch = path.parent.name
        with contextlib.suppress(OSError, ValueError):
            parts = json.dumps(fingerprint({"recipient": launch}) | {"sequence": path.read_text()})
            connection.execute(sql, ("keys", path.name.removeprefix("keys-"), "", parts, launch))
    connection.execute("UPDATE launches SET digest = NULL")
    connection.execute("UPDATE jobs SET retry_key = NULL")
    shutil.rmtree(root / "requests", ignore_errors=True)  # replies to ssh, which may hold secrets


def _keys_of_launches(connection: sqlite3.Connection) -> Iterator[tuple[RequestKey, str]]:
    sql = "SELECT id, key, cwd, command, agent FROM launches WHERE key IS NOT NULL"
    for launch, key, cwd, command, agent in connection.execute(sql):
        parts: dict[str, object] = {"directory": os.path.realpath(os.fsdecode(cwd))}
        # A long command was shortened, and an agent's command may have been built by its plugin.
        if agent in (None, "none") and len(command := os.fsdecode(command)) < 300:
            with contextlib.suppress(ValueError):
                parts["command"] = shlex.split(command)
        yield RequestKey("launch", os.fsdecode(key), fingerprint(parts)), launch


def _keys_of_jobs(connection: sqlite3.Connection) -> Iterator[tuple[RequestKey, str]]:
    sql = "SELECT run, name, retry_key, definition FROM jobs"
    for run, name, retry_key, definition in connection.execute(sql):
        ref = f"{run}:{name}"
        if retry_key:
            yield RequestKey("retry", os.fsdecode(retry_key), fingerprint({"job": ref})), ref
        with contextlib.suppress(ValueError, TypeError, LookupError):  # reading the job reports it
            if key := (job := json.loads(definition))["key"]:
                parts = job["steps"][0] | {
                    part: job[part] for part in ("name", "needs", "worktree")
                }
                parts |= {"directory": os.path.realpath(job["cwd"]), "environment": job["env"]}
                yield RequestKey("add", key, fingerprint(parts), run), ref


def _reword_advice(connection: sqlite3.Connection) -> None:
    """Version 0.1 advised `resume --retry` for a parked job, which a live driver refuses."""
    sql = "SELECT run, name FROM jobs WHERE instr(action, 'muxcore resume ' || run || ' --retry')"
    for run, name in connection.execute(sql).fetchall():
        with worded_for(Reader()):
            action = f"Fix the cause, then {hint('retry', f'{run}:{name}')}"
        sql = "UPDATE jobs SET action = ? WHERE run = ? AND name = ?"
        connection.execute(sql, (action, run, name))
