"""What `restore` needs to know of Codex's command line."""

from muxcore.agent_protocol import Resuming

RESUMING = Resuming(
    ["resume", "{id}"],
    dropped=["--last", "--all", "--include-non-interactive", "-i", "--image"],
    switches=[
        "--all", "--approve-for-me", "--dangerously-bypass-approvals-and-sandbox",
        "--dangerously-bypass-hook-trust", "--full-auto", "--include-non-interactive", "--last",
        "--no-alt-screen", "--no-daemon", "--oss", "--search", "--strict-config", "--yolo",
    ],
    lists=["-i", "--image"],
    one_shot=["e", "exec", "review", "--cloud", "--worktree"],
)  # fmt: skip
