"""Durable runs: plans, recovery decisions, the driver, draining and messages."""
