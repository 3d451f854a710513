"""The dashboard. Threads do all that may be slow, and hand their results back to be drawn."""

import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import partial
from typing import Any, ClassVar

from textual.app import App, ComposeResult, SuspendNotSupported
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Footer, Static

from muxcore.client import Client, Request
from muxcore.client.acting import Abort, Attach
from muxcore.client.driving import Resume
from muxcore.client.queueing import Retry
from muxcore.client.talking import Keys, Send
from muxcore.errors import MuxcoreError
from muxcore.model.documents import Message
from muxcore.watch import output, rows
from muxcore.watch.feed import Feed, Snapshot
from muxcore.watch.rows import Row
from muxcore.watch.widgets import Confirmation, Detail, Listing, Question, text

_SEND_TIMEOUT = "10m"
_LEAVING = 10.0  # seconds for actions under way to finish, or to be withdrawn
_UNFINISHED = ("parked", "interrupted")

# The rows that each action is for. The legend shows only those of the selected row.
_APPLIES: dict[str, Callable[[Row], object]] = {
    "attach": lambda row: row.launch,
    "send": lambda row: row.launch and row.is_live,
    "answer": lambda row: row.dialog,
    "retry": lambda row: row.job or (row.kind, row.state) == ("run", "interrupted"),
    "abort": lambda row: row.kind != "host" and (row.is_live or row.state in _UNFINISHED),
}


