"""Whether a screen shows a turn, however it is wrapped or styled, and whatever stands beside it."""

import re
from collections.abc import Iterable

from muxcore.agent_protocol import Turn
from muxcore.agent_toolkit import letters

_GAP = re.compile(r"\s{2,}|[\u2500-\u259f]")  # as before a side bar, or around a table's cell
_CHANCE = 8  # letters, of which any text may have the same
_TELLING = 60  # letters, which no other conversation has by chance
_MOST_OF_IT = 0.8  # an agent may redraw the rest beyond recognition, as it does a link
_LONGEST = 20_000  # characters at a text's end, which are more than a screen holds


class View:
    def __init__(self, rows: Iterable[str]) -> None:
        self._pieces = {letters(piece) for row in rows for piece in _GAP.split(row)}

    def has(self, text: str | None) -> bool:
        lines = list(map(letters, (text or "")[-_LONGEST:].splitlines()))
        whole, ends = "".join(lines), tuple(filter(None, lines))
        found = sum(
            len(piece)
            for piece in self._pieces
            if piece in whole and (len(piece) >= _CHANCE or piece in ends or whole.endswith(piece))
        )
        return bool(whole) and found >= _MOST_OF_IT * min(len(whole), _TELLING)

    def shows(self, turn: Turn) -> bool:
        """A short answer, such as "Done", counts only with its prompt."""
        is_telling = len(letters((turn.answer or "")[-_LONGEST:])) >= _TELLING
        return self.has(turn.answer) and (is_telling or self.has(turn.prompt))

    def may_show(self, turn: Turn) -> bool:
        return self.has(turn.answer) or self.has(turn.prompt)
