from collections.abc import Sequence
from concurrent import futures
from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, NamedTuple

from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.journal import requests, runs
from muxcore.model.documents import RunStatus
from muxcore.model.keys import key_for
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


class Resume(DriverOptions, Request[Resumed]):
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
        run = None if self.ref is None else refs.one_run(journal, self.ref)
        key = key_for("resume", self.key, run=run and run.id, retry=self.retry)
        options = Options(
            None, False, tuple(self.retry), self.takeover, self.detach, self.dedicated, key=key
        )
        with requests.turn(journal.root, key, context.deadline):
            if run is None:
                return self._resume_all(context, options)
            return Resumed((resume(context, run, self.controls(context, 1)[0], options),))

    def _resume_all(self, context: Context, options: Options) -> Resumed:
        journal = context.journal
        chosen, errors = resumable(journal, options), []

        def resume_one(run_id: str, control: Control) -> RunStatus:
            run = runs.stored_run(journal, run_id)
            labelled = context._replace(progress=lambda text: context.report(f"{run_id} {text}"))
            key = options.key._replace(scope=run_id) if options.key else None
            own_options = options._replace(retry=chosen[run_id], key=key)
            try:
                return resume(labelled, run, control, own_options)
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
