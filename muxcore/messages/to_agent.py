"""Gives a message to a known agent. It looks at the agent before each key, and guesses nothing.

The text is pasted only into an empty input box, and Enter is pressed only once the box has filled.
So a dialog that opens in between can get a paste at worst, and never the key that would confirm it.

A sender may die between the paste and the Enter. So it first leaves a note in the launch's
directory. With that note, the next sender or the run's driver can tell the text from a person's
draft, and erase it. Whoever reads or writes the note holds the launch's message lock.
"""

import contextlib
import itertools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from muxcore import logs
from muxcore.agent_protocol import (
    ConfirmsPrompts,
    KeepsTranscript,
    Keystrokes,
    Observation,
    ShapesText,
    SharesRecords,
    Turn,
)
from muxcore.agents import ties
from muxcore.agents.activity import Look, observe
from muxcore.agents.detection import find
from muxcore.agents.records import Track
from muxcore.errors import BackendError, BadInput, MuxcoreError, TimedOut
from muxcore.journal import messages, writer
from muxcore.messages import mailbox
from muxcore.messages.input import TYPING_FAULTS, Input, NotListening
from muxcore.messages.to_program import UnfitText, as_keystrokes
from muxcore.model import carets
from muxcore.model.records import MessageRecord
from muxcore.monitor import QUICK
from muxcore.system.paths import storage_errors

NOTE = "unsubmitted"

_REACTION = 3.0  # for an agent to show a paste, or to act on a key that it has read
_PATIENCE = 30.0  # for an agent on a busy machine to read a key, or to record a prompt
_SOON = 0.15  # within which most agents react, so looks follow each other closely
_REST = 0.2  # an agent that does nothing for this long has caught up
_MOST_TURNS = 1000  # that may follow a prompt, before its answer is no longer looked for
_ENTER, _ERASE_LINE = "\r", "\x15"


class Paste(NamedTuple):
    """A text that is pasted, and where the agent's transcript ended just before."""

    text: str
    transcript: str | None
    mark: str | None
    time: float = 0.0
    message: str = ""  # the message's id
    erase: str = ""  # the keys that empty the agent's box
    is_command: bool = False
    stage: Literal["pasting", "entering", "erasing"] = "pasting"
    cuts: Sequence[int] = ()


class Trail:
    """Follows what an agent records after a paste."""

    def __init__(self, paste: Paste) -> None:
        self._paste = paste
        self._tracks: dict[str, Track] = {}

    def turns(self, look: Look, transcript: str | None) -> Sequence[Turn]:
        """The paste's own turn and all later turns; none until the agent has recorded it."""
        paste = self._paste
        if not (transcript and isinstance(look.agent, KeepsTranscript)):
            return ()
        # The transcript may have been found only after the paste, or be a new conversation's.
        mark = paste.mark if transcript == paste.transcript else None
        track = Track(transcript, mark, paste.time - 0.01, _MOST_TURNS)
        self._tracks.setdefault(transcript, track)
        text = carets.squeezed(paste.text)
        for track in reversed(self._tracks.values()):
            with contextlib.suppress(BackendError):
                turns = track.catch_up(look.agent, limits=look.reading.output_limits).fold.turns
                for index, turn in enumerate(turns):
                    if text in carets.squeezed(turn.prompt):
                        return turns[index:]
        return ()


def _write_note(to: Input, paste: Paste) -> None:
    draft = to.folder / f"{NOTE}.new"
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(paste))
    draft.replace(to.folder / NOTE)


def _remove_note(to: Input) -> None:
    (to.folder / NOTE).unlink(missing_ok=True)


def _press_if_filled(to: Input, look: Look, key: str) -> bool:
    """Press the key only while the box holds text, as no dialog can take the key then."""
    if not (look.seen.takes_prompt and look.seen.box == "filled"):
        return False
    with to.lock() as held:
        listener = to.listener()
        if not held or listener.modes.unread:
            return False
        to.send(key, may_hurry=key == _ENTER)  # an erasing key, pressed too soon, may quit
        if not to.is_read(listener.device, to.deadline.regardless(_PATIENCE)):
            to.discard(listener.device)  # or a dialog or the shell could read it later
    return True


