"""Gives a message to a known agent. It looks at the agent before each key, and guesses nothing.

The text is pasted only into an empty input box, and Enter is pressed only once the box has filled.
So whatever opens in between can get a paste at worst, and never the key that would confirm it.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

from muxcore.agent_protocol import (
    ConfirmsPrompts,
    KeepsTranscript,
    Keystrokes,
    ShapesText,
    Turn,
)
from muxcore.agents.finding import find
from muxcore.agents.looking import Look
from muxcore.agents.observing import observe_closely
from muxcore.errors import BadInput, MuxcoreError, TimedOut
from muxcore.messages import mailbox, pastes
from muxcore.messages.input import TYPING_FAULTS, Input, NotListening
from muxcore.messages.keyboard import as_keystrokes
from muxcore.messages.pastes import Paste
from muxcore.model.messages import MessageRecord
from muxcore.system.paths import storage_errors

_POLL = 0.1
_PATIENCE = 30.0  # for an agent on a busy machine to show a paste, or to record a prompt
_REACTION = 3.0  # for it to act on a key that it has read
_REST = 0.2  # an agent that does nothing for this long has caught up


class Prompter:
    """Gives one message. One that `wants_answer` does not steer a turn, but waits for its own.

    Since that wait may have no time limit, it is given up when only a person could end it.
    """

    def __init__(self, to: Input, message: MessageRecord, wants_answer: bool = False) -> None:
        self._input, self._message, self._wants_answer = to, message, wants_answer
        self._deadline, self._journal = to.deadline, to.context.journal
        self._last = self._look()
        self._keys = keystrokes_for(self._last, message)
        self.paste = Paste(self._keys.paste, None, None)

    def deliver(self) -> bool:
        """Whether the agent took it. If this raises, nothing was typed."""
        held_up = self._deadline.regardless(_PATIENCE)
        while True:
            if not self._wants_answer or self._last.seen.activity in ("starting", "working"):
                held_up = self._deadline.regardless(_PATIENCE)
            # A lock of its own, so that `keys` can answer a dialog that opens meanwhile.
            with self._input.lock("message.lock") as held:
                is_clear = held and pastes.clear_leftover(self._input)
                if is_clear and self._is_free() and not self._deadline.cancelled:
                    with self._erasing_if_interrupted():
                        if self._paste():
                            return self._submit()
            if self._deadline.over or held_up.over:
                raise not_ready(self._input, self._last)
            self._deadline.pause(_POLL)
            self._look()

    @contextlib.contextmanager
    def _erasing_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            with contextlib.suppress(MuxcoreError, *TYPING_FAULTS):
                limit = self._deadline.regardless(2 * _REACTION)
                limit.until(lambda: pastes.clear_leftover(self._input), every=_POLL)
            raise

    def _paste(self) -> bool:
        """False if the agent is no longer free. The message then waits as before."""
        with self._input.lock() as held:
            if not held:
                return False
            self._note()
            mailbox.commit(self._journal, self._message)  # it is slow, so the last look follows it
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
        pastes.forget(self._input)

    def _note(self) -> None:
        look, keys = self._last, self._keys
        agent, transcript, mark = look.agent, look.transcript, None
        if transcript and isinstance(agent, KeepsTranscript):
            mark = agent.mark(transcript)
        self.paste = Paste(
            keys.paste, transcript, mark, time.time(), self._message.id, keys.erase, keys.is_command
        )
        with storage_errors():
            pastes.note(self._input, self.paste)

    def _send_whole(self, device: int) -> None:
        """As one paste, since an agent makes a block of each. No shell may get a remainder."""
        is_read = False
        try:
            self._input.send(self._keys.paste, paste=True)
            is_read = self._input.is_read(device, self._deadline.regardless(_PATIENCE))
        finally:
            if not is_read:
                self._input.discard(device)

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
            is_taken = not is_recorded or self._until(self._is_confirmed, _PATIENCE)
            pastes.forget(self._input)
            return is_taken
        except (MuxcoreError, *TYPING_FAULTS):  # it may have ended, as it does after `/quit`
            if not is_entered or observe_closely(self._input.context, self._input.launch.id)[1]:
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
        if self._keys.erase and pastes.erase(self._input, self.paste):
            pastes.forget(self._input)
        return False

    def _press_enter(self) -> bool:
        if self._last.seen.box == "filled":
            pastes.note(self._input, self.paste._replace(stage="entering"))
        return pastes.press_if_filled(self._input, self._last, "\r")

    def _is_confirmed(self) -> bool:
        look = self._last
        if self._turns():
            # Whoever waits for `idle` next must not be answered by the idleness from before.
            if not self._has_begun():
                self._until(self._has_begun, _REACTION)
            return True
        if look.screen and isinstance(look.agent, ConfirmsPrompts):
            return look.agent.took_prompt(look.process, look.screen, self._keys.paste)
        return False

    def _has_begun(self) -> bool:
        return self._last.seen.activity != "idle" or any(
            t.state != "working" for t in self._turns()
        )

    def _is_free(self) -> bool:
        seen = self._last.seen
        in_turn = self._wants_answer and seen.activity != "idle"
        unread = self._input.listener().modes.unread  # keys that the screen does not show yet
        return seen.takes_prompt and seen.box == "empty" and not in_turn and not unread

    def _turns(self) -> Sequence[Turn]:
        return self.paste.turns(self._last, self._last.transcript)

    def _until(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Look again and again. Once typing has begun, the deadline does not cut that short."""
        limit = self._deadline.regardless(seconds)
        return limit.until(lambda: bool(self._look()) and condition(), every=_POLL / 5)

    def _look(self) -> Look:
        self._input.listener()
        look = observe_closely(self._input.context, self._input.launch.id)[1]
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


def keystrokes_for(look: Look, message: MessageRecord) -> Keystrokes:
    text = as_keystrokes(message.text)
    if isinstance(look.agent, ShapesText):
        return look.agent.keystrokes(text, literal=message.literal)
    return Keystrokes(text)


def not_ready(to: Input, look: Look) -> TimedOut:
    return TimedOut(
        f"nothing was sent, as the agent of {to.name} was not ready: {look.hindrance()}"
    )
