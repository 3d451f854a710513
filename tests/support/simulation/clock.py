"""A stand-in for time. It jumps ahead whenever every thread is waiting.

Only one thread runs at a time, and it runs until it waits. So a test takes the same course on
every run, however busy the machine is. The price is that a race between two waits is never tried.
"""

import contextlib
import math
import os
import pathlib
import queue
import select
import threading
import time
from concurrent.futures import Future

from muxcore.system.deadline import Clock

SHORTEST_SLEEP = 0.01  # or a poll every millisecond would make a long wait slow
LONGEST_TEST = 600.0  # seconds on this clock, not counting `jump`


class Ended(BaseException):
    """Unwinds the threads that are left when the test is over."""


class Task:
    """A thread, as the clock knows it."""

    def __init__(self, process):
        self.process = process
        self.condition, self.wake_at = lambda: True, math.inf
        self.is_starting_thread = False
        self.turn = threading.Semaphore(0)

    def can_run(self, now):
        return self.process.may_run and (self.wake_at <= now or self.condition())


class JumpingClock(Clock):
    def __init__(self, process):
        """The calling thread is the test's, and belongs to `process`."""
        self.time, self._epoch = 1000.0, time.time() - 1000.0
        self._limit = self.time + LONGEST_TEST
        self._test = Task(process)
        self._tasks = {threading.current_thread(): self._test}
        self._waiting = []
        self.has_ended = False

    @property
    def task(self):
        """The calling thread's task. It is None for a thread of pytest's."""
        return self._tasks.get(threading.current_thread())

    def now(self):
        return self.time

    def wall_time(self):
        return self._epoch + self.time

    def set_wall_time(self, ahead):
        """As an administrator would. No time passes."""
        self._epoch += ahead

    def jump(self, seconds):
        """Let time pass at one stroke. No thread runs in between."""
        self.time += seconds
        self._limit += seconds

    def sleep(self, seconds, descriptors=()):
        poller = select.poll()
        for descriptor in descriptors:
            poller.register(descriptor, select.POLLIN)
        end = self.time + seconds
        self.wait(lambda: False, SHORTEST_SLEEP)
        return self.wait(lambda: bool(poller.poll(0)), end - self.time)

    def wait(self, condition, seconds=None):
        """Let the other threads run, until the condition holds or the time is over."""
        task = self.task
        task.condition = condition
        task.wake_at = math.inf if seconds is None else self.time + seconds
        if not self.has_ended and not task.can_run(self.time):
            self._waiting.append(task)
            self._pass_turn()
            task.turn.acquire()
        if self.has_ended:
            raise Ended
        assert self.time <= self._limit, f"still waiting after {LONGEST_TEST:g} simulated seconds"
        return condition()

    def _pass_turn(self):
        # The newest comes first, so a caller that waits for its own thread goes straight on.
        while not (ready := next((t for t in self._waiting[::-1] if t.can_run(self.time)), None)):
            self.time = min(task.wake_at for task in self._waiting if task.process.may_run)
            if self.time > self._limit:
                ready = self._test
                break
        self._waiting.remove(ready)
        ready.turn.release()

    def adopt(self, thread, process):
        """Call this before the thread starts. The thread then runs only when it has the turn."""
        task, run = Task(process), thread.run

        def run_in_turn():
            task.turn.acquire()
            try:
                if not self.has_ended:
                    run()
            except BaseException:
                if not self.has_ended:
                    raise
            finally:
                if not self.has_ended:
                    del self._tasks[thread]
                    self._pass_turn()

        thread.run = run_in_turn
        self._tasks[thread] = task
        self._waiting.append(task)

    def end(self):
        """Unwind every thread, all at once, since one may hold a lock that another needs."""
        self.has_ended = True
        del self._tasks[threading.current_thread()]
        for task in list(self._tasks.values()):
            task.turn.release()
        for thread in list(self._tasks):
            thread.join()

    def install(self, patch):
        """Have every way to tell the time, or to wait for a thread, go through this clock."""

        def divert(owner, name, stand_in):
            real = getattr(owner, name)

            def either(*arguments, **options):
                if self.task is None or self.task.is_starting_thread:
                    return real(*arguments, **options)
                return stand_in(real, *arguments, **options)

            patch.setattr(owner, name, either)

        def start(real, thread):
            if thread not in self._tasks:
                self.adopt(thread, self.task.process)
            self.task.is_starting_thread = True
            real(thread)
            self.task.is_starting_thread = False

        def join(real, thread, timeout=None):
            if self.wait(lambda: thread not in self._tasks, timeout):
                real(thread)

        def get(real, items, block=True, timeout=None):
            self.wait(lambda: not items.empty(), timeout if block else 0)
            return real(items, False)

        def outcome(real, future, timeout=None):
            self.wait(future.done, timeout)
            return real(future, 0)

        def stamped(real, path, *arguments, **options):
            result = real(path, *arguments, **options)
            with contextlib.suppress(FileNotFoundError):
                os.utime(path, (self.wall_time(),) * 2)
            return result

        patch.setattr(Clock, "now", lambda _: self.now())  # for a deadline that is given no clock
        patch.setattr(Clock, "sleep", lambda _, *arguments: self.sleep(*arguments))
        divert(time, "time", lambda _: self.wall_time())
        divert(time, "monotonic", lambda _: self.now())
        divert(time, "sleep", lambda _, seconds: self.sleep(seconds))
        divert(pathlib.Path, "touch", stamped)
        divert(pathlib.Path, "write_text", stamped)
        divert(threading.Thread, "start", start)
        divert(threading.Thread, "join", join)
        divert(threading.Event, "wait", lambda _, e, timeout=None: self.wait(e.is_set, timeout))
        patch.setattr(queue, "SimpleQueue", queue.Queue)  # whose `get` can be replaced
        divert(queue.Queue, "get", get)
        divert(Future, "result", outcome)
        divert(Future, "exception", outcome)
