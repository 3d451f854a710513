"""What `restore` needs to know of pi's command line."""

from muxcore.agent_protocol import Resuming

RESUMING = Resuming(
    ["--session", "{transcript}"],
    dropped=["--session", "--session-id", "--fork", "-c", "--continue", "-r", "--resume"],
    switches=[
        "-c", "--continue", "-r", "--resume", "--no-tools", "-nt", "--no-builtin-tools", "-nbt",
        "--no-extensions", "-ne", "--no-mcp", "--no-skills", "-ns", "--no-prompt-templates", "-np",
        "--no-themes", "--no-context-files", "-nc", "--verbose", "--approve", "-a", "--no-approve",
        "-na", "--offline",
    ],
    one_shot=["-p", "--print", "--no-session"],
)  # fmt: skip
