"""A launch in the caller's own terminal: `--place here`. The relay's half is `relay/here.py`."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import Future

from muxcore import logs
from muxcore.context import Context
from muxcore.errors import BackendError, BadInput, BadPlugin, MuxcoreError, NoOutcome
from muxcore.launches.evidence import reconcile
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.launcher import LaunchSpec
from muxcore.launches.panes import HERE, handle_of
from muxcore.model.records import LaunchRecord
from muxcore.plugins import backends
from muxcore.protocol import Pane, VisitsPanes
from muxcore.relay.here import OwnTerminal
from muxcore.system.deadline import Deadline
from muxcore.system.paths import state_dir
from muxcore.system.processes import ProcessId, own_environment
from muxcore.threads import in_thread

_NO_MULTIPLEXER = "pty"
_NOTING = 3.0  # seconds for a runner to note the end, after its terminal has closed

Start = Callable[[Context, LaunchSpec], LaunchRecord]


def backend_around(context: Context, asked: str | None) -> str:
    if threading.current_thread() is not threading.main_thread():
        raise BadInput(
            "the place `here` takes over the caller's terminal, so it works only from the command "
            "line or from Python's main thread. Choose split, window or background."
        )
    if asked:
        backends.create(context.plugins, asked)
    name = backends.choose(context.plugins, asked, context.deadline)
    return name if backends.is_inside(context.plugins, name) else _NO_MULTIPLEXER


def run(
    context: Context, spec: LaunchSpec, start: Start, meanwhile: Callable[[Context, str], object]
) -> LaunchRecord:
    """Returns once the command has ended. `meanwhile` gets the launch's id, in another thread."""
    env, root, ended = own_environment(), context.journal.root, threading.Event()
    if root != state_dir():
        env["MUXCORE_STATE_DIR"] = str(root)
    beside = context._replace(deadline=Deadline(cancel=ended), progress=None)
    with contextlib.ExitStack() as joined, OwnTerminal(env) as terminal:

        def open_pane(folder: LaunchFolder, deadline: Deadline) -> Pane | None:
            if spec.options.log:
                logs.begin(folder / "log", terminal.record)
            try:
                pane = terminal.start(folder.path)
            except OSError as error:
                raise BackendError(f"it cannot be run in this terminal: {error}") from error
            deadline.until(lambda: folder.is_claimed() or terminal.has_ended(), every=0.002)
            if not folder.is_claimed():
                raise BackendError("its runner did not start. Try again, or allow more time.")
            return pane and _placed(context, spec.options.backend or _NO_MULTIPLEXER, pane)

        record = start(context, spec._replace(here=open_pane, close=False))
        if terminal.leader:  # if not, this repeats an earlier request
            work = in_thread(lambda: meanwhile(beside, record.id))
            joined.callback(_report_failure, context, work)
            joined.callback(ended.set)
            terminal.serve(ProcessId.parse(record.process or "").pid)
    patience = Deadline().within(_NOTING) if terminal.leader else context.deadline
    with contextlib.suppress(MuxcoreError):  # the command's status matters more
        patience.until(lambda: not reconcile(context.journal, record.id).is_live, every=0.02)
        return reconcile(context.journal, record.id)
    return record


def _report_failure(context: Context, work: Future[object]) -> None:
    """Only now, as the terminal was the command's."""
    if isinstance(error := work.exception(), NoOutcome):
        context.report(f"muxcore: {error}")


def _placed(context: Context, backend_name: str, relayed: Pane) -> Pane:
    """With the multiplexer's pane that the caller is in, if it can tell."""
    around = None
    with contextlib.suppress(BadPlugin, BackendError):
        backend = backends.load(context.plugins, backend_name)
        around = backend.own_pane() if isinstance(backend, VisitsPanes) else None
    details = {**relayed.details, HERE: handle_of(around) if around else ""}
    return dataclasses.replace(relayed, id=(around or relayed).id, details=details)
