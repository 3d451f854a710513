"""Has an agent give up its turn, if ending its processes would not end that turn for good."""

import contextlib

from muxcore.agent_protocol import Interrupts
from muxcore.errors import BackendError, BadPlugin
from muxcore.launches.family import Family, skip_grace
from muxcore.launches.folder import LaunchFolder
from muxcore.model.records import LaunchRecord
from muxcore.plugins import Plugins, agents
from muxcore.system.processes import ProcessId, kernel, server_environment


def interrupter(plugins: Plugins, launch: LaunchRecord) -> Interrupts | None:
    with contextlib.suppress(BadPlugin):
        agent = agents.load(plugins, launch.agent or "") if launch.has_agent else None
        return agent if isinstance(agent, Interrupts) else None
    return None


def interrupt(plugins: Plugins, folder: LaunchFolder, launch: LaunchRecord) -> None:
    """A plugin's fault must not keep the launch from being stopped."""
    if not (launch.process and (agent := interrupter(plugins, launch))):
        return
    family, command = Family(folder, launch.process), ProcessId.parse(launch.process).find()
    family.find()
    env = (command and kernel.environment(command.pid)) or server_environment()
    with contextlib.suppress(BackendError):
        pids = [member.pid for member in family.members]
        skip_grace(folder, agent.interrupt(pids, env, launch.transcript))
