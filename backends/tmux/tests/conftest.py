from launch_stage import stage

__all__ = ["stage"]
