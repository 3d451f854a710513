"""Shows a diff as git does: on a terminal through git's pager, and otherwise byte for byte."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable

from muxcore.cli import output
from muxcore.worktrees.git import GitFailed, pager

_HARMLESS = re.compile(r"(\x1b\[[0-9;]*m|\t)")


def show(texts: Iterable[str]) -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.writelines(text.encode(errors="surrogateescape") for text in texts)
        return
    command = "cat"
    with contextlib.suppress(GitFailed):  # with --host, this machine needs no git
        command = pager()
    env = {"LESS": "FRX", "LV": "-c", **os.environ}  # as git sets them
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the pager's to take
    with (
        contextlib.suppress(BrokenPipeError),
        subprocess.Popen(["sh", "-c", command], stdin=subprocess.PIPE, env=env) as shown,
    ):
        assert shown.stdin
        shown.stdin.writelines(map(_for_terminal, texts))


def _for_terminal(text: str) -> bytes:
    """A file's text must not steer the terminal, so only colours get through."""
    parts = _HARMLESS.split(text)
    parts[::2] = map(output.safe, parts[::2])
    return "".join(parts).encode(errors="backslashreplace")
