"""What the two programs share about a new pane: where it goes, and what it is called."""

from muxcore import SplitRequest

_COLUMNS, _ROWS = 80, 20  # what a split must leave to both panes, unless it was asked for
_FRAME = 4  # cells that the borders and the tab bar take from the two halves


def side_for(request: SplitRequest, columns: int, rows: int) -> str | None:
    """The side on which to split a pane of that size, or None to leave it whole."""
    if request.place == "window":
        return None
    if columns >= 2 * _COLUMNS + _FRAME and rows >= _ROWS:
        return "right"
    if rows >= 2 * _ROWS + _FRAME and columns >= _COLUMNS:
        return "down"
    if request.place == "split":
        return "right" if columns / _COLUMNS > rows / _ROWS else "down"
    return None


def label(title: str) -> str:
    return "".join(filter(str.isprintable, title)) or "muxcore"
