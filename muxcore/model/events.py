"""What an event says about the record that changed."""

from collections.abc import Sequence
from typing import Any, get_args

from muxcore.agent_protocol import Activity
from muxcore.errors import BadInput
from muxcore.model.menus import options_of
from muxcore.model.records import JobRecord, LaunchRecord, MessageRecord, RunRecord
from muxcore.model.transitions import TRANSITIONS
from muxcore.values import Value

Subject = LaunchRecord | MessageRecord | RunRecord | JobRecord


class Event(Value):
    seq: int
    time: float
    type: str  # a noun and its new state, such as "launch.exited"
    ref: str  # for a message, that of its recipient
    launch: str | None = None
    run: str | None = None
    job: str | None = None
    name: str | None = None
    message: str | None = None  # its id; never its text
    exit_code: int | None = None
    reason: str | None = None
    action: str | None = None
    agent: str | None = None
    dialog: str | None = None
    host: str | None = None  # None on this machine
    limited_until: float | None = None
    merged: str | None = None  # the commit that a job's target gained
    dialog_id: str | None = None
    options: tuple[str, ...] | None = None
    label: str | None = None  # of the option that `answer` confirmed


def event_types(names: Sequence[str]) -> list[str]:
    """The types that `names` stand for. A noun stands for all of its own."""
    states = {noun: set().union(*table.values()) for noun, table in TRANSITIONS.items()}
    states["agent"] = set(get_args(Activity))
    states["job"].add("merged")
    states["dialog"] = {"answered"}
    known = sorted(f"{noun}.{state}" for noun in states for state in states[noun])
    for name in names:
        if name not in known and name not in states:
            similar = [kind for kind in known if kind.split(".")[0] == name.split(".")[0]]
            raise BadInput(f"unknown type of event {name!r}. Try: {', '.join(similar or states)}.")
    return [kind for kind in known if kind in names or kind.split(".")[0] in names]


def has_new_activity(before: LaunchRecord, after: LaunchRecord) -> bool:
    is_same = (after.activity, after.dialog_id) == (before.activity, before.dialog_id)
    return after.activity is not None and not is_same


def is_answered(before: LaunchRecord, after: LaunchRecord) -> bool:
    """The dialog has gone after `answer` confirmed an option, whoever sees that first."""
    return bool(before.chosen) and after.dialog_id != before.dialog_id


def particulars(subject: Subject) -> dict[str, Any]:
    """Its event's fields, other than the first three."""
    facts: dict[str, Any] = {"ref": subject.ref}
    match subject:
        case LaunchRecord(name=name, exit_code=code, error=error):
            facts.update(launch=subject.id, name=name, exit_code=code, reason=error)
            if subject.activity:
                facts.update(agent=subject.agent, dialog=subject.dialog, label=subject.chosen)
                facts.update(dialog_id=subject.dialog_id, options=options_of(subject))
                facts.update(limited_until=subject.limited_until)
        case MessageRecord(recipient=recipient):
            run, _, job = recipient.partition(":")
            facts.update({"run": run, "job": job} if job else {"launch": recipient})
            facts.update(ref=recipient, message=subject.id, reason=subject.refusal)
        case JobRecord(reason=reason, action=action):
            facts.update(run=subject.run, job=subject.name, reason=reason, action=action)
            facts.update(merged=subject.merged)
        case RunRecord():
            facts.update(run=subject.id, name=subject.plan)
    return {key: value for key, value in facts.items() if value is not None}
