"""The states of launches, messages, jobs and runs, and every change between them.

Theory of operation
-------------------

There is no daemon. Each process reads records from the journal, looks at the world, and writes
what has changed. Every write goes through `journal/writer.py`, which checks it against the tables
below and appends an event, such as `launch.exited`, in the same transaction.

A launch is recorded as `pending` before its pane exists. From then on its state follows the
evidence that its runner leaves (`launches.judge`), so any process may bring it up to date.

A launch never runs twice. An agent that is restored or woken goes on in a new launch, which has
the first as its `origin`. The launches of one agent are its line, and any of their ids stands for
the newest.

A message is `queued` before anything is typed, and turns `unknown` just before its first key. A
crash therefore leaves it in the truthful state, and it is never sent twice. It goes back to
`queued` only if it was the argument of a command that never ran.

Jobs and runs are changed by the run's driver (`recovery`), and by requests such as an abort. A
driver that has died can write nothing, so the next process to look records the interruption.
"""

from collections.abc import Mapping
from typing import Literal

LaunchState = Literal[
    "pending", "running", "failed", "exited", "lost", "aborted", "asleep", "woken"
]
MessageState = Literal["queued", "unknown", "delivered", "withdrawn", "refused"]
JobState = Literal["not_started", "running", "interrupted", "done", "parked", "aborted"]
RunState = Literal["running", "interrupted", "done", "parked", "aborted"]

# For each state, those that may follow it. None stands for "not yet recorded".
TRANSITIONS: Mapping[str, Mapping[str | None, set[str]]] = {
    "launch": {
        None: {"pending"},
        "pending": {"running", "failed", "lost", "aborted"},
        "running": {"exited", "failed", "lost", "aborted", "asleep"},
        "asleep": {"woken", "aborted"},
    },
    "message": {
        None: {"queued"},
        "queued": {"unknown", "withdrawn", "refused"},
        "unknown": {"delivered", "queued"},
    },
    "job": {
        None: {"not_started"},
        "not_started": {"running", "parked", "aborted"},
        "running": {"interrupted", "done", "parked", "aborted"},
        "interrupted": {"running", "done", "parked", "aborted"},
        "parked": {"interrupted", "done", "aborted"},  # done: its last step was edited out
        "aborted": {"interrupted", "done"},
        "done": {"interrupted"},
    },
    "run": {
        None: {"running"},
        "running": {"interrupted", "done", "parked", "aborted"},
        "interrupted": {"running", "done", "parked", "aborted"},
        "parked": {"running", "interrupted", "done", "aborted"},  # done: by an edit of its plan
        "aborted": {"running"},
        "done": {"running"},
    },
}


def allows(noun: str, old: str | None, new: str) -> bool:
    table = TRANSITIONS[noun]
    if old is not None and not any(old in states for states in table.values()):
        return new == "aborted"  # an abort is the way out of a damaged record
    return new in table.get(old, ())
