"""Answers an agent's dialog: selects an option, sees that it is selected, and confirms it.

Before every key, a fresh look must show the same dialog. The next key waits until the effect of the
last has been seen. The input lock is held throughout, and until the dialog has gone.
"""

import contextlib
import time
from collections.abc import Callable

from muxcore.agent_protocol import Choice, Menu, ShapesText
from muxcore.agents.activity import Look, Sighting, new_dialog_id, observe
from muxcore.errors import MuxcoreError, Refused
from muxcore.hints import hint
from muxcore.journal import launches, writer
from muxcore.messages.input import TYPING_FAULTS, Input, NotListening
from muxcore.messages.keys import NEW_DIALOG, sequence
from muxcore.model import menus
from muxcore.model.conversations import brief
from muxcore.model.menus import OpenDialog
from muxcore.model.records import LaunchRecord
from muxcore.monitor import QUICK

_LOCK_WAIT = 60.0
_READING = 5.0  # seconds for the agent to read a key
_REACTION = 2.0  # and to show its effect
_REST, _LONGEST_REST = 0.05, 0.5  # for it to finish drawing
_CLOSING = 15.0  # after which a dialog that still shows is another, if its answerer has died
_MOST_MOVES = 200


class Chooser:
    """Gives one answer to the dialog that is open when it is made, which must have `dialog_id`.

    After `Refused`, nothing has been confirmed.
    """

    def __init__(self, to: Input, dialog_id: str | None) -> None:
        self._to, self._journal, self._has_pressed = to, to.context.journal, False
        sighting = observe(to.context, to.launch.id)
        self.dialog_id = dialog_id or sighting.launch.dialog_id or ""
        self._look, self._known, self._menu = self._checked(sighting)

    def choose(self, words: str | None, text: str | None, commit: Callable[[str], None]) -> str:
        """Returns the option's label. `commit` gets it in a transaction, before the last key."""
        to = self._to
        with to.lock(seconds=min(_LOCK_WAIT, to.deadline.left)) as held:
            if not held:
                raise self._refusal(f"something else is being typed at {to.name}")
            to.sleep(max(0.0, min(NEW_DIALOG, self._known.seen_at + NEW_DIALOG - time.time())))
            self._look_again()
            if self._selected() is None:  # it may be redrawing
                self._await(lambda: self._selected() is not None)
            choice = self._find(words, text)
            if not choice.shortcut:
                self._select(choice)
            if (typed := self._menu.typed) and menus.gist(typed) != menus.gist(text or ""):
                raise self._refusal(f"the dialog's field holds a draft ({brief(typed)!r})")
            if text and not typed:
                self._fill(text)
            self._confirm(choice, commit)
        return choice.label

    def _find(self, words: str | None, text: str | None) -> Choice:
        start = self._selected()
        if self._menu.scrolls:
            self._browse(lambda: bool(menus.named(self._known.choices, words)))
        found = menus.matching(self._known.choices, words)
        if fault := _fault_of(found, words, text):
            if start and self._has_pressed:
                self._select(start)
            raise self._refusal(fault)
        return found[0]

    def _browse(self, is_enough: Callable[[], bool]) -> None:
        """Bring the options that are out of sight into view."""
        for key in (self._menu.forward, self._menu.back):
            visited = {self._place()}
            while not is_enough() and len(visited) < _MOST_MOVES and self._move(key):
                if self._place() in visited:  # the list goes round
                    return
                visited.add(self._place())

    def _select(self, choice: Choice) -> None:
        key, turns = None, 0
        for _ in range(_MOST_MOVES):
            if selected := self._selected():
                if menus.is_same(selected, choice):
                    return
                is_below = self._position(choice) > self._position(selected)
                way = self._menu.forward if is_below else self._menu.back
                key, turns = way, turns + (way != key)
            elif key is None and self._menu.scrolls:
                key = self._menu.back
            if key is None or turns > 3 or not self._move(key):
                break
        raise self._refusal(
            f"{menus.listed([choice.label])} was not seen to be selected, perhaps because the "
            "pane is too small"
        )

    def _fill(self, text: str) -> None:
        if self._menu.typed is None and self._menu.edit:
            self._press(self._menu.edit)
            self._await(lambda: self._menu.typed is not None)
        if self._menu.typed != "":
            raise self._refusal("the dialog shows no empty field for the text")
        self._press(text, paste=True)
        if not self._await(lambda: bool(self._menu.typed)):
            raise self._refusal("the dialog was not seen to take the text")
        if isinstance(agent := self._look.agent, ShapesText):
            self._to.sleep(agent.keystrokes(text, literal=True).pause)

    def _confirm(self, choice: Choice, commit: Callable[[str], None]) -> None:
        self._look_again()
        menu, selected = self._menu, self._selected()
        if not (choice.shortcut or (selected and _agree(selected, choice))):
            raise self._refusal("someone else has moved the selection")
        only_ticks = choice.ticked is not None and menu.typed is None

        def has_next_step() -> bool:
            if self._menu.asks_again and not menu.asks_again:
                return bool((again := self._selected()) and _agree(again, choice))
            return only_ticks and self._menu != menu

        with self._journal.transaction(synced=True):
            if not only_ticks:
                self._note(choice.label, time.time() + _CLOSING)
            commit(choice.label)
        try:
            self._press(choice.shortcut or menu.confirm)
        except Refused:
            self._note(None, None)
            raise
        with contextlib.suppress(MuxcoreError, *TYPING_FAULTS):  # it has closed, or ended the agent
            if self._await(has_next_step, is_answered=True) and self._menu.asks_again:
                self._press(self._menu.confirm)
                self._await(lambda: False, is_answered=True)
            if not only_ticks:  # what shows now is the next dialog, though it reads the same
                now, new_id = self._look.dialog, new_dialog_id()
                self._change(lambda launch: menus.opened(launch, now, new_id))

    def _move(self, key: str) -> bool:
        """False at the end of the list."""
        before = self._place()
        self._press(key)
        return self._await(lambda: self._place() != before)

    def _press(self, key: str, *, paste: bool = False) -> None:
        """Raises `Refused` if the agent did not get the key."""
        to, look = self._to, self._look
        if to.deadline.cancelled:
            raise self._refusal("the request was cancelled")
        device = to.listener().device
        is_idle = to.is_read(device, to.deadline.regardless(_REACTION))  # a person may be typing
        look.refresh()  # last, as nothing but speed protects the moment between a look and a key
        if not (is_idle and look.is_at(self._known) and _alike(look.seen.menu, self._menu)):
            raise self._refusal("the dialog has changed")
        arrows = bool(look.screen and look.screen.application_keys)
        to.send(key if paste else sequence(key, arrows), paste=paste)
        with contextlib.suppress(*TYPING_FAULTS):  # the key may have ended it
            if not to.is_read(device, to.deadline.regardless(_READING)):
                to.discard(device)  # or whatever follows the dialog could read it
                raise self._refusal(f"the agent of {to.name} is not reading its keys")
        self._has_pressed = True

    def _await(self, check: Callable[[], bool], *, is_answered: bool = False) -> bool:
        def has_happened() -> bool:
            self._look_again(is_answered=is_answered)
            return check()

        self._to.monitor.regardless(_REACTION).until(has_happened, QUICK)
        with contextlib.suppress(NotListening):
            self._to.await_rest(_REST, _LONGEST_REST)
        return has_happened()

    def _look_again(self, *, is_answered: bool = False) -> None:
        sighting = observe(self._to.context, self._to.launch.id)
        self._look, self._known, self._menu = self._checked(sighting, is_answered=is_answered)

    def _checked(
        self, sighting: Sighting, *, is_answered: bool = False
    ) -> tuple[Look, OpenDialog, Menu]:
        (launch, look), name = sighting, self._to.name
        known = OpenDialog.of(launch)
        if not (look and launch.activity):
            cause = f"{name} runs no known agent" if launch.is_live else f"{name} has ended"
            raise self._refusal(cause, advises_keys=launch.is_live)
        if known is None:
            raise self._refusal(f"the agent of {name} is {launch.activity}, and at no dialog")
        if launch.dialog_id != self.dialog_id:
            raise self._refusal(f"dialog {brief(self.dialog_id, 40)} is not the one that is open")
        if known.gone_by and not is_answered:
            raise self._refusal(f"dialog {self.dialog_id} has been answered already")
        if look.seen.box != "hidden":
            raise self._refusal("the agent's input box has the keyboard, and not the dialog")
        if not (look.seen.menu and known.choices):
            raise self._refusal(f"{look.plugin()} sees no options in the dialog", advises_keys=True)
        return look, known, look.seen.menu

    def _selected(self) -> Choice | None:
        return next((choice for choice in self._menu.choices if choice.selected), None)

    def _place(self) -> object:
        """A long description can push the selected label out of sight."""
        selected = self._selected()
        if selected is None:
            return menus.gist(self._look.seen.dialog or "")
        return selected.number or menus.gist(selected.label)

    def _position(self, choice: Choice) -> int:
        known = enumerate(self._known.choices)
        return next((index for index, each in known if menus.is_same(each, choice)), -1)

    def _note(self, label: str | None, gone_by: float | None) -> None:
        self._change(lambda launch: menus.answered(launch, label, gone_by))

    def _change(self, change: Callable[[LaunchRecord], LaunchRecord]) -> None:
        with self._journal.transaction():
            launch = launches.find(self._journal, self._to.launch.id)
            if launch and launch.dialog_id == self.dialog_id:
                writer.replace(self._journal, launch, change(launch))

    def _refusal(self, cause: str, *, advises_keys: bool = False) -> Refused:
        ref = self._to.launch.id
        done = "no option was confirmed" if self._has_pressed else "nothing was pressed"
        launch = launches.find(self._journal, ref)
        options = launch and launch.dialog_id == self.dialog_id and menus.options_of(launch)
        if advises_keys:
            advice = f"Look at {hint('capture', ref)}, and use {hint('keys', ref, 'KEY...')}"
        elif options:
            advice = f"Its options are {menus.listed(options)}"
        else:
            advice = f"See {hint('status', ref)}"
        return Refused(f"{cause}, so {done}. {advice}.")


def _fault_of(found: list[Choice], words: str | None, text: str | None) -> str | None:
    if len(found) > 1:
        labels = menus.listed([choice.label for choice in found])
        return f"the answer fits more than one option ({labels})"
    if not found:
        lacking = {None: "is for text alone", "yes": "is a one-time yes", "no": "is a plain no"}
        return "no option " + lacking.get(words, f"is called {brief(words or '')!r}")
    label = menus.listed([found[0].label])
    if text and not found[0].text:
        return f"the option {label} takes no text"
    return f"the option {label} needs --text" if found[0].text == "needed" and not text else None


def _agree(selected: Choice, wanted: Choice) -> bool:
    """A plain yes could pass for "Yes, always", cut short."""
    return menus.is_same(selected, wanted) and wanted.means in (None, "no", selected.means)


def _alike(now: Menu | None, before: Menu) -> bool:
    def state(menu: Menu) -> object:
        return menu.typed, [(each.selected, menus.gist(each.label)) for each in menu.choices]

    return now is not None and state(now) == state(before)
