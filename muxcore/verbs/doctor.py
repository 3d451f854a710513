from typing import Annotated

from muxcore.context import Context
from muxcore.doctor import Diagnosis, examine
from muxcore.errors import BadInput
from muxcore.model.options import BackendName, Duration, Option, seconds_or_none
from muxcore.verbs.request import Request


class Diagnose(Request[Diagnosis]):
    """Check the state, the plugins and a trial launch."""

    verb = "doctor"
    task = "set up"
    examples = ("", "--backend pty --json")
    only_reads = True
    uses_journal = False  # a damaged one is reported, not raised

    backend: BackendName = None
    timeout: Annotated[Duration, Option("for the trial's shell to get ready (20s)", "T")] = 20

    def perform(self, context: Context) -> Diagnosis:
        if not (timeout := seconds_or_none(self.timeout, "timeout")):
            raise BadInput(
                "a timeout of 0 leaves no time to start. Give a longer one, such as 20s."
            )
        return examine(context, self.backend, timeout)
