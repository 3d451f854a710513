"""The `muxcore` command. Start at `command.py`."""

import contextlib
import gc
import io
import os
import sys
from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    _prepare_streams()
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    if words == ["status", "--line"] and not os.environ.get("MUXCORE_HOST"):
        return _print_line()
    from muxcore.transports.dial import dial_early  # too slow to import for that line

    ssh = dial_early(words) if "--host" in words else None
    try:
        from muxcore.cli.command import carry_out  # only now, so that both machines load at once

        return carry_out(words, ssh)
    finally:
        if ssh and not ssh.is_in_use:
            ssh.cut()


def _print_line() -> int:
    """It runs at every prompt, so it does without the parser."""
    from muxcore.line import status_line
    from muxcore.system.paths import state_dir

    with contextlib.suppress(OSError):  # a status bar may have stopped reading
        if line := status_line(state_dir()).line:
            print(line, flush=True)
    return 0


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed; it takes that number, before the journal can
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
