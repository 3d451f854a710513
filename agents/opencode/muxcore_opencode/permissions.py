"""Turns permissions into OpenCode's own rules, which it takes from a variable.

OpenCode merges these settings over the user's, and the last rule that matches wins. A key such as
"bash*" means the same as "bash", but it is new, and so it comes after all of the user's keys.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from muxcore.agent_protocol import Conversation, Grant, Permissions
from muxcore.agent_toolkit import option
from muxcore.errors import BadInput

_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_SUBAGENTS = ("general", "explore")
_SUBSTITUTION = r"\$\(([^()]*)\)"
_COMMAND = re.compile(rf"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|{_SUBSTITUTION}|[<>]&|[^;&|()\n])+""")
_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*")|\\.|'[^']*'""")  # only double quotes substitute
_KEYWORDS = re.compile(r"^((if|then|elif|else|fi|while|until|do|done|[!{}])(\s+|$))+")
_SPECIAL = re.compile(r"\*|\{(?=env:|file:)|^~|^\$(?=HOME)")  # there is no way to escape them


def grant(permissions: Permissions, conversation: Conversation) -> Grant:
    if permissions.level == "all":
        return Grant(["--auto"])
    scripts = filter(None, [*permissions.allow, permissions.verify])
    commands = [_literal(command) for script in scripts for command in _commands(script)]
    allowed = {command + ending: "allow" for command in commands for ending in ("", " 2>&1")}
    if permissions.level is None:
        settings: dict[str, Any] = {"permission": {"bash*": allowed}}
    else:
        settings = _confined(permissions.level == "edit", allowed, conversation)
    return Grant(env={_VARIABLE: json.dumps(_merged(_own_settings(conversation), settings))})


def _confined(
    may_edit: bool, allowed: dict[str, str], conversation: Conversation
) -> dict[str, Any]:
    refuse = "ask" if conversation.interactive else "deny"
    rules = {
        # With "*" OpenCode would hide the tool, and muxcore could not say that an edit was denied.
        "edit*": _inside(conversation.cwd, refuse) if may_edit else {"**": refuse},
        "bash*": {"*": refuse, **allowed},
        "task*": {"*": refuse, **dict.fromkeys(_SUBAGENTS, "allow")},  # others have their own rules
        "*_*": {"?": refuse},  # a tool of an MCP server is named SERVER_TOOL, and asks for "*"
    }
    # An agent's own rules outrank the general ones, so the agent has to be known by name.
    chosen = option(["opencode", *conversation.args], "--agent")
    names = (chosen or "build", "build", "plan", *_SUBAGENTS)
    settings: dict[str, Any] = {"agent": {name: {"permission": rules} for name in names}}
    if not chosen:
        settings["default_agent"] = "build"
    if may_edit:
        settings["permission"] = {"edit": {"*": "allow"}}
    if not conversation.interactive:
        settings["experimental"] = {"continue_loop_on_deny": True}
    return settings


def _inside(directory: str, refuse: str) -> dict[str, str]:
    """OpenCode names a file by its path from the top of the checkout, or else from `/`."""
    here = Path(directory).resolve()
    top = next((each for each in (here, *here.parents) if (each / ".git").exists()), Path("/"))
    below = {"**": refuse, f"{_literal(str(here.relative_to(top)))}/*": "allow"}
    git = dict.fromkeys((".git", ".git/*", "*/.git", "*/.git/*"), refuse)
    return ({"../*": refuse} if here == top else below) | git


def _commands(script: str) -> Iterator[str]:
    """OpenCode checks each command of a script by itself. One that is missed here is refused."""
    for found in _COMMAND.finditer(script):
        if command := _KEYWORDS.sub("", found[0].strip()):
            yield command
        for inner in re.findall(_SUBSTITUTION, _QUOTED.sub(r"\1", command)):
            yield from _commands(inner)


def _literal(text: str) -> str:
    return _SPECIAL.sub("?", text)


def _own_settings(conversation: Conversation) -> Any:
    try:
        return json.loads(conversation.env.get(_VARIABLE) or "{}")
    except ValueError:
        raise BadInput(
            f"opencode takes its permissions from {_VARIABLE}, which holds something other than "
            "plain JSON. Remove its comments, or move it to a file."
        ) from None


def _merged(old: Any, new: Any) -> Any:
    """Rules that muxcore gave to an agent further up are replaced whole."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    kept = {key: old[key] for key in old if key == "*" or not (key.endswith("*") and key in new)}
    return kept | {key: _merged(kept.get(key), value) for key, value in new.items()}
