"""Reads a plan's file, and refuses a bad one by naming the place.

`file` parses the TOML, `keys` says what each table may hold, and `building` makes jobs of them.
"""

from muxcore.runs.plan.building import load_plan

__all__ = ["load_plan"]
