"""Both versions record a response's tokens alike."""

from muxcore.entries import Spent
from muxcore_opencode.database import Fields


def spent(fields: Fields, model: str | None, time: float, message: str) -> Spent:
    tokens = fields["tokens"]
    return Spent(
        input=tokens["input"],
        output=tokens["output"] + tokens["reasoning"],
        cache_read=tokens["cache"]["read"],
        cache_write=tokens["cache"]["write"],
        cost=fields.get("cost") or None,  # it is 0 if OpenCode knows no price
        model=model,
        time=time,
        id=message,
    )
