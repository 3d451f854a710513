"""The list, the pane beside it, and the questions. Users' text reaches them only through `text`."""

import re
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import DataTable, Input, Static

from muxcore.watch.rows import Row

_STATE_WIDTH, _HOST_WIDTH, _NAME_WIDTH = 11, 10, 24
_FAILURE = "#ff8787"  # a pure red is too dark to read once it is turned to grey
_COLOURS = {
    "green": ("running", "working", "idle", "done", "exited 0"),
    "yellow": ("blocked", "parked", "interrupted", "unknown"),
    "default": ("not started", "pending", "starting", "connecting"),
}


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

    BINDINGS: ClassVar = [("j", "cursor_down"), ("k", "cursor_up")]

    def __init__(self, *, with_hosts: bool) -> None:
        super().__init__(cursor_type="row", cell_padding=0)
        self.shown: Sequence[Row] = ()
        self._with_hosts = with_hosts

    @property
    def selected(self) -> Row | None:
        return self.shown[self.cursor_row] if self.shown else None

    def on_resize(self) -> None:
        self.show(self.shown)

    def show(self, rows: Sequence[Row]) -> None:
        selected, position, scrolled = self.selected, self.cursor_row, self.scroll_y
        widths = {"": 1, "NAME": 0, "STATE": _STATE_WIDTH}
        widths |= {"HOST": _HOST_WIDTH} if self._with_hosts else {}
        spare = self.size.width - sum(widths.values()) - len(widths) - 1  # gaps, and the scrollbar
        widths["NAME"] = _NAME_WIDTH if spare > _NAME_WIDTH + 12 else max(spare, 6)
        widths |= {"WHAT": spare - _NAME_WIDTH - 1} if spare > _NAME_WIDTH + 12 else {}
        self.clear(columns=True)
        for title, width in widths.items():
            self.add_column(title, width=width + 1)
        for row in rows:
            is_bare_id = row.name == row.ref and "WHAT" not in widths
            name = f"{row.name} {row.summary}" if is_bare_id else row.name
            cells = {
                "": ("!" if row.needs_person else "", "bold yellow"),
                "NAME": (name, "bold" if row.needs_person else ""),
                "STATE": (row.state, _colour(row.state)),
                "HOST": (row.host or "", ""),
                "WHAT": (row.summary, ""),
            }
            self.add_row(*(_cell(cells[t][0], width, cells[t][1]) for t, width in widths.items()))
        self.shown, keys = rows, [row.key for row in rows]
        if selected and selected.key in keys and selected.state != "connecting":
            position = keys.index(selected.key)
        self.scroll_y = self.scroll_target_y = scrolled
        self.move_cursor(row=position)


class Detail(Vertical):
    def compose(self) -> ComposeResult:
        yield Static(id="facts")
        with VerticalScroll(id="scroll"):
            yield Static(id="output")

    def on_mount(self) -> None:
        self.query_one(VerticalScroll).anchor()

    def show_facts(self, row: Row | None) -> None:
        lines = [text("Nothing yet. Try: muxcore launch -- date")]
        if row:
            # The list may have cut the name short.
            name = f"({row.name})" if row.kind == "launch" and row.name != row.ref else ""
            host = row.host and (row.host if row.kind == "host" else f"on {row.host}")
            title = " ".join(filter(None, [row.kind, row.ref, name, host]))
            heading = text(f"{title} ", "bold") + text(row.state, _colour(row.state))
            summary = row.summary if row.kind == "host" else _cell(row.summary, 150).plain
            lines = [heading, *map(text, filter(None, [summary, *row.notes]))]
        self.query_one("#facts", Static).update(Text("\n").join(lines))

    def show_output(self, output: str) -> None:
        self.query_one("#output", Static).update(text(output))


class Question(ModalScreen[str | None]):
    """Gives the line that was typed, or None."""

    BINDINGS: ClassVar = [("escape", "dismiss(None)")]
    AUTO_FOCUS = "Input"

    def __init__(self, title: str, hint: str, body: str = "", value: str = "") -> None:
        super().__init__()
        self._title, self._hint, self._body, self._value = title, hint, body, value

    def compose(self) -> ComposeResult:
        with Vertical(classes="box"):
            yield Static(text(self._title, "bold"))
            if self._body:
                yield VerticalScroll(Static(text(self._body)))
            yield _Line(self._value, select_on_focus=False)
            yield Static(text(f"{self._hint} Esc goes back.", "dim"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip():
            self.dismiss(event.value)


class _Line(Input):
    def _on_paste(self, event: events.Paste) -> None:
        event.text = " ".join(event.text.splitlines())  # or all but the first would be dropped


class Confirmation(ModalScreen[bool]):
    BINDINGS: ClassVar = [("y", "dismiss(True)"), ("n,escape", "dismiss(False)")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        with Vertical(classes="box"):
            yield Static(text(self._question, "bold"))
            yield Static(text("Press y for yes, or n for no.", "dim"))
