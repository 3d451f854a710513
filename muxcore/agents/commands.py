"""The commands that muxcore builds for an agent. Only these may carry flags of its choice."""

import os
import uuid
from collections.abc import Mapping, Sequence

from muxcore.agent_protocol import BuildsCommands, Conversation
from muxcore.errors import BadInput
from muxcore.plugins import Plugins, agents


def interactive_command(
    plugins: Plugins, name: str, prompt: str | None, cwd: str, env: Mapping[str, str]
) -> tuple[Sequence[str], bool]:
    """The argv, and whether it holds the prompt."""
    agent = agents.load(plugins, name)
    if not isinstance(agent, BuildsCommands):
        raise BadInput(f"the plugin of agent {name} builds no commands. Give one after --.")
    given = None if getattr(agent, "starts_without_prompt", False) else prompt
    conversation = Conversation(str(uuid.uuid4()), (), True, cwd, {**os.environ, **env})
    return agent.start(conversation, given), given is not None
