from muxcore.context import Context
from muxcore.launches import panes
from muxcore.verbs import refs
from muxcore.verbs.request import Ref, Request


class Capture(Request[str]):
    """Print a pane's screen and scrollback.

    They are still there after muxcore has closed the pane.
    """

    verb = "capture"
    task = "look and wait"
    examples = ("tests",)
    only_reads = True
    tool = """Read a pane's screen and scrollback as they are now. The first page is their end."""

    ref: Ref

    def perform(self, context: Context) -> str:
        return panes.capture(context, refs.one_launch(context.journal, self.ref))
