from muxcore.context import Context
from muxcore.plugins.agents import AgentReport as AgentReport
from muxcore.plugins.agents import reports
from muxcore.verbs.request import Request


class ListAgents(Request[tuple[AgentReport, ...]]):
    """List the agents that muxcore understands."""

    verb = "agents"
    task = "set up"
    only_reads = True
    uses_journal = False

    def perform(self, context: Context) -> tuple[AgentReport, ...]:
        return reports(context.plugins)
