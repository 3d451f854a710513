"""Permissions, as settings of Codex's sandbox. It confines every command, and names none."""

import os
from pathlib import Path

from muxcore import BadInput
from muxcore.agent_protocol import Conversation, Grant, Permissions
from muxcore.agent_toolkit import option

_SANDBOXES = {"read": "read-only", "edit": "workspace-write", "all": "danger-full-access"}
_OWN_FLAGS = (
    *("-s", "--sandbox", "-a", "--ask-for-approval", "--approve-for-me", "--full-auto"),
    *("--yolo", "--dangerously-bypass-approvals-and-sandbox"),
)
# The network is then Codex's proxy, which lets no host through unless the user's settings list it.
# An exec policy's rule would be wider, since it frees the check from the whole sandbox.
_OWN_PORTS = (
    "sandbox_workspace_write.network_access",
    "features.network_proxy.enabled",
    "features.network_proxy.allow_local_binding",
)


def grant(permissions: Permissions, conversation: Conversation) -> Grant:
    level = permissions.level
    if level is None or (permissions.allow and level != "all"):
        raise BadInput(
            'Codex has no flag that allows one command. Remove `allow`: with "edit", Codex may '
            "run any command that changes nothing outside its directory."
        )
    for flag in _OWN_FLAGS:
        if option(["codex", *conversation.args], flag) is not None:
            raise BadInput(f"Codex's own {flag} sets its permissions too. Give one of the two.")
    may_ask = conversation.interactive and level != "all"
    args = ["--sandbox", _SANDBOXES[level]]
    args += ["-c", f"approval_policy={'on-request' if may_ask else 'never'}"]
    if may_ask:
        args += ["-c", "approvals_reviewer=user"]  # and not a model
    if level != "edit":
        return Grant(args)
    if permissions.verify:  # tests open ports, and their tools write to caches
        unset = (key for key in _OWN_PORTS if f"{key}=" not in " ".join(conversation.args))
        args += [*(word for key in unset for word in ("-c", f"{key}=true")), *_cache(conversation)]
    # Temporary folders are writable too, which must not lay open the neighbours of its directory.
    folders = ("/tmp", conversation.env.get("TMPDIR") or "/tmp")
    if any(Path(conversation.cwd).resolve().is_relative_to(os.path.realpath(f)) for f in folders):
        args += ["-c", "sandbox_workspace_write.exclude_slash_tmp=true"]
        return Grant(args, {"TMPDIR": "/var/tmp"})
    return Grant(args)


def _cache(conversation: Conversation) -> list[str]:
    env = conversation.env
    cache = env.get("XDG_CACHE_HOME") or os.path.join(env.get("HOME") or Path.home(), ".cache")
    return ["--add-dir", cache] if os.path.isdir(cache) else []
