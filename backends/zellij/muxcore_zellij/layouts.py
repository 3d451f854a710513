"""Zellij takes a new tab's command, and a session's settings, only from KDL files."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence

from muxcore.toolkit import runtime_dir


def quote(text: str) -> str:
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\u{{{ord(c):x}}}" for c in text)
    return f'"{"".join(escaped)}"'


def one_pane(command: Sequence[str], title: str) -> str:
    """A layout with no bars. Bars are plugins, and two in each of many tabs swamp the server."""
    # Through sh, because Zellij expands `$` and `~` in a command's name but not in its arguments.
    arguments = " ".join(map(quote, ["-c", 'exec "$@"', "sh", *command]))
    pane = f'pane name={quote(title)} command="/bin/sh" close_on_exit=true {{ args {arguments}; }}'
    return f"layout {{\n{pane}\n}}\n"


@contextlib.contextmanager
def on_disk(text: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile(suffix=".kdl", dir=runtime_dir(), buffering=0) as file:
        file.write(text.encode())
        yield file.name
