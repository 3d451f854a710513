"""Presses keys in a running command."""

import contextlib
import re
import time
from collections.abc import Callable, Sequence

from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import BadInput, MuxcoreError, Refused, StorageError
from muxcore.hints import hint
from muxcore.journal import launches, writer
from muxcore.messages.input import TYPING_FAULTS, Input, NotListening, input_of
from muxcore.model.carets import squeezed
from muxcore.model.dialogs import shows, since_last_answer
from muxcore.model.menus import answered, gist

_CURSOR_KEYS = dict(zip(["up", "down", "right", "left", "home", "end"], "ABCDHF", strict=True))
_FUNCTION_KEYS = ["OP", "OQ", "OR", "OS", *(f"[{n}~" for n in (15, 17, 18, 19, 20, 21, 23, 24))]
_KEYS = {
    **dict.fromkeys(["enter", "return"], "\r"),
    **dict.fromkeys(["escape", "esc"], "\x1b"),
    **dict.fromkeys(["bspace", "backspace"], "\x7f"),
    **dict.fromkeys(["btab", "s-tab"], "\x1b[Z"),
    **dict.fromkeys(["ic", "insert"], "\x1b[2~"),
    **dict.fromkeys(["dc", "delete"], "\x1b[3~"),
    **dict.fromkeys(["ppage", "pageup", "pgup"], "\x1b[5~"),
    **dict.fromkeys(["npage", "pagedown", "pgdn"], "\x1b[6~"),
    **{f"f{number}": f"\x1b{code}" for number, code in enumerate(_FUNCTION_KEYS, 1)},
    "tab": "\t",
    "space": " ",
    "c-space": "\0",
}

_LOCK_WAIT = 30.0
_AFTER_ESCAPE = 0.6  # for 0.5 s, readline takes an Escape for the start of the next key
NEW_DIALOG = 0.5  # an agent may ignore keys just after it opens a dialog, as typed ahead
_ANSWERS = re.compile(r"[\r\x1b0-9yn]")  # keys that may close a dialog
_CLOSING = 1.0  # seconds after such a key, by which a dialog that still shows counts as another
_MOVES = re.compile(r"\x1b[\[O][A-DHFZ]|\t")  # keys that choose, and cannot confirm


def sequence(key: str, application_keys: bool = False) -> str:
    """A program that has asked for `application_keys` expects the other form of the arrows."""
    name = key.lower()
    if len(key) == 1 and key.isprintable():
        return key
    if name in _KEYS:
        return _KEYS[name]
    if name in _CURSOR_KEYS:
        return ("\x1bO" if application_keys else "\x1b[") + _CURSOR_KEYS[name]
    if re.fullmatch(r"c-[a-z@\[\\\]^_]", name):
        return chr(ord(name[2]) & 0x1F)
    if name.startswith("m-") and not name.startswith("m-m-"):
        return "\x1b" + sequence(key[2:], application_keys)
    raise BadInput(
        f"unknown key {key[:40]!r}, so nothing was pressed. Give single characters, or names such "
        "as Enter, Escape, Tab, Space, BSpace, Up, PageDown, F1, C-c and M-x. `send` types text."
    )


def press(
    context: Context,
    launch_id: str,
    keys: Sequence[str],
    expect: str | None,
    commit: Callable[[], None],
) -> None:
    """Calls `commit` just before the first key. After `NotListening`, nothing was pressed."""
    if not [sequence(key) for key in keys]:
        raise BadInput("no key was given. For example: muxcore keys REF Enter")
    if expect is not None and not squeezed(expect):
        raise BadInput("the expected text is empty. Give some text that the screen must show.")
    to = input_of(context, launch_id)
    if to.launch.activity and observe(context, launch_id).launch.activity == "blocked":
        context.deadline.pause(NEW_DIALOG)
    with to.lock(seconds=min(_LOCK_WAIT, context.deadline.left)) as held:
        if not held or context.deadline.cancelled:
            raise Refused(f"a message is being typed at {to.name}. Try again.")
        screen = to.view()
        if expect is not None and (absence := _absence(to, expect)):
            raise Refused(f"{absence}, so nothing was pressed. See {hint('status', launch_id)}.")
        commit()
        application_keys = bool(screen and screen.application_keys)
        _press_each(to, [sequence(key, application_keys) for key in keys], expect)


def _absence(to: Input, text: str) -> str | None:
    """Why the text does not count as shown. For an agent, only the text of its dialog counts."""
    launch = observe(to.context, to.launch.id).launch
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


def _retire_dialog(to: Input) -> None:
    """So that no `answer` that was meant for it reaches the next dialog, which may read alike."""
    journal = to.context.journal
    with contextlib.suppress(StorageError), journal.transaction():
        if launch := launches.find(journal, to.launch.id):
            writer.replace(journal, launch, answered(launch, launch.chosen, time.time() + _CLOSING))


def _press_each(to: Input, sequences: Sequence[str], expect: str | None) -> None:
    device = to.listener().device
    for count, keys in enumerate(sequences):
        may_have_answered = count and not _MOVES.match(sequences[count - 1])
        if expect is not None and may_have_answered:
            to.sleep(NEW_DIALOG)
            if absence := _absence(to, expect):
                raise MuxcoreError(f"{absence} after {count} key(s), so the rest were not pressed.")
        if to.launch.activity and _ANSWERS.fullmatch(keys):
            _retire_dialog(to)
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
