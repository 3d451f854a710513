"""Starts or resumes a run, in this process or in a detached one.

Run as a module, this is the detached driver: it inherits the plan's seat from its starter.
"""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Sequence

from muxcore.errors import MuxcoreError, Refused
from muxcore.journal import Journal, open_journal, runs
from muxcore.journal.runs import RunRecord
from muxcore.runs.admission import admit, apply_plan, check_request
from muxcore.runs.control import Control, obey_signals
from muxcore.runs.driver import Driver
from muxcore.runs.ownership import Seat
from muxcore.runs.plan import load_plan
from muxcore.runs.shift import Shift
from muxcore.system.paths import storage_errors
from muxcore.system.processes import server_environment

_READY = b"ready"


def drive(
    journal: Journal,
    plan_path: str,
    control: Control,
    *,
    backend: str | None = None,
    fresh: bool = False,
    retry: Sequence[str] = (),
    takeover: bool = False,
    detach: bool = False,
    killable: bool = False,
    progress: Callable[[str], None] | None = None,
) -> str:
    """Returns the run's id, once it has ended or been left, or has its detached driver."""
    plan = load_plan(plan_path)
    seat = Seat(journal.root, plan.path)
    if takeover:  # a request that will be refused must not cost the run its driver
        check_request(journal, plan, retry)
    try:
        seat.take(killable=killable, takeover=takeover)
        run = admit(journal, plan, backend=backend, fresh=fresh, retry=retry)
        if run.state == "running" and detach:
            _detach(journal, run, seat, control.grace)
        elif run.state == "running":
            Driver(Shift(journal, run, plan, seat, control, progress)).drive()
    finally:
        seat.leave()
    return run.id


def _detach(journal: Journal, run: RunRecord, seat: Seat, grace: float) -> None:
    import subprocess

    assert seat.descriptor is not None
    log_path = journal.root / "drivers" / f"{run.id}.log"
    with storage_errors(), log_path.open("ab") as log:
        starter = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, run.id, str(seat.descriptor), str(grace)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=server_environment() | {"MUXCORE_STATE_DIR": str(journal.root)},
            pass_fds=[seat.descriptor],
            start_new_session=True,
        )
    seat.hand_over()
    if starter.communicate()[0] != _READY:
        raise MuxcoreError(f"the driver of run {run.id} did not start. See {log_path}.")


def _serve(run_id: str, descriptor: int, grace: float) -> None:
    if os.fork():  # so that the starter has no child left to reap
        os._exit(0)
    os.set_inheritable(descriptor, False)
    control = Control(grace)
    obey_signals([control])
    journal = open_journal()
    run = runs.find_run(journal, run_id)
    if run is None:
        raise Refused(f"run {run_id} has been pruned.")
    plan, seat = load_plan(run.plan), Seat(journal.root, run.plan)
    seat.sign_in(descriptor, killable=True)
    with journal.transaction():
        apply_plan(journal, run, plan)  # in case it was edited in the last instant
        journal.update("runs", {"owner": os.getpid()}, id=run.id)
    with contextlib.suppress(BrokenPipeError):  # a starter that has left stops nothing
        os.write(1, _READY)
    os.dup2(2, 1)  # closes the pipe, which lets the starter go
    Driver(Shift(journal, run, plan, seat, control, _log)).drive()


def _log(text: str) -> None:
    with contextlib.suppress(OSError):
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr)


if __name__ == "__main__":
    try:
        _serve(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
    except MuxcoreError as error:
        sys.exit(f"muxcore: {error}")
