from muxcore.context import Context
from muxcore.launches import panes
from muxcore.launches.evidence import note_seen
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
    is_glance: bool = False  # for a display that reads by itself, so that it counts as no look

    def perform(self, context: Context) -> str:
        launch = refs.one_launch(context.journal, self.ref)
        screen = panes.capture(context, launch)
        if not self.is_glance:
            note_seen(context.journal, launch)
        return screen
