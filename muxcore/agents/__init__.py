"""Agents: finding one in a launch, observing it, and building its commands."""
