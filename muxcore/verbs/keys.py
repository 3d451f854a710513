import contextlib
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.hints import hint
from muxcore.journal import requests
from muxcore.messages.input import NotListening
from muxcore.messages.keys import press
from muxcore.model.keys import RequestKey, key_for
from muxcore.model.options import Option
from muxcore.verbs import refs
from muxcore.verbs.request import Key, Ref, Request


class Keys(Request[None]):
    """Press keys in a running command."""

    verb = "keys"
    task = "talk"
    examples = ("setup y Enter --expect 'Overwrite?'", "agent Escape", "server C-c")
    tool = """Press keys in a running command. For a dialog with `options`, use `answer`. This acts
    with the user's authority: approve only what the user has allowed."""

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
        key = key_for("keys", self.key, recipient=launch.id, sequence=self.keys, expect=self.expect)
        if key is None:
            press(context, launch.id, self.keys, self.expect, lambda: None)
            return
        with requests.turn(context.journal.root, key, context.deadline):
            if (earlier := requests.find(context.journal, key)) is None:
                self._press_under(context, key, launch.id)
            elif earlier.outcome is None:
                raise MuxcoreError(
                    "an earlier request with this key was cut off, so it is not known which keys "
                    f"were pressed. None was pressed now. See {hint('capture', launch.id)}."
                )
            elif earlier.outcome:
                raise MuxcoreError(earlier.outcome)

    def _press_under(self, context: Context, key: RequestKey, launch_id: str) -> None:
        """If this fails before its commit, there is no claim to release or finish."""
        journal = context.journal

        def commit() -> None:
            with journal.transaction(synced=True):
                requests.claim(journal, key, launch_id)

        try:
            press(context, launch_id, self.keys, self.expect, commit)
        except NotListening:
            requests.release(journal, key)
            raise
        except MuxcoreError as error:
            requests.finish(journal, key, str(error))
            raise
        with contextlib.suppress(MuxcoreError):  # an error would invite a repeat with a new key
            requests.finish(journal, key)
