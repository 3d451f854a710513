"""What the two programs share. Each takes a line on a Unix socket, and answers with one."""

import contextlib
import socket
from collections.abc import Callable, Iterator

from muxcore import BackendError
from muxcore.toolkit import time_limit


class Absent(BackendError):
    """No cmux listens on the socket."""


class Declined(BackendError):
    """cmux answered, with an error."""


def label(title: str) -> str:
    return "".join(filter(str.isprintable, title)) or "muxcore"


@contextlib.contextmanager
def conversation(path: str) -> Iterator[Callable[[str], str]]:
    """A function that sends a line and returns the answer."""

    def say(line: str) -> str:
        with contextlib.suppress(BrokenPipeError):  # the app may have refused already, and hung up
            connection.sendall(line.encode() + b"\n")
        if not (answer := answers.readline()):
            raise ConnectionResetError("it hung up")
        return answer.strip()

    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(time_limit())
            connection.connect(path)
            with connection.makefile(encoding="utf-8") as answers:
                yield say
    except (TimeoutError, BlockingIOError) as error:
        raise BackendError(
            f"cmux did not answer in time at {path}. It may be suspended or stuck."
        ) from error
    except OSError as error:
        raise Absent(f"cannot reach cmux at {path}: {error}. Is it running?") from error
