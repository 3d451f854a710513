"""Presses keys in a running command, which is the one way to answer a dialog."""

import contextlib
import hashlib
from collections.abc import Sequence

from muxcore.agents.observing import observe
from muxcore.context import Context
from muxcore.errors import BadInput, MuxcoreError, Refused
from muxcore.messages import delivery
from muxcore.messages.input import TYPING_FAULTS, Input, NotListening
from muxcore.messages.keyboard import squeezed
from muxcore.model.keys import sequence
from muxcore.screen import Screen

_LOCK_WAIT = 30.0
_AFTER_ESCAPE = 0.6  # or readline would take it for the start of the next key, for up to 0.5 s
_NEW_DIALOG = 0.5  # an agent may ignore keys just after it opens one, lest they were typed ahead
_SCREENFUL = 50  # lines, where a backend cannot tell the screen from its history


def press(
    context: Context, launch_id: str, keys: Sequence[str], expect: str | None, once: str | None
) -> None:
    """A repeat with the same `once` presses nothing."""
    if not [sequence(key) for key in keys]:
        raise BadInput("no key was given. For example: muxcore keys REF Enter")
    if expect is not None and not squeezed(expect):
        raise BadInput("the expected text is empty. Give some text that the screen must show.")
    to = Input(context, delivery.running(context, launch_id))
    if to.launch.activity and observe(context, launch_id).activity == "blocked":
        context.deadline.pause(_NEW_DIALOG)
    with to.lock(seconds=min(_LOCK_WAIT, context.deadline.left)) as held:
        if not held or context.deadline.cancelled:
            raise Refused(f"a message is being typed at {to.name}. Try again.")
        done = once and to.folder / f"keys-{_digest(once)}"
        if done and done.exists():
            if done.read_text() != _digest(*keys):
                raise Refused("that `key` belongs to other keys. Choose another.")
            return
        device, screen = to.listener().process.terminal, to.screen()
        if expect is not None and not _shows(to, screen, expect):
            raise Refused(
                f"the screen of {to.name} does not show the expected text, so nothing was pressed. "
                f"Look at `muxcore capture {launch_id}`."
            )
        if done:
            done.write_text(_digest(*keys))
        _press_each(
            to, device, [sequence(k, bool(screen and screen.application_keys)) for k in keys]
        )


def _digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]


def _shows(to: Input, screen: Screen | None, text: str) -> bool:
    rows = screen.rows if screen else to.capture().split("\n")[-_SCREENFUL:]
    if squeezed(text) in squeezed("".join(rows)):
        return True
    # It may be a whole `dialog` from an earlier status, with the selection at another choice.
    dialog = observe(to.context, to.launch.id).dialog or ""
    return bool(wanted := _without_marks(text)) and wanted in _without_marks(dialog)


def _without_marks(text: str) -> str:
    return "".join(c for c in squeezed(text) if c.isascii() or c.isalnum())


def _press_each(to: Input, device: int, sequences: Sequence[str]) -> None:
    for count, keys in enumerate(sequences):
        try:
            to.send(keys)
        except NotListening:
            if not count:
                raise
            raise MuxcoreError(f"{to.name} ended or was suspended after {count} key(s).") from None
        with contextlib.suppress(*TYPING_FAULTS):  # the key may have ended it
            to.is_read(device, to.deadline.within(0))  # one at a time, or it may look like a paste
        if keys == "\x1b":
            to.sleep(_AFTER_ESCAPE)
