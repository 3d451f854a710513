"""Presses keys in a running command, which is the one way to answer a dialog."""

import contextlib
import hashlib
import re
from collections.abc import Sequence

from muxcore.agents.observing import observe
from muxcore.context import Context
from muxcore.errors import BadInput, MuxcoreError, Refused
from muxcore.messages import delivery
from muxcore.messages.input import TYPING_FAULTS, Input, NotListening
from muxcore.model.carets import squeezed
from muxcore.model.dialogs import shows, since_last_answer
from muxcore.model.events import gist
from muxcore.model.keys import sequence

_LOCK_WAIT = 30.0
_AFTER_ESCAPE = 0.6  # or readline would take it for the start of the next key, for up to 0.5 s
_NEW_DIALOG = 0.5  # an agent may ignore keys just after it opens one, lest they were typed ahead
_MOVES = re.compile(r"\x1b[\[O][A-DHFZ]|\t")  # keys that choose, and cannot confirm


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
        screen = to.view()
        if expect is not None and (absence := _absence(to, expect)):
            raise Refused(f"{absence}, so nothing was pressed. See `muxcore status {launch_id}`.")
        if done:
            done.write_text(_digest(*keys))
        application_keys = bool(screen and screen.application_keys)
        _press_each(to, [sequence(key, application_keys) for key in keys], expect)


def _digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]


def _absence(to: Input, text: str) -> str | None:
    """Why the text does not count as shown. An agent's screen also has all that was said before."""
    launch = observe(to.context, to.launch.id)
    if launch.activity is None:
        is_shown = (screen := to.view()) and shows(since_last_answer(screen), text)
        return None if is_shown else f"the screen of {to.name} does not show the expected text"
    if launch.activity != "blocked":
        return f"the agent of {to.name} is {launch.activity}, and at no dialog"
    # It may be a whole `dialog` from an earlier status, with the selection at another choice.
    dialog = launch.dialog or ""
    if shows(dialog, text) or ("\n" in text.strip() and gist(text) in gist(dialog)):
        return None
    return f"the dialog of {to.name} does not have the expected text"


def _press_each(to: Input, sequences: Sequence[str], expect: str | None) -> None:
    device = to.listener().device
    for count, keys in enumerate(sequences):
        may_have_answered = count and not _MOVES.match(sequences[count - 1])
        if expect is not None and may_have_answered:
            to.sleep(_NEW_DIALOG)
            if absence := _absence(to, expect):
                raise MuxcoreError(f"{absence} after {count} key(s), so the rest were not pressed.")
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
