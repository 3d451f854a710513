"""The parts of the dashboard. Users' text reaches them only through `text`."""

import asyncio
import dataclasses
import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import DataTable, Input, Static

from muxcore.model.rows import GAP, MARK, Row, as_line, laid_out
from muxcore.watch.actions import Action

_ON_OWN_LINES = ("reason", "action", "error", "plan")  # other notes are short, and share a line
_AROUND_DIALOG = 7  # rows of the answer box: its borders, title, line and hint
_BOX_WIDTH, _MOST_OPTIONS = 110, 9
_SCROLLING = "Up and Down scroll the dialog. Esc goes back."
_ANSWER_HINTS = {
    "options": f"Press a number, y or n. t types an answer, and k the names of keys. {_SCROLLING}",
    "text": f"Type your answer. Then Enter sends it. {_SCROLLING}",
    "keys": f"Type the names of keys, such as Down Enter. Then Enter presses them. {_SCROLLING}",
}
_FAILURE = "#ff8787"  # a pure red is too dark to read once it is turned to grey
_COLOURS = {
    "green": ("running", "working", "idle", "done", "merged", "succeeded", "exited 0"),
    "yellow": ("blocked", "parked", "interrupted", "unknown", "limited"),
    "default": ("not started", "pending", "starting", "connecting", "asleep"),
    "cyan": ("finished",),
}
_OUTCOME_COLOURS = {"waiting": "default", "done": "green", "queued": "yellow", "unknown": "yellow"}
# By the first character of a line.
_DIFF_STYLES = {"+": "green", "-": _FAILURE, "@": "cyan", "d": "bold"}


def at_once(*bindings: BindingType) -> list[BindingType]:
    """Textual acts on other bindings only after keys that were typed later have been handed out."""
    return [dataclasses.replace(each, priority=True) for each in Binding.make_bindings(bindings)]


def text(words: str, style: str = "") -> Text:
    """With no markup, and nothing in it that a terminal would obey."""
    unsafe = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    return Text(re.sub(unsafe, lambda found: ascii(found[0])[1:-1], words), style)


def _cell(words: str, width: int, style: str = "") -> Text:
    cell = text(re.sub("[\n\t]", " ", words[: 2 * width]), style)
    cell.truncate(width, overflow="ellipsis")
    return cell


def _colour(state: str) -> str:
    return next((colour for colour, states in _COLOURS.items() if state in states), _FAILURE)


class Listing(DataTable[Text]):
    """The selection stays with its row when the order changes."""

    BINDINGS: ClassVar = at_once(*DataTable.BINDINGS, ("j", "cursor_down"), ("k", "cursor_up"))

    def __init__(self, *, with_hosts: bool) -> None:
        super().__init__(cursor_type="row", cell_padding=0)
        self.shown: Sequence[Row] = ()
        self._without = ("ID",) if with_hosts else ("ID", "HOST")
        self._drawn: object = None

    @property
    def selected(self) -> Row | None:
        return self.shown[self.cursor_row] if self.shown else None

    def on_resize(self) -> None:
        self.show(self.shown)

    def show(self, rows: Sequence[Row]) -> None:
        selected, position, scrolled = self.selected, self.cursor_row, self.scroll_y
        width = max(self.size.width - 2, 1)  # a margin, and the scroll bar
        widths, cells = laid_out(rows, width, time.time(), without=self._without)
        self.shown, keys = rows, [row.key for row in rows]
        if self._drawn == (drawn := (width, keys, cells)):
            return
        self._drawn = drawn
        self.clear(columns=True)
        header = as_line({title: title.ljust(size) for title, size in widths.items()})
        self.add_column(f" {header}", width=width + 2)
        for row, each in zip(rows, cells, strict=True):
            calls = row.needs_person or row.is_unseen
            styles = {
                MARK: "bold yellow" if row.needs_person else "bold cyan",
                "NAME": "bold" if calls or row.kind == "run" else "",
                "STATE": _colour(row.state),
                "TASK": "" if calls or row.is_live else "dim",
            }
            parts = (Text(cell, styles.get(title, "")) for title, cell in each.items())
            self.add_row(Text(" ") + Text(" " * GAP).join(parts))
        if selected and selected.key in keys and selected.state != "connecting":
            position = keys.index(selected.key)
        self.scroll_y = self.scroll_target_y = scrolled
        self.move_cursor(row=position)


