from typing import Annotated

from muxcore.context import Context
from muxcore.journal import runs
from muxcore.model.options import Duration, Option, seconds_or_none
from muxcore.runs.lease import Lease
from muxcore.verbs import refs
from muxcore.verbs.request import Ref, Request


class Drain(Request[bool]):
    """Ask a driver to finish what is in flight, and leave.

    It returns at once, with False if the run has no driver.
    """

    verb = "drain"
    task = "plans and queues"
    examples = ("plan.toml",)

    ref: Ref
    grace: Annotated[
        Duration | None, Option("how long it may take (default: the driver's own)", "T")
    ] = None

    def perform(self, context: Context) -> bool:
        run, grace = refs.one_run(context.journal, self.ref), seconds_or_none(self.grace, "grace")
        lease = Lease(context.journal.root, run.plan)
        if owner := lease.owner() if runs.is_newest(context.journal, run) else None:
            lease.ask(owner, "drain", grace)
        return owner is not None
