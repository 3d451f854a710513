"""What a long conversation costs. The agents are real, and talk to the tests' mock model."""

import functools
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from stage import compared, cost, run
from talking import AGENTS, real_agent

_SIZE = 200 << 20
_ROUNDS = 3


def records() -> Iterator[str]:
    for name in (name for name in ("claude", "codex", "pi") if name in AGENTS):
        with real_agent(name) as agent:
            run("muxcore", "ask", agent.launch.id, "Hello")
            small = _costs(agent)
            _inflate(agent)
            first, _ = cost("muxcore", "status", agent.launch.id)
            large = _costs(agent)
        yield f"first look at a record of 200 MB, {name}: {first:.1f} s"
        for verb, (seconds, peak) in large.items():
            what = f"{verb} on a record of 200 MB, {name}"
            line = compared(what, seconds * 1e3, "on a small one", small[verb][0] * 1e3)
            yield f"{line}; {peak:.0f} MB"


def _costs(agent: Any) -> dict[str, tuple[float, float]]:
    found = {}
    for verb, words in (("status", []), ("ask", ["Again"])):
        measure = functools.partial(cost, "muxcore", verb, agent.launch.id, *words)
        times, peaks = zip(*(measure() for _ in range(_ROUNDS)), strict=True)
        found[verb] = median(times), max(peaks)
    return found


def _inflate(agent: Any) -> None:
    """Repeat the record's own lines. The agent only appends to it, and so does not notice."""
    conversation = agent.launch.status().conversation
    path: Path = max(
        (path for path in agent.sandbox.home.rglob("*.jsonl") if conversation in path.name),
        key=lambda path: path.stat().st_size,
    )
    turns = b"".join(path.read_bytes().splitlines(keepends=True)[1:])
    with path.open("ab") as record:
        while record.tell() < _SIZE:
            record.write(turns)
