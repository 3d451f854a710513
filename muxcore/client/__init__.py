"""The client. Each operation is a request, and every front end makes its requests through here."""

from muxcore.client.client import Client
from muxcore.client.request import Request

__all__ = ["Client", "Request"]
