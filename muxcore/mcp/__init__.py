"""`muxcore mcp`: the client's requests as tools for a model.

The tools are in `acting.py` and `looking.py`.
"""
