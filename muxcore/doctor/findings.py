"""The doctor's report, and what is kept out of it."""

import os
import re
from typing import Literal, NamedTuple

from muxcore.hints import hint

# A problem would make a launch fail. A warning would not.
Status = Literal["ok", "absent", "warning", "problem"]

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL", re.IGNORECASE)
_PUBLIC_NAME = re.compile("MUXCORE_.*|TERM.*|LANG|LC_.*|USER|LOGNAME|_")


class Check(NamedTuple):
    name: str
    status: Status
    detail: str  # what was found; if it is not ok, the cause
    remedy: str | None = None


class Trace(NamedTuple):
    """What one launch's directory shows, without the journal."""

    id: str
    outcome: str
    program: str | None = None  # with no arguments, which may be secret
    name: str | None = None
    run: str | None = None
    job: str | None = None
    step: str | None = None


class Diagnosis(NamedTuple):
    ok: bool  # no check is a problem
    checks: tuple[Check, ...]
    launches: tuple[Trace, ...]  # oldest first; empty unless the state is damaged


def from_error(name: str, status: Status, message: object) -> Check:
    """muxcore's errors give the cause in one sentence, and the next step in the rest."""
    cause, _, remedy = without_secrets(str(message)).partition(". ")
    return Check(name, status, cause, remedy or f"Put that right, and run {hint('doctor')} again.")


def without_secrets(text: str) -> str:
    """For words that came from another program: a variable's value becomes its name."""
    for name, value in sorted(os.environ.items(), key=lambda item: -len(item[1])):
        shortest = 4 if _SECRET_NAME.search(name) else 12
        is_path = value.startswith("/") and os.path.exists(value.partition(":")[0])
        if len(value) >= shortest and not is_path and not _PUBLIC_NAME.fullmatch(name):
            text = text.replace(value, f"${name}")
    return text
