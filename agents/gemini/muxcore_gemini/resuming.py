"""What `restore` needs to know of Gemini CLI's command line."""

from muxcore.agent_protocol import Resuming

RESUMING = Resuming(
    ["--resume", "{id}"],
    dropped=["--session-id", "-r", "--resume", "--session-file", "-i", "--prompt-interactive"],
    switches=[
        "-d", "--debug", "--skip-trust", "-s", "--sandbox", "-y", "--yolo", "--screen-reader",
        "--raw-output", "--accept-raw-output-risk",
    ],
    one_shot=["-p", "--prompt", "-w", "--worktree"],
)  # fmt: skip
