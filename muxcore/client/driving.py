"""Requests that drive runs.

A `dedicated` request comes from a process that does nothing but drive. Signals then drain the run,
and a takeover may kill the process if it hangs.
"""

from typing import NamedTuple

from muxcore.client import refs
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.journal import runs
from muxcore.model.documents import RunStatus
from muxcore.model.durations import Duration, seconds, seconds_or_none
from muxcore.runs.lease import DEFAULT_GRACE, Control, obey_signals


class RunPlan(Request[RunStatus]):
    plan: str
    backend: str | None = None
    fresh: bool = False
    detach: bool = False
    grace: Duration = DEFAULT_GRACE
    dedicated: bool = False

    def perform(self, context: Context) -> RunStatus:
        from muxcore.plans.loader import load_plan
        from muxcore.runs.admission import Options, drive

        [control] = _controls(context, self, 1)
        options = Options(self.backend, self.fresh, detach=self.detach, killable=self.dedicated)
        return drive(context, load_plan(self.plan), control, options)


class Resumed(NamedTuple):
    runs: tuple[RunStatus, ...]
    error: str | None = None
    exit_status: int = 0


class Resume(Request[Resumed]):
    """One run; or, with no `ref`, every interrupted run, where an error in one spares the rest."""

    ref: str | None = None
    retry: tuple[str, ...] = ()
    takeover: bool = False
    detach: bool = False
    grace: Duration = DEFAULT_GRACE
    dedicated: bool = False

    def perform(self, context: Context) -> Resumed:
        from concurrent import futures

        from muxcore.runs.admission import Options, resumable, resume
        from muxcore.runs.status import run_status

        journal = context.journal
        options = Options(None, False, self.retry, self.takeover, self.detach, self.dedicated)
        if self.ref is not None:
            run = refs.one_run(journal, self.ref)
            return Resumed((resume(context, run, _controls(context, self, 1)[0], options),))
        chosen, errors = resumable(journal, options), []

        def resume_one(run_id: str, control: Control) -> RunStatus:
            run = runs.stored_run(journal, run_id)
            labelled = context._replace(progress=lambda text: context.report(f"{run_id} {text}"))
            try:
                return resume(labelled, run, control, options._replace(retry=chosen[run_id]))
            except MuxcoreError as error:
                context.report(f"muxcore: {error}")
                errors.append(error)
                return run_status(journal, run)

        controls = zip(chosen, _controls(context, self, len(chosen)), strict=True)
        with futures.ThreadPoolExecutor(len(chosen) or 1) as pool:
            drivers = [pool.submit(resume_one, *pair) for pair in controls]
            while futures.wait(drivers, timeout=0.25).not_done:
                pass  # a signal that another thread received is handled only when this one wakes
        return Resumed(
            tuple(driver.result() for driver in drivers),
            "\n".join(map(str, errors)) or None,
            max((error.exit_status for error in errors), default=0),
        )


class Drain(Request[bool]):
    """Ask the driver to start nothing more, and return at once. False if there is none."""

    ref: str
    grace: Duration | None = None

    def perform(self, context: Context) -> bool:
        from muxcore.runs.lease import Lease

        run, grace = refs.one_run(context.journal, self.ref), seconds_or_none(self.grace, "grace")
        lease = Lease(context.journal.root, run.plan)
        if owner := lease.owner() if runs.is_newest(context.journal, run) else None:
            lease.ask(owner, "drain", grace)
        return owner is not None


def _controls(context: Context, request: RunPlan | Resume, count: int) -> list[Control]:
    controls = [Control(context.deadline, seconds(request.grace, "grace")) for _ in range(count)]
    if request.dedicated:
        obey_signals(controls)
    return controls
