"""Finds the caret, where typed text would appear on a screen, and reads what stands before it."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from muxcore.screen import Cell, Screen

FRAMES = "".join(map(chr, range(0x2500, 0x25A0)))  # the characters that boxes are drawn with

_PASTE_MARK = re.compile(r"\[[^][]*paste[^][]*\]", re.IGNORECASE)  # as "[Pasted text #1 +9 lines]"
_PROMPT_SIGN = re.compile(r"\W*[>\u203a\u276f]\s")
_BLOCKS = "\u2588\u258c\u258e\u258f"  # carets that are drawn as a character
_UNSTEADY = re.compile("[\U0001f000-\U0001faff]|<[0-9a-f]{4}>")  # emoji, and zsh's form of a joiner
_ENOUGH = 20  # characters that do not match by chance


class Caret(NamedTuple):
    row: int
    before: str  # the text of its row, up to it
    after: Sequence[Cell]  # the rest of its row, from the cell that it is on
    is_shown: bool = True  # if not, this is only where the hidden cursor is

    @property
    def has_words(self) -> bool:
        return _has_words(self.before)


def caret_of(screen: Screen) -> Caret:
    """The terminal's cursor, unless that is hidden and the program draws one of its own."""
    row, column = screen.cursor
    cells = screen.cells[row] if row < len(screen.cells) else []
    index = _index_at(cells, column)
    if not screen.cursor_visible:
        drawn = list(_drawn_carets(screen))
        if drawn and (row, index) not in drawn:
            row, index = drawn[-1]
            cells = screen.cells[row]
        elif not drawn:
            return _caret(row, cells, index)._replace(is_shown=False)
    return _caret(row, cells, index)


def follows_prompt_sign(caret: Caret) -> bool:
    """Without colours, an agent draws no caret, and leaves its hidden cursor in its input box."""
    return bool(_PROMPT_SIGN.match(caret.before))


def ends_with(screen: Screen, text: str) -> bool:
    """Does the end of the text, or a program's mark for a long paste, stand at the caret?"""
    line = next((row for row in _rows_upward(screen, text, most=2) if bare(row)), "")
    before_mark, *after_marks = _PASTE_MARK.split(line)
    shown = bare(after_marks[-1] if after_marks else before_mark)
    if after_marks and not shown:
        return True
    typed, last_line = bare(text), bare(text.rstrip().rpartition("\n")[2])
    count = _shared_ending(shown, typed)
    is_whole_row = not _has_words(shown[: len(shown) - count])  # the rest is on the rows above
    is_shown = count > 0 and (is_whole_row or count >= min(len(last_line), _ENOUGH))
    return is_shown or not typed


def ends_with_all_of(screen: Screen, text: str) -> bool:
    """The same, for a line editor. In vi's command mode, that takes the start for commands."""
    shown = bare("".join(reversed(_rows_upward(screen, text, most=len(screen.rows)))))
    line = bare(text.rstrip().rpartition("\n")[2])
    # A long line fills the screen, and its start is out of sight.
    return shown.endswith(line) or (len(shown) > 80 and line.endswith(shown))


def ends_with_part_of(screen: Screen, text: str) -> bool:
    """The same, for a text whose typing, or whose erasing, may have been cut short."""
    rows = _rows_upward(screen, text, most=2 + text.count("\n"))
    line = next((row for row in rows if _has_words(row) or is_edge(row)), "")
    if _PASTE_MARK.search(line):
        return True
    shown, typed = bare(line), bare(text)
    ending = re.sub(r"^\W+", "", shown)[-_ENOUGH:]
    is_start = any(shown.endswith(typed[:size]) for size in range(1, min(len(typed), _ENOUGH) + 1))
    return bool(ending) and (ending in typed or is_start)