def _erase(to: Input, paste: Paste) -> bool:
    """Press the erasing keys for as long as they have an effect. True if the box is empty."""
    _write_note(to, paste._replace(stage="erasing"))
    shown, effect = None, to.deadline.regardless(_REACTION)
    while (look := _look(to)) and look.seen.box != "empty" and not effect.over:
        if _press_if_filled(to, look, paste.erase or _ERASE_LINE) and look.screen:
            now = carets.caret_of(look.screen)[:2], look.screen.rows
            effect = effect if now == shown else to.deadline.regardless(_REACTION)
            shown = now
        to.monitor.regardless(_REACTION).pause(QUICK)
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
    if not paste.is_command and Trail(paste).turns(look, look.transcript):
        _record_arrival(to, paste)
    elif look.seen.box == "filled" and _is_in_box(look, paste):
        if paste.stage == "entering" and age < _REACTION:
            return False  # the agent may be yet to act on the Enter
        if not (look.seen.takes_prompt and _erase(to, paste)):
            return False
        _give_back(to, paste, sends_again)
    elif look.seen.box != "empty" or age < _REACTION:
        return False
    elif _was_never_submitted(look, paste):
        _give_back(to, paste, sends_again)
    _remove_note(to)
    return True


def _look(to: Input) -> Look | None:
    return observe(to.context, to.launch.id).look


def _is_in_box(look: Look, paste: Paste) -> bool:
    """Does the box hold only the paste? If a person has added to it, it is their draft."""
    if (screen := look.screen) and paste.cuts and paste.stage != "erasing":
        return any(carets.ends_with(screen, paste.text[:end]) for end in (*paste.cuts, None))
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
    """Queue or withdraw a message that never arrived, unless its sender was told `unknown`."""
    journal = to.context.journal
    with journal.transaction():
        message = messages.find(journal, paste.message)
        if message and message.state == "unknown" and not message.finished:
            mailbox.put_back(journal, message)
            if message.sender and not sends_again:
                mailbox.withdraw(journal, message)


