"""What `muxcore doctor` checks. Its report is meant to be pasted in public."""

import contextlib
import importlib.metadata
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from muxcore.context import Context
from muxcore.errors import BadInput, BadPlugin, CorruptState, MuxcoreError
from muxcore.hints import hint
from muxcore.journal import Journal, launches, runs
from muxcore.journal.database import SQLITE_VERSION
from muxcore.launches.folder import LaunchFolder
from muxcore.plugins import Plugins, agents, backends
from muxcore.plugins.backends import BACKEND
from muxcore.runs.damage import check_journal, check_records
from muxcore.system import installed
from muxcore.system.facts import UNKNOWN, UNKNOWN_GROUP
from muxcore.system.installed import installer
from muxcore.system.paths import RUNTIME_VARIABLE, runtime_dir, storage_errors
from muxcore.system.processes import ProcessId, ends_within, kernel

# A problem would make a launch fail. A warning would not.
Status = Literal["ok", "absent", "warning", "problem"]

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL", re.IGNORECASE)
_PUBLIC_NAME = re.compile("MUXCORE_.*|TERM.*|LANG|LC_.*|USER|LOGNAME|_")


class Check(NamedTuple):
    name: str
    status: Status
    detail: str  # what was found; if it is not ok, the cause
    remedy: str | None = None


class Trace(NamedTuple):
    """What one launch's directory shows, without the journal."""

    id: str
    outcome: str
    program: str | None = None  # with no arguments, which may be secret
    name: str | None = None
    run: str | None = None
    job: str | None = None
    step: str | None = None


class Diagnosis(NamedTuple):
    ok: bool  # no check is a problem
    checks: tuple[Check, ...]
    launches: tuple[Trace, ...]  # oldest first; empty unless the state is damaged


def from_error(name: str, status: Status, message: object) -> Check:
    """muxcore's errors give the cause in one sentence, and the next step in the rest."""
    cause, _, remedy = without_secrets(str(message)).partition(". ")
    return Check(name, status, cause, remedy or f"Put that right, and run {hint('doctor')} again.")


def without_secrets(text: str) -> str:
    """For words that came from another program: a variable's value becomes its name."""
    for name, value in sorted(os.environ.items(), key=lambda item: -len(item[1])):
        shortest = 4 if _SECRET_NAME.search(name) else 12
        is_path = value.startswith("/") and os.path.exists(value.partition(":")[0])
        if len(value) >= shortest and not is_path and not _PUBLIC_NAME.fullmatch(name):
            text = text.replace(value, f"${name}")
    return text


_TRIAL = "trial launch"

_STATUS = 7  # which the command exits with, to show that a status gets back
_SLACK = 20  # seconds for muxcore itself, beyond what the shell is allowed
_SLOW = 5


def _try_launch(context: Context, default: str, timeout: float) -> Check:
    backend = _private_backend(context, default)
    where = f"on a private {backend} server"
    if backend != default:
        where += f" ({default} has no private form)"
    with _private_environment(context) as env:
        began = context.deadline.clock.now()
        words = ["--backend", backend, "--timeout", f"{timeout:f}"]
        command = ["--", "/bin/sh", "-c", f"exit {_STATUS}"]
        launch = _muxcore(env, timeout, "launch", *words, *command)
        took = context.deadline.clock.now() - began
        if not launch.get("error"):
            waited = _muxcore(env, 0, "wait", launch["id"])
            [launch] = waited.get("launches") or [waited]
    if launch.get("exit_code") != _STATUS:
        error = launch.get("error") or f"its command ended with {launch.get('exit_code')}"
        return from_error(_TRIAL, "problem", _without_screen(error))
    detail = f"started in {took:.2f} s {where}, typed {launch['sends']} time(s)"
    if took < _SLOW:
        return Check(_TRIAL, "ok", detail)
    remedy = "Every launch waits for the shell. Skip its slow parts when MUXCORE_PANE is set."
    return Check(_TRIAL, "warning", detail, remedy)


def _private_backend(context: Context, default: str) -> str:
    """A trial is private only if the backend's sockets can be moved, or it has no program."""
    for name in (default, *context.plugins.names(BACKEND)):
        with contextlib.suppress(BadInput):
            if not context.plugins.spec(BACKEND, name).program:
                return name
            if name == default and installed.declares(name, "socket_directories"):
                return name
    raise BadPlugin("no backend can open a private pane. Install muxcore again.")


