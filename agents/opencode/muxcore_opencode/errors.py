"""What providers say of an empty balance. Some give it the status of a limit."""

import re

_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credit|funds)|credit balance|CreditsError|usage_not_included",
    re.IGNORECASE,
)


def is_unpaid(status: int | None, words: str) -> bool:
    return status == 402 or bool(_NO_CREDIT.search(words))
