from support.offline import model

__all__ = ["model"]
