"""The one place that runs tmux."""

import logging
import os
import re
import threading
from collections.abc import Sequence

from libtmux.common import tmux_cmd

from muxcore import BackendError
from muxcore.toolkit import server_environment, time_limit

log = logging.getLogger("muxcore.tmux")


class Declined(BackendError):
    """tmux answered, with an error."""


def run(socket: str | None, *commands: Sequence[str], may_start: bool = False) -> list[str]:
    """Run commands in one round trip, up to the first that fails. No socket means the default."""
    log.debug("tmux %s", "; ".join(command[0] for command in commands))  # arguments are private
    # -u, or a C locale turns tabs and accents into underscores.
    words = ["-u", *(["-S", socket] if socket else ["-L", "default"])]
    for command in commands:
        words += [word[:-1] + r"\;" if word.endswith(";") else word for word in command] + [";"]
    words.pop()
    if may_start:  # through env, because libtmux takes no environment
        env = server_environment()
        changes = [f"-u{name}" for name in os.environ if name not in env]
        changes += [f"{name}={value}" for name, value in env.items() - os.environ.items()]
        reply = _Call([*changes, "tmux", *words], program="env")
    else:
        reply = _Call(words, program="tmux")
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


class _Call(tmux_cmd):
    """libtmux's call, with a time limit.

    Killing the client is not enough to end a call: it has passed its output pipe to the stuck
    server. So the call runs in a thread that can be left behind.
    """

    def __init__(self, words: list[str], program: str) -> None:
        self._failure: Exception | None = None
        limit = time_limit()
        thread = threading.Thread(target=self._run, args=(words, program), daemon=True)
        thread.start()
        try:
            thread.join(limit)
        finally:
            if thread.is_alive() and hasattr(self, "process"):
                self.process.kill()
        if self._failure:
            raise BackendError(f"cannot run tmux: {self._failure!r}") from self._failure
        if not hasattr(self, "stdout") or self.returncode < 0:
            raise BackendError(
                f"tmux did not answer within {limit:.1f} s. Its server may be suspended or stuck."
            )

    def _run(self, words: list[str], program: str) -> None:
        try:
            super().__init__(*words, tmux_bin=program)
        except Exception as error:
            self._failure = error
