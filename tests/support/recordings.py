"""For testing agent plugins on what real agents once showed."""

import json
import os
import time

from muxcore.agent_protocol import AgentProcess
from muxcore.screen import Screen


def screens(path):
    return {
        name: Screen("\n".join(seen["rows"]), tuple(seen["cursor"]), seen["title"])
        for name, seen in json.loads(path.read_text()).items()
    }


def saying(screen, *rows):
    """The screen with other text at its top."""
    rest = screen.styled.split("\n")[len(rows) :]
    return Screen("\n".join([*rows, *rest]), screen.cursor, screen.title)


def process(sandbox, *argv, screen=None, age=3600):
    """The test's own process, passed off as an agent in the sandbox's home."""
    pid, started = os.getpid(), time.time() - age
    return AgentProcess(pid, argv, str(sandbox.home), dict(os.environ), started, [pid], "", screen)


def up_to(path, text):
    """A file as it was when the first line with this text had been written."""
    whole = path.read_text()
    return whole[: whole.index("\n", whole.index(text)) + 1]
