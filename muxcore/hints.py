"""The commands and options that muxcore's messages suggest, worded for whoever will read them.

A suggested command must reach the same machine and journal when it is pasted. So a message never
spells one out: it gives the words to `hint`, and the front end says who the reader is.
"""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple


class Reader(NamedTuple):
    host: str | None = None
    state_dir: str | None = None
    writes_plans: bool = False  # and so knows a launch's options by their keys


_READER = ContextVar("reader", default=Reader())  # noqa: B039 (it cannot be changed)
_KEYS = {"--timeout": "`start_timeout`", "--no-gate": "`gate = false`"}


@contextlib.contextmanager
def worded_for(reader: Reader) -> Iterator[None]:
    token = _READER.set(reader)
    try:
        yield
    finally:
        _READER.reset(token)


def hint(*words: str, then: Sequence[str] = ()) -> str:
    """A muxcore command in backticks. `then` is a second, to be run if the first succeeds."""
    return f"`{' && '.join(_command(each) for each in (words, then) if each)}`"


def launch_option(flag: str) -> str:
    return _KEYS[flag] if _READER.get().writes_plans else flag


def _command(words: Sequence[str]) -> str:
    reader = _READER.get()
    host = ["--host", reader.host] if reader.host else []
    state_dir = ["--state-dir", reader.state_dir] if reader.state_dir else []
    return shlex.join(["muxcore", *host, *state_dir, *words])
