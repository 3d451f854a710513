"""Handles to launches, runs and jobs. One holds nothing open, and dropping it stops nothing."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from muxcore.errors import BadInput, NoMatch, NotFound
from muxcore.model.documents import JobStatus, LaunchStatus, Report, RunStatus, TranscriptEntry
from muxcore.model.options import Duration
from muxcore.model.reports import RunReport
from muxcore.model.transitions import JobState, LaunchState, RunState
from muxcore.runs.lease import DEFAULT_GRACE
from muxcore.signatures import method_of_ref
from muxcore.threads import in_thread
from muxcore.verbs.abort import Abort
from muxcore.verbs.agents import Explain
from muxcore.verbs.answer import AnswerDialog
from muxcore.verbs.ask import Ask
from muxcore.verbs.attach import Attach
from muxcore.verbs.capture import Capture
from muxcore.verbs.close import Close
from muxcore.verbs.diff import Diff, diff_pages
from muxcore.verbs.drain import Drain
from muxcore.verbs.keys import Keys
from muxcore.verbs.launch import PaneHandle
from muxcore.verbs.logs import Log, ReadLog, pages
from muxcore.verbs.refs import Find, Target
from muxcore.verbs.restore import Restore
from muxcore.verbs.resume import Resume
from muxcore.verbs.send import Send
from muxcore.verbs.sleep import Sleep
from muxcore.verbs.status import Status
from muxcore.verbs.transcript import ReadTranscript, entries_of
from muxcore.verbs.wait import Wait, no_match_in

if TYPE_CHECKING:
    from muxcore.client import Client

Document = TypeVar("Document", LaunchStatus, RunStatus, JobStatus)


class Handle(Generic[Document]):
    def __init__(self, client: Client, ref: str) -> None:
        self.client, self.ref = client, ref
        self._ending: Document | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.ref}>"

    def status(self) -> Document:
        try:
            return self._read(self.client.call(Status(self.ref)))
        except NotFound:  # pruned; an ending that this handle has seen is still true
            if self._ending is None:
                raise
            return self._ending

    def abort(self, *, tree: bool = False, close: bool = False, key: str | None = None) -> Document:
        """End its commands and their descendants. What has ended is left as it is."""
        request = Abort((self.ref,), tree=tree, close=close, key=key)
        return self._read(self.client.call(request)[0])

    def close(self) -> None:
        """Save the screens of its ended commands, and close their panes."""
        self.client.call(Close((self.ref,)))

    def _read(self, report: Report) -> Document:
        found = report.status
        of_job = report.kind == "job" and isinstance(found, RunStatus) and found.jobs[0]
        status = cast(Document, of_job or found)
        self._ending = status if found.ended_at else None
        return status


class PaneHolder(Handle[Document]):
    """What launches and jobs share. A job's pane is that of its newest launch."""

    def wait(
        self,
        timeout: Duration | None = None,
        *,
        idle: Duration | None = None,
        until: Sequence[str] = (),
        output: str | None = None,
        cancel: threading.Event | None = None,
    ) -> Document:
        """Until it ends, or its run has no driver. Or sooner: once it has been still for `idle`,
        has one of the activities in `until`, or has printed a match of the pattern `output`.

        Raises `NoMatch` if it ends with that unmet. An ending does count as still, and as "idle".
        """
        request = Wait((self.ref,), idle=idle, timeout=timeout, until=until, output=output)
        reports = self.client.call(request, cancel=cancel)
        status = self._read(*reports)
        if missed := no_match_in(reports):
            raise NoMatch(missed)
        return status

    def logs(self, *, tail: int | None = None, raw: bool = False) -> Log:
        """All that the command has printed so far, or its last `tail` lines.

        It is plain text. With `raw`, it is the terminal's bytes, decoded as `os.fsdecode` does.
        """
        found = list(pages(self.client, ReadLog(self._newest(), raw=raw, tail=tail)))
        return Log("".join(page.text for page in found), found[-1].complete)

    def follow(
        self, *, tail: int | None = None, raw: bool = False, cancel: threading.Event | None = None
    ) -> Iterator[str]:
        """The same, in pieces as it comes, until the command ends or `cancel` is set."""
        request = ReadLog(self._newest(), raw=raw, tail=tail, follow=True)
        found = pages(self.client, request, cancel)
        return (page.text for page in found if page.text)

    def transcript(
        self,
        *,
        follow: bool = False,
        tail: int | None = None,
        cancel: threading.Event | None = None,
    ) -> Iterator[TranscriptEntry]:
        """Its agent's conversation. With `follow`, until the agent ends or `cancel` is set."""
        return entries_of(self.client, ReadTranscript(self.ref, follow=follow, tail=tail), cancel)

    def diff(self, *, stat: bool = False) -> str:
        """Its worktree against its base, uncommitted work included, as `git diff` prints it."""
        return "".join(self.diff_pages(stat=stat))

    def diff_pages(
        self, *, stat: bool = False, cancel: threading.Event | None = None
    ) -> Iterator[str]:
        """The same, in pages of up to 1 MiB, which all show the worktree at one moment."""
        return (page.text for page in diff_pages(self.client, Diff(self.ref, stat=stat), cancel))

    def keys(self, *keys: str, expect: str | None = None, key: str | None = None) -> None:
        """Press keys, such as "Enter" or "y". With `expect`, only if an agent's open dialog, or
        another program's screen, shows that text."""
        self.client.call(Keys(self.ref, keys, expect=expect, key=key))

    def _newest(self) -> str:
        """The REF of its newest log."""
        return self.ref

    send = method_of_ref(Send)
    ask = method_of_ref(Ask)
    answer = method_of_ref(AnswerDialog)
    capture = method_of_ref(Capture)
    explain = method_of_ref(Explain)
    attach = method_of_ref(Attach)


