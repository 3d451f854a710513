"""Steps that launches must take one at a time."""

import contextlib
from collections.abc import Iterator

from muxcore import BackendError, TimedOut
from muxcore.toolkit import queued_lock, runtime_dir


@contextlib.contextmanager
def turn(step: str, deadline: float) -> Iterator[None]:
    try:
        with queued_lock(runtime_dir() / f"wezterm-{step}.lock", deadline):
            yield
    except TimedOut as error:
        raise BackendError(str(error)) from None
