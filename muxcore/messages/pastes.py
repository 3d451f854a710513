"""A message's text in an agent's input box, from its paste until the agent has taken it.

A sender may die in between. So it first leaves a note in the launch's directory, from which the
next sender, or the run's driver, can tell that text from a person's draft, and erase it.
"""

import json
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from muxcore.agent_protocol import KeepsTranscript, Turn
from muxcore.agents.looking import Look
from muxcore.agents.observing import observe_closely
from muxcore.journal import messages, writer
from muxcore.messages import mailbox
from muxcore.messages.input import Input
from muxcore.model import carets

NOTE = "unsubmitted"

_REACTION = 3.0  # for an agent to show a paste, or to act on a key that it has read
_PATIENCE = 30.0  # for it to read a key
_ERASE_LINE = "\x15"


class Paste(NamedTuple):
    """A text that is pasted, and where the agent's transcript ended just before."""

    text: str
    transcript: str | None
    mark: str | None
    time: float = 0.0
    message: str = ""  # its id
    erase: str = ""  # the agent's keys for that
    is_command: bool = False
    stage: Literal["pasting", "entering", "erasing"] = "pasting"

    def turns(self, look: Look, transcript: str | None) -> Sequence[Turn]:
        """Its own turn and those after it. There are none until the agent has recorded it."""
        if transcript == self.transcript:
            turns = look.turns(transcript, self.mark)
        else:  # it was found only later, or the agent has begun another
            turns = look.turns(transcript, None)
            turns = [turn for turn in turns if turn.began is None or turn.began >= self.time - 0.01]
        text = carets.squeezed(self.text)
        own = (index for index, turn in enumerate(turns) if text in carets.squeezed(turn.prompt))
        return turns[next(own, len(turns)) :]


def note(to: Input, paste: Paste) -> None:
    """The caller holds the launch's message lock, as for all that follows."""
    draft = to.folder / f"{NOTE}.new"
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(paste))
    draft.replace(to.folder / NOTE)


def forget(to: Input) -> None:
    (to.folder / NOTE).unlink(missing_ok=True)


def press_if_filled(to: Input, look: Look, key: str) -> bool:
    """Only while the box holds text can no dialog take the key."""
    if not (look.seen.takes_prompt and look.seen.box == "filled"):
        return False
    with to.lock() as held:
        listener = to.listener()
        if not held or listener.modes.unread:
            return False
        to.send(key)
        if not to.is_read(listener.device, to.deadline.regardless(_PATIENCE)):
            to.discard(listener.device)  # who knows what would read it later
    return True


def erase(to: Input, paste: Paste) -> bool:
    """Whether the box is empty now. It goes on for as long as the keys have an effect."""
    note(to, paste._replace(stage="erasing"))
    shown, effect = None, to.deadline.regardless(_REACTION)
    while (look := _look(to)) and look.seen.box != "empty" and not effect.over:
        if press_if_filled(to, look, paste.erase or _ERASE_LINE) and look.screen:
            now = carets.caret_of(look.screen)[:2], look.screen.rows
            effect = effect if now == shown else to.deadline.regardless(_REACTION)
            shown = now
        to.sleep(0.02)
    return bool(look and look.seen.box == "empty")


def clear_leftover(to: Input, *, sends_again: bool = False) -> bool:
    """Deal with what an earlier sender has left. False if that cannot be settled yet.

    With `sends_again`, the caller will type a message that the agent never got, as a driver does.
    """
    try:
        paste = Paste(*json.loads((to.folder / NOTE).read_bytes()))
        age = abs(time.time() - (to.folder / NOTE).stat().st_mtime)
    except (FileNotFoundError, ValueError, TypeError):
        return True
    if not (look := _look(to)) or to.listener().modes.unread:
        return False
    if not paste.is_command and paste.turns(look, look.transcript):
        _record_arrival(to, paste)
    elif look.seen.box == "filled" and _is_in_box(look, paste):
        if paste.stage == "entering" and age < _REACTION:
            return False  # the agent may be yet to act on the Enter
        if not (look.seen.takes_prompt and erase(to, paste)):
            return False
        _give_back(to, paste, sends_again)
    elif look.seen.box != "empty" or age < _REACTION:
        return False
    elif _was_never_submitted(look, paste):
        _give_back(to, paste, sends_again)
    forget(to)
    return True


def _look(to: Input) -> Look | None:
    return observe_closely(to.context, to.launch.id)[1]


def _is_in_box(look: Look, paste: Paste) -> bool:
    """If a person has added to it, it is their draft."""
    is_shown = carets.ends_with_part_of if paste.stage == "erasing" else carets.holds_only
    return bool(look.screen and is_shown(look.screen, paste.text))


def _was_never_submitted(look: Look, paste: Paste) -> bool:
    """A person may have pressed Enter, which only a transcript would show."""
    would_show = isinstance(look.agent, KeepsTranscript) and not paste.is_command
    return paste.stage != "entering" and would_show and look.seen.activity == "idle"


def _record_arrival(to: Input, paste: Paste) -> None:
    if (message := messages.find(to.context.journal, paste.message)) and message.state == "unknown":
        found = {"transcript": paste.transcript, "mark": paste.mark}
        writer.change(to.context.journal, message, state="delivered", finished=True, **found)


def _give_back(to: Input, paste: Paste, sends_again: bool) -> None:
    """One whose sender was told `unknown` is never sent again."""
    journal = to.context.journal
    with journal.transaction():
        message = messages.find(journal, paste.message)
        if message and message.state == "unknown" and not message.finished:
            mailbox.put_back(journal, message)
            if message.sender and not sends_again:
                mailbox.withdraw(journal, message)
