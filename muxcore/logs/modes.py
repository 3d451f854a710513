"""What a command has asked of its terminal, as its log tells."""

import re
from pathlib import Path

from muxcore.logs.stored import Stored

_STRIDE = 1 << 20
_OVERLAP = 256  # more than the longest sequence
_PASTE_MODE = re.compile(rb"\x1b(?:c|\[\?(?:[0-9;]{0,64};)?2004(?:;[0-9;]{0,64})?([hl]))")


def asked_for_brackets(log: Path) -> bool:
    """Has the command turned bracketed paste on, and not off again, in what is kept?"""
    stored = Stored.look(log)
    for first, end, _ in reversed(stored.pieces):
        for start in reversed(range(first, end, _STRIDE)):
            _, data = stored.read(start, _STRIDE + _OVERLAP)
            if b"\x1b" in data and (switches := _PASTE_MODE.findall(data)):
                return bool(switches[-1] == b"h")
    return False
