"""`resume`."""

from collections.abc import Sequence
from concurrent import futures
from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, NamedTuple

from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.journal import runs
from muxcore.model.documents import RunStatus
from muxcore.model.options import Option
from muxcore.runs.admission import Options, resumable, resume
from muxcore.runs.lease import Control
from muxcore.runs.status import run_status
from muxcore.threads import in_thread
from muxcore.verbs import refs
from muxcore.verbs.request import OptionalRef, Request
from muxcore.verbs.run import DriverOptions


class Resumed(NamedTuple):
    runs: tuple[RunStatus, ...]
    error: str | None = None
    exit_status: int = 0


class Resume(Request[Resumed], DriverOptions):
    """Resume a run, or every interrupted one.

    With no `ref`, an error in one run spares the rest.
    """

    verb = "resume"
    task = "plans and queues"
    examples = ("", "plan.toml --retry fix")

    ref: OptionalRef = None
    _: KW_ONLY
    takeover: Annotated[bool, Option("replace a live driver")] = False
    retry: Annotated[
        Sequence[str], Option("restart the step of this parked or aborted job", "JOB")
    ] = ()

    def perform(self, context: Context) -> Resumed:
        journal = context.journal
        options = Options(
            None, False, tuple(self.retry), self.takeover, self.detach, self.dedicated
        )
        if self.ref is not None:
            run = refs.one_run(journal, self.ref)
            return Resumed((resume(context, run, self.controls(context, 1)[0], options),))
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

        controls = zip(chosen, self.controls(context, len(chosen)), strict=True)
        drivers = [in_thread(partial(resume_one, *pair)) for pair in controls]
        while futures.wait(drivers, timeout=0.25).not_done:
            pass  # a signal that another thread received is handled only when this one wakes
        return Resumed(
            tuple(driver.result() for driver in drivers),
            "\n".join(map(str, errors)) or None,
            max((error.exit_status for error in errors), default=0),
        )
