"""The request behind `muxcore doctor`."""

from typing import ClassVar

from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.doctor.findings import Check as Check
from muxcore.doctor.findings import Diagnosis as Diagnosis
from muxcore.doctor.findings import Trace as Trace
from muxcore.errors import BadInput
from muxcore.model.durations import Duration, seconds_or_none

DEFAULT_TIMEOUT = 20


class Diagnose(Request[Diagnosis]):
    """Check this machine, and try a launch that leaves nothing behind."""

    only_reads: ClassVar = True
    uses_journal: ClassVar = False  # a damaged one is reported, not raised
    backend: str | None = None
    timeout: Duration = DEFAULT_TIMEOUT  # for the trial's shell to get ready

    def perform(self, context: Context) -> Diagnosis:
        from muxcore.doctor.examination import examine

        if not (timeout := seconds_or_none(self.timeout, "timeout")):
            raise BadInput(
                "a timeout of 0 leaves no time to start. Give a longer one, such as 20s."
            )
        return examine(context, self.backend, timeout)