@contextlib.contextmanager
def _private_environment(context: Context) -> Iterator[dict[str, str]]:
    # The trial's state goes where the real one is, to meet the same disk and mount options.
    root = context.journal.root
    near = next(path for path in (root, *root.parents) if os.path.exists(path))
    with contextlib.ExitStack() as stack:
        with storage_errors():
            state, sockets = (
                stack.enter_context(_temporary_directory(parent))
                for parent in (near, runtime_dir())
            )
        dropped = {*installed.declared("pane_variables"), "MUXCORE_HOST"}
        env = {name: value for name, value in os.environ.items() if name not in dropped}
        env |= dict.fromkeys([*installed.declared("socket_directories"), RUNTIME_VARIABLE], sockets)
        env["MUXCORE_STATE_DIR"] = state
        stack.callback(_end_servers, context, sockets)
        stack.callback(_close_panes, env)
        yield env


@contextlib.contextmanager
def _temporary_directory(parent: Path) -> Iterator[str]:
    path = tempfile.mkdtemp(prefix="trial", dir=parent)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _close_panes(env: dict[str, str]) -> None:
    for folder in Path(env["MUXCORE_STATE_DIR"]).glob("launches/*"):
        if _muxcore(env, 0, "close", folder.name).get("state") in (None, "pending", "running"):
            _muxcore(env, 0, "abort", folder.name)
            _muxcore(env, 0, "close", folder.name)


def _end_servers(context: Context, sockets: str) -> None:
    """Spares what the shell started, such as a key agent, which other shells may use."""
    names: tuple[str, ...] = ()
    for backend in context.plugins.names(BACKEND):
        with contextlib.suppress(BadInput):
            names += context.plugins.spec(BACKEND, backend).server_names
    for process in kernel.everyone():
        if process.name.startswith(names):
            words = [*kernel.arguments(process.pid), *kernel.environment(process.pid).values()]
            if any(sockets in word for word in words):
                server = ProcessId.of(process.pid)
                server.signal(signal.SIGTERM)
                if not ends_within(server, 3):
                    server.signal(signal.SIGKILL)


def _muxcore(env: dict[str, str], seconds: float, verb: str, *words: str) -> dict[str, Any]:
    """The verb's JSON document, or one that holds only an error."""
    argv = [sys.executable, "-P", "-m", "muxcore", verb, "--json", *words]
    try:
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds + _SLACK
        )
    except subprocess.TimeoutExpired:
        return {"error": f"`muxcore {verb}` did not finish. Please report this."}
    try:
        return dict(json.loads(done.stdout))
    except ValueError:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return {"error": last_line.removeprefix("muxcore: ") or f"`muxcore {verb}` said nothing"}


def _without_screen(error: str) -> str:
    """A start-up file may print anything. Only a question, in plain words, is safe to repeat."""

    def shown(match: re.Match[str]) -> str:
        words = [
            word if re.fullmatch(r"[^\d=]{1,16}", word) else "(hidden)" for word in match[1].split()
        ]
        is_question = match[1].endswith((":", "?", "]"))
        return f"; waiting on {' '.join(words)!r}" if is_question else ""

    return re.sub(r"; waiting on: (.*)(?=\. (Attend to|Its start-up))", shown, error)


def examine(context: Context, asked_backend: str | None, timeout: float) -> Diagnosis:
    of_state, traces = _check_state(context.journal)
    default, outcome = _try_default_backend(context, asked_backend, timeout)
    checks = (
        *_check_system(),
        *of_state,
        *_check_backends(context.plugins, default),
        *_check_agents(context.plugins),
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
        return default, _try_launch(context, default, timeout)
    except MuxcoreError as error:
        return default, from_error(_TRIAL, "problem", error)


def _check_system() -> Iterator[Check]:
    version = importlib.metadata.version("muxcore")
    yield Check("muxcore", "ok", f"{version}, installed by {installer()}")
    python = f"{platform.python_version()} at {sys.executable}"
    yield Check("python", "ok", f"{python}, with SQLite {SQLITE_VERSION}")
    system = f"{platform.system()} {platform.release()} on {platform.machine()}"
    yield Check("system", "ok", system)
    yield _check_process_facts()
    yield _check_shell()


def _check_backends(plugins: Plugins, default: str | None) -> Iterator[Check]:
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


def _check_agents(plugins: Plugins) -> Iterator[Check]:
    for report in agents.reports(plugins):
        name = f"agent {report.name}"
        if not report.usable:
            yield from_error(name, "warning", report.error)
        elif not report.program:
            yield Check(name, "absent", "its program is not on PATH")
        elif report.is_newer:
            detail = f"{report.version} is newer than the tested {report.tested_with}"
            remedy = "If it shows as `unknown`, upgrade muxcore, or add a rule in a manifest."
            yield Check(name, "warning", detail, remedy)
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


def _check_state(journal: Journal) -> tuple[list[Check], tuple[Trace, ...]]:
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
