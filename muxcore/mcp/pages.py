"""Keeps a result small enough for a model to read, and says what was left out."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from muxcore.model import wire
from muxcore.model.documents import Index, JobStatus, LaunchStatus, RunStatus

T = TypeVar("T")

PAGE = 20_000  # characters
_LONGEST_FIELD = 3000
_SHORT_FIELD = 200
_SHORT_FIELDS = (
    "id", "name", "plan", "state", "activity", "unseen", "task", "branch", "reason", "error",
    "waiting_since", "limited_until", "host",
)  # fmt: skip
_LONGEST_HISTORY = 10  # of a job's attempts, and of its messages


class StatusPage(NamedTuple):
    statuses: Index
    end: int  # the offset of the next page
    left_out: int  # launches and jobs


def shortened(text: str, most: int = _LONGEST_FIELD) -> str:
    if (excess := len(text) - most) <= 0:
        return text
    return f"{text[: most // 2]}[{excess} characters left out]{text[-(most // 2) :]}"


def plain(value: object) -> Any:
    """As the command line's JSON has it, with any very long field shortened."""
    found = wire.to_plain(value)
    if isinstance(found, list):
        return list(map(plain, found))
    if not isinstance(found, dict):
        return shortened(found) if isinstance(found, str) else found
    for name in ("attempts", "messages"):
        if (excess := len(found.get(name, ())) - _LONGEST_HISTORY) > 0:
            found |= {name: found[name][excess:], f"earlier_{name}_left_out": excess}
    return {name: plain(item) for name, item in found.items()}


def in_short(status: LaunchStatus | RunStatus | JobStatus) -> dict[str, Any]:
    found = {name: value for name in _SHORT_FIELDS if (value := getattr(status, name, None))}
    if isinstance(status, LaunchStatus):
        found |= {} if status.task else {"command": status.command}
        found |= {} if status.exit_code is None else {"exit_code": status.exit_code}
    if status.usage and status.usage.cost is not None:
        found["usage"] = {"cost": status.usage.cost}
    return {k: shortened(v, _SHORT_FIELD) if isinstance(v, str) else v for k, v in found.items()}


def first_that_fit(items: Iterable[T]) -> list[T]:
    """At least one, so that paging always moves on."""
    taken: list[T] = []
    size = 0
    for item in items:
        size += len(json.dumps(plain(item), ensure_ascii=False))
        if taken and size > PAGE:
            break
        taken.append(item)
    return taken


def of_statuses(statuses: Sequence[LaunchStatus | RunStatus], offset: int = 0) -> StatusPage:
    """Pages count launches and jobs, so a large run is spread over several."""
    entries: list[tuple[LaunchStatus | RunStatus, JobStatus | None]] = []
    for status in statuses:
        if isinstance(status, RunStatus) and status.jobs:
            bare = dataclasses.replace(status, jobs=())
            entries += [(bare, job) for job in status.jobs]
        else:
            entries.append((status, None))
    taken = first_that_fit(entries[offset:])
    jobs: dict[RunStatus, list[JobStatus]] = {}
    for status, job in taken:
        if isinstance(status, RunStatus):
            jobs.setdefault(status, []).extend([job] if job else [])
    page = Index(
        tuple(status for status, _ in taken if isinstance(status, LaunchStatus)),
        tuple(dataclasses.replace(run, jobs=tuple(found)) for run, found in jobs.items()),
    )
    end = offset + len(taken)
    return StatusPage(page, end, max(0, len(entries) - end))


def of_index(index: Index) -> dict[str, Any]:
    return {"launches": plain(index.launches), "runs": plain(index.runs)}


def of_things(statuses: Sequence[LaunchStatus | RunStatus]) -> dict[str, Any]:
    """`{launches, runs}`, for a tool that has no later pages."""
    page = of_statuses(statuses)
    note = f"{page.left_out} more launches or jobs are left out. See `status`."
    return {**({"note": note} if page.left_out else {}), **of_index(page.statuses)}


def of_run(run: RunStatus) -> dict[str, Any]:
    found = of_things([run])
    del found["launches"]
    [fields] = found.pop("runs")
    return {**found, **fields}
