from muxcore.agents.explanations import Explanation as Explanation
from muxcore.agents.explanations import explain
from muxcore.context import Context
from muxcore.plugins.agents import AgentReport as AgentReport
from muxcore.plugins.agents import reports
from muxcore.verbs import refs
from muxcore.verbs.request import Request


class ListAgents(Request[tuple[AgentReport, ...]]):
    """List the agents that muxcore understands, or explain the activity of one."""

    verb = "agents"
    task = "set up"
    examples = ("", "--explain fix")
    only_reads = True
    uses_journal = False

    def perform(self, context: Context) -> tuple[AgentReport, ...]:
        return reports(context.plugins)


class Explain(Request[Explanation]):
    """Show the screen, the sign that gave the agent's activity, and the record in use."""

    verb = "agents.explain"
    only_reads = True

    ref: str

    def perform(self, context: Context) -> Explanation:
        return explain(context, refs.one_launch(context.journal, self.ref).id)
