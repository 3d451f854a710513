"""Turns a terminal's bytes into the text that a person would have read."""

import codecs
import re
from dataclasses import dataclass, field
from typing import Any

from muxcore.terminal import escapes
from muxcore.terminal.sheet import TAB, Sheet


def _tokenizer(text: str) -> re.Pattern[bytes]:
    return re.compile(escapes.token_pattern(text, escapes.STRING_BODY_IN_LINE).encode())


_CHARACTER = r"[^\x00-\x08\x0a-\x1f\x7f]"
_STYLE_OR_NEWLINE = rf"\r\r?\n|{escapes.STYLE}"
# Text that may overwrite other text is taken in short pieces, so that a page can end between them.
_TOKEN = _tokenizer(rf"(?:{_CHARACTER}{{1,256}}+[\x80-\xbf]{{0,3}}+|{_STYLE_OR_NEWLINE}){{1,16}}+")
# At the end of the text, ESC [ K has nothing to erase, and grep prints it a lot.
_TOKEN_AT_END = _tokenizer(rf"(?:{_CHARACTER}++|{_STYLE_OR_NEWLINE}|\x1b\[K)++")
_STYLE_OR_ERASE = re.compile(rf"{escapes.STYLE}|\x1b\[K".encode())
_REST_OF_STRING = re.compile(escapes.STRING_BODY_IN_LINE.encode())
_UNFINISHED = re.compile(escapes.UNFINISHED.encode())
_HIGH_CONTROL = re.compile(r"[\x80-\x9f]")
_LONGEST_ARGUMENTS = 64
_LONGEST_UNFINISHED = 300
MOST_STEPS = 30_000  # for one page, which is about a tenth of a second


