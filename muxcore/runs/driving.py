"""Starts or resumes a run, in this process or in a detached one.

Run as a module, this is the detached driver: it inherits the plan's lease from its starter.
"""

import contextlib
import os
import sys
import time
from typing import NamedTuple

from muxcore.context import Context
from muxcore.errors import BadInput, MuxcoreError, Refused
from muxcore.journal import Journal, messages, runs, writer
from muxcore.model.documents import RunStatus
from muxcore.model.plans import Plan
from muxcore.model.runs import RunRecord
from muxcore.plugins import Plugins
from muxcore.runs.admission import admit, check_request
from muxcore.runs.control import Control, obey_signals
from muxcore.runs.driven import DrivenRun
from muxcore.runs.driver import Driver
from muxcore.runs.lease import Lease
from muxcore.runs.plan import load_plan
from muxcore.runs.status import notice_dead_driver, run_status
from muxcore.system.deadline import Deadline
from muxcore.system.paths import state_dir, storage_errors
from muxcore.system.processes import server_environment

_READY = b"ready"


class Options(NamedTuple):
    backend: str | None = None
    fresh: bool = False
    retry: tuple[str, ...] = ()
    takeover: bool = False
    detach: bool = False
    killable: bool = False  # this process is a driver and nothing else


def drive(context: Context, plan: Plan, control: Control, options: Options) -> RunStatus:
    """Returns once the run has ended or been left, or has its detached driver."""
    lease = Lease(context.journal.root, plan.path)
    if options.takeover:  # a request that will be refused must not cost the run its driver
        check_request(context, plan, options.retry)
    try:
        lease.take(context.deadline.clock, killable=options.killable, takeover=options.takeover)
        run = admit(
            context, plan, backend=options.backend, fresh=options.fresh, retry=options.retry
        )
        if run.state == "running" and options.detach:
            _detach(context.journal, run, lease, control.grace)
        elif run.state == "running":
            Driver(DrivenRun(context, run, lease, control)).drive()
        if runs.stored_run(context.journal, run.id).ended_at:
            return run_status(context.journal, run)  # while the lease keeps `prune` away
    finally:
        lease.leave()
    return run_status(context.journal, run)  # which records an interruption, if there was one


def resume(context: Context, run: RunRecord, control: Control, options: Options) -> RunStatus:
    journal = context.journal
    if options.retry and not runs.is_newest(journal, run):
        raise Refused(f"run {run.id} was replaced by a fresh run of {run.plan}. Resume that.")
    if not options.retry and run.state in ("done", "aborted"):
        return run_status(journal, run)
    stored = None if os.path.exists(run.plan) else runs.stored_plan(journal, run)
    return drive(context, stored or load_plan(run.plan), control, options)


def resumable(journal: Journal, options: Options) -> dict[str, tuple[str, ...]]:
    """Every run with work to do and no driver, and which of the jobs to retry are in each."""
    chosen = {}
    for run in runs.unfinished_and_recent(journal, 0):
        jobs, mail = runs.jobs(journal, run.id), messages.jobs_with_mail(journal, run.id)
        stuck = [job.name for job in jobs if job.state in ("parked", "aborted")]
        retry = tuple(name for name in options.retry if name in stuck)
        woken = any(job.state == "parked" and mail.get(job.name) for job in jobs)
        free = options.takeover or not Lease(journal.root, run.plan).is_taken()
        if retry or (free and (run.state != "parked" or woken)):
            chosen[run.id] = retry
    if unknown := set(options.retry).difference(*chosen.values()):
        raise BadInput(
            f"no unfinished run has a parked job {min(unknown)!r}. See `muxcore status`."
        )
    return chosen


def _detach(journal: Journal, run: RunRecord, lease: Lease, grace: float) -> None:
    import subprocess

    assert lease.descriptor is not None
    log_path = journal.root / "drivers" / f"{run.id}.log"
    with storage_errors(), log_path.open("ab") as log:
        starter = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, run.id, str(lease.descriptor), str(grace)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=server_environment() | {"MUXCORE_STATE_DIR": str(journal.root)},
            pass_fds=[lease.descriptor],
            start_new_session=True,
        )
    lease.hand_over()
    if starter.communicate()[0] != _READY:
        raise MuxcoreError(f"the driver of run {run.id} did not start. See {log_path}.")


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
    with contextlib.suppress(BrokenPipeError):  # a starter that has left stops nothing
        os.write(1, _READY)
    os.dup2(2, 1)  # closes the pipe, which lets the starter go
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
        sys.exit(f"muxcore: {error}")
