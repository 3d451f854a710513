"""Turns permissions into OpenCode's own rules, which it takes from a variable.

OpenCode merges these settings over the user's, and the last rule that matches wins. A key such as
"bash*" means the same as "bash", but it is new, and so it comes after all of the user's keys.
"""

import json
from pathlib import Path
from typing import Any

from muxcore.agent_protocol import Conversation, Grant, Permissions
from muxcore_opencode import permissions as shared


def grant(permissions: Permissions, conversation: Conversation) -> Grant:
    allowed = dict.fromkeys(shared.allowed_commands(permissions), "allow")
    if permissions.level is None:
        settings: dict[str, Any] = {"permission": {"bash*": allowed}}
    else:
        settings = _confined(permissions.level == "edit", allowed, conversation)
    merged = _merged(shared.own_settings(conversation), settings)
    return Grant(env={shared.VARIABLE: json.dumps(merged)})


def _confined(
    may_edit: bool, allowed: dict[str, str], conversation: Conversation
) -> dict[str, Any]:
    refuse = shared.refusal(conversation)
    rules = {
        # With "*" OpenCode would hide the tool, and muxcore could not say that an edit was denied.
        "edit*": _inside(conversation.cwd, refuse) if may_edit else {"**": refuse},
        "bash*": {"*": refuse, **allowed},
        # Other subagents have their own rules.
        "task*": {"*": refuse, **dict.fromkeys(shared.SUBAGENTS, "allow")},
        "*_*": {"?": refuse},  # a tool of an MCP server is named SERVER_TOOL, and asks for "*"
    }
    names, settings = shared.agents(conversation)
    settings["agent"] = {name: {"permission": rules} for name in names}
    if may_edit:
        settings["permission"] = {"edit": {"*": "allow"}}
    if not conversation.interactive:
        settings["experimental"] = {"continue_loop_on_deny": True}
    return settings


def _inside(directory: str, refuse: str) -> dict[str, str]:
    """OpenCode names a file by its path from the top of the checkout, or else from `/`."""
    here = Path(directory).resolve()
    top = next((each for each in (here, *here.parents) if (each / ".git").exists()), Path("/"))
    below = {"**": refuse, f"{shared.literal(str(here.relative_to(top)))}/*": "allow"}
    git = dict.fromkeys(shared.GIT_FILES, refuse)
    return ({"../*": refuse} if here == top else below) | git


def _merged(old: Any, new: Any) -> Any:
    """Rules that muxcore gave to an agent further up are replaced whole."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    kept = {key: old[key] for key in old if key == "*" or not (key.endswith("*") and key in new)}
    return kept | {key: _merged(kept.get(key), value) for key, value in new.items()}
