"""How an error reads on the dashboard, where no traceback can be shown."""

from muxcore.errors import MuxcoreError


def explained(error: Exception) -> str:
    if isinstance(error, MuxcoreError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}. This is a fault in muxcore or a plugin."
