"""Tells errors by their words."""

import re

_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credit|funds)|credit balance|CreditsError|usage_not_included",
    re.IGNORECASE,
)
# Copies that start together race to make or upgrade their database. Version 2 hides the cause.
_LOST_RACE = re.compile(
    r"\s*Error: (Unexpected error\s+)?"
    r"(database is locked|Failed query:|Standalone server exited before reporting readiness)"
)


def is_false_start(output: str) -> bool:
    return bool(_LOST_RACE.match(output))


def is_unpaid(status: int | None, words: str) -> bool:
    """Some providers give an empty balance the status of a limit."""
    return status == 402 or bool(_NO_CREDIT.search(words))
