"""Gives tmux its commands, and reads their replies.

A user's hooks run after most commands, and their output and their exit status become the
client's. So a marker is printed after each command, and only the markers tell how far tmux got.
"""

import contextlib
import logging
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence

from muxcore import BackendError, StorageError
from muxcore.toolkit import runtime_dir
from muxcore_tmux.calls import Call, Printed, directly, through_libtmux

log = logging.getLogger("muxcore.tmux")

Command = Sequence[str]
Replies = Sequence[list[str]]  # the lines of each command, which those of its hook may follow


class Declined(BackendError):
    """tmux answered, with an error."""

    replies: Replies = ()  # of the commands before the one that failed


def run(socket: str | None, *commands: Command, call: Call = directly) -> Replies:
    """Run commands in one round trip, up to the first that fails. No socket means the default."""
    marker, words = _new_marker(), []
    for command in _marked(commands, marker):
        words += [word[:-1] + r"\;" if word.endswith(";") else word for word in command] + [";"]
    return _replies(call([*_client(socket), "-N", *words[:-1]]), marker, len(commands))


def run_privately(
    socket: str | None, *commands: Command, start_with: Mapping[str, str] | None = None
) -> Replies:
    """As `run`, with commands that may be long, and that `ps` does not show.

    If there is no server, one is started with the environment `start_with`, if that is given.
    """
    marker = _new_marker()
    script = " ; ".join(" ".join(map(_quoted, command)) for command in _marked(commands, marker))
    with private_file(f"{script}\n") as path:
        start = ["-N"] if start_with is None else ["start-server", ";"]
        printed = directly([*_client(socket), *start, "source-file", path], start_with)
    return _replies(printed, marker, len(commands))


@contextlib.contextmanager
def private_file(text: str) -> Iterator[str]:
    """Arguments are public, limited in size and cannot hold NUL. The path needs no quoting."""
    with contextlib.ExitStack() as stack:
        try:
            # By this name, muxcore finds and removes the file if this process is killed.
            descriptor, path = tempfile.mkstemp(".tmp", f"{os.getpid()}-", runtime_dir())
            stack.callback(os.unlink, path)
            with open(descriptor, "wb") as file:
                file.write(text.encode(errors="surrogateescape"))
        except (OSError, StorageError) as error:
            raise BackendError(f"cannot write a file for tmux to read: {error}") from error
        yield path


def version() -> str:
    return "".join(through_libtmux(["-V"]).stdout).removeprefix("tmux ")


def only_if(pane: str, facts: str, expected: str) -> list[str]:
    """A command that fails unless the format `facts` expands to `expected`.

    tmux runs a client's commands back to back, so the facts still hold for the next one.
    """
    option = "#{?#{==:" + f"{facts},{expected}" + "},status,muxcore-pane-changed}"
    return ["show-options", "-g", "-t", pane, option]


def literal(text: str) -> str:
    """Escape text for an argument in which tmux expands formats. It leaves `#[` alone."""
    return re.sub(r"#(?!#*\[)", "##", text)


def _client(socket: str | None) -> list[str]:
    # -u, or a C locale turns tabs and accents into underscores.
    return ["-u", *(["-S", socket] if socket else ["-L", "default"])]


def _new_marker() -> str:
    return f"muxcore-{os.urandom(6).hex()}"


def _marked(commands: Sequence[Command], marker: str) -> list[Command]:
    log.debug("tmux %s", "; ".join(command[0] for command in commands))  # arguments are private
    print_marker = ["list-commands", "-F", marker, "list-commands"]  # it can have no hook
    return [each for command in commands for each in (command, print_marker)]


def _quoted(word: str) -> str:
    """In tmux's own language, where nothing is expanded in an octal escape."""
    escaped = re.sub(rb"[^\w/.:=,-]", lambda odd: b"\\%03o" % odd[0][0], os.fsencode(word))
    return f'"{escaped.decode()}"'


def _replies(call: Printed, marker: str, count: int) -> Replies:
    ends = [number for number, line in enumerate(call.stdout) if line.endswith(marker)]
    replies = [call.stdout[last + 1 : end] for last, end in zip([-1, *ends], ends, strict=False)]
    if len(replies) < count:
        cause = " ".join(call.stderr) or "its server has exited. Check its configuration file."
        error = Declined(f"tmux: {cause}")
        error.replies = replies
        raise error
    return replies
