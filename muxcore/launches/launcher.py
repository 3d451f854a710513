"""One verified launch: check it, record it, open a pane, and have it claimed or revoke it."""

import contextlib
import json
import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

from muxcore import logs
from muxcore.context import Context
from muxcore.errors import (
    BackendError,
    BadInput,
    LaunchFailed,
    MuxcoreError,
    NoOutcome,
    PaneGone,
    Refused,
)
from muxcore.hints import hint
from muxcore.journal import Journal, launches, new_id, requests, writer
from muxcore.launches import recipes, remains, waiters
from muxcore.launches.evidence import inspect, reconcile, status_of
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.gate import Typist
from muxcore.launches.panes import handle_of
from muxcore.model.keys import RequestKey
from muxcore.model.options import LaunchOptions, check_name, seconds_or_none, spell
from muxcore.model.records import LaunchRecord
from muxcore.model.usage import total_of
from muxcore.plugins import backends
from muxcore.plugins.faults import PluginThread
from muxcore.protocol import Pane, RecordsOutput, SplitRequest
from muxcore.system.branches import branch_at
from muxcore.system.deadline import Deadline
from muxcore.system.locks import try_lock
from muxcore.system.paths import state_dir, storage_errors
from muxcore.system.processes import LAUNCH_VARIABLE, PANE_VARIABLE, ancestors, kernel

DEFAULT_TIMEOUT = 60.0
_SHOWN_COMMAND = 300
_PANE_ENV = {
    "DISABLE_AUTO_UPDATE": "true",  # or oh-my-zsh may stop to ask a question
    "MUXCORE_PANE": "1",  # for start-up files that should skip something here
}
_SCREEN_LINES = 15
_CANCELLED = "it was cancelled before the shell ran it"


class LaunchSpec(NamedTuple):
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    options: LaunchOptions  # with its backend chosen
    name: str | None = None
    title: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    close: bool = False  # after a success
    agent: str | None = None  # as in `LaunchRecord`
    prompt_pending: bool = False  # as in `LaunchRecord`
    key: RequestKey | None = None
    about: Mapping[str, str] | None = None  # for a step: its run, job, step and kind
    files: Mapping[str, str] = {}  # for each of these variables, the text of a file that it names
    recipe: recipes.Recipe | None = None  # for a launch that may be restored
    resumes: LaunchRecord | None = None  # the launch whose agent this one restores
    task: str | None = None  # as in `LaunchRecord`
    is_awaited: bool = False  # this process stays to pass its outcome on
    # Starts the runner in the caller's own terminal, and waits for its claim. See `here.py`.
    here: Callable[[LaunchFolder, Deadline], Pane | None] | None = None

    def check(self) -> None:
        if not self.argv or not self.argv[0]:
            raise BadInput("no command was given. For example: muxcore launch -- make test")
        if any("\0" in word for word in (*self.argv, *self.env, *self.env.values(), self.cwd)):
            raise BadInput(
                "an argument or variable holds a NUL byte, which no program can receive."
            )
        for variable in self.env:
            if not variable or "=" in variable:
                raise BadInput("a variable's name is empty or holds '='. Write it as NAME=VALUE.")
        check_name("name", self.name)
        if not os.path.isdir(self.cwd):
            if os.path.exists(self.cwd):
                raise BadInput(f"{self.cwd} is not a directory. Name one.")
            raise BadInput(f"the directory {self.cwd} does not exist. Create it, or name another.")
        if self.timeout <= 0:
            raise BadInput(
                "a timeout of 0 leaves no time to start. Give a longer one, such as 60s."
            )

    def shown_command(self) -> str:
        line = shlex.join(word[:_SHOWN_COMMAND] for word in self.argv[:_SHOWN_COMMAND])
        return line if len(line) <= _SHOWN_COMMAND else line[: _SHOWN_COMMAND - 3] + "..."


def ready_delay_from_environment() -> float:
    milliseconds = os.environ.get("MUXCORE_READY_DELAY_MS") or "500"
    if not milliseconds.isdecimal() or len(milliseconds) > 9:
        raise BadInput(f"MUXCORE_READY_DELAY_MS is {milliseconds!r}. Set it to a whole number.")
    return int(milliseconds) / 1000


def launch(context: Context, spec: LaunchSpec) -> LaunchRecord:
    """Returns once the command's exec has succeeded, in this launch or the one with its key."""
    earlier = requests.find(context.journal, spec.key)
    return _await_start(context, earlier.owner) if earlier else _start(context, spec)


def _await_start(context: Context, launch_id: str) -> LaunchRecord:
    """For a launch that another process is making, or has made."""
    journal = context.journal
    context.deadline.until(lambda: reconcile(journal, launch_id).state != "pending", every=0.02)
    if (record := reconcile(journal, launch_id)).state == "failed":
        raise LaunchFailed(status_of(journal, record), "")
    if record.started_at is None:
        raise no_outcome(launch_id, f"is {record.state}, and was not seen to start")
    return record


