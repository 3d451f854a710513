"""The client. Each operation is a request, and every front end makes its requests through here."""

from muxcore.client.client import Client
from muxcore.client.request import Request
from muxcore.system.installed import install_command

__all__ = ["Client", "Request", "install_command"]