class Prompter:
    """Gives one message to an agent.

    With `wants_answer`, the message waits until the agent is idle, so that it gets its own turn.
    That wait may have no time limit, so it is given up when only a person could end it.
    """

    def __init__(
        self,
        to: Input,
        message: MessageRecord,
        look: Look | None = None,
        wants_answer: bool = False,
    ) -> None:
        """`look` is one that the caller has just taken."""
        self._input, self._message, self._wants_answer = to, message, wants_answer
        self._deadline, self._journal = to.deadline, to.context.journal
        self._last = look or self._look()
        self._keys = keystrokes_for(self._last, message)
        sees_one_line = getattr(self._last.agent, "sees_one_line", False)
        self._outgrows_box = sees_one_line and "\n" in self._keys.paste
        self.paste = Paste(self._keys.paste, None, None)
        self.trail = Trail(self.paste)

    def deliver(self) -> bool:
        """Whether the agent took it. If this raises, nothing was typed."""
        held_up = self._deadline.regardless(_PATIENCE)
        while True:
            if not self._wants_answer or _is_in_turn(self._last.seen):
                held_up = self._deadline.regardless(_PATIENCE)
            # Not the input lock, so that `keys` can answer a dialog that opens meanwhile.
            with self._input.lock("message.lock") as held:
                is_clear = held and clear_leftover(self._input)
                if is_clear and self._is_free() and not self._deadline.cancelled:
                    with self._directory_turn() as has_turn, self._erasing_if_interrupted():
                        if has_turn and self._paste():
                            return self._submit()
            if self._deadline.over or held_up.over:
                raise not_ready(self._input, self._last)
            self._input.monitor.pause()
            self._look()

    @contextlib.contextmanager
    def _directory_turn(self) -> Iterator[bool]:
        """For an agent whose record may have to be found by this prompt. See `agents/ties.py`."""
        look, folder = self._last, self._input.folder
        if self._keys.is_command or not isinstance(look.agent, SharesRecords):
            yield True
            return
        turn = ties.directory_turn(self._input.context, look.process)
        with contextlib.nullcontext(True) if ties.is_named(look.reading) else turn as has_turn:
            expected = ties.Expected(self._keys.paste, time.time())
            if has_turn:
                with storage_errors():
                    ties.expect(folder, expected)
            yield has_turn
            if has_turn:
                with contextlib.suppress(OSError):
                    ties.expect(folder, expected._replace(until=time.time()))

    @contextlib.contextmanager
    def _erasing_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            with contextlib.suppress(MuxcoreError, *TYPING_FAULTS):
                monitor = self._input.monitor.regardless(2 * _REACTION)
                monitor.until(lambda: clear_leftover(self._input))
            raise

    def _paste(self) -> bool:
        """False if the agent is no longer free. The message then waits as before."""
        if self._outgrows_box and not logs.asked_for_brackets(self._input.folder / "log"):
            raise UnfitText(
                f"nothing was sent, as {self._last.name} may take each line for a prompt, or for "
                "the answer to a dialog. Send one line at a time. If its box takes several, give "
                "its manifest `box.more`."
            )
        with self._input.lock() as held:
            if not held:
                return False
            self._note()
            mailbox.commit(self._journal, self._message)  # slow, so look again afterwards
            try:
                self._look()
                device, is_free = self._input.listener().device, self._is_free()
            except MuxcoreError:
                self._put_back()
                raise
            if not is_free:
                self._put_back()
                return False
            with contextlib.suppress(*TYPING_FAULTS):
                self._send_whole(device)
        return True

    def _put_back(self) -> None:
        mailbox.put_back(self._journal, self._message)
        _remove_note(self._input)

    def _note(self) -> None:
        look, keys = self._last, self._keys
        transcript, mark = look.transcript, look.reading.track.mark
        self.paste = Paste(
            keys.paste, transcript, mark, time.time(), self._message.id, keys.erase, keys.is_command
        )._replace(cuts=keys.cuts)
        self.trail = Trail(self.paste)
        with storage_errors():
            _write_note(self._input, self.paste)

    def _send_whole(self, device: int) -> None:
        """An agent makes a block of each paste, so the text is cut only where its plugin asks."""
        is_whole = not self._keys.cuts
        for start, end in itertools.pairwise([0, *self._keys.cuts, None]):
            if start:
                self._input.sleep(self._keys.pause)
            is_read = False
            try:
                self._input.send(self._keys.paste[start:end], paste=True, may_hurry=is_whole)
                is_read = self._input.is_read(device, self._deadline.regardless(_PATIENCE))
            finally:
                if not is_read:
                    self._input.discard(device)
            if not is_read:
                return

    def _submit(self) -> bool:
        is_recorded = isinstance(self._last.agent, KeepsTranscript) and not self._keys.is_command
        is_entered = False
        try:
            self._input.sleep(self._keys.pause)
            if self._keys.is_command and self._last.seen.activity == "idle":
                # It may still be loading its commands, and a command gets no second Enter.
                self._input.await_rest(_REST, at_most=_PATIENCE / 3)
            is_entered = self._until(self._press_enter, _PATIENCE)
            if not is_entered or not self._leaves_box(is_recorded):
                return False
            # Nothing is left to type, so whoever waits for an answer gets their time limit back.
            left = max(self._deadline.left, 2 * _REACTION) if self._wants_answer else _PATIENCE
            is_taken = not is_recorded or self._is_confirmed()
            is_taken = is_taken or self._until(self._is_confirmed, min(left, _PATIENCE))
            if is_taken and is_recorded and self._is_handed_back():
                _erase(self._input, self.paste)  # or it would hold up every later message
                is_taken = self._wants_answer  # the answer says why it was refused
            _remove_note(self._input)
            return is_taken
        except (MuxcoreError, *TYPING_FAULTS):  # it may have ended, as it does after `/quit`
            if not is_entered or _look(self._input):
                return False
            return not is_recorded or bool(self._turns())

    def _leaves_box(self, is_recorded: bool) -> bool:
        """An agent may want a second Enter for a prompt, or refuse a command and keep its text."""

        def has_left() -> bool:
            return self._last.seen.box != "filled" or (is_recorded and bool(self._turns()))

        if self._until(has_left, _REACTION):
            return True
        if is_recorded and self._last.seen.activity == "idle":  # no dialog can be waiting
            self._press_enter()
        if self._until(has_left, _REACTION if self._keys.is_command else _PATIENCE):
            return True
        if self._keys.erase and _erase(self._input, self.paste):
            _remove_note(self._input)
        return False

    def _press_enter(self) -> bool:
        look = self._last
        is_unseen = look.seen.box == "hidden" and look.seen.activity != "blocked"
        screen = look.screen if self._outgrows_box and is_unseen else None
        if screen and carets.ends_with_all_of(screen, self._keys.paste):
            # A bracketed paste submits nothing, so the caret at its end is still in the box.
            look.seen = Observation("idle", box="filled", takes_prompt=True)
        if self._last.seen.box == "filled":
            _write_note(self._input, self.paste._replace(stage="entering"))
        return _press_if_filled(self._input, self._last, _ENTER)

    def _is_confirmed(self) -> bool:
        look = self._last
        if self._turns():
            # Wait for the turn to begin, or a `wait --until idle` that follows would end at once.
            if not self._has_begun():
                self._until(self._has_begun, _REACTION)
            return True
        if look.screen and isinstance(look.agent, ConfirmsPrompts):
            return look.agent.took_prompt(look.process, look.screen, self._keys.paste)
        return False

    def _is_handed_back(self) -> bool:
        """An agent may refuse a prompt, as for a hook, and put its text back in the box."""

        def is_back() -> bool:
            return self._last.seen.box == "filled" and _is_in_box(self._last, self.paste)

        has_failed = any(turn.state == "failed" for turn in self._turns()[:1])
        return has_failed and self._until(is_back, _REACTION / 3)

    def _has_begun(self) -> bool:
        return self._last.seen.activity not in ("idle", "limited") or any(
            t.state != "working" for t in self._turns()
        )

    def _is_free(self) -> bool:
        seen = self._last.seen
        in_turn = self._wants_answer and (_is_in_turn(seen) or seen.activity == "blocked")
        unread = self._input.listener().modes.unread  # keys that the screen does not show yet
        return seen.takes_prompt and seen.box == "empty" and not in_turn and not unread

    def _turns(self) -> Sequence[Turn]:
        return self.trail.turns(self._last, self._last.transcript)

    def _until(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Wait for a look that meets the condition. Typing has begun, so no deadline applies."""
        monitor = self._input.monitor.regardless(seconds)
        soon = monitor.within(_SOON)

        def is_met() -> bool:
            return bool(self._look()) and condition()

        return soon.until(is_met, _SOON / 50) or monitor.until(is_met, QUICK)

    def _look(self) -> Look:
        self._input.listener()
        look = _look(self._input)
        if look is None:
            raise NotListening(
                f"nothing was sent to {self._input.name}, as {self._absence()} Use `keys`, or "
                "`send --force`, which types at whatever runs there now."
            )
        self._last = look
        return look

    def _absence(self) -> str:
        try:
            find(self._input.context, self._input.launch)
        except BadInput as error:
            return str(error)
        return "its agent has ended."


def _is_in_turn(seen: Observation) -> bool:
    return seen.activity in ("starting", "working") or bool(seen.limit and seen.limit.resumes)


def keystrokes_for(look: Look, message: MessageRecord) -> Keystrokes:
    text = as_keystrokes(message.text)
    if isinstance(look.agent, ShapesText):
        return look.agent.keystrokes(text, literal=message.literal)
    return Keystrokes(text)


def not_ready(to: Input, look: Look) -> TimedOut:
    return TimedOut(
        f"nothing was sent, as the agent of {to.name} was not ready: {look.hindrance()}"
    )
