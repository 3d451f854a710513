"""For tests of verbs that ask every agent on PATH for its version."""

from muxcore.system.installed import declared


def hide_real_agents(sandbox):
    """A real agent may run only without a network, so stand-ins that print a version go first."""
    for name in declared("agents"):
        sandbox.script(name, "echo 0.0.1")
