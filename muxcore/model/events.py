"""What an event says about the record that changed."""

from dataclasses import dataclass
from typing import Any

from muxcore.model.launches import LaunchRecord
from muxcore.model.messages import MessageRecord
from muxcore.model.runs import JobRecord, RunRecord

Subject = LaunchRecord | MessageRecord | RunRecord | JobRecord


@dataclass(frozen=True)
class Event:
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


def has_new_activity(before: LaunchRecord, after: LaunchRecord) -> bool:
    """A dialog that blinks, counts or has its selection moved is still the same dialog."""

    def gist(launch: LaunchRecord) -> tuple[str | None, str]:
        return launch.activity, "".join(filter(str.isalpha, launch.dialog or ""))

    return after.activity is not None and gist(after) != gist(before)


def particulars(subject: Subject) -> dict[str, Any]:
    """Its event's fields, other than the first three."""
    facts: dict[str, Any] = {"ref": subject.ref}
    match subject:
        case LaunchRecord(name=name, exit_code=code, error=error):
            facts.update(launch=subject.id, name=name, exit_code=code, reason=error)
            if subject.activity:
                facts.update(agent=subject.agent, dialog=subject.dialog)
        case MessageRecord(recipient=recipient):
            run, _, job = recipient.partition(":")
            facts.update({"run": run, "job": job} if job else {"launch": recipient})
            facts.update(ref=recipient, message=subject.id, reason=subject.refusal)
        case JobRecord(reason=reason, action=action):
            facts.update(run=subject.run, job=subject.name, reason=reason, action=action)
        case RunRecord():
            facts.update(run=subject.id, name=subject.plan)
    return {key: value for key, value in facts.items() if value is not None}
