"""Digests by which a prompt is known to be one of a command's arguments.

Any argument may be a prompt. Only digests are stored, since any may also be a secret.
"""

import contextlib
import hashlib
import itertools
import shlex
from collections.abc import Sequence

from muxcore.model.carets import squeezed

_MOST_WORDS = 200


def digests(argv: Sequence[str]) -> list[str]:
    words = list(argv[1:])
    for flag, script in itertools.pairwise(argv):
        with contextlib.suppress(ValueError):
            words += shlex.split(script) if flag in ("-c", "-lc", "-ic") else []
    words = words[-_MOST_WORDS:]
    words += [*(word.partition("=")[2] for word in words), " ".join(argv[1:])]
    return sorted({digest(word) for word in words if squeezed(word)})


def digest(text: str) -> str:
    return hashlib.sha256(squeezed(text).encode()).hexdigest()[:16]
