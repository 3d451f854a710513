"""A driver in the background. Run as a module, this is it: it inherits its starter's lease."""

import contextlib
import os
import sys
import time

from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.journal import Journal, runs, writer
from muxcore.model.runs import RunRecord
from muxcore.plugins import Plugins
from muxcore.runs.control import Control, obey_signals
from muxcore.runs.lease import Lease
from muxcore.system import code
from muxcore.system.deadline import Deadline
from muxcore.system.paths import state_dir, storage_errors
from muxcore.system.processes import server_environment

_READY = b"ready"


def detach(journal: Journal, run: RunRecord, lease: Lease, grace: float) -> None:
    import subprocess

    assert lease.descriptor is not None
    log_path = journal.root / "drivers" / f"{run.id}.log"
    env = server_environment() | {"MUXCORE_STATE_DIR": str(journal.root)}
    env.pop("MUXCORE_ITEM", None)  # its starter may be a step of another run
    with storage_errors(), log_path.open("ab") as log:
        starter = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, run.id, str(lease.descriptor), str(grace)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=env,
            pass_fds=[lease.descriptor],
            start_new_session=True,
        )
    lease.hand_over()
    if starter.communicate()[0] != _READY:
        raise MuxcoreError(
            f"the driver of run {run.id} did not start, and {log_path} may say why. Its jobs are "
            f"stored, so this starts another: `muxcore up {run.id}`"
        )


def _serve(run_id: str, descriptor: int, grace: float) -> None:
    if os.fork():  # so that the starter has no child left to reap
        os._exit(0)
    os.set_inheritable(descriptor, False)
    context = Context(Journal(state_dir()), Plugins(), Deadline(), _log)
    control = Control(context.deadline, grace)
    obey_signals([control])
    run = runs.stored_run(context.journal, run_id)
    lease = Lease(context.journal.root, run.plan)
    lease.name_owner(descriptor, killable=True)
    writer.change(context.journal, run, owner=os.getpid())
    code.hold()  # its starter may go straight on to reinstall muxcore
    with contextlib.suppress(BrokenPipeError):  # a starter that has left stops nothing
        os.write(1, _READY)
    os.dup2(2, 1)  # closes the pipe, which lets the starter go
    # Imported only now, so that the starter has not had to wait for it.
    from muxcore.runs.driven import DrivenRun
    from muxcore.runs.driver import Driver
    from muxcore.runs.status import notice_dead_driver

    Driver(DrivenRun(context, run, lease, control)).drive()
    lease.leave()
    notice_dead_driver(context.journal, runs.find_run(context.journal, run.id) or run)


def _log(text: str) -> None:
    with contextlib.suppress(OSError):
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr)


if __name__ == "__main__":
    try:
        _serve(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
    except MuxcoreError as error:
        _log(f"muxcore: {error}")
        sys.exit(error.exit_status)
