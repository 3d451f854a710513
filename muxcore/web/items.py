"""The runs, jobs and launches that the page shows, and what can be done with each. No I/O."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from muxcore.feed import Snapshot
from muxcore.model.documents import JobStatus, LaunchStatus, RunStatus
from muxcore.model.keys import digest
from muxcore.model.limits import spell_time
from muxcore.model.rows import state_of
from muxcore.model.usage import spell_usage
from muxcore.web.markup import link

_LISTED = re.compile(r"^\W*(\d+[.)] +)?")  # an option's marker and number


class Item(NamedTuple):
    kind: Literal["run", "job", "launch"]
    host: str | None
    ref: str
    name: str
    state: str  # in one or two words, for people
    summary: str  # its task, its command, its step or its jobs
    created_at: float
    usage: str
    is_live: bool
    needs_person: bool
    offers: Sequence[str]  # the verbs that suit it now
    plan: str | None = None
    reason: str | None = None
    action: str | None = None
    launches: Sequence[str] = ()  # oldest first
    agent: str | None = None
    activity: str | None = None
    dialog: str | None = None
    dialog_id: str | None = None
    options: Sequence[str] = ()
    branch: str | None = None
    merged: str | None = None
    waiting_since: float | None = None
    jobs: Sequence["Item"] = ()

    @property
    def title(self) -> str:
        return f"{self.name} on {self.host}" if self.host else self.name

    @property
    def id(self) -> str:
        """For its elements in a page."""
        return digest((self.host, self.ref))[:10]

    @property
    def version(self) -> str:
        """It changes when the item's work may have."""
        return digest((self.state, self.merged, self.launches, self.usage))[:10]

    @property
    def question(self) -> str:
        """The dialog, less a closing list of just its options, and a line about keys after that."""
        rows = (self.dialog or "").rstrip().split("\n")
        labels = [_LISTED.sub("", row).rstrip() for row in rows]
        for after in (0, 1, 2):
            start = len(rows) - after - len(self.options)
            is_listed = start > 0 and labels[start : len(rows) - after] == list(self.options)
            if is_listed and len(self.options) > 1 and not (after == 2 and labels[-2]):
                return "\n".join(rows[:start]).rstrip()
        return self.dialog or ""

    def link(self, path: str = "/view", **query: object) -> str:
        return link(path, ref=self.ref, host=self.host, **query)


class Sections(NamedTuple):
    needs: Sequence[Item]
    working: Sequence[Item]
    runs: Sequence[Item]
    ended: Sequence[Item]


def items_of(snapshot: Snapshot) -> list[Item]:
    """Each run with its jobs, and each launch that is no job's. The newest comes first."""
    statuses = sorted(snapshot.statuses, key=lambda status: status.created_at)
    launches = {each.id: each for each in statuses if isinstance(each, LaunchStatus)}
    runs = [each for each in statuses if isinstance(each, RunStatus)]
    newest = {run.plan: run.id for run in runs}
    found = [_run(run, snapshot.host, launches, newest[run.plan] == run.id) for run in runs]
    steps = {launch for run in found for job in run.jobs for launch in job.launches}
    earlier: dict[str, tuple[str, ...]] = {}  # of an agent that was restored or woken
    for each in launches.values():
        line = (*earlier.get(each.id, ()), each.id)
        if each.restored_as in launches:
            earlier[each.restored_as or ""] = line
        elif each.id not in steps:
            found.append(_launch(each, snapshot.host, line))
    return found[::-1]