class Detail(Vertical):
    output = ""

    def compose(self) -> ComposeResult:
        yield Static(id="facts")
        with VerticalScroll(id="scroll"):
            yield Static(id="output")

    def follow_the_end(self) -> None:
        self.query_one(VerticalScroll).anchor()

    def show_facts(self, row: Row | None, otherwise: str) -> None:
        lines = [text(otherwise)]
        if row:
            # The list may have cut the name short.
            name = f"({row.name})" if row.kind == "launch" and row.name != row.ref else ""
            host = row.host and (row.host if row.kind == "host" else f"on {row.host}")
            title = " ".join(filter(None, [row.kind, row.ref, name, host]))
            heading = text(f"{title} ", "bold") + text(row.state, _colour(row.state))
            summary = row.summary if row.kind == "host" else _cell(row.summary, 150).plain
            long = [note for note in row.notes if note.startswith(_ON_OWN_LINES)]
            short = "   ".join(note for note in row.notes if note not in long)
            lines = [heading, *map(text, filter(None, [summary, short, *long]))]
        self.query_one("#facts", Static).update(Text("\n").join(lines))

    def show_output(self, output: str) -> None:
        if output != self.output:
            self.output = output
            self.query_one("#output", Static).update(text(output))


class Outcomes(VerticalScroll):
    """What became of each action. It is hidden while there is nothing to tell."""

    def compose(self) -> ComposeResult:
        yield Static()

    def show(self, actions: Sequence[Action]) -> None:
        lines = []
        for action in actions:
            state, words = action.outcome
            lines.append(text(words, _OUTCOME_COLOURS.get(state, _FAILURE)))
            if action.message and state != "done":
                lines.append(_cell(f"  > {action.message}", 76, "dim"))
        self.query_one(Static).update(Text("\n").join(lines))
        # Some may be out of sight, so the title counts them.
        counts = Counter(action.outcome.state for action in actions)
        self.border_title = ", ".join(f"{count} {state}" for state, count in counts.items())
        self.scroll_home(animate=False)
        if self.has_focus and not actions:
            self.screen.focus_next()
        self.display = bool(actions)


class Line(Input):
    BINDINGS: ClassVar = at_once(*Input.BINDINGS)

    def _on_paste(self, event: events.Paste) -> None:
        event.text = " ".join(event.text.splitlines())  # or all but the first would be dropped

    async def catch_up(self) -> None:
        """Return once every key that was handed to the line is in its text."""
        reached = asyncio.Event()
        if self.call_later(reached.set):
            await reached.wait()


class Question(ModalScreen[bool]):
    """Asks for a `line`, and gives whether Enter was pressed."""

    BINDINGS: ClassVar = at_once(("enter", "submit"), ("escape,ctrl+c", "dismiss(False)"))

    def __init__(self, title: str, hint: str, body: str = "", value: str = "") -> None:
        super().__init__()
        self._title, self._footer = title, Static(text(hint, "dim"))
        self._body = VerticalScroll(Static(text(body)), can_focus=False)
        self._body.display = bool(body)
        self.line = Line(value, select_on_focus=False)

    def compose(self) -> ComposeResult:
        with Vertical(classes="box"):
            yield Static(text(self._title, "bold"))
            yield self._body
            yield self.line
            yield self._footer

    def on_mount(self) -> None:
        self.set_focus(self.line if self.line.display else None)

    def action_submit(self) -> None:
        if self.line.value.strip():
            self.dismiss(True)


