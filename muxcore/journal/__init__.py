"""The SQLite journal: its schema, its migrations and its queries."""

from muxcore.journal.database import Journal, new_id, open_journal

__all__ = ["Journal", "new_id", "open_journal"]
