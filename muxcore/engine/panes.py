"""A launch's pane, afterwards: reading it, showing it, closing it."""

import contextlib
import json
import re

from muxcore.engine.folder import SCRIPT, LaunchFolder
from muxcore.errors import PaneGone, Refused
from muxcore.journal import Journal, launches
from muxcore.journal.launches import LaunchRecord
from muxcore.protocol import Attaches, Backend, Captures, Pane, ReportsViewers


def locate(record: LaunchRecord) -> tuple[Backend, Pane]:
    if record.pane is None or record.pane_closed:
        raise PaneGone(f"launch {record.id} has no pane")
    from muxcore import plugins  # pluggy is slow to import, and `status` has no use for it

    return plugins.load_backend(record.backend), Pane(**json.loads(record.pane))


def exists(record: LaunchRecord) -> bool:
    with contextlib.suppress(PaneGone):
        backend, pane = locate(record)
        return backend.exists(pane)
    return False


def is_viewed(record: LaunchRecord) -> bool:
    from muxcore import plugins

    with contextlib.suppress(PaneGone):
        backend, pane = locate(record)
        if isinstance(backend, ReportsViewers):
            return backend.is_viewed(pane)
        return plugins.is_inside(plugins.load_spec(record.backend))
    return False


def capture(journal: Journal, record: LaunchRecord) -> str:
    with contextlib.suppress(PaneGone):
        backend, pane = locate(record)
        if not isinstance(backend, Captures):
            raise Refused(f"backend {record.backend} cannot capture. Look at the pane itself.")
        return backend.capture(pane)
    if (saved := LaunchFolder(journal.root, record.id).saved_screen()) is not None:
        return saved
    raise PaneGone(
        f"launch {record.id} has no pane now, and no saved screen. "
        f"`muxcore status {record.id}` shows what is known."
    )


def attach(record: LaunchRecord) -> None:
    if not exists(record):
        raise PaneGone(f"launch {record.id} has no pane now. Try `muxcore capture {record.id}`.")
    backend, pane = locate(record)
    if not isinstance(backend, Attaches):
        raise Refused(f"backend {record.backend} cannot attach. Go to pane {pane.id} yourself.")
    backend.attach(pane)


def close(journal: Journal, record: LaunchRecord) -> None:
    """Save the screen and close the pane."""
    if record.is_live:
        raise Refused(
            f"launch {record.id} is still {record.state}. "
            f"Wait for it, or stop it with `muxcore abort {record.id}`."
        )
    with contextlib.suppress(PaneGone):
        backend, pane = locate(record)
        if isinstance(backend, Captures):
            with contextlib.suppress(PaneGone):
                LaunchFolder(journal.root, record.id).save_screen(backend.capture(pane))
        backend.close(pane)
    launches.change(journal, record.id, pane_closed=True)


def command_output(screen: str, launch_id: str) -> str:
    """The part of a screen between the typed line and the next prompt."""
    typed = r"\n?".join(map(re.escape, f"{launch_id}/{SCRIPT}"))  # it may have wrapped
    matches = list(re.finditer(typed + ".*\n?", screen))
    if not matches:
        return screen.rstrip()
    before, output = screen[: matches[-1].start()], screen[matches[-1].end() :].rstrip()
    prompt = before.rpartition(" /")[0].rstrip().splitlines()
    # The prompt has probably come back as it was. It may span several lines.
    while prompt and (line := prompt.pop().strip()) and output.endswith(line):
        output = output.removesuffix(line).rstrip()
    return output
