"""Finds and removes what killed launchers have left: their commands' secrets, and their panes.

Each launcher locks a file named after its launch before it makes anything else, and removes the
file last. The file holds the launcher's runtime directory.
"""

import contextlib
import fcntl
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from muxcore.context import Context
from muxcore.errors import MuxcoreError, StorageError
from muxcore.journal import launches, writer
from muxcore.launches import panes
from muxcore.launches.evidence import reconcile
from muxcore.launches.folder import LaunchFolder
from muxcore.model.records import LaunchRecord
from muxcore.plugins import backends
from muxcore.protocol import FindsPanes
from muxcore.system.facts import Process
from muxcore.system.paths import runtime_dir, storage_errors
from muxcore.system.processes import (
    PANE_VARIABLE,
    ProcessId,
    ancestors,
    ends_within,
    kernel,
    rebooted_since,
)

_HANG_UP_GRACE = 1.0
_SLOW_START = 30.0
_PATIENCE = 3.0  # a stuck multiplexer must not hold up a command that has other business


@contextlib.contextmanager
def listed(root: Path, launch_id: str) -> Iterator[None]:
    """Hold the launcher's file for a block."""
    path = root / "starting" / launch_id
    with contextlib.ExitStack() as held:
        with storage_errors():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            while True:  # a sweep may remove it before it is locked
                descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                if os.fstat(descriptor).st_nlink:
                    break
            held.callback(path.unlink, missing_ok=True)
        with contextlib.suppress(OSError, StorageError):
            os.write(descriptor, bytes(runtime_dir()))
        yield


def abandoned(root: Path) -> Iterator[Path]:
    """The files of killed launchers. Each is locked until the next is asked for."""
    try:
        names = os.listdir(root / "starting")
    except OSError:
        return
    for path in (root / "starting" / name for name in names):
        with contextlib.suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink:  # else its launcher has just finished
                yield path


def sweep(context: Context) -> None:
    """What cannot be done now is left for the next sweep."""
    limit = context.deadline.within(_PATIENCE)
    for entry in abandoned(context.journal.root):
        with contextlib.suppress(MuxcoreError, OSError), limit.for_plugins():
            folder = LaunchFolder(context.journal.root, entry.name)
            folder.revoke()
            _remove_runtime_files(entry)
            if not (record := launches.find(context.journal, folder.id)):
                if folder.claim() != "runner":  # else it is evidence of a damaged journal
                    folder.remove()
            elif limit.over or not _close_unused_pane(context, folder, record):
                continue
            entry.unlink()


def _remove_runtime_files(entry: Path) -> None:
    """The launch's link, and the files in which a backend was passing an environment."""
    if (directory := Path(os.fsdecode(entry.read_bytes()))).name == f"muxcore-{os.getuid()}":
        (directory / entry.name).unlink(missing_ok=True)
        for path in directory.glob("*-*.tmp"):
            if (pid := path.name.partition("-")[0]).isdecimal() and not kernel.describe(int(pid)):
                path.unlink(missing_ok=True)


def _close_unused_pane(context: Context, folder: LaunchFolder, record: LaunchRecord) -> bool:
    """False if the multiplexer may still open the pane, so a later sweep must try again."""
    record = reconcile(context.journal, record.id)
    is_unused = folder.claim() == "revoked" and not (record.is_live or record.started_at)
    if not is_unused or record.pane_closed or rebooted_since(record.boot):
        return True
    everyone = list(kernel.everyone())
    shell = _shell_of(record, everyone)
    if shell and _is_in_use(record, shell, everyone):
        return True
    if shell and not record.pane:
        record = _with_pane(context, record, shell)
    if record.pane:
        panes.close(context, record)
    elif shell:
        _hang_up(ProcessId.of(shell.pid))
    return bool(record.pane or shell) or kernel.now() > record.deadline


def _shell_of(record: LaunchRecord, everyone: list[Process]) -> Process | None:
    """The pane's first process: it has the pane's variable, and its parent does not."""

    def is_marked(pid: int) -> bool:
        return kernel.variable(pid, PANE_VARIABLE) == record.id

    leaders = [each for each in everyone if each.terminal and each.group == each.pid]
    found = (each for each in leaders if is_marked(each.pid) and not is_marked(each.parent))
    return min(found, key=lambda each: each.born, default=None)


def _is_in_use(record: LaunchRecord, shell: Process, everyone: list[Process]) -> bool:
    """Has a person taken the pane over? A process that began well after the launch says so."""
    late = record.deadline + _SLOW_START
    is_late = any(each.terminal == shell.terminal and each.born > late for each in everyone)
    return is_late or shell.pid in (each.pid for each in ancestors(os.getpid()))


def _with_pane(context: Context, record: LaunchRecord, shell: Process) -> LaunchRecord:
    backend = backends.load(context.plugins, record.backend)
    env = kernel.environment(shell.pid)
    if isinstance(backend, FindsPanes) and (pane := backend.pane_of(shell.pid, env)):
        writer.change(context.journal, record, pane=panes.handle_of(pane))
        return record._replace(pane=panes.handle_of(pane))
    return record


def _hang_up(shell: ProcessId) -> None:
    shell.signal(signal.SIGHUP)
    if not ends_within(shell, _HANG_UP_GRACE):
        shell.signal(signal.SIGKILL)
