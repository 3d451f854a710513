"""What `permissions` and `allow` become on Copilot's command line.

Copilot's own rules name only a program, so the rule for `make test` would allow any `make`.
Commands are therefore allowed by a hook, which the directory `allow` holds as a Copilot plugin.
"""

import contextlib
import json
import os
import re
import sys
from pathlib import Path

from muxcore import BadInput
from muxcore.agent_protocol import Conversation, Grant, Permissions
from muxcore.agent_toolkit import option
from muxcore_copilot.sessions import home

_LEVELS = {"read": "--deny-tool=write", "edit": "--allow-tool=write", "all": "--allow-all"}
_WIDER_FLAGS = (
    *("--allow-all", "--yolo", "--allow-all-tools", "--allow-all-paths", "--assisted-approval"),
)
_WIDER_DEFAULT = re.compile(rb'"defaultPermissionMode"\s*:\s*"(allow-all|assisted)"')


def grant(permissions: Permissions, conversation: Conversation) -> Grant:
    level, allow, verify = permissions
    args, env = [_LEVELS[level]] if level else [], dict[str, str]()
    if level == "all":
        return Grant(args)
    if level:
        _refuse_wider_settings(conversation)
        env["COPILOT_ALLOW_ALL"] = "false"
        # It may use the temporary folder, which must not lay open the neighbours of its directory.
        temporary = os.path.realpath(conversation.env.get("TMPDIR") or "/tmp")
        if Path(conversation.cwd).resolve().is_relative_to(temporary):
            args.append("--disallow-temp-dir")
    if commands := list(filter(None, map(str.strip, [*allow, verify or ""]))):
        args.append(f"--plugin-dir={Path(__file__).with_name('allow')}")
        env.update(
            COPILOT_MUXCORE_ALLOW=json.dumps(commands), COPILOT_MUXCORE_PYTHON=sys.executable
        )
    return Grant(args, env)


def _refuse_wider_settings(conversation: Conversation) -> None:
    for flag in _WIDER_FLAGS:
        if option(["copilot", *conversation.args], flag) is not None:
            raise BadInput(f"Copilot's own {flag} allows more than that. Give one of the two.")
    settings = home(conversation.env) / "settings.json"
    with contextlib.suppress(OSError):
        if conversation.interactive and _WIDER_DEFAULT.search(settings.read_bytes()):
            raise BadInput(
                f"defaultPermissionMode in {settings} lets Copilot do more than that, and no flag "
                "overrides it. Remove that setting, or use a step that is not interactive."
            )
