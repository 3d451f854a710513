"""What a person can do next. Each command works when pasted, with or without a live driver."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from muxcore.hints import Reader, hint, worded_for
from muxcore.model import graph
from muxcore.model.menus import listed
from muxcore.model.plans import is_file
from muxcore.model.records import JobRecord, RunRecord
from muxcore.model.transitions import RunState


def for_parked(ref: str, *, has_output: bool, continues: bool) -> str:
    look = f"Look at {hint('logs', ref)}, fix" if has_output else "Fix"
    advice = f"{look} the cause, then {hint('retry', ref)}"
    return f"{advice}. Or continue it: {hint('send', ref, 'MESSAGE')}" if continues else advice


def for_unchanged(ref: str) -> str:
    advice = "If no change is expected, give the job `changes = false`"
    return f"{advice}. Or tell its agent more: {hint('send', ref, 'MESSAGE')}"


def for_paused(ref: str) -> str:
    return f"Put that right, and this goes on in the same conversation: {hint('retry', ref)}"


def for_aborted(ref: str) -> str:
    return f"To run it again: {hint('retry', ref)}"


def for_dialog(ref: str, dialog_id: str | None, options: Sequence[str] | None) -> str:
    if not options:
        return f"Look at {hint('status', ref)}, and answer with {hint('keys', ref, 'KEY...')}"
    answer = hint("answer", ref, "CHOICE", *(["--dialog", dialog_id] if dialog_id else []))
    return f"Answer with {answer}, where CHOICE is one of {listed(options)}"


def to_store(advise: Callable[[], str]) -> str:
    """The journal's copy names no host or state directory, since anyone may read it."""
    with worded_for(Reader()):
        return advise()


def for_this_reader(ref: str, stored: str | None) -> str | None:
    """A job's stored action. A plan's own `on_park` stays as it was written."""
    cases = itertools.product((True, False), repeat=2)
    known = [partial(for_parked, ref, has_output=one, continues=other) for one, other in cases]
    known += [partial(advise, ref) for advise in (for_aborted, for_paused, for_unchanged)]
    return stored and next((make() for make in known if to_store(make) == stored), stored)


def for_waiting(
    job: JobRecord, jobs: Mapping[str, JobRecord], run: RunState
) -> tuple[str | None, str | None]:
    """The reason and the action for a job that has work. `jobs` holds those that it needs."""
    if for_needs := graph.waiting_for_needs(job, jobs):
        return for_needs
    if run == "aborted":
        return "the run was aborted", f"To go on with the run: {hint('retry', job.ref)}"
    if run != "running":
        return "the run was interrupted", f"To go on: {hint('resume', job.run)}"
    if job.phase == "merge":
        doing = "merging" if job.merge.tip or job.merge.is_bringing else "waiting to merge"
        return f"{doing} into {job.merge.target}", None
    if job.state != "running":
        return "waiting for its turn", "None: it starts when a running job ends"
    if job.is_serving:
        return "ready" if job.meets_needs else job.reason or "not ready yet", None
    return "waiting to retry" if job.failed_at and not job.in_flight else None, None


def to_start_anew(run: RunRecord) -> str:
    """It completes a sentence. The abort sends away a live driver, which `--fresh` would not."""
    if is_file(run.plan):
        return f"start anew: {hint('abort', run.id, then=['run', '--fresh', run.plan])}"
    return f"give the queue up with {hint('abort', run.id)}, and add its jobs to another."
