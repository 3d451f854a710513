"""Ending an idle agent's process, and starting an agent again in its conversation."""
