"""Colours and effects, from SGR sequences to pyte's cells and back.

pyte would turn each colour into hex digits, but a reader of the screen needs it as the program
wrote it, so a cell holds the SGR arguments. pyte has no place for dim either, which therefore
takes the place of blink.
"""

import functools
import re

from pyte.screens import Char

_PLAIN = Char(" ")
_EFFECTS = {
    "1": "bold",
    "2": "blink",
    "3": "italics",
    "4": "underscore",
    "7": "reverse",
    "9": "strikethrough",
}
_UNDOING = {"22": "12", "23": "3", "24": "4", "4:0": "4", "27": "7", "29": "9"}
# A colour takes further arguments, and any other code stands alone.
_CODE = re.compile(r"([345]8;5;\d*|[345]8;2;\d*;\d*;\d*|[\d:]*)(?:;|\Z)")
_FOREGROUND = re.compile(r"[39][0-7]|38[;:].*")
_BACKGROUND = re.compile(r"(?:4|10)[0-7]|48[;:].*")


@functools.lru_cache(maxsize=1024)
def restyled(style: Char, arguments: str) -> Char:
    """The style after an SGR sequence with these arguments."""
    for written in _CODE.findall(arguments + ";")[:-1]:
        code = written.lstrip("0")
        if not code:
            style = _PLAIN
        elif code in _UNDOING:
            style = _with_effects(style, _UNDOING[code], False)
        elif (effect := code.partition(":")[0]) in _EFFECTS:
            style = _with_effects(style, effect, True)
        elif code == "39" or _FOREGROUND.fullmatch(code):
            style = style._replace(fg=_PLAIN.fg if code == "39" else code)
        elif code == "49" or _BACKGROUND.fullmatch(code):
            style = style._replace(bg=_PLAIN.bg if code == "49" else code)
    return style


@functools.lru_cache(maxsize=4096)
def sequence(cell: Char) -> str:
    """The SGR sequence that gives the cell's style, whatever came before."""
    effects = [code for code, name in _EFFECTS.items() if getattr(cell, name)]
    colours = [
        c for c in (cell.fg, cell.bg) if _FOREGROUND.fullmatch(c) or _BACKGROUND.fullmatch(c)
    ]
    return f"\x1b[{';'.join(['0', *effects, *colours])}m"


def _with_effects(style: Char, codes: str, on: bool) -> Char:
    return Char._make((style._asdict() | {_EFFECTS[code]: on for code in codes}).values())
