"""Starts the user's `ssh`, with `muxcore serve` at its far end.

It imports little, so that the command line can start ssh first. Both machines then load the rest
of muxcore at the same time.
"""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence

SHELL = "MUXCORE_SSH"  # what the local shell calls itself, so that its complaints are told apart

# A host's settings for a person's own sessions would replace the command, or take its streams.
_OVERRIDES = (
    "IgnoreUnknown=*",  # an older ssh lacks some of these; a list would hide the user's own list
    "RemoteCommand=none",
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
)


def is_host(name: str) -> bool:
    return bool(re.fullmatch(r"[^\s-]\S*", name)) and name.isprintable()


def ssh_command(host: str, option: str, *words: str) -> list[str]:
    """`words` reach the remote shell, so they must never hold a user's text."""
    ssh = os.environ.get("MUXCORE_SSH") or "ssh"
    remote = " ".join([os.environ.get("MUXCORE_REMOTE_COMMAND") or "muxcore", "serve", *words])
    options = [option, *(f"-o{setting}" for setting in _OVERRIDES)]
    # Ctrl-C is for muxcore, which needs the connection to pass it on.
    return ["/bin/sh", "-c", f"trap '' INT; {ssh} \"$@\"", SHELL, *options, host, remote]


class Ssh(subprocess.Popen[bytes]):
    def __init__(self, host: str) -> None:
        self.is_in_use = False
        self.complaints = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as ssh does)
        pipe, argv = subprocess.PIPE, ssh_command(host, "-T")
        super().__init__(argv, stdin=pipe, stdout=pipe, stderr=self.complaints, bufsize=0)

    def cut(self) -> None:
        """End it, with the shell that started it and any proxy."""
        from muxcore.system.processes import kernel

        family = [self.pid] if self.poll() is None else []
        for pid in family:
            family += [child.pid for child in kernel.children(pid)]
        for pid in family:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGTERM)  # at a password prompt, ssh restores the echo


def dial_early(words: Sequence[str]) -> Ssh | None:
    """Start ssh if `--host` stands first, or straight after the verb. Later, it may be text."""
    has_no_use = not {"-h", "--help", "--version", "attach", "mcp", "watch"}.isdisjoint(words)
    flags = words[1:] if words[0].isalpha() else words
    if has_no_use or words.count("--host") > 1 or len(flags) < 2 or flags[0] != "--host":
        return None
    try:
        return Ssh(flags[1]) if is_host(flags[1]) else None
    except OSError:  # the transport gets the same error later, and reports it
        return None
