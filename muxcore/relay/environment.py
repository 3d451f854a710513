"""The environment of a relayed shell: the caller's, on another terminal."""

from collections.abc import Mapping

from muxcore.processes import server_environment

# These describe the terminal that a process is on, so they are false anywhere else.
_TERMINAL_VARIABLES = frozenset(
    {"TERM", "TERMCAP", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLORTERM", "COLUMNS", "LINES"}
    | {"TMUX", "TMUX_PANE", "STY", "WINDOW", "WEZTERM_PANE", "WEZTERM_UNIX_SOCKET"}
    | {"ZELLIJ", "ZELLIJ_PANE_ID", "ZELLIJ_SESSION_NAME", "KITTY_WINDOW_ID", "GPG_TTY"}
)


def outside_environment() -> dict[str, str]:
    """The caller's environment on a plain xterm, with no sign of a multiplexer around it."""
    kept = {k: v for k, v in server_environment().items() if k not in _TERMINAL_VARIABLES}
    return kept | {"TERM": "xterm-256color"}


def shell_environment(pane: Mapping[str, str]) -> dict[str, str]:
    """The caller's environment, with what a multiplexer told its new pane about the terminal."""
    return outside_environment() | {k: v for k, v in pane.items() if k in _TERMINAL_VARIABLES}