def with_jobs(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        yield from (item, *item.jobs)


def arranged(items: Iterable[Item]) -> Sections:
    """Dialogs come before parked jobs, agents before commands, and unfinished runs first."""
    everything = list(with_jobs(sorted(items, key=lambda item: -item.created_at)))
    needs = [item for item in everything if item.needs_person]
    rest = [item for item in everything if item.kind != "run" and not item.needs_person]
    runs = [item for item in everything if item.kind == "run"]
    return Sections(
        sorted(needs, key=lambda item: (item.activity != "blocked", item.waiting_since or 0)),
        sorted((item for item in rest if item.is_live), key=lambda item: not item.activity),
        sorted(runs, key=lambda run: run.state in ("done", "aborted", "replaced")),
        [item for item in rest if item.kind == "launch" and not item.is_live],
    )


def _run(
    run: RunStatus, host: str | None, launches: Mapping[str, LaunchStatus], is_newest: bool
) -> Item:
    jobs = [_job(run, job, host, launches) for job in run.jobs]
    if not is_newest:  # no verb can set its jobs going again
        jobs = [job._replace(needs_person=False, offers=()) for job in jobs]
    counts = Counter(job.state for job in jobs)
    is_interrupted = is_newest and run.state == "interrupted"
    return Item(
        *("run", host, run.id, _short(run.plan), run.state if is_newest else "replaced"),
        summary=", ".join(f"{count} {state}" for state, count in counts.most_common()),
        created_at=run.created_at,
        usage=spell_usage(run.usage, run.cost_is_estimate),
        is_live=run.state == "running",
        needs_person=is_interrupted,
        offers=_those(resume=is_interrupted, abort=is_interrupted or run.state == "running"),
        reason="It has work left, and no driver." if is_interrupted else None,
        jobs=jobs,
    )


def _job(
    run: RunStatus, job: JobStatus, host: str | None, launches: Mapping[str, LaunchStatus]
) -> Item:
    tried = () if run.pruned else tuple(attempt.launch for attempt in job.attempts)
    agents = (launches[each].agent for each in reversed(tried) if each in launches)
    is_at_rest = job.state in ("done", "parked", "aborted")
    is_merged = job.state == "done" and bool(job.merged)
    return Item(
        *("job", host, f"{run.id}:{job.name}", job.name),
        state=job.activity or ("merged" if is_merged else job.state.replace("_", " ")),
        summary=job.task or (f"step {job.step}" if job.step else ""),
        created_at=run.created_at,
        usage=spell_usage(job.usage, job.cost_is_estimate),
        is_live=job.state == "running",
        needs_person=job.state == "parked" or job.activity == "blocked",
        offers=_those(
            send=bool(tried) and job.state != "aborted",
            merge=is_at_rest and bool(job.branch),
            retry=is_at_rest,
            abort=job.state not in ("done", "aborted"),
        ),
        plan=_short(run.plan),
        reason=job.reason,
        action=job.action,
        launches=tried,
        agent=next(filter(None, agents), None),
        activity=job.activity,
        dialog=job.dialog,
        dialog_id=job.dialog_id,
        options=job.options or (),
        branch=job.branch,
        merged=job.merged,
        waiting_since=job.waiting_since,
    )


def _launch(status: LaunchStatus, host: str | None, line: Sequence[str]) -> Item:
    state = state_of(status)
    is_live, until = state in ("pending", "running", "asleep"), status.limited_until
    return Item(
        *("launch", host, status.id, status.name or status.agent or status.id),
        state=status.activity or state,
        summary=status.task or status.command,
        created_at=status.created_at,
        usage=spell_usage(status.usage, status.cost_is_estimate),
        is_live=is_live,
        needs_person=status.activity == "blocked",
        offers=_those(
            send=is_live, merge=bool(status.branch), abort=is_live, restore=bool(status.action)
        ),
        reason=f"limited until {spell_time(until, time.time())}" if until else status.error,
        launches=line,
        agent=status.agent,
        activity=status.activity,
        dialog=status.dialog,
        dialog_id=status.dialog_id,
        options=status.options or (),
        branch=status.branch,
        waiting_since=status.waiting_since,
    )


def _those(**verbs: bool) -> list[str]:
    return [verb for verb, suits in verbs.items() if suits]


def _short(plan: str) -> str:
    return plan.rpartition("/")[2]
