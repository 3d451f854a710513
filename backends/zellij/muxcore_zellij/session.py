"""Calls to the `zellij` program."""

import contextlib
import functools
import re
import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass

import tenacity

from muxcore import BackendError
from muxcore.toolkit import time_limit

_CALL_LIMIT = 10.0  # seconds
# Zellij disowns a live session in up to a quarter of the calls that meet another caller, having
# done nothing. Only this many denials in a row show that the session is not there.
_DENIALS = 8
_DENIAL = re.compile("There is no active session|Session '.*' not found")


class Setback(BackendError):
    """Worth another try from the beginning."""


class Absent(Setback):
    """Zellij says that the session is not running."""


@dataclass(frozen=True)
class Session:
    name: str
    env: Mapping[str, str]
    deadline: float

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(Absent),
        stop=tenacity.stop_after_attempt(_DENIALS),
        wait=tenacity.wait_random(0, 0.01),
        reraise=True,
    )
    def act(self, *action: str, answers: bool = False) -> str:
        # Always by name: without one, Zellij acts on whichever session is the only one alive.
        output = _run([f"--session={self.name}", "action", *action], self.env, self.deadline)
        if answers and not output:
            raise Absent(f"Zellij session {self.name} gave no answer to {action[0]}")
        return output

    def focused_panes(self) -> list[str]:
        """The focused pane of each attached client."""
        rows = self.act("list-clients", answers=True).splitlines()
        return [row.split()[1] for row in rows if row[:1].isdigit()]

    def is_running(self) -> bool:
        with contextlib.suppress(Absent):
            self.act("query-tab-names")
            return True
        return False

    def has_client(self) -> bool:
        # A client is missing from the list while it is between two panes or tabs.
        patiently = tenacity.Retrying(
            retry=tenacity.retry_if_not_result(bool),
            stop=tenacity.stop_after_attempt(6),
            wait=tenacity.wait_exponential(0.025),
            retry_error_callback=lambda _: [],
        )
        try:
            return bool(patiently(self.focused_panes))
        except Absent:
            return False

    def layout(self) -> str:
        """The tabs and panes in KDL, with their commands."""
        return self.act("dump-layout", answers=True)

    def shows_floating_panes(self) -> bool:
        """In the tab that has focus."""
        tab = re.search(r"^    tab [^\n]* focus=true.*?^    }", self.layout(), re.M | re.S)
        return bool(
            tab and "floating_panes {" in tab[0] and "hide_floating_panes=true" not in tab[0]
        )


def version() -> str:
    return _version_of(shutil.which("zellij"))


def can_leave_focus() -> bool:
    return tuple(map(int, re.findall(r"\d+", version()))) >= (0, 45)


@functools.cache
def _version_of(_program: str | None) -> str:
    return _run(["--version"], None, time.monotonic() + time_limit()).removeprefix("zellij").strip()


def _run(arguments: list[str], env: Mapping[str, str] | None, deadline: float) -> str:
    try:
        done = subprocess.run(
            ["zellij", *arguments],
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=min(deadline - time.monotonic(), _CALL_LIMIT),
        )
    except subprocess.TimeoutExpired:
        raise Setback("Zellij did not answer in time. Is its server stopped or hung?") from None
    except OSError as error:
        raise BackendError(f"cannot run zellij: {error.strerror}. Check PATH.") from error
    if done.returncode:
        kind = Absent if _DENIAL.search(done.stderr) else BackendError
        raise kind(
            f"zellij {' '.join(arguments[:3])} failed: {(done.stderr or done.stdout).strip()}"
        )
    return done.stdout
