"""A launch's log: what its command printed, on disk, as bytes or as plain text."""

from muxcore.logs.files import (
    asked_for_brackets,
    await_end,
    begin,
    is_recorded,
    recorder_command,
    size_of,
    still_grows,
    width_of,
)
from muxcore.logs.reader import PAGE_SIZE, Cursor, Page, last_screen, pages, read_page

__all__ = [
    "PAGE_SIZE",
    "Cursor",
    "Page",
    "asked_for_brackets",
    "await_end",
    "begin",
    "is_recorded",
    "last_screen",
    "pages",
    "read_page",
    "recorder_command",
    "size_of",
    "still_grows",
    "width_of",
]
