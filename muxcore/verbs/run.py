from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from muxcore.context import Context
from muxcore.journal import requests
from muxcore.model.documents import RunStatus
from muxcore.model.keys import key_for
from muxcore.model.options import BackendName, Duration, Option, seconds
from muxcore.plans.loader import load_plan
from muxcore.runs.admission import Options, drive
from muxcore.runs.lease import DEFAULT_GRACE, Control, obey_signals
from muxcore.verbs.request import Key, Request, StrPath


@dataclass(kw_only=True, eq=False, repr=False)
class DriverOptions:
    """What `run` and `resume` share."""

    detach: Annotated[bool, Option("drive in the background, and return at once")] = False
    grace: Annotated[Duration, Option("how long a drain may take (15m)", "T")] = DEFAULT_GRACE
    key: Key = None
    # The caller's process does nothing but drive. Signals then drain the run, and a takeover may
    # kill the process if it hangs.
    dedicated: bool = False

    @property
    def drains_on_interrupt(self) -> bool:
        return self.dedicated

    def controls(self, context: Context, count: int) -> list[Control]:
        controls = [Control(context.deadline, seconds(self.grace, "grace")) for _ in range(count)]
        if self.dedicated:
            obey_signals(controls)
        return controls


class RunPlan(DriverOptions, Request[RunStatus]):
    """Drive a plan, or resume its unfinished run.

    It returns once the run has ended or drained, or has its detached driver. Cancelling makes the
    driver leave at once, and steps in flight keep running.
    """

    verb = "run"
    task = "plans and queues"
    examples = ("plan.toml --detach",)
    spans_fleet = True

    plan: Annotated[StrPath, Option("a TOML file of jobs and steps", "PLAN", positional=True)]
    _: KW_ONLY
    backend: BackendName = None
    fresh: Annotated[bool, Option("abort the plan's earlier run and start anew")] = False

    def perform(self, context: Context) -> RunStatus:
        plan = load_plan(self.plan)
        key = key_for("run", self.key, plan=plan.path, backend=self.backend, fresh=self.fresh)
        options = Options(
            self.backend, self.fresh, detach=self.detach, killable=self.dedicated, key=key
        )
        with requests.turn(context.journal.root, key, context.deadline):
            return drive(context, plan, self.controls(context, 1)[0], options)