class Launch(PaneHolder[LaunchStatus]):
    @property
    def id(self) -> str:
        return self.ref

    @property
    def state(self) -> LaunchState:
        return self.status().state

    def restore(self, *, cancel: threading.Event | None = None) -> LaunchStatus:
        """Start its agent again, in its conversation. This handle then stands for that."""
        return self.client.call(Restore((self.ref,)), cancel=cancel).launches[0]

    def sleep(self) -> LaunchStatus:
        """End its idle agent's process, until `send`, `ask` or `attach` wakes it."""
        return self.client.call(Sleep((self.ref,))).launches[0]

    def _newest(self) -> str:
        return self.client.call(Find(self.ref, "launch")).ref

    pane_handle = method_of_ref(PaneHandle)


class Job(PaneHolder[JobStatus]):
    def __init__(self, run: Run, name: str) -> None:
        super().__init__(run.client, f"{run.id}:{name}")
        self.run, self.name = run, name

    @property
    def state(self) -> JobState:
        return self.status().state

    def retry(
        self,
        *,
        from_step: str | None = None,
        check: bool = False,
        key: str | None = None,
        cancel: threading.Event | None = None,
    ) -> JobStatus:
        """Run it again, if it is parked, aborted or done, and return at once."""
        job = self.client.retry(self.ref, from_step=from_step, check=check, key=key, cancel=cancel)
        return job.status()

    def launch(self) -> Launch:
        """Its newest launch."""
        return Launch(self.client, self.client.call(Find(self.ref, "launch")).ref)


class Run(Handle[RunStatus]):
    def __init__(self, client: Client, run_id: str, plan: str) -> None:
        super().__init__(client, run_id)
        self.id, self.plan = run_id, plan

    @property
    def state(self) -> RunState:
        return self.status().state

    def job(self, name: str | None = None) -> Job:
        """The named job; with no name, the only job, or the only one under way."""
        found = self.client.call(Find(f"{self.id}:{name}" if name else self.id, "job"))
        return Job(self, found.ref.partition(":")[2])

    def wait(
        self, timeout: Duration | None = None, *, cancel: threading.Event | None = None
    ) -> RunStatus:
        """Until it has no driver. Raises `TimedOut`."""
        wait([self], timeout=timeout, cancel=cancel)
        return self.status()

    def resume(
        self,
        *,
        retry: Sequence[str] = (),
        takeover: bool = False,
        detach: bool = False,
        grace: Duration = DEFAULT_GRACE,
        key: str | None = None,
        progress: Callable[[str], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> RunStatus:
        """Drive it again. `retry` names parked or aborted jobs whose step is to restart."""
        request = Resume(
            self.id, retry=retry, takeover=takeover, detach=detach, grace=grace, key=key
        )
        return self.client.call(request, progress=progress, cancel=cancel).runs[0]

    def report(self) -> RunReport:
        """What each job did, what needs a person, and what it all cost."""
        return self.client.report(self.id)

    drain = method_of_ref(Drain)


Waited = TypeVar("Waited", bound=Handle[LaunchStatus] | Handle[RunStatus] | Handle[JobStatus])


def handle_for(client: Client, target: Target) -> Launch | Run | Job:
    if target.kind == "launch":
        return Launch(client, target.ref)
    run_id, _, job = target.ref.partition(":")
    run = Run(client, run_id, target.plan)
    return Job(run, job) if job else run


def wait(
    handles: Iterable[Waited],
    *,
    any: bool = False,
    idle: Duration | None = None,
    until: Sequence[str] = (),
    output: str | None = None,
    timeout: Duration | None = None,
    cancel: threading.Event | None = None,
) -> list[Waited]:
    """Until all have ended or gone idle; with `any`, until the first has, and return it alone.

    Raises `NoMatch` if one ends with `output` or `until` unmet; with `any`, if all do.
    """
    handles = list(handles)
    if not all(isinstance(handle, Handle) for handle in handles):
        raise BadInput("wait takes launches, runs and jobs. `muxcore.get(ref)` finds one.")
    groups: dict[Client, list[Waited]] = {}
    for handle in handles:
        groups.setdefault(handle.client, []).append(handle)

    def wait_for(group: list[Waited], stop: threading.Event | None) -> list[Waited]:
        refs = tuple(handle.ref for handle in group)
        request = Wait(refs, any=any, idle=idle, timeout=timeout, until=until, output=output)
        reports = group[0].client.call(request, cancel=stop)
        if missed := no_match_in(reports):
            raise NoMatch(missed)
        ended = [group[refs.index(reports[0].ref)]] if any else group
        for handle, report in zip(ended, reports, strict=True):
            handle._read(report)
        return ended

    if len(groups) <= 1:
        return wait_for(handles, cancel) if handles else []
    stop = threading.Event()
    waits = {in_thread(partial(wait_for, group, stop)) for group in groups.values()}
    try:
        while waits:
            if cancel and cancel.is_set():
                stop.set()
            done, waits = futures.wait(waits, 0.2, futures.FIRST_COMPLETED)
            missed = [each for each in done if isinstance(each.exception(), NoMatch)]
            if any and (waits or len(missed) < len(done)):  # another host's may still match
                done.difference_update(missed)
            if (ended := [each.result() for each in done]) and any:
                return ended[0]
    finally:
        stop.set()
    return handles
