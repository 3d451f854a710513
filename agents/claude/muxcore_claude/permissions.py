"""What `permissions` and `allow` become on Claude Code's command line."""

import json
import re
from typing import Any

from muxcore.agent_protocol import Conversation, Grant, Permissions
from muxcore.agent_toolkit import option
from muxcore.errors import BadInput

_MODES = {"read": "default", "edit": "acceptEdits", "all": "bypassPermissions"}


def grant(permissions: Permissions, conversation: Conversation) -> Grant:
    level, allow, verify = permissions
    # The `=` keeps a flag that takes a list from taking the arguments after it.
    args = [f"--permission-mode={_MODES[level]}"] if level else []
    rules: dict[str, list[str]] = {}
    for command in filter(None, map(str.strip, [*allow, verify or ""])):
        literal = re.sub(r"[\\()*]", r"\\\g<0>", command)
        both = [f"Bash({literal})", f"Bash({literal} *)"]
        if ")" not in command:
            args += [f"--allowedTools={rule}" for rule in both]
        elif option(["claude", *conversation.args], "--settings") is None:
            rules.setdefault("allow", []).extend(both)  # the flag would cut them at the `)`
        else:
            raise BadInput(
                f"Claude Code takes only one --settings, and muxcore needs it to allow {command!r}."
                " Remove --settings from the arguments, or put that command in a script."
            )
    if level == "read":  # these outrank the rules that allow edits in the user's settings
        rules["ask"] = ["Edit", "Write", "NotebookEdit"]
    settings: dict[str, Any] = {"permissions": rules} if rules else {}
    if level == "all" and conversation.interactive:  # or it asks whether that is really meant
        settings["skipDangerousModePermissionPrompt"] = True
    return Grant([*args, f"--settings={json.dumps(settings)}"] if settings else args)
