"""What a test waits for, and what it needs."""

import os
import shutil
import time
from collections.abc import Callable
from typing import NoReturn, TypeVar

import pytest

T = TypeVar("T")

# Seconds. Only a failing test waits this long, so it can allow for a busy machine.
PATIENCE = float(os.environ.get("MUXCORE_TEST_PATIENCE", 60))


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Poll until `condition` gives something true, and return that. Fail the test otherwise."""
    __tracebackhide__ = True
    began = time.monotonic()
    while True:
        elapsed = time.monotonic() - began
        if value := condition():
            return value
        if elapsed >= timeout:
            raise AssertionError(f"waited {timeout:g} s in vain for: {what}")
        time.sleep(min(0.005 + elapsed / 20, 0.1))


def require(*programs: str) -> None:
    """Skip the test if a program is not on PATH; with MUXCORE_TEST_STRICT=1, fail it."""
    __tracebackhide__ = True
    if absent := [program for program in programs if not shutil.which(program)]:
        unavailable(f"not on PATH: {', '.join(absent)}")


def unavailable(reason: str) -> NoReturn:
    """Skip the test because something is not installed; with MUXCORE_TEST_STRICT=1, fail it."""
    __tracebackhide__ = True
    if os.environ.get("MUXCORE_TEST_STRICT") == "1":
        pytest.fail(f"{reason} (MUXCORE_TEST_STRICT=1 forbids skipping)", pytrace=False)
    pytest.skip(reason)
