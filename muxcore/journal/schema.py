"""Numbered migrations. `PRAGMA user_version` counts those applied; a released one never changes."""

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

MIGRATIONS = (LAUNCHES,)
