"""`keys`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.messages.keys import press
from muxcore.model.options import Option
from muxcore.verbs import refs
from muxcore.verbs.request import Key, Ref, Request


class Keys(Request[None]):
    """Press keys in a running command, as to answer a dialog."""

    verb = "keys"
    task = "talk"
    examples = ("agent Enter --expect 'npm test'", "agent Down Down Enter", "server C-c")
    tool = """Press keys in a running command. This is the one way to answer a dialog, and it acts
    with the user's authority: read the dialog, and approve only what the user has allowed."""

    ref: Ref
    keys: Annotated[
        Sequence[str],
        Option("a character, or Enter, Escape, Tab, Up, C-c and the like", "KEY", positional=True),
    ]
    _: KW_ONLY
    expect: Annotated[
        str | None,
        Option("press nothing unless an agent's dialog, or the screen, has this", "TEXT"),
    ] = None
    key: Key = None

    def perform(self, context: Context) -> None:
        launch = refs.one_launch(context.journal, self.ref)
        press(context, launch.id, self.keys, self.expect, self.key)
