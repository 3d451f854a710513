"""What a run is to do. The journal holds this, so a run does not depend on its plan's file."""

import json
from collections.abc import Mapping
from typing import Literal, NamedTuple

OnInterrupt = Literal["restart", "continue", "park"]
Argv = tuple[str, ...]


class Step(NamedTuple):
    name: str
    command: Argv
    verify: Argv | None = None
    timeout: float | None = None
    interactive: bool = False
    retries: int = 0
    on_interrupt: OnInterrupt = "restart"
    continue_with: Argv | None = None
    transcript: str | None = None  # relative to the job's directory
    on_park: str | None = None

    def digest(self) -> str:
        """Of the keys that differ from their defaults, so that adding a key changes no digest."""
        import hashlib  # slow to import, and a launch has no use for it

        defaults = self._field_defaults
        keys = {k: v for k, v in self._asdict().items() if k not in defaults or v != defaults[k]}
        return hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).hexdigest()


class JobDefinition(NamedTuple):
    name: str
    cwd: str
    env: Mapping[str, str]
    needs: tuple[str, ...]
    steps: tuple[Step, ...]


class Plan(NamedTuple):
    path: str
    parallel: int
    backend: str | None
    jobs: Mapping[str, JobDefinition]
