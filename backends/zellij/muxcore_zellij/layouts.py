"""Zellij takes a new tab's command, and a session's settings, only from KDL files."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence

from muxcore.toolkit import runtime_dir

_TAB_BAR = 'pane size=1 borderless=true { plugin location="zellij:tab-bar"; }'
_STATUS_BAR = 'pane size=1 borderless=true { plugin location="zellij:status-bar"; }'


def quote(text: str) -> str:
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\u{{{ord(c):x}}}" for c in text)
    return f'"{"".join(escaped)}"'


def one_pane(command: Sequence[str], title: str, *, bars: bool) -> str:
    # Through sh, because Zellij expands `$` and `~` in a command's name but not in its arguments.
    arguments = " ".join(map(quote, ["-c", 'exec "$@"', "sh", *command]))
    pane = f'pane name={quote(title)} command="/bin/sh" close_on_exit=true {{ args {arguments}; }}'
    return "\n".join(["layout {", *([_TAB_BAR, pane, _STATUS_BAR] if bars else [pane]), "}", ""])


@contextlib.contextmanager
def on_disk(text: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile(suffix=".kdl", dir=runtime_dir(), buffering=0) as file:
        file.write(text.encode())
        yield file.name
