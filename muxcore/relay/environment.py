"""The environment of a relayed shell: the caller's, on another terminal."""

from collections.abc import Mapping

from muxcore.system.installed import declared
from muxcore.system.processes import server_environment

# These describe the terminal that a process is on, so they are false anywhere else.
_OF_ANY_TERMINAL = frozenset(
    {"TERM", "TERMCAP", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLORTERM", "COLUMNS", "LINES"}
    | {"GPG_TTY"}
)


def describes_terminal(name: str) -> bool:
    return name in _OF_ANY_TERMINAL or name in declared("pane_variables")


def outside_environment() -> dict[str, str]:
    """The caller's environment on a plain xterm, with no sign of a multiplexer or an agent."""
    kept = {
        name: value
        for name, value in server_environment().items()
        if not (describes_terminal(name) or name in declared("agent_variables"))
    }
    return kept | {"TERM": "xterm-256color"}


def shell_environment(pane: Mapping[str, str]) -> dict[str, str]:
    """The caller's environment, with what a multiplexer told its new pane about the terminal."""
    return outside_environment() | {k: v for k, v in pane.items() if describes_terminal(k)}
