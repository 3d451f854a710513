from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import Refused
from muxcore.journal import launches, requests
from muxcore.launches.panes import is_here
from muxcore.model.documents import Changed
from muxcore.model.keys import key_for
from muxcore.model.options import Duration, Option, seconds
from muxcore.restoring.sleeps import sleep
from muxcore.runs.lookout import refresh
from muxcore.verbs.request import REFS, Key, Request
from muxcore.verbs.restore import for_each, named


class Sleep(Request[Changed]):
    """End the processes of idle agents. A message wakes them.

    An agent with a draft, a dialog or background work is left alone. With no `refs`, it takes every
    agent that it can, except those in a person's own terminal.
    """

    verb = "sleep"
    task = "start and stop"
    examples = ("fix", "--idle 30m")
    tool = """End idle agents' processes, to free their memory. `send` and `ask` wake them, in their
    conversations."""

    refs: Annotated[Sequence[str] | None, REFS] = None
    _: KW_ONLY
    idle: Annotated[Duration, Option("only those that have been idle this long", "T")] = 0
    key: Key = None

    def perform(self, context: Context) -> Changed:
        journal, idle = context.journal, seconds(self.idle, "idle time")
        key = key_for(self.verb, self.key, refs=self.refs, idle=idle)

        def put_all_to_sleep() -> Changed:
            if self.refs is None:
                refresh(context, launches.live(journal))
                running = launches.agents(journal, "running")
                found, excused = [each for each in running if not is_here(each)], [Refused]
            else:
                found, excused = named(context, self.refs), []
            return for_each(context, found, lambda each: sleep(context, each, idle), (*excused,))

        return requests.once(journal, key, context.deadline, Changed, put_all_to_sleep)
