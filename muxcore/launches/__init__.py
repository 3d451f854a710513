"""Launches: starting one through the gate, observing it, and stopping it."""
