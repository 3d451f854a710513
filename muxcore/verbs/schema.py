import json
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.manifests import schema as of_manifests
from muxcore.model.options import Option
from muxcore.plans import schema as of_plans
from muxcore.verbs.request import Request


class PlanSchema(Request[str]):
    """Print the JSON Schema of a plan, for an editor."""

    verb = "schema"
    task = "plans and queues"
    examples = ("> plan.schema.json", "--manifest > manifest.schema.json")
    only_reads = True
    uses_journal = False

    _: KW_ONLY
    manifest: Annotated[bool, Option("print that of an agent's manifest instead")] = False

    def perform(self, context: Context) -> str:
        return json.dumps((of_manifests if self.manifest else of_plans).json_schema(), indent=2)
