from support.simulation.world import world

__all__ = ["world"]
