from muxcore.context import Context
from muxcore.plugins.backends import BackendReport as BackendReport
from muxcore.plugins.backends import reports
from muxcore.verbs.request import Request


class ListBackends(Request[tuple[BackendReport, ...]]):
    """List the backends, and what each can do."""

    verb = "backends"
    task = "set up"
    only_reads = True
    uses_journal = False

    def perform(self, context: Context) -> tuple[BackendReport, ...]:
        return reports(context.plugins)
