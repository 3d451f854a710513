"""The one way to do work in another thread.

Each piece of work gets a thread of its own, so that none queues behind another. No thread keeps
the process from exiting, since it may be waiting for a host or a plugin that never answers.
"""

import contextvars
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_thread(work: Callable[[], R]) -> Future[R]:
    """Start the work, with the caller's context variables. The future has its result or error."""
    outcome: Future[R] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return outcome


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results, in order. If any of the work fails, that is raised once all of it has ended."""
    outcomes = [in_thread(partial(work, item)) for item in items]
    for outcome in outcomes:
        outcome.exception()
    return [outcome.result() for outcome in outcomes]
