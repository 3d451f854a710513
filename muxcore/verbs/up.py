import os
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.model.documents import RunStatus
from muxcore.model.options import BackendName, Option
from muxcore.plans.loader import load_plan
from muxcore.runs import admission
from muxcore.runs.status import run_status
from muxcore.verbs import refs
from muxcore.verbs.request import Request, StrPath


class Up(Request[RunStatus]):
    """Make a run match its plan, in the background.

    Given a queue, it only sees that work left there has a driver.
    """

    verb = "up"
    task = "plans and queues"
    examples = ("plan.toml",)
    tool = """Start a plan's run, resume it, or apply edits to it, and return at once.
    Safe to repeat."""

    plan: Annotated[
        StrPath,
        Option("a TOML file of jobs and steps; or a run or a queue", "PLAN", positional=True),
    ]
    _: KW_ONLY
    backend: BackendName = None

    def perform(self, context: Context) -> RunStatus:
        journal = context.journal
        if run := refs.find_run(journal, os.fspath(self.plan)):
            admission.check_may_drive(journal, run)
            run = admission.up(context, run.plan, admission.plan_of(journal, run), self.backend)
        else:
            plan = load_plan(self.plan)
            run = admission.up(context, plan.path, plan, self.backend)
        return run_status(journal, run)
