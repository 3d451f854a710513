"""Agents that a TOML file describes, with no code. `schema.py` has every key."""
