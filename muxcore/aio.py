"""The awaitable forms of the API. Keyword arguments are the blocking forms', less `cancel`.

Cancelling a pending launch revokes it. Cancelling a wait stops nothing. Cancelling a driver makes
it leave at once, and steps in flight keep running. `progress` is called in another thread.
"""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import muxcore
from muxcore import Index, JobStatus, LaunchStatus, Message, RunStatus
from muxcore.api.launching import StrPath
from muxcore.model.durations import Duration

__all__ = ["Job", "Launch", "Run", "get", "index", "launch", "prune", "run", "wait"]

Result = TypeVar("Result")
Blocking = TypeVar("Blocking", muxcore.Launch, muxcore.Run, muxcore.Job)


async def _in_thread(call: Callable[[threading.Event], Result], *, see_out: bool = False) -> Result:
    """A thread each, since a pool would queue the later of many launches behind the earlier."""
    cancel = threading.Event()
    outcome: concurrent.futures.Future[Result] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(call(cancel))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="muxcore-aio", daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        cancel.set()
        if see_out:  # so that the revocation is on disk before the caller goes on
            await asyncio.gather(asyncio.wrap_future(outcome), return_exceptions=True)
        raise


class _Handle(Generic[Blocking]):
    def __init__(self, blocking: Blocking) -> None:
        self.blocking: Blocking = blocking
        self.ref: str = blocking.ref

    def __repr__(self) -> str:
        return f"<aio.{type(self).__name__} {self.ref}>"

    async def close(self) -> None:
        await _in_thread(lambda _: self.blocking.close())


class Launch(_Handle[muxcore.Launch]):
    @property
    def id(self) -> str:
        return self.ref

    async def status(self) -> LaunchStatus:
        return await _in_thread(lambda _: self.blocking.status())

    async def wait(
        self, timeout: Duration | None = None, *, idle: Duration | None = None
    ) -> LaunchStatus:
        return await _in_thread(
            lambda cancel: self.blocking.wait(timeout, idle=idle, cancel=cancel)
        )

    async def capture(self) -> str:
        return await _in_thread(lambda _: self.blocking.capture())

    async def send(self, text: str, **options: Any) -> Message:
        return await _in_thread(
            lambda c: self.blocking.send(text, cancel=c, **options), see_out=True
        )

    async def abort(self) -> LaunchStatus:
        return await _in_thread(lambda _: self.blocking.abort())


class Job(_Handle[muxcore.Job]):
    async def status(self) -> JobStatus:
        return await _in_thread(lambda _: self.blocking.status())

    async def wait(
        self, timeout: Duration | None = None, *, idle: Duration | None = None
    ) -> JobStatus:
        return await _in_thread(
            lambda cancel: self.blocking.wait(timeout, idle=idle, cancel=cancel)
        )

    async def capture(self) -> str:
        return await _in_thread(lambda _: self.blocking.capture())

    async def send(self, text: str, **options: Any) -> Message:
        return await _in_thread(lambda cancel: self.blocking.send(text, cancel=cancel, **options))

    async def abort(self) -> JobStatus:
        return await _in_thread(lambda _: self.blocking.abort())


class Run(_Handle[muxcore.Run]):
    @property
    def id(self) -> str:
        return self.ref

    async def job(self, name: str | None = None) -> Job:
        return Job(await _in_thread(lambda _: self.blocking.job(name)))

    async def status(self) -> RunStatus:
        return await _in_thread(lambda _: self.blocking.status())

    async def wait(self, timeout: Duration | None = None) -> RunStatus:
        return await _in_thread(lambda cancel: self.blocking.wait(timeout, cancel=cancel))

    async def resume(self, **options: Any) -> RunStatus:
        return await _in_thread(lambda c: self.blocking.resume(cancel=c, **options), see_out=True)

    async def drain(self, grace: Duration | None = None) -> bool:
        return await _in_thread(lambda _: self.blocking.drain(grace))

    async def abort(self) -> RunStatus:
        return await _in_thread(lambda _: self.blocking.abort())


Handle = TypeVar("Handle", bound=Launch | Run | Job)


async def launch(argv: Sequence[StrPath], **options: Any) -> Launch:
    return Launch(
        await _in_thread(lambda c: muxcore.launch(argv, cancel=c, **options), see_out=True)
    )


async def run(plan: StrPath, **options: Any) -> Run:
    return Run(await _in_thread(lambda c: muxcore.run(plan, cancel=c, **options), see_out=True))


async def get(ref: StrPath) -> Launch | Run | Job:
    found = await _in_thread(lambda _: muxcore.get(ref))
    if isinstance(found, muxcore.Launch):
        return Launch(found)
    return Run(found) if isinstance(found, muxcore.Run) else Job(found)


async def wait(handles: Sequence[Handle], **options: Any) -> list[Handle]:
    wrappers = {handle.blocking: handle for handle in handles}
    ended = await _in_thread(lambda cancel: muxcore.wait(list(wrappers), cancel=cancel, **options))
    return [wrappers[blocking] for blocking in ended]


async def index(*, all: bool = False) -> Index:
    return await _in_thread(lambda _: muxcore.index(all=all))


async def prune(older_than: Duration = 0) -> list[str]:
    return await _in_thread(lambda _: muxcore.prune(older_than))
