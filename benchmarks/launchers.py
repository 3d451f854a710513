"""Ways to start the witness in a new tmux pane. Each returns once it believes that it has."""

import json
import time
from collections.abc import Callable

from stage import Stage, run

PATIENCE = 15  # seconds: long enough for three resends


def muxcore(stage: Stage) -> None:
    run("muxcore", "launch", "--timeout", str(PATIENCE), "--", stage.witness, check=False)


def tmuxp(stage: Stage) -> None:
    workspace = {"session_name": "loaded", "windows": [{"panes": [stage.witness]}]}
    path = stage.sandbox.write("workspace.json", json.dumps(workspace))
    run("tmuxp", "load", "-d", str(path), check=False)


def plain_tmux(stage: Stage) -> None:
    """Type at once."""
    _type(open_window(), stage.witness)


def fixed_delay(stage: Stage) -> None:
    pane = open_window()
    time.sleep(0.5)
    _type(pane, stage.witness)


def marker_backoff(stage: Stage) -> None:
    """A guarded script, typed after a delay, and again while its marker is absent."""
    guarded = stage.sandbox.script("guarded", f"mkdir ~/marker && exec {stage.witness}")
    pane = open_window()
    time.sleep(0.5)
    for pause in (2, 4, 8):
        _type(pane, str(guarded))
        time.sleep(pause)
        if (stage.home / "marker").exists():
            return


def open_window() -> str:
    return run("tmux", "new-window", "-d", "-P", "-F", "#{pane_id}", "-t", "=muxcore:")


def _type(pane: str, line: str) -> None:
    run("tmux", "send-keys", "-t", pane, line, "Enter", check=False)


LAUNCHERS: dict[str, Callable[[Stage], None]] = {
    "muxcore": muxcore,
    "tmuxp": tmuxp,
    "plain tmux": plain_tmux,
    "fixed delay": fixed_delay,
    "marker and backoff": marker_backoff,
}
