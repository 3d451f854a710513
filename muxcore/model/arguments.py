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
_LATEST_START = 10  # of a prompt that is all the remaining words, after a subcommand and flags


def digests(argv: Sequence[str]) -> list[str]:
    words = list(argv[1:])
    for flag, script in itertools.pairwise(argv):
        with contextlib.suppress(ValueError):
            words += shlex.split(script) if flag in ("-c", "-lc", "-ic") else []
    words = words[-_MOST_WORDS:]
    words += [*(word.partition("=")[2] for word in words)]
    words += [" ".join(argv[start:]) for start in range(1, _LATEST_START)]
    return sorted({digest(word) for word in words if squeezed(word)})


def digest(text: str) -> str:
    """Quotes are left out, since an agent may put them round an argument as it records it."""
    bare = squeezed(text).replace("\\", "").replace('"', "")
    return hashlib.sha256(bare.encode()).hexdigest()[:16]
