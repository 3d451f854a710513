"""What `ask` returns."""

from dataclasses import dataclass
from typing import Literal

from muxcore.agent_protocol import Activity
from muxcore.model.transitions import MessageState

TurnState = Literal["working", "done", "failed", "interrupted"]


@dataclass(frozen=True)
class Answer:
    id: str  # of the message
    state: MessageState  # of the message, as `send` reports it
    answer: str | None = None  # None unless the turn is done
    activity: Activity | None = None
    dialog: str | None = None
    turn: TurnState | None = None  # None if the agent was not seen to begin one
    error: str | None = None  # the agent's, for a turn that failed
