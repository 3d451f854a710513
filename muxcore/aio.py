"""The awaitable forms of the API. Each has the signature of its blocking form, less `cancel`.

Cancelling a pending launch revokes it, and cancelling a send withdraws it. Cancelling a wait stops
nothing. Cancelling a driver makes it leave at once, and steps in flight keep running. `progress`
is called in another thread.
"""

import asyncio
import functools
import inspect
import itertools
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import muxcore
from muxcore.model.options import Duration
from muxcore.signatures import described_as
from muxcore.threads import in_thread
from muxcore.verbs.request import StrPath

__all__ = [
    "Client",
    "Job",
    "Launch",
    "Run",
    "add",
    "clean",
    "events",
    "get",
    "index",
    "launch",
    "merge",
    "next_waiting",
    "prune",
    "report",
    "restore",
    "retry",
    "run",
    "sleep",
    "status_line",
    "up",
    "wait",
]

P = ParamSpec("P")
R = TypeVar("R")
W = TypeVar("W")
F = TypeVar("F", bound=Callable[..., Any])
_ONLY_WAIT = ("wait", "status", "capture")  # so a cancelled one leaves nothing to see through

Blocking = TypeVar("Blocking", muxcore.Launch, muxcore.Run, muxcore.Job)


async def _awaited(call: Callable[[], R], cancel: threading.Event | None, see_out: bool) -> R:
    outcome = in_thread(call)
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        if cancel:
            cancel.set()
            if see_out:  # so that a revocation is on disk before the caller goes on
                await asyncio.gather(asyncio.wrap_future(outcome), return_exceptions=True)
        raise


def _awaitable(call: Callable[P, R], wrap: Callable[[R], W]) -> Callable[P, Coroutine[Any, Any, W]]:
    signature = inspect.signature(call)

    async def awaitable(*args: Any, **options: Any) -> W:
        cancel = None
        if "cancel" in signature.parameters:
            cancel = options["cancel"] = threading.Event()
        work = functools.partial(call, *_blocking(args), **options)
        return wrap(await _awaited(work, cancel, see_out=call.__name__ not in _ONLY_WAIT))

    return _like(call, awaitable)


def _method(
    method: Callable[Concatenate[Any, P], R], wrap: Callable[[R], W]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, W]]:
    return _awaitable(method, wrap)


