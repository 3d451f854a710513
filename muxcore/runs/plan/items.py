"""Puts an item of `each` in the place of `{item}`, always as text."""

import re
from collections.abc import Mapping
from typing import Any

from muxcore.model.plans import Argv
from muxcore.runs.plan.interpreters import code_in
from muxcore.runs.plan.shell import scripts_in
from muxcore.runs.plan.values import quoted, refuse

MARK = "{item}"
_COMMANDS = ("command", "verify", "continue_with")
_PATHS = ("cwd", "transcript")


def check_not_in_code(step: Mapping[str, Any], place: str) -> None:
    for key, argv in _commands(step).items():
        if not any(MARK in word for word in argv):
            continue
        if any(MARK in script for script in scripts_in(argv)):
            refuse(
                place,
                f"`{key}` has {MARK} in a string that a shell reads, where an item could run as "
                'code. Write "$MUXCORE_ITEM" there, or give the command as a list of arguments',
            )
        if any(MARK in code for code in code_in(argv)):
            refuse(
                place,
                f"`{key}` has {MARK} in an interpreter's program, where an item could run as code. "
                f"Have the program read the variable MUXCORE_ITEM, or pass {MARK} as an argument",
            )


def check_adds_no_code(step: Mapping[str, Any], item: str, place: str) -> None:
    """An item such as `-eCODE` is an option to an interpreter that is still reading options."""
    for key, argv in _commands(step).items() if item.startswith("-") else ():
        if not {*code_in(fill(argv, item))} <= {*code_in(argv)}:
            refuse(
                place,
                f"`{key}` would take the item {quoted(item)} for an option, and run it as code. "
                f"Put -- before {MARK}",
            )


def _commands(step: Mapping[str, Any]) -> dict[str, Argv]:
    ready = step.get("ready", {}).get("command", ())
    return {key: step.get(key, ()) for key in _COMMANDS} | {"ready": ready}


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
