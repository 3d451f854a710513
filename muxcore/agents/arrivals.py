"""Checks that an agent which was started to resume a conversation has arrived in it.

Any observer does this, so a `restore` that is killed leaves nothing unchecked. Until an agent has
arrived, it is `starting` and takes no message.
"""

import time
from typing import Literal

from muxcore.agents.records import Reading
from muxcore.context import Context
from muxcore.journal import launches
from muxcore.launches.folder import LaunchFolder
from muxcore.model.records import LaunchRecord

Arrival = Literal["arrived", "awaited", "strayed", "unasked"]  # the last two are reasons to stop

_TO_SHOW_IT = 15.0  # seconds for an idle agent to give evidence of its conversation
_UNATTENDED = 60.0  # seconds, after which a person may have gone to its pane


def judge(context: Context, before: LaunchRecord, seen: LaunchRecord, reading: Reading) -> Arrival:
    """`seen` is the launch's record with what this look has found."""
    earlier = launches.find(context.journal, before.resumes or "")
    is_there = bool(earlier and seen.conversation and seen.conversation == earlier.conversation)
    is_there |= bool(earlier and not earlier.conversation)  # it was left in a new one
    if turns := [turn for turn in reading.fold.turns if turn.began]:
        is_old = time.time() > (before.started_at or 0) + _UNATTENDED
        if (is_old or before.activity == "blocked") and turns[0].prompt:
            return "arrived"  # a person is using it, and has chosen where
        return "unasked" if is_there else "strayed"
    if seen.conversation and not is_there:
        return "strayed"
    if seen.activity not in ("idle", "limited"):
        return "awaited"
    if is_there:
        return "arrived"
    idle_for = LaunchFolder(context.journal.root, before.id).age_of_first("first-idle")
    return "strayed" if idle_for > _TO_SHOW_IT else "awaited"
