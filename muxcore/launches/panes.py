"""Reads, shows and closes the pane of a launch."""

import contextlib
import json
import re

from muxcore import logs
from muxcore.context import Context
from muxcore.errors import MuxcoreError, PaneGone, Refused
from muxcore.hints import hint
from muxcore.journal import writer
from muxcore.launches.folder import LaunchFolder
from muxcore.model.records import LaunchRecord
from muxcore.plugins import backends
from muxcore.protocol import (
    Attaches,
    Backend,
    Captures,
    Pane,
    RecordsOutput,
    ReportsViewers,
    VisitsPanes,
)

HERE = "here"  # a detail of a pane that is a person's own: the handle of the pane around it, or ""
_LAST_OUTPUT = 2.0
_SCROLLBACK = 10_000  # lines of the log that stand in for a pane's


def handle_of(pane: Pane) -> str:
    """The pane, in the form that a launch's record stores."""
    return json.dumps({"id": pane.id, "server": pane.server, "details": {**pane.details}})


def locate(context: Context, record: LaunchRecord) -> tuple[Backend, Pane]:
    if record.pane is None and record.state == "running":
        raise PaneGone(
            f"launch {record.id} has no pane, as its input or output is redirected. "
            f"{hint('logs', record.id)} has what could be recorded."
        )
    if record.pane is None or record.pane_closed:
        raise PaneGone(f"launch {record.id} has no pane")
    pane = Pane(**json.loads(record.pane))
    if is_here(record):
        from muxcore.relay.here import HereBackend  # which is slow to import

        return HereBackend(), pane
    return backends.load(context.plugins, record.backend), pane


def is_here(record: LaunchRecord) -> bool:
    return bool(record.pane and HERE in json.loads(record.pane)["details"])


def exists(context: Context, record: LaunchRecord) -> bool:
    with contextlib.suppress(PaneGone):
        backend, pane = locate(context, record)
        return backend.exists(pane)
    return False


def is_viewed(context: Context, record: LaunchRecord) -> bool:
    with contextlib.suppress(PaneGone):
        backend, pane = locate(context, record)
        if isinstance(backend, ReportsViewers):
            return backend.is_viewed(pane)
        return backends.is_inside(context.plugins, record.backend)
    return False


def capture(context: Context, record: LaunchRecord) -> str:
    """The pane's text. If the pane went without its screen being saved, the end of the log."""
    try:
        return _screen(context, record)
    except PaneGone:
        log = LaunchFolder(context.journal.root, record.id) / "log"
        if not logs.size_of(log):
            raise
    return "".join(page.text for page in logs.pages(log, ended=True, tail=_SCROLLBACK))


def _screen(context: Context, record: LaunchRecord) -> str:
    with contextlib.suppress(PaneGone):
        backend, pane = locate(context, record)
        if not isinstance(backend, Captures):
            raise Refused(f"backend {record.backend} cannot capture. Look at the pane itself.")
        return backend.capture(pane)
    if (saved := LaunchFolder(context.journal.root, record.id).saved_screen()) is not None:
        return saved
    raise PaneGone(
        f"launch {record.id} has no pane now, and no saved screen. "
        f"{hint('status', record.id)} shows what is known."
    )


def attach(context: Context, record: LaunchRecord) -> None:
    if not exists(context, record):
        raise PaneGone(f"launch {record.id} has no pane now. Try {hint('capture', record.id)}.")
    backend, pane = locate(context, record)
    if around := pane.details.get(HERE):
        with contextlib.suppress(PaneGone):
            outer = backends.load(context.plugins, record.backend)
            if isinstance(outer, VisitsPanes) and outer.go_to(Pane(**json.loads(around))):
                return
    if not isinstance(backend, Attaches):
        raise Refused(f"backend {record.backend} cannot attach. Go to pane {pane.id} yourself.")
    backend.attach(pane)


def close(context: Context, record: LaunchRecord) -> None:
    """Save the screen and close the pane."""
    if record.is_live:
        raise Refused(
            f"launch {record.id} is still {record.state}. "
            f"Wait for it, or stop it with {hint('abort', record.id)}."
        )
    with contextlib.suppress(PaneGone):
        backend, pane = locate(context, record)
        folder = LaunchFolder(context.journal.root, record.id)
        if record.state in ("exited", "aborted", "asleep") and record.process:
            logs.await_end(folder / "log")
        if isinstance(backend, Captures):
            with contextlib.suppress(PaneGone):
                folder.save_screen(backend.capture(pane))
        backend.close(pane)
    writer.change(context.journal, record, pane_closed=True)


def keep_last_screen(context: Context, record: LaunchRecord) -> None:
    """Where the backend keeps no log, an ended command's screen stands in for one."""
    folder = LaunchFolder(context.journal.root, record.id)
    if not logs.is_recorded(folder / "log") and not (folder / "screen").exists():
        with contextlib.suppress(MuxcoreError):
            backend, pane = locate(context, record)
            if isinstance(backend, Captures) and not isinstance(backend, RecordsOutput):
                screen_output(context, record)  # which waits for the last of it to be drawn
                folder.save_screen(backend.capture(pane))


def screen_output(context: Context, record: LaunchRecord) -> str:
    """What a command has left on its pane's screen."""
    limit = context.deadline.within(_LAST_OUTPUT)  # the multiplexer may be yet to read it
    while True:
        text, has_end = cut_output(_screen(context, record), record.id)
        if has_end or record.exit_code is None or limit.over:
            return text
        limit.pause(0.01)


def cut_output(screen: str, launch_id: str) -> tuple[str, bool]:
    """The part of a screen between the runner's two lines, and whether the second shows."""
    *_, text = re.split(_wrapped(f"[muxcore {launch_id} starting]") + " *\n?", screen, maxsplit=1)
    text, *after = re.split(_wrapped(f"[muxcore {launch_id} exited"), text)
    return text.rstrip(), bool(after)


def _wrapped(line: str) -> str:
    """A pattern for a line that the terminal may have broken anywhere."""
    return r"\s*".join(map(re.escape, line.replace(" ", "")))
