"""Every check of the programs and of the state directory, and their order in the report."""

import contextlib
import importlib.metadata
import json
import os
import platform
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from muxcore.context import Context
from muxcore.doctor import trial
from muxcore.doctor.findings import Check, Diagnosis, Trace, from_error, without_secrets
from muxcore.errors import CorruptState, MuxcoreError
from muxcore.hints import hint
from muxcore.journal import Journal, launches, runs
from muxcore.journal.database import SQLITE_VERSION
from muxcore.launches.folder import LaunchFolder
from muxcore.plugins import Plugins, agents, backends
from muxcore.runs.damage import check_journal, check_records
from muxcore.system.facts import UNKNOWN, UNKNOWN_GROUP
from muxcore.system.installed import installer
from muxcore.system.processes import kernel


def examine(context: Context, asked_backend: str | None, timeout: float) -> Diagnosis:
    of_state, traces = check_state(context.journal)
    default, outcome = _try_default_backend(context, asked_backend, timeout)
    checks = (
        *check_system(),
        *of_state,
        *check_backends(context.plugins, default),
        *check_agents(context.plugins),
        outcome,
    )
    return Diagnosis(all(check.status != "problem" for check in checks), checks, traces)


def _try_default_backend(
    context: Context, asked: str | None, timeout: float
) -> tuple[str | None, Check]:
    default = None
    try:
        default = backends.choose(context.plugins, asked)
        backends.create(context.plugins, default)
        context.report(f"trying a launch on {default}")
        return default, trial.try_launch(context, default, timeout)
    except MuxcoreError as error:
        return default, from_error(trial.NAME, "problem", error)


def check_system() -> Iterator[Check]:
    version = importlib.metadata.version("muxcore")
    yield Check("muxcore", "ok", f"{version}, installed by {installer()}")
    python = f"{platform.python_version()} at {sys.executable}"
    yield Check("python", "ok", f"{python}, with SQLite {SQLITE_VERSION}")
    system = f"{platform.system()} {platform.release()} on {platform.machine()}"
    yield Check("system", "ok", system)
    yield _check_process_facts()
    yield _check_shell()


def check_backends(plugins: Plugins, default: str | None) -> Iterator[Check]:
    for report in backends.reports(plugins):
        name = f"backend {report.name}"
        if report.usable:
            roles = {"the default": report.name == default, "you are inside it": report.inside}
            notes = [role for role, holds in roles.items() if holds]
            yield Check(name, "ok", ", ".join([report.version or "usable", *notes]))
        elif report.name == default:
            yield from_error(name, "problem", report.error)
        elif "not on PATH" in str(report.error):
            yield Check(name, "absent", "its program is not on PATH")
        else:
            yield from_error(name, "warning", report.error)


def check_agents(plugins: Plugins) -> Iterator[Check]:
    for report in agents.reports(plugins):
        name = f"agent {report.name}"
        if not report.usable:
            yield from_error(name, "warning", report.error)
        elif not report.program:
            yield Check(name, "absent", "its program is not on PATH")
        else:
            tested = f" (tested with {report.tested_with})" if report.tested_with else ""
            yield Check(name, "ok", f"{report.version or 'version unknown'}{tested}")


def _check_process_facts() -> Check:
    own = kernel.describe(os.getpid())
    if own and own.state != UNKNOWN and kernel.foreground_group(own.pid) != UNKNOWN_GROUP:
        return Check("process facts", "ok", "the kernel says what holds each terminal")
    return Check(
        "process facts",
        "warning",
        "the kernel does not say what holds a terminal, so a launch is typed after a delay and "
        "messages are refused",
        "If muxcore runs in a sandbox, run it outside. If not, please report this.",
    )


def _check_shell() -> Check:
    shell = os.environ.get("SHELL")
    if not shell or shutil.which(shell):
        return Check("shell", "ok", shell or "SHELL is not set, so each backend chooses")
    return Check("shell", "warning", f"SHELL is {shell}, which cannot be run", "Correct SHELL.")


_LITTLE_SPACE = 10 * 2**20


def check_state(journal: Journal) -> tuple[list[Check], tuple[Trace, ...]]:
    """The checks, and if the journal is damaged, what each launch's directory shows."""
    root = journal.root
    if not any(root.glob("journal.db*")) and not any(root.glob("launches/*")):
        return [Check("state", "ok", f"{root} holds nothing yet"), *_check_space(root)], ()
    try:
        check_journal(journal)
        with journal.transaction():
            pass  # a launch needs the write lock
        live = len(launches.live(journal))
        checks = [Check("state", "ok", f"{root}, with {live} launch(es) recorded as live")]
        faults = list(_check_runs(journal))
    except CorruptState as error:
        return [_damaged(root, error), *_check_space(root)], _traces(root)
    except MuxcoreError as error:
        return [from_error("state", "problem", error), *_check_space(root)], ()
    return [*checks, *faults, *_check_space(root)], _traces(root) if faults else ()


def _damaged(root: Path, error: CorruptState) -> Check:
    check = from_error("state", "problem", error)
    if "newer muxcore" in check.detail:
        return check
    return check._replace(
        remedy=f"Restore {root} from a backup. Or start afresh: let the launches listed as running "
        f"end, move {root} aside, take the steps that have run out of each plan, and run it."
    )


def _check_runs(journal: Journal) -> Iterator[Check]:
    for run in runs.unfinished_and_recent(journal, 0):
        try:
            check_records(journal, run)
        except CorruptState as error:
            yield from_error(f"run {run.id}", "warning", error)


def _check_space(root: Path) -> Iterator[Check]:
    free = shutil.disk_usage(next(filter(os.path.exists, (root, *root.parents)))).free
    detail = f"{free / 2**20:,.1f} MB free"
    if free < _LITTLE_SPACE:
        yield Check("disk", "warning", detail, f"Make room; {hint('prune')} removes old logs.")
    else:
        yield Check("disk", "ok", detail)


def _traces(root: Path) -> tuple[Trace, ...]:
    folders = [LaunchFolder(root, path.name) for path in root.glob("launches/*/")]
    return tuple(map(_trace, sorted(folders, key=_made_at)))


def _made_at(folder: LaunchFolder) -> float:
    with contextlib.suppress(OSError):
        return (folder / "runner.00").stat().st_mtime
    return 0


def _trace(folder: LaunchFolder) -> Trace:
    try:
        outcome = _outcome(folder)
    except (OSError, MuxcoreError):
        outcome = "may have run: its directory cannot be read"
    about = {}
    with contextlib.suppress(OSError, ValueError, AttributeError):
        stored = json.loads((folder / "about").read_bytes())
        about = {key: value for key, value in stored.items() if isinstance(value, str)}
    program = without_secrets(about.get("command", "").partition(" ")[0]) or None
    return Trace(folder.id, outcome, program, *map(about.get, ("name", "run", "job", "step")))


def _outcome(folder: LaunchFolder) -> str:
    runner_lives, notes = folder.runner_lives(), folder.notes(boot="")
    if notes.failure:
        return "could not be started"
    if notes.exit_code is not None:
        return f"{'was cut off with' if notes.cut_off else 'exited'} {notes.exit_code}"
    if runner_lives:
        return "running"
    if notes.process or notes.started_at:
        return "started, and left no status"
    # The claim is not synced, so after a power cut a missing claim proves nothing.
    return "never started" if folder.claim() == "revoked" else "may have run"
