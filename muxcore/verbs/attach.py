from muxcore.context import Context
from muxcore.launches import panes
from muxcore.restoring.starts import awake
from muxcore.verbs import refs
from muxcore.verbs.request import Ref, Request


class Attach(Request[None]):
    """Show a pane on this terminal."""

    verb = "attach"
    task = "talk"
    examples = ("agent",)

    ref: Ref

    def perform(self, context: Context) -> None:
        panes.attach(context, awake(context, refs.one_launch(context.journal, self.ref)))
