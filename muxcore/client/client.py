"""One client, for one state directory. A method imports its requests, to keep start-up short."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from muxcore.client.request import Request, Result
from muxcore.context import Context
from muxcore.errors import BadInput, StorageError
from muxcore.journal import Journal, launches
from muxcore.launches.launcher import DEFAULT_TIMEOUT
from muxcore.launches.remains import sweep
from muxcore.model.durations import Duration
from muxcore.plugins import Plugins
from muxcore.runs.lease import DEFAULT_GRACE
from muxcore.system import paths
from muxcore.system.deadline import Clock, Deadline

if TYPE_CHECKING:
    from muxcore.client.handles import Job, Launch, Run
    from muxcore.dialling import Ssh
    from muxcore.model.documents import Index
    from muxcore.model.events import Event
    from muxcore.plugins.agents import AgentReport
    from muxcore.plugins.backends import BackendReport
    from muxcore.protocol import Backend, Place

StrPath = str | os.PathLike[str]


class Client:
    """Threads may share a client, and clients of different directories may share a process."""

    def __init__(
        self,
        state_dir: StrPath | None = None,
        *,
        host: str | None = None,
        clock: Clock | None = None,
        _ssh: Ssh | None = None,  # the command line starts one early
    ) -> None:
        """With `host`, requests go there through ssh, and every path is one of that machine's."""
        self.state_dir: Path = paths.state_dir(state_dir)
        self.host, self._remote = host, None
        self._clock, self._plugins, self._journal = clock, Plugins(), Journal(self.state_dir)
        if host is not None:
            from muxcore.client.ssh import SshTransport

            self._remote = SshTransport(host, os.fspath(state_dir) if state_dir else None, _ssh)

    def call(
        self,
        request: Request[Result],
        *,
        progress: Callable[[str], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> Result:
        deadline = Deadline(cancel=cancel, clock=self._clock)
        if deadline.cancelled and not request.only_reads:
            raise request.cancellation()
        if self._remote:
            return self._remote.call(request, deadline, progress)
        journal = self._journal = self._journal.current()
        while True:
            try:
                context = Context(journal, self._plugins, deadline, progress)
                if request.uses_journal:
                    journal.open()
                    sweep(context)
                return request.perform(context)
            except (StorageError, FileNotFoundError) as error:
                _check_not_pruned(journal, error)
                way_out = request.only_reads or request.makes_room
                is_full = isinstance(error, StorageError)
                if not (is_full and way_out and journal.files.release_reserve()):
                    raise

    def launch(
        self,
        argv: Sequence[StrPath] = (),
        *,
        backend: str | None = None,
        name: str | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: Duration = DEFAULT_TIMEOUT,
        ready_delay: Duration | None = None,
        gate: bool = True,
        close: bool = False,
        agent: str | None = None,
        prompt: str | None = None,
        key: str | None = None,
        place: Place | None = None,
        session: str | None = None,
        log: bool = True,
        progress: Callable[[str], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> Launch:
        """Start `argv` in a new pane, at its shell's prompt, and return once its exec succeeds.

        Raises `LaunchFailed` if it did not start; it then never will. Setting `cancel` revokes a
        launch that is still pending. With `agent` and no `argv`, the agent's plugin builds one.
        """
        from muxcore.client.handles import Launch
        from muxcore.client.launching import StartLaunch

        command, variables, directory = _as_text(argv, env, cwd)
        request = StartLaunch(
            *(command, backend, name, directory, variables, timeout, ready_delay, gate, close),
            *(agent, prompt, key, place, session, log),
        )
        return Launch(self, self.call(request, progress=progress, cancel=cancel).id)

    def run(
        self,
        plan: StrPath,
        *,
        backend: str | None = None,
        fresh: bool = False,
        detach: bool = False,
        grace: Duration = DEFAULT_GRACE,
        progress: Callable[[str], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> Run:
        """Drive a plan until it ends or is drained. An unfinished run of it is resumed.

        With `detach`, return once a driver of its own has started. Setting `cancel` makes the
        driver leave at once; steps in flight keep running.
        """
        from muxcore.client.driving import RunPlan
        from muxcore.client.handles import Run

        request = RunPlan(os.fsdecode(plan), backend, fresh, detach, grace)
        status = self.call(request, progress=progress, cancel=cancel)
        return Run(self, status.id, status.plan)

    def up(
        self, plan: StrPath, *, backend: str | None = None, cancel: threading.Event | None = None
    ) -> Run:
        """Start or resume a plan in the background, or hand its edits to its live driver."""
        from muxcore.client.handles import Run
        from muxcore.client.queueing import Up

        status = self.call(Up(os.fsdecode(plan), backend), cancel=cancel)
        return Run(self, status.id, status.plan)

    def add(
        self,
        run: StrPath,
        argv: Sequence[StrPath] = (),
        *,
        name: str,
        needs: Sequence[str] = (),
        verify: str | Sequence[str] | None = None,
        parallel: int | None = None,
        retries: int = 0,
        worktree: str | None = None,
        backend: str | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: Duration = DEFAULT_TIMEOUT,
        ready_delay: Duration | None = None,
        gate: bool = True,
        agent: str | None = None,
        prompt: str | None = None,
        key: str | None = None,
        place: Place | None = None,
        session: str | None = None,
        log: bool = True,
        cancel: threading.Event | None = None,
    ) -> Job:
        """Add a job to a plan's run or a queue, and return at once. A new name makes a queue."""
        from muxcore.client.handles import Job, Run
        from muxcore.client.queueing import Add

        command, variables, directory = _as_text(argv, env, cwd)
        needed = (needs,) if isinstance(needs, str) else tuple(needs)
        check = verify if verify is None or isinstance(verify, str) else tuple(verify)
        request = Add(
            os.fsdecode(run), name, command, needed, check, parallel, retries, worktree, backend,
            directory, variables, timeout, ready_delay, gate, agent, prompt, key, place, session,
            log,
        )  # fmt: skip
        status = self.call(request, cancel=cancel)
        return Job(Run(self, status.id, status.plan), name)

    def retry(
        self, ref: StrPath, *, from_step: str | None = None, cancel: threading.Event | None = None
    ) -> Job:
        """Run a parked, aborted or done job again, and return at once."""
        from muxcore.client.handles import Job, Run
        from muxcore.client.queueing import Retry

        status = self.call(Retry(os.fsdecode(ref), from_step), cancel=cancel)
        return Job(Run(self, status.id, status.plan), status.jobs[0].name)

    def get(self, ref: StrPath) -> Launch | Run | Job:
        """An id, else the newest launch of that name, else a plan's path. RUN:JOB names one job."""
        from muxcore.client.handles import handle_for
        from muxcore.client.looking import Find

        return handle_for(self, self.call(Find(os.fspath(ref))))

    def index(self, *, all: bool = False) -> Index:
        """What is live or unfinished, and what is recent."""
        from muxcore.client.looking import List

        return self.call(List(all))

    def events(
        self,
        ref: StrPath | None = None,
        *,
        after: int | Literal["now"] = 0,
        only: Sequence[str] = (),
        follow: bool = False,
        cancel: threading.Event | None = None,
    ) -> Iterator[Event]:
        """The events after that number, in order. With `follow`, also those still to come."""
        from muxcore.client.events import ReadEvents, read_events
        from muxcore.client.handles import words

        if after == "now":  # at this call, and not at the iterator's first step
            after = self.call(ReadEvents(after="now")).last
        request = ReadEvents(None if ref is None else os.fspath(ref), after, words(only))
        return read_events(self, request, follow, cancel)

    def prune(
        self,
        older_than: Duration = 0,
        *,
        refs: Sequence[StrPath] | None = None,
        close: bool = False,
    ) -> list[str]:
        """Delete the records and logs of ended launches and runs, and return their ids.

        Those whose panes are open are kept, unless `refs` names them or `close` is set.
        """
        from muxcore.client.acting import Prune

        given = [refs] if isinstance(refs, str | os.PathLike) else refs
        named = None if given is None else tuple(map(os.fsdecode, given))
        return list(self.call(Prune(older_than, named, close)).pruned)

    def backends(self) -> list[BackendReport]:
        """Every installed backend, with what it can do or why it cannot be used."""
        from muxcore.client.looking import ListBackends

        return list(self.call(ListBackends()))

    def list_agents(self) -> list[AgentReport]:
        """Every installed agent plugin, with the version found and what it can do."""
        from muxcore.client.looking import ListAgents

        return list(self.call(ListAgents()))

    def load_backend(self, name: str) -> Backend:
        """The named backend. Raises `BadInput`, saying why, if it cannot be used."""
        from muxcore.plugins import backends

        return backends.create(self._plugins, name)


def _check_not_pruned(journal: Journal, error: Exception) -> None:
    """A prune may take a launch's directory away under any request."""
    cause, folders = error.__cause__ or error, journal.root / "launches"
    if isinstance(cause, FileNotFoundError) and folders in Path(str(cause.filename)).parents:
        launch_id = Path(cause.filename).relative_to(folders).parts[0]
        if folders.exists() and not launches.find(journal, launch_id):
            raise BadInput(
                f"launch {launch_id} has been pruned. `muxcore status` lists the rest."
            ) from None


def _as_text(
    argv: Sequence[StrPath], env: Mapping[str, str] | None, cwd: StrPath | None
) -> tuple[tuple[str, ...], dict[str, str], str | None]:
    if isinstance(argv, str | bytes):
        raise BadInput(f"argv must be a list. To run a shell command: ['sh', '-c', {argv!r}]")
    try:
        command = tuple(map(_text, argv))
        variables = {_text(k): _text(v) for k, v in (env or {}).items()}
        directory = None if cwd is None else _text(cwd)
    except (TypeError, ValueError, AttributeError) as error:
        raise BadInput(
            f"argv must be a list, env a mapping and cwd a path, all of strings: {error}"
        ) from None
    return command, variables, directory


def _text(word: StrPath) -> str:
    return os.fsdecode(os.fsencode(word))
