"""A page of a git diff, as files of numbered and highlighted lines."""

import codecs
import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup, escape
from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename

from muxcore.web.markup import visible

_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")
_KINDS = {"+": "add", "-": "del", "\\": "note"}
_NOT_SHOWN = ("index ", "--- ", "+++ ", "similarity index ")
_LONGEST_HIGHLIGHTED = 300  # characters in a line, as a lexer can be very slow on more
_STYLES = {
    token.Comment: "c",
    token.Keyword: "k",
    token.Name.Tag: "k",
    token.Name.Class: "f",
    token.Name.Function: "f",
    token.Number: "n",
    token.String: "s",
}


class Place(NamedTuple):
    """Where a page begins, which its own text does not say."""

    file: str = ""
    line: int = -1  # the number of the new file's next line, or -1 before the file's first hunk
    sign: str = ""  # of a line that the last page cut in two


class Line(NamedTuple):
    kind: str  # add, del, same, hunk or note
    number: int | None
    text: str


class File(NamedTuple):
    name: str
    lines: list[Line]


def parse(text: str, start: Place) -> tuple[list[File], Place]:
    """The files, and where the next page begins."""
    *rows, cut = (start.sign + text).split("\n")
    files, number = [File(start.file, [])], start.line
    for row in [*rows, cut] if cut else rows:
        name, lines = files[-1]
        if row.startswith("diff --git "):
            files.append(File(_name(row.removeprefix("diff --git ")), []))
            number = -1
        elif hunk := _HUNK.match(row):
            lines.append(Line("hunk", None, row))
            number = int(hunk[1])
        elif number < 0:
            if row.startswith(("rename to ", "copy to ")):
                files[-1] = File(_unquoted(row.split(" ", 2)[2]), lines)
            elif not row.startswith(_NOT_SHOWN):
                lines.append(Line("note", None, row))
        else:
            kind, code = _KINDS.get(row[:1], "same"), row[1:].removesuffix("\r")
            is_in_new = kind in ("add", "same")
            lines.append(Line(kind, number if is_in_new else None, _highlighted(code, name)))
            number += is_in_new
    following = Place(files[-1].name, number - (cut[:1] in ("+", " ")), cut[:1])
    return files if files[0].lines else files[1:], following


def _name(pair: str) -> str:
    """Of "a/NAME b/NAME", with whichever prefixes the user has set. A rename names itself later."""
    old, new = (_unquoted(half) for half in (pair[: len(pair) // 2], pair[len(pair) // 2 + 1 :]))
    return new if old == new else new[2:] if old[2:] == new[2:] else pair


def _unquoted(name: str) -> str:
    if not (len(name) > 1 and name[0] == name[-1] == '"'):
        return name
    escaped = name[1:-1].encode(errors="surrogateescape")
    return (
        codecs.decode(escaped, "unicode_escape", "replace")
        .encode("latin-1", "replace")
        .decode(errors="replace")
    )


def _highlighted(code: str, name: str) -> str:
    """Each line by itself, since a hunk may begin in the middle of a string or a comment."""
    lexer, code = _lexer(name.rpartition("/")[2]), visible(code)
    if lexer is None or len(code) > _LONGEST_HIGHLIGHTED:
        return code
    parts = list(lexer.get_tokens(code))
    if "".join(part for _, part in parts) != f"{code}\n":  # colour must not change a character
        return code
    return Markup("".join(_marked(parts)))


def _marked(parts: list[tuple[token._TokenType, str]]) -> Iterator[str]:
    for style, group in itertools.groupby(parts, lambda part: _style(part[0])):
        text = escape("".join(part for _, part in group).removesuffix("\n"))
        yield f"<i class={style}>{text}</i>" if style else text


@functools.cache
def _style(kind: token._TokenType) -> str | None:
    return next((style for family, style in _STYLES.items() if kind[: len(family)] == family), None)


@functools.lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found(stripnl=False) if found else None
