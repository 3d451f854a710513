"""`muxcore mcp`: the verbs as tools for a model. Start at `server.py`."""
