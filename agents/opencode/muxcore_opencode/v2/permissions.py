"""Turns permissions into version 2's lists of rules, which it adds after the user's own."""

import json
from typing import Any

from muxcore.agent_protocol import Conversation, Grant, Permissions
from muxcore.agent_toolkit import option
from muxcore.errors import BadInput
from muxcore_opencode import permissions as shared

Rules = list[dict[str, str]]


def grant(permissions: Permissions, conversation: Conversation) -> Grant:
    if option(["opencode", *conversation.args], "--server") is not None:
        raise BadInput("opencode cannot set the permissions of another server. Remove --server.")
    settings = shared.own_settings(conversation)
    allowed = _rules("shell", "allow", *shared.allowed_commands(permissions))
    if permissions.level is None:
        _add(settings, allowed)
    else:
        if permissions.level == "edit":
            _add(settings, _rules("edit", "allow", "*"))
        rules = [*_confined(permissions.level == "edit", shared.refusal(conversation)), *allowed]
        names, default = shared.agents(conversation)
        settings |= default
        for name in names:
            _add(settings.setdefault("agents", {}).setdefault(name, {}), rules)
    return Grant(env={shared.VARIABLE: json.dumps(settings)})


def _confined(may_edit: bool, refuse: str) -> Rules:
    """A file is named by its path from OpenCode's directory, or else from `/`.

    To deny "*" hides a tool. With "**", the record shows which edit was denied.
    """
    return [
        *_rules("edit", refuse, *(("../*", "/*", *shared.GIT_FILES) if may_edit else ("**",))),
        *_rules("shell", refuse, "*"),
        *_rules("subagent", refuse, "*"),  # others have their own rules
        *_rules("subagent", "allow", *shared.SUBAGENTS),
        *_rules("*_*", refuse, "?"),  # a tool of an MCP server is SERVER_TOOL, and asks for "*"
        *_rules("opencode_*", "deny", "*"),  # these move a session or make a worktree, unasked
    ]


def _rules(action: str, effect: str, *resources: str) -> Rules:
    return [{"action": action, "resource": each, "effect": effect} for each in resources]


def _add(settings: dict[str, Any], rules: Rules) -> None:
    settings["permissions"] = [*settings.get("permissions", ()), *rules]
