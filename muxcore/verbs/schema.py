import json

from muxcore.context import Context
from muxcore.plans.schema import json_schema
from muxcore.verbs.request import Request


class PlanSchema(Request[str]):
    """Print the JSON Schema of a plan, for an editor."""

    verb = "schema"
    task = "plans and queues"
    examples = ("> plan.schema.json",)
    only_reads = True
    uses_journal = False

    def perform(self, context: Context) -> str:
        return json.dumps(json_schema(), indent=2)
