"""Launching: the gate, the claim, the runner, and what becomes of a launch afterwards."""
