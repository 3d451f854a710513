"""What `restore` needs to know of OpenCode's command line."""

from muxcore.agent_protocol import Resuming

RESUMING = Resuming(
    ["--session", "{id}"],
    dropped=["-s", "--session", "-c", "--continue", "--fork", "--prompt"],
    switches=[
        "-c", "--continue", "--fork", "--print-logs", "--pure", "--mdns", "--auto", "--mini",
        "--no-replay", "--replay", "--standalone", "--yolo", "--dangerously-skip-permissions",
    ],
    lists=["--cors"],
    one_shot=["run", "attach", "mini"],
    keeps_operands=True,
)  # fmt: skip