def holds_only(screen: Screen, text: str) -> bool:
    """Does the input box that has the caret hold this text, and no word before or after it?"""
    left, gaps = bare(text), text.count("\n") + 1
    for number, row in enumerate(_rows_upward(screen, text, most=len(screen.rows))):
        if number == 0 and (mark := _PASTE_MARK.search(row)) and not left.endswith(bare(mark[0])):
            return not _has_words(row.replace(mark[0], "", 1)) and _fits(mark[0], text)
        if number and is_edge(row):
            return left != bare(text)  # the box has scrolled, and the start is out of sight
        # A side bar may share the row.
        parts = re.split(r"(?<=\S) {3}", row) if number else [row]
        choices = (bare("".join(parts[:end])) for end in range(len(parts), 0, -1))
        counts = (_shared_ending(shown, left) for shown in choices if _is_ending(shown, left))
        count = next(counts, None)
        gaps -= count == 0
        if count is None or gaps < 0:
            return False
        if not (left := left[: len(left) - count]):
            return True
    return left != bare(text)


def is_edge(row: str) -> bool:
    return bool(re.match(f" *[{FRAMES}]{{3}}", row))


def squeezed(text: str) -> str:
    """What is left of a text however a program wraps, trims or indents it."""
    return "".join(filter(str.isprintable, "".join(text.split())))


def bare(text: str) -> str:
    """The same, without frames, accents and emoji, which each program draws in its own way."""
    letters = unicodedata.normalize("NFD", squeezed(text))
    letters = _UNSTEADY.sub("", letters)
    return "".join(c for c in letters if c not in FRAMES and unicodedata.category(c)[0] != "M")


def _caret(row: int, cells: Sequence[Cell], index: int) -> Caret:
    before = "".join(cell.character for cell in cells[:index]).ljust(index)
    return Caret(row, before, cells[index:])


def _index_at(cells: Sequence[Cell], column: int) -> int:
    """A wide character takes two columns, and an accent none."""
    used = 0
    for index, cell in enumerate(cells):
        is_wide = unicodedata.east_asian_width(cell.character) in ("W", "F")
        width = 0 if unicodedata.category(cell.character) in ("Mn", "Me", "Cf") else 1 + is_wide
        if width and used >= column:
            return index
        used += width
    return len(cells) + max(0, column - used)


def _drawn_carets(screen: Screen) -> Iterator[tuple[int, int]]:
    """Each is one cell in reverse, or a block at the end of a prompt's row."""
    for row, cells in enumerate(screen.cells):
        marks = "".join("x" if cell.reverse else " " for cell in cells)
        yield from ((row, found.start()) for found in re.finditer(r"(?<!x)x(?!x)", marks))
        if found := re.match(rf"{_PROMPT_SIGN.pattern}.*([{_BLOCKS}])[ │┃]*$", screen.rows[row]):
            yield row, found.start(1)


def _rows_upward(screen: Screen, text: str, most: int) -> list[str]:
    """The caret's row up to the caret, which the text is thought to precede, and those above."""
    caret = caret_of(screen)
    first, line = caret.before, "".join(screen.rows[caret.row :][:1])
    # Terminals disagree on how wide an emoji is, and so on which cell the cursor is at.
    if slack := 2 * len(_UNSTEADY.findall(line)):
        ends = range(max(0, len(first) - slack), len(first) + slack + 1)
        typed = bare(text[-2 * len(line) :])
        cuts = [first, *(line[:end] for end in ends)]
        first = max(cuts, key=lambda cut: _shared_ending(bare(cut), typed))
    return [first, *reversed(screen.rows[: caret.row])][:most]


def _shared_ending(one: str, other: str) -> int:
    pairs = enumerate(zip(reversed(one), reversed(other), strict=False))
    return next((count for count, (a, b) in pairs if a != b), min(len(one), len(other)))


def _is_ending(shown: str, text: str) -> bool:
    """Is the row the end of the text, apart from a prompt's sign before it?"""
    return not _has_words(shown[: len(shown) - _shared_ending(shown, text)])


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _fits(mark: str, text: str) -> bool:
    """A mark may count the paste's lines or characters, give or take its last one."""
    sizes = {"line": [text.count("\n")], "char": [len(text), len(text.encode("utf-16-le")) // 2]}
    counts = re.findall(r"(\d+) (line|char)", mark)
    return all(any(abs(int(count) - size) <= 1 for size in sizes[unit]) for count, unit in counts)
