"""What the server knows of each host. Threads do the asking, and only the event loop comes here."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from muxcore.client import Client
from muxcore.errors import MuxcoreError, NotFound, Unreachable
from muxcore.feed import Cancel, Feed, Snapshot
from muxcore.model.reports import JobReport
from muxcore.threads import in_thread
from muxcore.verbs.events import ReadEvents
from muxcore.verbs.refs import Find
from muxcore.verbs.report import MakeReport
from muxcore.web.items import Item, Sections, arranged, items_of, with_jobs

T = TypeVar("T")

_PATIENCE = 3.0  # seconds that a page waits for a host's feed
_READING = 20.0  # and for the answer to a question


class Host:
    def __init__(self, client: Client, board: "Board") -> None:
        self.client, self.name, self._board = client, client.host, board
        self.snapshot, self.items = Snapshot(client.host), list[Item]()
        self._reports: dict[str, tuple[str, JobReport | None]] = {}  # with their jobs' versions
        self._wanted: dict[str, str] = {}
        self._reporter: asyncio.Task[None] | None = None

    def update(self, snapshot: Snapshot, items: list[Item]) -> None:
        self.snapshot, self.items = snapshot, items
        self._board.note_change()

    async def read(self, work: Callable[[Client, threading.Event], T]) -> T:
        if self.snapshot.state == "down":
            raise Unreachable(self.snapshot.error)
        cancel = Cancel(_READING, self._board.stopping)
        return await asyncio.wrap_future(in_thread(partial(work, self.client, cancel)))

    async def catch_up(self) -> None:
        """Wait briefly, until the items show all that has happened so far."""
        with contextlib.suppress(MuxcoreError, TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                now = ReadEvents(after="now")
                page = await self.read(lambda client, cancel: client.call(now, cancel=cancel))
                await self._board.until(lambda: self.snapshot.last >= page.last, _PATIENCE)

    def known(self, ref: str) -> Item | None:
        """A job stands for each of its launches, and so does an agent that has come back."""
        found = (each for each in with_jobs(self.items) if ref == each.ref or ref in each.launches)
        return next(found, None)

    async def find(self, ref: str) -> Item:
        if found := self.known(ref):
            return found
        target = await self.read(lambda client, cancel: client.call(Find(ref), cancel=cancel))
        await self.catch_up()
        if found := self.known(target.ref):
            return found
        raise NotFound(f"{ref} is not listed yet. Load this page again.")

    def report_of(self, job: Item) -> JobReport | None:
        """Its answer and the size of its diff, once a job is at rest and they have been fetched."""
        version, report = self._reports.get(job.ref, (None, None))
        if version == job.version:
            return report
        if "retry" in job.offers:
            self._wanted[job.ref] = job.version
            if self._reporter is None or self._reporter.done():
                self._reporter = asyncio.create_task(self._fetch_reports())
        return None

    @property
    def has_all_reports(self) -> bool:
        return not self._wanted

    async def _fetch_reports(self) -> None:
        """One at a time, and only those that are shown, as each takes several calls to git."""

        def fetch(ref: str, client: Client, cancel: threading.Event) -> JobReport:
            return client.call(MakeReport(ref), cancel=cancel).jobs[0]

        while self._wanted:
            (ref, version), report = next(iter(self._wanted.items())), None
            with contextlib.suppress(Exception):  # the feed reports a host that fails
                report = await self.read(partial(fetch, ref))
            self._reports[ref] = version, report
            del self._wanted[ref]
            if len(self._wanted) % 10 == 0:
                self._board.note_change()


class Board:
    def __init__(self, clients: Sequence[Client]) -> None:
        self.hosts = [Host(client, self) for client in clients]
        self.stopping = threading.Event()
        self.changes = 0
        self._news, self._began = asyncio.Event(), time.monotonic()

    def start(self) -> None:
        loop = asyncio.get_running_loop()

        def publish(host: Host, snapshot: Snapshot) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(host.update, snapshot, items_of(snapshot))

        for host in self.hosts:
            in_thread(Feed(host.client, partial(publish, host), self.stopping).run)

    def stop(self) -> None:
        self.stopping.set()
        self.note_change()

    def note_change(self) -> None:
        self.changes += 1
        self._news.set()
        self._news = asyncio.Event()

    async def until(self, condition: Callable[[], bool], seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._news.wait()

    async def await_change(self, seen: int, seconds: float) -> None:
        await self.until(lambda: self.changes != seen, seconds)

    async def await_hosts(self) -> None:
        """Only in the server's first seconds, so that a silent host slows nothing after that."""
        left = self._began + _PATIENCE - time.monotonic()
        await self.until(lambda: all(h.snapshot.state != "connecting" for h in self.hosts), left)

    async def await_reports(self, jobs: Iterable[Item]) -> None:
        """Briefly, for a browser that gets no updates."""
        for job in jobs:
            self.report_of(job)
        await self.until(lambda: all(host.has_all_reports for host in self.hosts), 1.0)

    def report_of(self, job: Item) -> JobReport | None:
        return self.host(job.host).report_of(job)

    def host(self, name: str | None, ref: str = "") -> Host:
        """Only one that the server was started with. With no name, the one that knows `ref`."""
        if not name:
            return next((host for host in self.hosts if ref and host.known(ref)), self.hosts[0])
        for host in self.hosts:
            if host.name == name:
                return host
        raise NotFound(f"this page does not show the host {name[:100]!r}. Start it with --host.")

    def sections(self) -> Sections:
        return arranged(item for host in self.hosts for item in host.items)
