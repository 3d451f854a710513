"""Turns a terminal's bytes into the text that a person would have read."""

import codecs
import re
from dataclasses import dataclass

from muxcore.logs.sheet import KEPT_ROWS, Sheet

_STYLE = re.compile(r"\x1b\[[0-9;:]*m")
_MOVES = re.compile(r"[\r\b]|\x1b(?!\[K)")
_TOKEN = re.compile(
    r"(?P<text>[^\x00-\x08\x0b-\x1f\x7f-\x9f]+)"
    r"|(?P<clear>\x1b\[(?:1;1)?H\x1b\[0?J|\x1b\[2J|\x1bc|\x1b\[\?(?:1049|1047|47)[hl])"
    r"|\x1b\[(?P<arguments>[0-9;]{0,32})(?P<sequence>[@-~])"
    r"|\x1b\[[0-?]*[ -/]*[@-~]"
    r"|(?P<string>\x1b[]PX^_k][^\x07\x18\x1a\x1b\n]*)"
    r"|(?P<control>\x1b[ -/]*[0-~]|.)",
    re.DOTALL,
)
# A sequence that is cut short, or the first half of the pair that clears the screen.
_UNFINISHED = re.compile(rb"(?:\x1b\[(?:1;1)?H)?(?:\x1b(?:\[[0-?]{0,256})?[ -/]{0,4})?\Z")
_LONGEST_UNFINISHED = 300
_WIDEST = 1000  # columns


@dataclass
class PlainText:
    sheet: Sheet
    in_string: bool = False  # a title or an image goes on in the next bytes
    # A program that has moved up is likely to do so again, so a follower waits for those lines.
    reach: int = 0  # how far it has moved up
    climbed: int = 0  # since it last moved down
    descended: int = 0  # since it last moved up

    def feed(self, data: bytes, *, is_last: bool) -> int:
        """Returns how many bytes it took. It leaves a character or sequence that is cut short."""
        if not is_last and (
            cut := _UNFINISHED.search(data, max(len(data) - _LONGEST_UNFINISHED, 0))
        ):
            data = data[: cut.start()]
        text, taken = codecs.utf_8_decode(data, "replace", is_last)
        text = ("\x1b]" if self.in_string else "") + text.replace("\r\n", "\n").replace(
            "\r\n", "\n"
        )
        text = _STYLE.sub("", text)
        if self.sheet.is_at_end and not _MOVES.search(text):
            text = text.replace("\x1b[K", "")  # it has nothing to erase, and grep prints it a lot
        for token in _TOKEN.finditer(text):
            self.in_string = token.lastgroup == "string"
            match token.lastgroup:
                case "text":
                    self.sheet.write(token[0])
                    self._note_move(token[0].count("\n"))
                case "clear":
                    self.sheet.clear()
                case "control":
                    self._control(token[0])
                case "sequence":
                    numbers = [int(number or 0) for number in token["arguments"].split(";")]
                    self._sequence(token["sequence"], *[*numbers, 0][:2])
        return taken

    def _control(self, control: str) -> None:
        sheet = self.sheet
        match control:
            case "\r":
                sheet.x = 0
            case "\b":
                sheet.move(sheet.y, sheet.column - 1)
            case "\v" | "\f" | "\x1bD":
                sheet.line_feed()
            case "\x1bE":
                sheet.write("\n")
            case "\x1bM" if sheet.y == sheet.top + (sheet.region or [0])[0]:
                sheet.scroll(-1)
            case "\x1bM":
                self._move(sheet.y - 1, sheet.column)
            case "\x1b7":
                sheet.saved = [sheet.y - sheet.top, sheet.column]
            case "\x1b8":
                self._move(sheet.top + sheet.saved[0], sheet.saved[1])

    def _sequence(self, final: str, first: int, second: int) -> None:
        sheet, count = self.sheet, min(first or 1, _WIDEST)
        match final:
            case "A" | "F":
                self._move(sheet.y - count, sheet.column if final == "A" else 0)
            case "B" | "e" | "E":
                self._move(sheet.y + count, 0 if final == "E" else sheet.column)
            case "C" | "a":
                sheet.move(sheet.y, min(sheet.column + count, max(sheet.column, _WIDEST)))
            case "D":
                sheet.move(sheet.y, sheet.column - count)
            case "G" | "`":
                sheet.move(sheet.y, count - 1)
            case "H" | "f" | "d":
                if count <= KEPT_ROWS:  # the terminal may have grown
                    sheet.height = max(sheet.height, count)
                column = sheet.column if final == "d" else min(second, _WIDEST) - 1
                self._move(sheet.top + count - 1, column)
            case "K" | "J":
                self._erase(first, whole_screen=final == "J")
            case "X" | "P" | "@":
                sheet.splice(0 if final == "@" else count, "" if final == "P" else " " * count)
            case "b" if sheet.x:
                sheet.write(sheet.rows[sheet.y][sheet.x - 1 : sheet.x] * count)
            case "S" | "T":
                sheet.scroll(count if final == "S" else -count)
            case "M" | "L":
                sheet.scroll(count if final == "M" else -count, sheet.y)
            case "r":
                last = min(second or sheet.height, sheet.height)
                sheet.region = [count - 1, last - 1] if 0 < last - count < sheet.height - 1 else []
                sheet.move(sheet.top, 0)
            case "s" | "u":
                self._control("\x1b7" if final == "s" else "\x1b8")

    def _erase(self, how: int, whole_screen: bool) -> None:
        """Forwards if `how` is 0, backwards if it is 1, and else the whole line."""
        sheet = self.sheet
        row = sheet.rows[sheet.y]
        if how == 0:
            sheet.rows[sheet.y] = row[: sheet.x]
            if whole_screen:
                del sheet.rows[sheet.y + 1 :]
        elif how == 1:
            sheet.rows[sheet.y] = (" " * (sheet.x + 1) + row[sheet.x + 1 :]).rstrip(" ")
        elif not whole_screen:
            sheet.rows[sheet.y], sheet.x = "", sheet.column

    def _move(self, y: int, column: int) -> None:
        before = self.sheet.y
        self.sheet.move(y, column)
        self._note_move(self.sheet.y - before)

    def _note_move(self, down: int) -> None:
        if down < 0:
            self.climbed, self.descended = self.climbed - down, 0
            self.reach = max(self.reach, self.climbed)
        elif down:
            self.climbed, self.descended = 0, self.descended + down
            if self.descended > 2 * self.reach:
                self.reach = 0
