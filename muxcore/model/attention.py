"""Since when an agent has waited for a person, and whether anyone has looked at its last turn."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the status line needs only `is_unseen`, and these are slow to import
    from muxcore.model.conversations import Fold
    from muxcore.model.records import LaunchRecord

_SAME_ENDING = 2.0  # seconds within which an agent may add to the record of a turn's end


def is_unseen(
    state: str, activity: str | None, waiting_since: float | None, seen_at: float
) -> bool:
    is_at_rest = activity == "idle" or state == "asleep"
    return is_at_rest and (waiting_since or 0) > seen_at


def waiting_since(
    before: "LaunchRecord", after: "LaunchRecord", fold: "Fold", printed_at: float
) -> float | None:
    """The agent's own record has the time, although nobody may have been looking then.

    Failing that, it is `printed_at`, when the agent last printed anything.
    """
    known, moved_at, turn = before.waiting_since, fold.moved_at, fold.last
    if after.activity == "blocked":
        if known and after.dialog_id == before.dialog_id:
            return known
        is_for_call = fold.calls and moved_at and moved_at > (known or 0)
        return moved_at if is_for_call else printed_at
    if after.activity != "idle":
        return known if after.activity == "unknown" else None
    if turn and turn.state == "working":  # its end is yet to be recorded, or it was interrupted
        return None
    if before.activity == "blocked":
        known = None
    if turn and moved_at:
        is_same = known and moved_at < known + _SAME_ENDING and (turn.began or 0) <= known
        return known if is_same else moved_at
    return known or (printed_at if turn or before.activity == "working" else None)
