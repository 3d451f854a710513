"""Tells errors by their words."""

import re

# Copies that start together race to make or upgrade their database. Version 2 hides the cause.
_LOST_RACE = re.compile(
    r"\s*Error: (Unexpected error\s+)?"
    r"(database is locked|Failed query:|Standalone server exited before reporting readiness)"
)


def is_false_start(output: str) -> bool:
    return bool(_LOST_RACE.match(output))
