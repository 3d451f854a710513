"""Turns `permissions` and `allow` into an agent's own flags, in a command that muxcore builds."""

from collections.abc import Mapping

from muxcore.agent_protocol import Agent, Conversation, EnforcesPermissions, Permissions
from muxcore.errors import BadInput


def granted(
    name: str, agent: Agent, permissions: Permissions, conversation: Conversation
) -> tuple[Conversation, Mapping[str, str]]:
    """The conversation with those flags before the user's own, and the variables to add.

    Raises `BadInput` if the agent cannot enforce the permissions.
    """
    if permissions.level is None and not permissions.allow:
        return conversation, {}
    if not isinstance(agent, EnforcesPermissions):
        raise BadInput(f"the plugin of {name} cannot set permissions. Give the agent's own flags.")
    if permissions.level != "edit":
        permissions = permissions._replace(verify=None)
    args, env = agent.grant(permissions, conversation)
    both = {**conversation.env, **env}
    return conversation._replace(args=(*args, *conversation.args), env=both), env