class AnswerBox(Question):
    """One key picks an option. Or its line takes a free-text answer, or the names of keys."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar = at_once(
        *(
            ("up", "move(-1)"),
            ("down", "move(1)"),
            ("pageup", "move(-10)"),
            ("pagedown", "move(10)"),
        ),
        *(("y", "pick('yes')"), ("n", "pick('no')")),
        *(("t", "type('text')"), ("k", "type('keys')")),
        *((str(number), f"pick({number})") for number in range(1, _MOST_OPTIONS + 1)),
    )

    def __init__(self, row: Row) -> None:
        super().__init__(f"Answer {row.title}", "", row.dialog or "")
        self.mode = "options" if row.options else "keys"
        self.choice: str | None = None
        self._labels = (row.options or ())[:_MOST_OPTIONS]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("pick", "type") or self.mode == "options"

    def action_pick(self, choice: int | str) -> None:
        if isinstance(choice, str) or choice <= len(self._labels):
            self.choice = choice if isinstance(choice, str) else self._labels[choice - 1]
            self.dismiss(True)

    def action_type(self, mode: str) -> None:
        self.mode = mode
        self._fit()

    @on(events.Mount)
    @on(events.Resize)
    def _fit(self) -> None:
        labels = self._labels if self.mode == "options" else ()
        width = min(self.app.size.width, _BOX_WIDTH) - 4
        rows = [_cell(f"{number} {label}", width, "bold") for number, label in enumerate(labels, 1)]
        self._footer.update(Text("\n").join([*rows, text(_ANSWER_HINTS[self.mode], "dim")]))
        self.line.display = not labels
        self.set_focus(None if labels else self.line)
        self._body.styles.max_height = max(1, self.app.size.height - _AROUND_DIALOG - len(labels))

    def action_move(self, lines: int) -> None:
        self._body.scroll_relative(y=lines, animate=False)


class MessageQuestion(Question):
    BINDINGS: ClassVar = at_once(("up", "recall(-1)"), ("down", "recall(1)"))

    def __init__(self, row: Row, draft: str, earlier: Sequence[str]) -> None:
        hint = "Enter sends it. Up brings back what you typed before. Esc goes back."
        super().__init__(f"Send to {row.title}", hint, value=draft)
        self._texts, self._position = [*earlier, draft], len(earlier)

    def action_recall(self, step: int) -> None:
        self._texts[self._position] = self.line.value
        self._position = max(0, min(self._position + step, len(self._texts) - 1))
        self.line.value = self._texts[self._position]
        self.line.action_end()


class FilterQuestion(Question):
    def __init__(self, words: str) -> None:
        hint = "It looks at names, states, tasks, branches and hosts. Enter applies it."
        super().__init__("List only the rows with these words", hint, value=words)

    def action_submit(self) -> None:
        self.dismiss(True)


class DiffView(ModalScreen[bool]):
    """Fills the screen, and gives whether the work is to be merged."""

    BINDINGS: ClassVar = at_once(("m", "dismiss(True)"), ("escape,v,q,ctrl+c", "dismiss(False)"))

    def __init__(self) -> None:
        super().__init__()
        self._heading, self._diff = Static(text("Reading the diff...")), Static()

    def compose(self) -> ComposeResult:
        yield self._heading
        yield VerticalScroll(self._diff)
        yield Static(text("The arrows scroll. m merges, after asking. Esc goes back.", "dim"))

    def show(self, heading: str, diff: str) -> None:
        self._heading.update(text(heading, "bold"))
        lines = (text(line, _DIFF_STYLES.get(line[:1], "")) for line in diff.split("\n"))
        self._diff.update(Text("\n").join(lines))


class _Statement(ModalScreen[bool]):
    HINT: ClassVar[str]

    def __init__(self, words: str) -> None:
        super().__init__()
        self._words = Static(text(words, "bold"))

    def reword(self, words: str) -> None:
        self._words.update(text(words, "bold"))

    def compose(self) -> ComposeResult:
        with Vertical(classes="box"):
            yield self._words
            yield Static(text(self.HINT, "dim"))


class Notice(_Statement):
    BINDINGS: ClassVar = at_once(("enter,escape,ctrl+c", "dismiss"))
    HINT = "Press Enter or Esc to go back."


class Confirmation(_Statement):
    BINDINGS: ClassVar = at_once(("y", "dismiss(True)"), ("n,escape,ctrl+c", "dismiss(False)"))
    HINT = "Press y for yes, or n for no."