def _plain(
    method: Callable[Concatenate[Any, P], R],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    """A method whose result is no handle."""
    return _awaitable(method, lambda result: result)


def _iterator(call: Callable[P, Iterator[R]]) -> Callable[P, AsyncIterator[R]]:
    async def iterate(*args: Any, **options: Any) -> AsyncIterator[R]:
        cancel = options["cancel"] = threading.Event()
        items = await _awaited(functools.partial(call, *_blocking(args), **options), None, False)
        while found := await _awaited(lambda: list(itertools.islice(items, 1)), cancel, False):
            yield found[0]

    return _like(call, iterate)


def _iterating(
    method: Callable[Concatenate[Any, P], Iterator[R]],
) -> Callable[Concatenate[Any, P], AsyncIterator[R]]:
    return _iterator(method)


def _blocking(args: Iterable[Any]) -> list[Any]:
    return [getattr(argument, "blocking", argument) for argument in args]


def _like(call: Callable[..., object], function: F) -> F:
    function.__name__ = function.__qualname__ = call.__name__
    return described_as(call, function, without=("cancel",))


class _Handle(Generic[Blocking]):
    def __init__(self, blocking: Blocking) -> None:
        self.blocking: Blocking = blocking
        self.ref: str = blocking.ref

    def __repr__(self) -> str:
        return f"<aio.{type(self).__name__} {self.ref}>"

    close = _plain(muxcore.Launch.close)


class _PaneHolder(_Handle[Blocking]):
    capture = _plain(muxcore.Launch.capture)
    explain = _plain(muxcore.Launch.explain)
    logs = _plain(muxcore.Launch.logs)
    follow = _iterating(muxcore.Launch.follow)
    transcript = _iterating(muxcore.Launch.transcript)
    diff = _plain(muxcore.Launch.diff)
    diff_pages = _iterating(muxcore.Launch.diff_pages)
    send = _plain(muxcore.Launch.send)
    ask = _plain(muxcore.Launch.ask)
    answer = _plain(muxcore.Launch.answer)
    keys = _plain(muxcore.Launch.keys)


class Launch(_PaneHolder[muxcore.Launch]):
    @property
    def id(self) -> str:
        return self.ref

    status = _plain(muxcore.Launch.status)
    wait = _plain(muxcore.Launch.wait)
    abort = _plain(muxcore.Launch.abort)
    restore = _plain(muxcore.Launch.restore)
    sleep = _plain(muxcore.Launch.sleep)


class Job(_PaneHolder[muxcore.Job]):
    status = _plain(muxcore.Job.status)
    wait = _plain(muxcore.Job.wait)
    abort = _plain(muxcore.Job.abort)
    retry = _plain(muxcore.Job.retry)


class Run(_Handle[muxcore.Run]):
    @property
    def id(self) -> str:
        return self.ref

    job = _method(muxcore.Run.job, Job)
    status = _plain(muxcore.Run.status)
    wait = _plain(muxcore.Run.wait)
    resume = _plain(muxcore.Run.resume)
    report = _plain(muxcore.Run.report)
    drain = _plain(muxcore.Run.drain)
    abort = _plain(muxcore.Run.abort)


def _handle(found: muxcore.Launch | muxcore.Run | muxcore.Job) -> Launch | Run | Job:
    if isinstance(found, muxcore.Launch):
        return Launch(found)
    return Run(found) if isinstance(found, muxcore.Run) else Job(found)


def _launches(found: list[muxcore.Launch]) -> list[Launch]:
    return list(map(Launch, found))


class Client:
    def __init__(self, state_dir: StrPath | None = None, *, host: str | None = None) -> None:
        self.blocking = muxcore.Client(state_dir, host=host)

    launch = _method(muxcore.Client.launch, Launch)
    restore = _method(muxcore.Client.restore, _launches)
    sleep = _method(muxcore.Client.sleep, _launches)
    run = _method(muxcore.Client.run, Run)
    up = _method(muxcore.Client.up, Run)
    add = _method(muxcore.Client.add, Job)
    retry = _method(muxcore.Client.retry, Job)
    merge = _plain(muxcore.Client.merge)
    get = _method(muxcore.Client.get, _handle)
    events = _iterating(muxcore.Client.events)
    report = _plain(muxcore.Client.report)
    index = _plain(muxcore.Client.index)
    status_line = _plain(muxcore.Client.status_line)
    next_waiting = _method(muxcore.Client.next_waiting, Launch)
    clean = _plain(muxcore.Client.clean)
    prune = _plain(muxcore.Client.prune)


launch = _awaitable(muxcore.launch, Launch)
restore = _awaitable(muxcore.restore, _launches)
sleep = _awaitable(muxcore.sleep, _launches)
run = _awaitable(muxcore.run, Run)
up = _awaitable(muxcore.up, Run)
add = _awaitable(muxcore.add, Job)
retry = _awaitable(muxcore.retry, Job)
merge = _awaitable(muxcore.merge, list)
get = _awaitable(muxcore.get, _handle)
events = _iterator(muxcore.events)
report = _awaitable(muxcore.report, lambda found: found)
index = _awaitable(muxcore.index, lambda found: found)
status_line = _awaitable(muxcore.status_line, lambda found: found)
next_waiting = _awaitable(muxcore.next_waiting, Launch)
clean = _awaitable(muxcore.clean, lambda result: result)
prune = _awaitable(muxcore.prune, list)

Waited = TypeVar("Waited", bound=Launch | Run | Job)


async def wait(
    handles: Iterable[Waited],
    *,
    any: bool = False,
    idle: Duration | None = None,
    until: Sequence[str] = (),
    output: str | None = None,
    timeout: Duration | None = None,
) -> list[Waited]:
    wrappers = {handle.blocking: handle for handle in handles}
    cancel = threading.Event()

    def call() -> list[Any]:
        waited = list(wrappers)
        return muxcore.wait(
            waited, any=any, idle=idle, until=until, output=output, timeout=timeout, cancel=cancel
        )

    ended = await _awaited(call, cancel, see_out=False)
    return [wrappers[blocking] for blocking in ended]
