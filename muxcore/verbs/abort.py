from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import Refused
from muxcore.journal import launches, requests
from muxcore.model.documents import Report
from muxcore.model.keys import key_for
from muxcore.model.options import Option
from muxcore.model.records import LaunchRecord
from muxcore.runs.aborts import abort
from muxcore.threads import side_by_side
from muxcore.verbs import refs
from muxcore.verbs.close import close_panes
from muxcore.verbs.request import REFS, Key, Request
from muxcore.verbs.status import report_on


class Abort(Request[tuple[Report, ...]]):
    """Stop commands and their descendants.

    What has ended is left as it is.
    """

    verb = "abort"
    task = "start and stop"
    examples = ("server", "plan.toml:fix", "lead --tree --close")
    makes_room = True
    spans_fleet = True
    tool = """Stop launches, jobs or runs, with every process that they started."""

    refs: Annotated[Sequence[str], REFS]
    _: KW_ONLY
    tree: Annotated[bool, Option("also abort the launches that were made from inside them")] = False
    close: Annotated[bool, Option("close their panes too")] = False
    key: Key = None

    def perform(self, context: Context) -> tuple[Report, ...]:
        journal = context.journal
        named = [(ref, refs.resolve(journal, ref)) for ref in self.refs]
        generation, refusals = [found for _, found in named], list[str]()
        asked = [found.ref for found in generation]
        key = key_for("abort", self.key, refs=asked, tree=self.tree, close=self.close)
        keys = {ref: key._replace(scope=str(n)) for n, ref in enumerate(asked) if key}
        repeats = {ref for ref, each in keys.items() if requests.find(journal, each)}

        def abort_one(found: refs.Named) -> None:
            try:
                abort(context, found, keys.get(found.ref))
            except Refused as refusal:  # a process that cannot be ended spares no other
                refusals.append(str(refusal))

        # Parents first, so that none lives to make a child after its children were listed.
        while generation:
            side_by_side(abort_one, generation)  # so that their grace periods overlap
            parents = [
                each
                for found in generation
                for each in launches.belonging_to(journal, found)
                # What a repeat finds live in a job or a run has been started since.
                if isinstance(found, LaunchRecord) or not (found.ref in repeats and each.is_live)
            ]
            known = {found.ref for _, found in named}
            found_now = [c for p in parents if self.tree for c in launches.children(journal, p)]
            generation = [child for child in found_now if child.id not in known]
            named += [(child.ref, child) for child in generation]
        if self.close:
            for _, found in named:
                try:
                    close_panes(context, found)
                except Refused as refusal:
                    refusals = refusals or [str(refusal)]
        if refusals:
            raise Refused("\n".join(refusals))
        return tuple(report_on(context, *pair) for pair in named)