def no_outcome(launch_id: str, what: str) -> NoOutcome:
    advice = f"Do not launch it again before you have looked at {hint('status', launch_id)}."
    return NoOutcome(f"launch {launch_id} {what.rstrip('.')}. {advice}", launch_id)


def _start(context: Context, spec: LaunchSpec) -> LaunchRecord:
    journal = context.journal
    with Launcher(context, spec) as launcher:
        if spec.name and (namesake := launches.newest_named(journal, spec.name)):
            reconcile(journal, namesake.id)
        with journal.transaction(synced=bool(spec.key)):
            if not (earlier := requests.find(journal, spec.key)):  # a repeat may have got in first
                check_name_is_free(journal, spec.name)
                launcher.record()
                requests.claim(journal, spec.key, launcher.id)
        if not earlier:
            return launcher.start()
    return _await_start(context, earlier.owner)


def check_name_is_free(journal: Journal, name: str | None) -> None:
    namesake = launches.newest_named(journal, name) if name else None
    if namesake and (namesake.is_live or namesake.state == "asleep"):
        raise Refused(
            f"the name {name!r} belongs to launch {namesake.id}, which is "
            f"{namesake.state}. {'Wait for' if namesake.is_live else 'Send to'} it, abort it, or "
            "choose another name."
        )