@dataclass
class PlainText:
    sheet: Sheet
    covered: Sheet | None = None  # the main screen, while the alternate screen is shown
    in_string: bool = False  # a title or an image goes on in the next bytes
    counts_from_region: bool = False  # origin mode
    saved: list[int] = field(default_factory=lambda: [0, 0, 0])  # cursor row, column and doubt
    last_character: str = ""
    # A program that has moved up is likely to do so again, so a follower waits for those rows.
    reach: int = 0  # how far it has moved up
    climbed: int = 0  # since it last moved down
    descended: int = 0  # since it last moved up

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "PlainText":
        sheet, covered = fields.pop("sheet"), fields.pop("covered")
        return cls(Sheet.from_json(sheet), covered and Sheet.from_json(covered), **fields)

    def to_json(self) -> dict[str, Any]:
        covered = self.covered and self.covered.to_json()
        return vars(self) | {"sheet": self.sheet.to_json(), "covered": covered}

    @property
    def is_tired(self) -> bool:
        """One page's work is done, and `feed` takes no more until `sheet.steps` is reset."""
        return self.sheet.steps >= MOST_STEPS

    def feed(self, data: bytes, *, is_last: bool) -> int:
        """Returns how many bytes it took. It leaves a character or sequence that is cut short."""
        end, taken = len(data) if is_last else _whole_length(data), 0
        if self.in_string and (rest := _REST_OF_STRING.match(data, 0, end)):
            taken = rest.end()
        while taken < end and not self.is_tired:
            pattern = _TOKEN_AT_END if self.sheet.only_appends else _TOKEN
            token = pattern.match(data, taken, end)
            assert token
            taken, kind = token.end(), token.lastgroup
            self.sheet.steps += 1
            self.in_string = kind == "string"
            if kind == "text":
                self._write(token[0])
            elif kind in ("control", "escape"):
                self._control(token[0])
            elif kind == "csi":
                self._csi(token["prefix"], token["arguments"], token["csi"].decode())
        return taken

    def resize(self, height: int, columns: int) -> None:
        self.sheet.resize(height, columns, self.reach)

    def note_gap(self, line: str) -> None:
        sheet = self.sheet
        sheet.clear()
        sheet.settled.append(f"{line}\n")
        sheet.x, sheet.doubt, self.in_string = 0, sheet.height, False

    def _write(self, data: bytes) -> None:
        if b"\x1b" in data:
            data = _STYLE_OR_ERASE.sub(b"", data)
        text = data.replace(b"\r", b"").decode(errors="replace")
        if not text.isascii():
            text = _HIGH_CONTROL.sub("", text)
        if text:
            self.sheet.write(text)
            self.last_character = text[-1].strip("\n\t")
            self._note_move(text.count("\n"))

    def _control(self, control: bytes) -> None:
        sheet = self.sheet
        match control:
            case b"\r":
                sheet.x = 0
            case b"\b":
                sheet.go_back()
            case b"\n" | b"\v" | b"\f" | b"\x1bD":
                sheet.line_feed()
                self._note_move(1)
            case b"\x1bE":
                self._write(b"\n")
            case b"\x1bM" if sheet.y == sheet.margins[0]:
                sheet.shift(sheet.y, 1)
            case b"\x1bM":
                sheet.go_up(1)
                self._note_move(-1)
            case b"\x1b7":
                self.saved = [sheet.y - sheet.top, sheet.x, sheet.doubt]
            case b"\x1b8":
                row, column, sheet.doubt = self.saved
                self._note_move(sheet.top + row - sheet.y)
                sheet.go_to(sheet.top + row)
                sheet.x = min(column, sheet.width - 1)
            case b"\x1bc":
                sheet.region, sheet.wraps, sheet.inserts = [], True, False
                self.counts_from_region = False
                sheet.clear()
                self._go_home()

    def _csi(self, prefix: bytes, arguments: bytes, final: str) -> None:
        if b":" in arguments or len(arguments) > _LONGEST_ARGUMENTS:
            return
        numbers = [int(number or 0) for number in arguments.split(b";")]
        if final in ("h", "l") and prefix in (b"", b"?"):
            for number in numbers:
                self._set_mode(number, bool(prefix), final == "h")
        elif not prefix:
            self._sequence(final, *[*numbers, 0][:2])

    def _sequence(self, final: str, first: int, second: int) -> None:
        sheet, count = self.sheet, first or 1
        match final:
            case "A" | "F" | "B" | "e" | "E" | "H" | "f" | "d":
                self._change_row(final, count, second or 1)
            case "C" | "a":
                sheet.x = min(sheet.x + count, sheet.width - 1)
            case "D":
                sheet.x = max(sheet.x - count, 0)
            case "G" | "`":
                sheet.x = min(count, sheet.width) - 1
            case "Z":
                sheet.x = max((min(sheet.x, sheet.width - 1) - 1) // TAB + 1 - count, 0) * TAB
            case "K" | "J" if first <= 2:
                self._erase(first, whole_screen=final == "J")
            case "X":
                sheet.erase(sheet.x, sheet.x + count)
            case "P":
                sheet.row.delete(sheet.x, count)
            case "@":
                sheet.row.insert(sheet.x, count, sheet.width)
            case "b":  # only as far as the end of the row, so a few bytes cannot make a flood
                sheet.write(self.last_character * min(count, sheet.width - sheet.x))
            case "S":
                sheet.scroll_up(count)
            case "T":
                sheet.shift(sheet.margins[0], count)
            case "L" | "M":
                sheet.shift(sheet.y, count if final == "L" else -count)
            case "r" if count < (last := min(second or sheet.height, sheet.height)):
                sheet.region = [count - 1, last - 1] if last - count < sheet.height - 1 else []
                self._go_home()
            case "s" | "u":
                self._control(b"\x1b7" if final == "s" else b"\x1b8")

    def _change_row(self, final: str, count: int, column: int) -> None:
        sheet = self.sheet
        before = sheet.y - sheet.top
        if final in "AF":
            sheet.go_up(count)
        elif final in "BeE":
            sheet.go_down(count)
        elif self.counts_from_region and sheet.region:
            sheet.go_to_screen_row(min(sheet.region[0] + count - 1, sheet.region[1]))
        else:
            if not sheet.columns and sheet.height < count <= 200:  # the log has no sizes
                sheet.height = count
            sheet.go_to_screen_row(count - 1)
        if final != "d":
            x = 0 if final in "EF" else column - 1 if final in "Hf" else sheet.x
            sheet.x = min(x, sheet.width - 1)
        self._note_move(sheet.y - sheet.top - before)

    def _go_home(self) -> None:
        self.sheet.go_to_screen_row(0)
        self.sheet.x = 0

    def _erase(self, how: int, whole_screen: bool) -> None:
        """Forwards if `how` is 0, backwards if it is 1, and else all."""
        sheet = self.sheet
        is_home = sheet.y == sheet.top and not sheet.x
        if whole_screen and (how == 2 or (how == 0 and is_home)):
            sheet.clear()
            return
        sheet.erase(0 if how else sheet.x, sheet.x + 1 if how == 1 else sheet.width)
        if whole_screen and how:
            sheet.erase_rows(sheet.top, sheet.y)
        elif whole_screen:
            sheet.erase_rows(sheet.y + 1, sheet.top + sheet.height)

    def _set_mode(self, number: int, is_private: bool, is_on: bool) -> None:
        match is_private, number:
            case False, 4:
                self.sheet.inserts = is_on
            case True, 6:
                self.counts_from_region = is_on
                self._change_row("H", 1, 1)
            case True, 7:
                self.sheet.wraps = is_on
            case True, _ if number in escapes.ALTERNATE_SCREEN_MODES:
                if is_on != self.sheet.is_alternate:
                    self._switch_screens()

    def _switch_screens(self) -> None:
        old = self.sheet
        old.give_all()
        if self.covered:
            self.sheet, self.covered = self.covered, None
        else:
            self.sheet, self.covered = Sheet(old.height, old.columns, is_alternate=True), old
            self.sheet.go_to(old.y - old.top)
            self.sheet.x = old.x
        new = self.sheet
        new.settled, old.settled, new.steps = old.settled, [], old.steps
        self.resize(old.height, old.columns)
        new.region, new.wraps, new.inserts = old.region, old.wraps, old.inserts

    def _note_move(self, down: int) -> None:
        if down < 0:
            self.climbed, self.descended = self.climbed - down, 0
            self.reach = max(self.reach, self.climbed)
        elif down:
            self.climbed, self.descended = 0, self.descended + down
            if self.descended > 2 * self.reach:
                self.reach = 0


def _whole_length(data: bytes) -> int:
    """Without a sequence or a character at the end that is cut short."""
    if cut := _UNFINISHED.search(data, max(len(data) - _LONGEST_UNFINISHED, 0)):
        return cut.start()
    end = data[-4:]
    return len(data) - len(end) + codecs.utf_8_decode(end, "replace", False)[1]
