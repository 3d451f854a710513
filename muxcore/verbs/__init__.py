"""One file for each verb: its request, and what that does. Start at `request.py`.

This is the one place that loads a verb. `verbs.wait` imports that file on first use, so a command
pays only for the verbs that it needs.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from muxcore.errors import Unsupported
from muxcore.verbs.request import Request

if TYPE_CHECKING:
    from muxcore.verbs import (  # noqa: F401
        abort,
        add,
        agents,
        answer,
        ask,
        attach,
        backends,
        capture,
        clean,
        close,
        diff,
        doctor,
        drain,
        events,
        keys,
        launch,
        logs,
        merge,
        prune,
        refs,
        report,
        restore,
        resume,
        retry,
        run,
        schema,
        send,
        sleep,
        status,
        transcript,
        up,
        wait,
    )  # fmt: skip
else:

    def __getattr__(name: str) -> object:
        if name not in (*_NO_VERBS, *names()):
            raise AttributeError(f"muxcore has no verb {name!r}")
        return importlib.import_module(f"{__name__}.{name}")


_NO_VERBS = ("__init__", "fleet", "refs", "request")
_FILES = sorted(name[:-3] for name in os.listdir(os.path.dirname(__file__)) if name.endswith(".py"))


def names() -> list[str]:
    return [name for name in _FILES if name not in _NO_VERBS]


def load(name: str) -> type[Request[Any]]:
    """The request of a verb such as "status", or a further one of its file, as "status.one"."""
    if (file := name.partition(".")[0]) in _FILES:
        for found in vars(importlib.import_module(f"{__name__}.{file}")).values():
            if isinstance(found, type) and vars(found).get("verb") == name:
                return found
    raise Unsupported(f"unknown request {name[:100]!r}. Upgrade muxcore.")
