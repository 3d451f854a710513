"""The grammar of escape sequences. Whatever reads a program's output takes its patterns from here.

The patterns are text. A reader of bytes encodes them.
"""

import re

ALTERNATE_SCREEN_MODES = frozenset({47, 1047, 1049})
BRACKETED_PASTE_MODE = 2004

STYLE = r"\x1b\[[0-9;:]*+m"
# Turns private modes on or off. With no `modes`, it is a reset of the terminal.
MODE_SWITCH = r"\x1b(?:c|\[\?(?P<modes>[0-9;]{1,128})(?P<switch>[hl]))"
# OSC 7501, with which a program reports its state.
PROGRAM_STATUS = r"\x1b\]7501;(?P<pairs>[^\x07\x1b]{0,4096}+)(?:\x07|\x1b\\)"
# The beginning of a sequence whose end has not arrived.
UNFINISHED = r"\x1b(?:\[[0-?]{0,256})?[ -/]{0,4}\Z"
# What a title, a link or an image holds.
STRING_BODY = r"[^\x07\x18\x1a\x1b]*+"
# The same, for a reader that must not lose later lines to a string that is never closed.
STRING_BODY_IN_LINE = r"[^\x07\x18\x1a\x1b\r\n]*+"

# A colour takes further arguments, and any other code stands alone.
_STYLE_CODE = re.compile(r"([345]8;5;\d*|[345]8;2;\d*;\d*;\d*|[\d:]*);")


def token_pattern(text: str, string_body: str) -> str:
    """A pattern that matches at any place in the output. A match's `lastgroup` is its kind:

    text       whatever the pattern `text` matches
    csi        ESC [ with a `prefix` and `arguments`; this group has the rest, such as "m"
    malformed  ESC [ with anything else, which a terminal skips
    string     a title, a link or an image, without its ESC and its terminator
    escape     any other sequence, without its ESC
    control    any other character
    """
    return (
        rf"(?P<text>{text})"
        r"|\x1b\[(?P<prefix>[<-?]?)(?P<arguments>[0-;]*+)(?P<csi>[ -/]*+[@-~])"
        r"|(?P<malformed>\x1b\[[0-?]*+[ -/]*+[@-~])"
        rf"|\x1b(?P<string>[]PX^_k]{string_body})"
        r"|\x1b(?P<escape>[ -/]*+[0-~])"
        r"|(?P<control>(?s:.))"
    )


def style_codes(arguments: str) -> list[str]:
    """The codes in an SGR sequence, such as "1" and "38;5;8". The code for a reset is ""."""
    return [code.lstrip("0") for code in _STYLE_CODE.findall(arguments + ";")]


def mode_numbers(modes: str) -> set[int]:
    """The numbers in the `modes` group of `MODE_SWITCH`."""
    return {int(number or 0) for number in modes.split(";")}
