"""The one place that runs tmux."""

import os
import re
import threading
from collections.abc import Sequence

from libtmux.common import tmux_cmd

from muxcore import BackendError
from muxcore.toolkit import server_environment, time_limit


class Declined(BackendError):
    """tmux answered, with an error."""


def run(socket: str | None, *commands: Sequence[str], may_start: bool = False) -> list[str]:
    """Run commands in one round trip, up to the first that fails. No socket means the default."""
    # -u, or a C locale turns tabs and accents into underscores.
    words = ["-u", *(["-S", socket] if socket else ["-L", "default"])]
    for command in commands:
        words += [word[:-1] + r"\;" if word.endswith(";") else word for word in command] + [";"]
    words.pop()
    if may_start:  # through env, because libtmux takes no environment
        env = server_environment()
        changes = [f"-u{name}" for name in os.environ if name not in env]
        changes += [f"{name}={value}" for name, value in env.items() - os.environ.items()]
        reply = _within_limit([*changes, "tmux", *words], program="env")
    else:
        reply = _within_limit(words, program="tmux")
    if reply.returncode:
        raise Declined(f"tmux: {' '.join(reply.stderr) or f'exit status {reply.returncode}'}")
    return reply.stdout


def only_if(pane: str, facts: str, expected: str) -> list[str]:
    """A command that fails unless the format `facts` expands to `expected`. It prints one line.

    tmux runs a client's commands back to back, so the facts still hold for the next one.
    """
    option = "#{?#{==:" + f"{facts},{expected}" + "},status,muxcore-pane-changed}"
    return ["show-options", "-g", "-t", pane, option]


def literal(text: str) -> str:
    """Escape text for an argument in which tmux expands formats. It leaves `#[` alone."""
    return re.sub(r"#(?!#*\[)", "##", text)


def _within_limit(words: list[str], program: str) -> tmux_cmd:
    # libtmux has no timeout, and killing the client is not enough: it has passed its output pipe
    # to the stuck server. So the call runs in a thread that can be left behind.
    reply = tmux_cmd.__new__(tmux_cmd)
    failures: list[Exception] = []

    def call() -> None:
        try:
            tmux_cmd.__init__(reply, *words, tmux_bin=program)
        except Exception as error:
            failures.append(error)

    limit = time_limit()
    thread = threading.Thread(target=call, name="muxcore-tmux", daemon=True)
    thread.start()
    try:
        thread.join(limit)
    finally:
        if thread.is_alive() and hasattr(reply, "process"):
            reply.process.kill()
    if failures:
        raise BackendError(f"cannot run tmux: {failures[0]!r}") from failures[0]
    if not hasattr(reply, "stdout") or reply.returncode < 0:
        raise BackendError(
            f"tmux did not answer within {limit:.1f} s. Its server may be suspended or stuck."
        )
    return reply