class Launcher:
    """Inside its `with` block, call `record` in a transaction, and then `start`.

    However the block ends, the launch is by then claimed or revoked.
    """

    def __init__(self, context: Context, spec: LaunchSpec) -> None:
        spec.check()
        self.id = new_id()
        self._context, self._journal, self._spec = context, context.journal, spec
        self._deadline = context.deadline.within(None)  # its time starts when it is recorded
        self._backend_name = spec.options.backend or backends.choose(context.plugins)
        self._thread = PluginThread()
        if not spec.here:
            self._backend = backends.load_for_launch(
                context.plugins, self._backend_name, self._deadline, self._thread
            )
        delay = seconds_or_none(spec.options.ready_delay, "ready delay")
        self._ready_delay = ready_delay_from_environment() if delay is None else delay
        self._folder = LaunchFolder(context.journal.root, self.id)
        self._parent = enclosing_launch(context.journal)
        self._typist: Typist | None = None
        self._held = contextlib.ExitStack()
        self._held.callback(self._thread.close)

    def __enter__(self) -> Self:
        spec = self._spec
        self._held.enter_context(remains.listed(self._journal.root, self.id))
        self._held.callback(self._folder.drop_link)
        try:
            files = {variable: str(self._folder / variable) for variable in spec.files}
            self._line = self._folder.create(spec.argv, spec.cwd, {**spec.env, **files}, spec.close)
            with storage_errors():
                for variable, text in spec.files.items():
                    (self._folder / variable).write_text(text)
            self._describe()
            if spec.is_awaited:
                waiters.wait_until_exit(self._folder)
            if spec.recipe:
                recipes.write(self._folder, spec.recipe)
            if (lock := try_lock(self._folder / "launcher.lock")) is not None:
                self._held.callback(os.close, lock)
        except BaseException:
            with self._held:
                self._folder.remove()
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._held, contextlib.suppress(MuxcoreError):  # or the next command records it
            revoked = self._folder.revoke()
            if launches.find(self._journal, self.id) is None:
                self._folder.remove()
            elif revoked and isinstance(error, Exception):
                self._record_failure(f"its launcher failed before the shell ran it: {error!r}")
            elif revoked:
                self._record_failure(_CANCELLED)

    def record(self) -> None:
        spec, now = self._spec, time.time()
        self._deadline.shorten(spec.timeout)
        self._record = LaunchRecord(
            id=self.id,
            name=spec.name,
            state="pending",
            backend=self._backend_name,
            command=spec.shown_command(),
            cwd=spec.cwd,
            boot=kernel.boot_id(),
            created_at=now,
            deadline=kernel.now() + spec.timeout,
            close_on_success=spec.close,
            agent=spec.agent,
            prompt_pending=spec.prompt_pending,
            parent=self._parent,
            key=spec.key.text if spec.key else None,
            task=spec.resumes.task if spec.resumes else spec.task,
            branch=branch_at(spec.cwd),
        )
        if old := spec.resumes:
            spent = total_of([old.earlier_usage, old.usage]).stored()
            self._record = self._record._replace(
                origin=old.first_id, resumes=old.id, parent=old.parent, earlier_usage=spent
            )
        writer.add(self._journal, self._record)

    def start(self) -> LaunchRecord:
        """Returns once the command's exec has succeeded, and raises `LaunchFailed` if none will."""
        with self._deadline.for_plugins():
            cause, claimed = None, False
            try:
                claimed = self._start_here() or self._type_at(self._open_pane())
            except BackendError as error:
                cause = error
            self._folder.revoke()  # this does nothing if a runner has claimed the launch
            if not claimed and self._folder.claim() == "revoked":
                screen = self._screen()
                raise self._failure(self._record_failure(self._explain(cause, screen)), screen)
            record = self._await_outcome()
            if record.state == "failed" or self._folder.claim() == "revoked":
                raise self._failure(record, self._screen())
        if record.started_at is None:
            raise no_outcome(self.id, f"was {record.state} as it started")
        return record

    def _describe(self) -> None:
        """Say in its directory what it is, for a person whose journal has been damaged."""
        spec = self._spec
        about = {"name": spec.name, "command": spec.shown_command(), **(spec.about or {})}
        with storage_errors():
            (self._folder / "about").write_text(json.dumps(about))
            if len(spec.shown_command()) == _SHOWN_COMMAND:  # a prompt in it may have been cut
                from muxcore.model.arguments import digests  # too slow to import for every launch

                (self._folder / "arguments").write_text("\n".join(digests(spec.argv)))

    def _start_here(self) -> bool:
        if self._spec.here and (pane := self._spec.here(self._folder, self._deadline)):
            with contextlib.suppress(MuxcoreError):  # the command may be running by now
                writer.change(self._journal, self._record, pane=handle_of(pane))
        return bool(self._spec.here)

    def _open_pane(self) -> Pane:
        spec = self._spec
        title = spec.title or spec.name or f"muxcore {self.id}"
        env = {**_PANE_ENV, PANE_VARIABLE: self.id}
        if self._folder.awaited:
            env[self._folder.awaited] = ""  # or the shell might inherit it from the caller
        if os.environ.get("MUXCORE_STATE_DIR") or self._journal.root != state_dir():
            env["MUXCORE_STATE_DIR"] = str(self._journal.root)  # for muxcore in the pane
        end = time.monotonic() + self._deadline.left
        place, session = spec.options.place, spec.options.session
        request = SplitRequest(spec.cwd, env, title, end, place, session, spec.options.log)
        try:
            pane = self._backend.split(request)
        except BackendError as error:
            raise BackendError(f"no pane could be opened: {error}") from error
        try:
            handle = handle_of(pane)
        except (TypeError, AttributeError):
            raise BackendError(
                f"backend {self._backend_name} is broken: split returned {pane!r}, and not a Pane "
                "of strings. Upgrade or uninstall its plugin."
            ) from None
        try:  # before the journal, which may be busy, as `record` may finish setting the pane up
            if spec.options.log and isinstance(backend := self._backend, RecordsOutput):
                logs.begin(
                    self._folder / "log", lambda path: backend.record(pane, path), self._deadline
                )
        finally:
            writer.change(self._journal, self._record, pane=handle)
        return pane

    def _type_at(self, pane: Pane) -> bool:
        self._typist = Typist(
            self._context._replace(deadline=self._deadline),
            *(self._backend, pane, self._folder, self._line),
            gate=self._spec.options.gate,
            ready_delay=self._ready_delay,
        )
        try:
            return self._typist.type_until_claimed()
        finally:
            with contextlib.suppress(MuxcoreError):  # the command may be running by now
                writer.change(self._journal, self._record, sends=self._typist.sends)

    def _await_outcome(self) -> LaunchRecord:
        limit = self._deadline.regardless(max(self._deadline.left, 1))  # for a last-moment claim
        while (record := self._settled()).state == "pending":
            if limit.over:
                raise no_outcome(
                    self.id, "may yet run: its runner has not said whether the command started"
                )
            limit.pause(0.002)
        return record

    def _settled(self) -> LaunchRecord:
        """A claimed launch must not look as if it had failed because the journal did."""
        try:
            return reconcile(self._journal, self.id)
        except MuxcoreError:
            return inspect(self._folder, self._record)

    def _explain(self, cause: BackendError | None, screen: str) -> str:
        typist = self._typist
        if isinstance(cause, PaneGone):
            return f"{cause} before it ran the command. Check the shell's start-up files."
        if cause or typist is None:
            return str(cause)
        if self._context.deadline.over:
            return _CANCELLED
        return typist.explain(spell(self._spec.timeout), screen)

    def _record_failure(self, cause: str) -> LaunchRecord:
        with self._journal.transaction():
            record = self._journal.reread(self._record) or self._record
            if record.state in ("pending", "failed") and not record.stop_reason:
                ending = {"state": "failed", "error": cause, "ended_at": time.time()}
                writer.change(self._journal, record, **ending)
        return reconcile(self._journal, self.id)

    def _screen(self) -> str:
        return self._typist.screen() if self._typist else ""

    def _failure(self, record: LaunchRecord, screen: str) -> LaunchFailed:
        if screen:
            with contextlib.suppress(MuxcoreError):
                self._folder.save_screen(screen)
        record = record._replace(error=record.error or "it was aborted before the shell ran it")
        lines = [line.rstrip() for line in screen.splitlines() if line.strip()]
        return LaunchFailed(status_of(self._journal, record), "\n".join(lines[-_SCREEN_LINES:]))


def enclosing_launch(journal: Journal) -> str | None:
    """Ancestors count too, as an agent may give its tools an environment of their own."""
    inherited = (kernel.variable(each.pid, LAUNCH_VARIABLE) for each in ancestors(os.getppid()))
    found = os.environ.get(LAUNCH_VARIABLE) or next(filter(None, inherited), None)
    return found if found and launches.find(journal, found) else None
