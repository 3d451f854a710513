"""Runs the tmux program, with a time limit.

libtmux does that to find, capture, show and close a pane. Importing it takes 50 ms, though, and it
cannot give a new server its environment. So a launch, a look and a message run tmux directly.
"""

import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

from muxcore import BackendError
from muxcore.toolkit import time_limit


class Printed(NamedTuple):
    stdout: list[str]
    stderr: list[str]


Call = Callable[[list[str]], Printed]


def directly(words: list[str], env: Mapping[str, str] | None = None) -> Printed:
    limit = time_limit()
    try:
        done = subprocess.run(
            ["tmux", *words],
            capture_output=True,
            encoding="utf-8",
            errors="backslashreplace",
            env=env,
            cwd=None if env is None else "/",  # a server keeps its directory too
            timeout=limit,
        )
    except subprocess.TimeoutExpired:
        raise _no_answer(limit) from None
    except (OSError, ValueError) as error:
        raise BackendError(f"cannot run tmux: {error!r}") from error
    if done.returncode < 0:
        raise _no_answer(limit)
    return Printed(done.stdout.split("\n"), [line for line in done.stderr.split("\n") if line])


def through_libtmux(words: list[str]) -> Printed:
    """libtmux has no time limit, so its call runs in a thread that can be left behind."""
    # Importing libtmux reads sys.stdout.encoding, which a program such as a Textual app may have
    # taken away. Lending it another stdout would race with that program's own threads.
    if not hasattr(sys.stdout, "encoding"):
        return directly(words)
    from libtmux.common import tmux_cmd

    calls: list[tmux_cmd] = []
    failures: list[Exception] = []

    class Reachable(tmux_cmd):  # so that its process can be killed while it is still waited for
        def __init__(self) -> None:
            calls.append(self)
            try:
                super().__init__(*words)
            except Exception as error:
                failures.append(error)

    limit, thread = time_limit(), threading.Thread(target=Reachable, daemon=True)
    thread.start()
    try:
        thread.join(limit)
    finally:
        if (is_stuck := thread.is_alive()) and calls and hasattr(calls[0], "process"):
            calls[0].process.kill()
    if failures:
        raise BackendError(f"cannot run tmux: {failures[0]!r}") from failures[0]
    if is_stuck or calls[0].returncode < 0:
        raise _no_answer(limit)
    return Printed(calls[0].stdout, calls[0].stderr)


def _no_answer(limit: float) -> BackendError:
    return BackendError(
        f"tmux did not answer within {limit:.1f} s. Its server may be suspended or stuck, "
        "or one of its hooks may hang."
    )
