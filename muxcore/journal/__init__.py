"""The SQLite journal. All SQL is here: queries by topic, and every write in `writer`."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from muxcore.journal.database import Journal, new_id
else:

    def __getattr__(name: str) -> object:
        """They are imported on first use, so that `glance.py` can do without them."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.database"), name)


__all__ = ["Journal", "new_id"]
