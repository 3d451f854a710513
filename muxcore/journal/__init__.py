"""The SQLite journal. All SQL is here: queries by topic, and every write in `writer`."""

from muxcore.journal.database import Journal, new_id

__all__ = ["Journal", "new_id"]
