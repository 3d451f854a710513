"""How wide a text is in a terminal. The wcwidth library would take too long to import."""

import unicodedata

_UNSEEN = ("Cc", "Cf", "Me", "Mn")  # controls, joiners and combining marks


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    seen = (character for character in text if unicodedata.category(character) not in _UNSEEN)
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in seen)
