"""Keeps a plugin's faults from harming its caller.

An exception becomes an error that names the plugin's file and line, with the traceback in the log.
A plugin that hangs is left behind in its thread.
"""

import contextlib
import contextvars
import functools
import logging
import operator
import queue
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from types import FrameType
from typing import Any, TypeVar

from muxcore.errors import BackendError, BadPlugin, MuxcoreError
from muxcore.system.deadline import Deadline
from muxcore.threads import in_thread

T = TypeVar("T")
_Calls = queue.SimpleQueue[Callable[[], None] | None]  # None ends the thread

log = logging.getLogger(__name__)

_GRACE = 2.0  # seconds after its caller's deadline, in which a sound plugin ends by itself
_NO_PLUGIN = {"muxcore", "pluggy", *sys.stdlib_module_names}


def broken(label: str, cause: str, kind: type[MuxcoreError] = BadPlugin) -> MuxcoreError:
    return kind(f"{label} is broken: {cause}. Upgrade or uninstall its plugin.")


@contextlib.contextmanager
def blamed_on(label: str, kind: type[MuxcoreError] = BadPlugin) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, MuxcoreError):  # this is how a plugin gives a reason of its own
            if kind is BackendError:
                raise
            raise kind(f"{label} cannot be used: {error}") from error
        log.debug("%s failed", label, exc_info=True)
        where = _location(traceback.walk_tb(error.__traceback__))
        raise broken(label, f"{type(error).__name__}: {error}{where}", kind) from error


class PluginThread:
    """One thread for a series of calls to plugins, so that the caller can leave a stuck call.

    It ends at `close`, or when this object is dropped. Python cannot stop a thread, so a stuck call
    keeps its thread, and the next call gets a new one. Only one caller may use it at a time.
    """

    def __init__(self) -> None:
        self._calls: _Calls | None = None

    def close(self) -> None:
        if calls := self._calls:
            self._calls = None
            calls.put(None)

    def call(
        self,
        deadline: Deadline,
        label: str,
        work: Callable[[], T],
        kind: type[MuxcoreError] = BadPlugin,
    ) -> T:
        """Do the work, but wait for it only until shortly after the deadline."""
        outcome: Future[T] = Future()
        thread_id = 0

        def attempt() -> None:
            nonlocal thread_id
            thread_id = threading.get_ident()
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        if self._calls is None:
            self._calls = queue.SimpleQueue()
            weakref.finalize(self, self._calls.put, None)
            in_thread(functools.partial(_serve, self._calls))
        try:
            self._calls.put(functools.partial(contextvars.copy_context().run, attempt))
            while not (_ends_within(outcome, 0.1) or deadline.over):
                pass
            _ends_within(outcome, _GRACE)
        finally:
            if not outcome.done():
                self.close()
        if outcome.done():
            return outcome.result()
        frame = sys._current_frames().get(thread_id)
        where = _location(reversed(list(traceback.walk_stack(frame)))) if frame else ""
        when = "the call was cancelled" if deadline.cancelled else "time ran out"
        raise kind(
            f"{label} was still at work{where} when {when}. It, or its program, may be stuck."
        )


def _ends_within(outcome: Future[Any], seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        outcome.exception(seconds)
    return outcome.done()


def _serve(calls: _Calls) -> None:
    while call := calls.get():
        call()
        del call  # it refers to the PluginThread, which could then never be dropped


def _location(stack: Iterable[tuple[FrameType, int]]) -> str:
    """The plugin's innermost line. The plugin is the first package that is not muxcore's own."""
    plugin, found = "", ""
    for frame, line in stack:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _NO_PLUGIN and package == (plugin := plugin or package):
            found = f" ({frame.f_code.co_filename}, line {line})"
    return found


class Guarded:
    """Stands in for a plugin's object. It logs each call, and raises a fault as `BackendError`.

    The plugin is called in the caller's thread, unless `run` is given to make each call.
    """

    def __init__(
        self, label: str, plugin: object, run: Callable[[Callable[[], Any]], Any] = operator.call
    ) -> None:
        self._plugin, self._guard = plugin, _Guard(label, run)
        # Set here too, because from Python 3.12 `isinstance` does not ask `__getattr__`.
        for name in dir(plugin):
            if not name.startswith("_"):
                with contextlib.suppress(Exception):
                    setattr(self, name, getattr(self, name))

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._plugin, name)
        return functools.partial(self._guard.call, name, found) if callable(found) else found


class _Guard:
    """Apart from `Guarded`, so that no cycle of references keeps a `PluginThread` alive."""

    def __init__(self, label: str, run: Callable[[Callable[[], Any]], Any]) -> None:
        self._label, self._run, self._last_called = label, run, ""

    def call(self, name: str, method: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        if name != self._last_called or len(args) != 1:  # polls would flood the log
            log.debug("%s: %s %s", self._label, name, getattr(args and args[0], "id", ""))
        self._last_called = name

        def blamed() -> Any:
            with blamed_on(self._label, BackendError):
                return method(*args, **options)

        return self._run(blamed)
