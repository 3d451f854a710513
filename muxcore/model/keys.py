"""The names of keys, and what a terminal sends for each."""

import re

from muxcore.errors import BadInput

_CURSOR_KEYS = dict(zip(["up", "down", "right", "left", "home", "end"], "ABCDHF", strict=True))
_FUNCTION_KEYS = ["OP", "OQ", "OR", "OS", *(f"[{n}~" for n in (15, 17, 18, 19, 20, 21, 23, 24))]
_KEYS = {
    **dict.fromkeys(["enter", "return"], "\r"),
    **dict.fromkeys(["escape", "esc"], "\x1b"),
    **dict.fromkeys(["bspace", "backspace"], "\x7f"),
    **dict.fromkeys(["btab", "s-tab"], "\x1b[Z"),
    **dict.fromkeys(["ic", "insert"], "\x1b[2~"),
    **dict.fromkeys(["dc", "delete"], "\x1b[3~"),
    **dict.fromkeys(["ppage", "pageup", "pgup"], "\x1b[5~"),
    **dict.fromkeys(["npage", "pagedown", "pgdn"], "\x1b[6~"),
    **{f"f{number}": f"\x1b{code}" for number, code in enumerate(_FUNCTION_KEYS, 1)},
    "tab": "\t",
    "space": " ",
    "c-space": "\0",
}


def sequence(key: str, application_keys: bool = False) -> str:
    """A program that has asked for `application_keys` expects the other form of the arrows."""
    name = key.lower()
    if len(key) == 1 and key.isprintable():
        return key
    if name in _KEYS:
        return _KEYS[name]
    if name in _CURSOR_KEYS:
        return ("\x1bO" if application_keys else "\x1b[") + _CURSOR_KEYS[name]
    if re.fullmatch(r"c-[a-z@\[\\\]^_]", name):
        return chr(ord(name[2]) & 0x1F)
    if name.startswith("m-") and not name.startswith("m-m-"):
        return "\x1b" + sequence(key[2:], application_keys)
    raise BadInput(
        f"unknown key {key[:40]!r}, so nothing was pressed. Give single characters, or names such "
        "as Enter, Escape, Tab, Space, BSpace, Up, PageDown, F1, C-c and M-x. `send` types text."
    )
