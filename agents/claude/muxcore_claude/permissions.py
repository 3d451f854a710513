"""What `permissions` and `allow` become on Claude Code's command line."""

from muxcore.agent_protocol import Conversation, Grant, Permissions

_MODES = {"read": "default", "edit": "acceptEdits", "all": "bypassPermissions"}


def grant(permissions: Permissions, conversation: Conversation) -> Grant:
    level, allow, verify = permissions
    args = [f"--permission-mode={_MODES[level]}"] if level else []
    args += [f"--allowedTools=Bash({command})" for command in filter(None, [*allow, verify])]
    return Grant(args)
