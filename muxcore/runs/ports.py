"""Whether it is a service that answers at its port, or some other process.

A container runtime publishes a port from outside the service's family. So a listener outside the
family counts too, but only if the port has been free since the service was dispatched.
"""

import contextlib
import ipaddress
import socket
from typing import NamedTuple

from muxcore.launches.folder import LaunchFolder
from muxcore.launches.stopping import Family
from muxcore.model.launches import LaunchRecord
from muxcore.system.paths import storage_errors
from muxcore.system.processes import LAUNCH_VARIABLE, ProcessId, kernel

_LOOPBACK = ("127.0.0.1", "::1")  # a client of `localhost` may reach either


class Sighting(NamedTuple):
    is_served: bool = False
    obstacle: str | None = None


class Port:
    def __init__(self, folder: LaunchFolder, number: int) -> None:
        self._folder, self._number = folder, number

    def note_before_start(self) -> None:
        with storage_errors():
            (self._folder / f"port-{self._number}").touch()
            if self._answers():
                (self._folder / "port-taken").touch()

    def look(self, launch: LaunchRecord) -> Sighting:
        taken = self._folder / "port-taken"
        if not self._answers():
            with storage_errors():
                taken.unlink(missing_ok=True)
            return Sighting()
        holders = _listeners(self._number)
        family = Family(self._folder, ProcessId.parse(launch.process) if launch.process else None)
        family.find()
        others = holders - {member.pid for member in family.members}
        if holders and not others:
            return Sighting(is_served=True)
        if others != holders or taken.exists() or any(map(self._is_rival, others)):
            return Sighting(obstacle=self._held_by(others))
        # With nobody in sight, either the kernel forwards the port or its holder has just left.
        return Sighting(is_served=bool(holders) or self._answers())

    def _answers(self) -> bool:
        for address in _LOOPBACK:
            with contextlib.suppress(OSError), socket.create_connection((address, self._number), 1):
                return True
        return False

    def _is_rival(self, pid: int | None) -> bool:
        """Does it belong to another service that was given the same port?"""
        launch_id = pid and kernel.variable(pid, LAUNCH_VARIABLE)
        if not launch_id or launch_id == self._folder.id:
            return False
        return (LaunchFolder(self._folder.root, launch_id) / f"port-{self._number}").exists()

    def _held_by(self, pids: set[int | None]) -> str:
        found = filter(None, map(kernel.describe, sorted(filter(None, pids))))
        names = "".join(f", {process.pid} ({process.name})" for process in found)
        return f"port {self._number} is held by another process{names}"


def _listeners(port: int) -> set[int | None]:
    """The pids that take this port's connections on loopback. None is one that is out of sight."""
    import psutil

    try:
        sockets = [(each.pid, each.status, each.laddr) for each in psutil.net_connections("tcp")]
    except psutil.AccessDenied:  # macOS lists them only process by process
        sockets = [
            (process.pid, each.status, each.laddr)
            for process in psutil.process_iter(["net_connections"])
            for each in process.info["net_connections"] or ()
        ]
    return {
        pid
        for pid, status, local in sockets
        if status == psutil.CONN_LISTEN and local and local.port == port and _is_local(local.ip)
    }


def _is_local(text: str) -> bool:
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_unspecified or str(address) in _LOOPBACK
