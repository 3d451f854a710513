"""What both versions' permissions share. Each takes rules from a variable, and the last wins."""

import json
import re
from collections.abc import Iterator
from typing import Any

from muxcore.agent_protocol import Conversation, Permissions
from muxcore.agent_toolkit import option
from muxcore.errors import BadInput

VARIABLE = "OPENCODE_CONFIG_CONTENT"
SUBAGENTS = ("general", "explore")
GIT_FILES = (".git", ".git/*", "*/.git", "*/.git/*")
_SUBSTITUTION = r"\$\(([^()]*)\)"
_COMMAND = re.compile(rf"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|{_SUBSTITUTION}|[<>]&|[^;&|()\n])+""")
_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*")|\\.|'[^']*'""")  # only double quotes substitute
_KEYWORDS = re.compile(r"^((if|then|elif|else|fi|while|until|do|done|[!{}])(\s+|$))+")
_SPECIAL = re.compile(r"\*|\{(?=env:|file:)|^~|^\$(?=HOME)")  # there is no way to escape them


def allowed_commands(permissions: Permissions) -> list[str]:
    scripts = filter(None, [*permissions.allow, permissions.verify])
    commands = [literal(command) for script in scripts for command in _commands(script)]
    return [command + ending for command in commands for ending in ("", " 2>&1")]


def refusal(conversation: Conversation) -> str:
    return "ask" if conversation.interactive else "deny"


def agents(conversation: Conversation) -> tuple[list[str], dict[str, Any]]:
    """The agents to confine, and the settings that make OpenCode begin with one of them.

    An agent's own rules outrank the general ones, so the agent has to be known by name.
    """
    chosen = option(["opencode", *conversation.args], "--agent")
    names = dict.fromkeys((chosen or "build", "build", "plan", *SUBAGENTS))
    return list(names), {} if chosen else {"default_agent": "build"}


def literal(text: str) -> str:
    return _SPECIAL.sub("?", text)


def own_settings(conversation: Conversation) -> Any:
    try:
        return json.loads(conversation.env.get(VARIABLE) or "{}")
    except ValueError:
        raise BadInput(
            f"opencode takes its permissions from {VARIABLE}, which holds something other than "
            "plain JSON. Remove its comments, or move it to a file."
        ) from None


def _commands(script: str) -> Iterator[str]:
    """OpenCode checks each command of a script by itself. One that is missed here is refused."""
    for found in _COMMAND.finditer(script):
        if command := _KEYWORDS.sub("", found[0].strip()):
            yield command
        for inner in re.findall(_SUBSTITUTION, _QUOTED.sub(r"\1", command)):
            yield from _commands(inner)
