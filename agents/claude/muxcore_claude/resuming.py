"""What `restore` needs to know of Claude Code's command line."""

from muxcore.agent_protocol import Resuming

RESUMING = Resuming(
    ["--resume", "{id}"],
    dropped=[
        "--session-id", "-r", "--resume", "-c", "--continue", "--from-pr", "--teleport",
        "--fork-session", "-w", "--worktree", "--tmux", "--file",
    ],
    switches=[
        "--allow-account-switch", "--allow-dangerously-skip-permissions", "--ax-screen-reader",
        "--bare", "--brief", "--chrome", "-c", "--continue", "--dangerously-skip-permissions",
        "--disable-slash-commands", "--exclude-dynamic-system-prompt-sections", "--fork-session",
        "--ide", "--no-chrome", "--restricted", "--safe-mode", "--strict-mcp-config", "--tmux",
        "--verbose",
    ],
    lists=[
        "--add-dir", "--allowedTools", "--allowed-tools", "--betas", "--disallowedTools",
        "--disallowed-tools", "--file", "--mcp-config", "--tools",
    ],
    one_shot=["-p", "--print", "--cloud", "--environment"],
)  # fmt: skip
