"""Puts an item of `each` in the place of `{item}`, always as text."""

import re
from collections.abc import Mapping
from typing import Any

from muxcore.runs.plan.shell import scripts_in
from muxcore.runs.plan.values import refuse

MARK = "{item}"
_COMMANDS = ("command", "verify", "continue_with")
_PATHS = ("cwd", "transcript")


def check_no_shell_reads(table: Mapping[str, Any], place: str) -> None:
    commands = {key: table.get(key, ()) for key in _COMMANDS}
    commands["ready"] = table.get("ready", {}).get("command", ())
    for key, argv in commands.items():
        if any(MARK in script for script in scripts_in(argv)):
            refuse(
                place,
                f"`{key}` has {MARK} in a string that a shell reads, where an item could run as "
                'code. Write "$MUXCORE_ITEM" there, or give the command as a list of arguments',
            )


def fill(value: Any, item: str, key: str = "") -> Any:
    if isinstance(value, dict):
        return {k: fill(v, item, key if key == "env" else k) for k, v in value.items()}
    if isinstance(value, tuple):
        return tuple(fill(word, item) for word in value)
    if not isinstance(value, str):
        return value
    filled = value.replace(MARK, re.escape(item) if key == "output" else item)
    names_a_home = key in _PATHS and filled.startswith("~") and not value.startswith("~")
    return f"./{filled}" if names_a_home else filled


def size(value: Any, item: str) -> int:
    """About how many bytes it will take, once it is filled in."""
    if isinstance(value, dict):
        return sum(len(key) + size(each, item) for key, each in value.items())
    if isinstance(value, tuple):
        return sum(size(word, item) for word in value)
    return 8 + (len(value) + value.count(MARK) * len(item) if isinstance(value, str) else 0)