class Dashboard(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = "app.tcss"
    TITLE = "muxcore watch"
    BINDINGS: ClassVar = [
        Binding("a", "attach", "attach"),
        Binding("s", "send", "send"),
        Binding("d", "answer", "answer dialog"),
        Binding("r", "retry", "retry"),
        Binding("x", "abort", "abort"),
        Binding("t", "top", "top"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False),
    ]

    def __init__(self, clients: Sequence[Client]) -> None:
        super().__init__()
        self._clients = {client.host: client for client in clients}
        self._snapshots = {host: Snapshot(host) for host in self._clients}
        self._leaving, self._deselected = threading.Event(), threading.Event()
        self._selected: Row | None = None
        self._actions: list[futures.Future[None]] = []
        self._unsent: dict[str, str] = {}  # by row, so that a refused message is not lost
        self._heading, self._detail = Static(id="heading"), Detail()
        self.listing = Listing(with_hosts=len(clients) > 1)

    def compose(self) -> ComposeResult:
        yield self._heading
        yield Horizontal(self.listing, self._detail)
        yield Footer()

    def on_mount(self) -> None:
        self._redraw()
        for client in self._clients.values():
            _in_thread(Feed(client, partial(self.call_later, self._receive), self._leaving).run)

    def on_unmount(self) -> None:
        self._leaving.set()
        self._deselected.set()
        futures.wait(self._actions, _LEAVING)

    # Drawing

    def _receive(self, snapshot: Snapshot) -> None:
        self._snapshots[snapshot.host] = snapshot
        if self.is_running:
            self._redraw()

    def _redraw(self) -> None:
        found = rows.arranged(self._snapshots.values())
        urgent = sum(row.needs_person for row in found)
        live = sum(row.is_live for row in found if row.kind == "launch")
        calling = f"{urgent} {'needs' if urgent == 1 else 'need'} you" if urgent else ""
        self._heading.update(text(f"muxcore  {live} live  ") + text(calling, "bold yellow"))
        if found != self.listing.shown:
            self.listing.show(found)
        self.on_data_table_row_highlighted()

    def on_data_table_row_highlighted(self) -> None:
        if not self.is_running:  # it is leaving, and its widgets have gone
            return
        earlier, row = self._selected, self.listing.selected
        self._detail.show_facts(row)
        if row == earlier:
            return
        self._selected = row
        self.refresh_bindings()
        self._deselected.set()
        self._deselected = deselected = threading.Event()

        def show(printed: str) -> None:
            if self.is_running and not deselected.is_set():
                self._detail.show_output(printed)

        if not (row and earlier and row.launch == earlier.launch) or row.dialog:
            show((row and row.dialog) or "")
        if row and not row.dialog:
            publish = partial(self.call_later, show)
            _in_thread(partial(output.follow, self._clients[row.host], row, publish, deselected))

    # Actions. Each takes its row at the key press, since the list may change under a question.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action not in _APPLIES:
            return True
        row = self.listing.selected
        return True if row and _APPLIES[action](row) else None

    @property
    def _row(self) -> Row:
        assert self.listing.selected  # or `check_action` would have turned the action away
        return self.listing.selected

    def action_top(self) -> None:
        self.listing.move_cursor(row=0)

    def action_attach(self) -> None:
        row = self._row
        try:
            with self.suspend():
                try:
                    self._clients[row.host].call(Attach(row.launch or row.ref))
                except (MuxcoreError, OSError) as error:  # or the dashboard would not come back
                    self._tell(str(error), failed=True)
        except SuspendNotSupported:
            self._tell(f"Use `muxcore attach {row.ref}` in another terminal.", failed=True)

    def action_send(self) -> None:
        row = self._row

        def send(message: str | None) -> None:
            if message:
                self._tell(f"Sending to {_name(row)}, as soon as it can take it.")
                self._act(row, Send(row.ref, message, timeout=_SEND_TIMEOUT), "Message")

        draft = self._unsent.pop(row.key, "")
        self.push_screen(Question(f"Send to {_name(row)}", "Enter sends it.", value=draft), send)

    def action_answer(self) -> None:
        row = self._row

        def press(keys: str | None) -> None:
            if keys:  # `expect` keeps them from any dialog but the one that was shown
                request = Keys(row.launch or row.ref, tuple(keys.split()), expect=row.dialog)
                self._act(row, request, "Keys pressed")

        hint = "Name the keys, such as: 2, y, Escape, or Down Enter. Enter presses them."
        self.push_screen(Question(f"Answer {_name(row)}", hint, row.dialog or ""), press)

    def action_retry(self) -> None:
        row = self._row
        if row.job is None:
            self._act(row, Resume(row.ref, detach=True), "Resumed")
        elif row.needs_person:
            self._act(row, Retry(row.job), "Retrying")
        else:
            self._confirm(f"Run job {row.job} again?", row, Retry(row.job), "Retrying")

    def action_abort(self) -> None:
        row = self._row
        self._confirm(f"Abort {row.kind} {_name(row)}?", row, Abort((row.ref,)), "Aborted")

    def _confirm(self, question: str, row: Row, request: Request[Any], done: str) -> None:
        def decide(confirmed: bool | None) -> None:
            if confirmed:
                self._act(row, request, done)

        self.push_screen(Confirmation(question), decide)

    def _act(self, row: Row, request: Request[Any], done: str) -> None:
        finished: futures.Future[None] = futures.Future()

        def perform() -> None:
            try:
                result = self._clients[row.host].call(request, cancel=self._leaving)
                state = f" {result.state}" if isinstance(result, Message) else ""
                self._tell(f"{done}{state}: {_name(row)}", failed=state == " unknown")
            except (MuxcoreError, OSError) as error:
                if isinstance(request, Send):
                    self._unsent[row.key] = request.text
                self._tell(str(error), failed=True)
            finally:
                finished.set_result(None)

        self._actions.append(finished)
        _in_thread(perform)

    def _tell(self, news: str, *, failed: bool = False) -> None:
        self.notify(
            text(news[:1000]).plain,
            title="Failed" if failed else "",
            severity="error" if failed else "information",
            timeout=15 if failed else 4,
            markup=False,
        )


def _name(row: Row) -> str:
    return row.name.strip() + (f" on {row.host}" if row.host else "")


def _in_thread(work: Callable[[], None]) -> None:
    # Not one of Textual's workers, since those are awaited at exit, and a host may be silent.
    threading.Thread(target=work, daemon=True).start()
