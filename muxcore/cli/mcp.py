"""`mcp` and `skill`: muxcore for agents."""

import argparse
from pathlib import Path

from muxcore.cli.parser import argument, clients, flag, verb
from muxcore.client import Client, install_command
from muxcore.errors import BadInput
from muxcore.model.durations import seconds


@verb(
    flag("--read-only", "offer only the tools that change nothing"),
    argument("--call-limit", "T", "reply by then, with how to go on waiting (45s)", default="45s"),
    examples=["", "--read-only"],
    hosts="many",
)
def mcp(client: Client, args: argparse.Namespace) -> int:
    """serve muxcore's verbs as MCP tools, on standard input and output"""
    import asyncio

    limit = seconds(args.call_limit, "call limit")
    try:
        from muxcore.mcp.server import ToolServer
    except ImportError as error:
        raise BadInput(
            f"`muxcore mcp` needs the mcp extra ({error}). "
            f"Install it with: {install_command(extra='mcp')}"
        ) from None
    asyncio.run(ToolServer(clients(args), read_only=args.read_only, limit=limit).serve())
    return 0


@verb(examples=["> SKILL.md"], hosts="none")
def skill(client: Client, args: argparse.Namespace) -> int:
    """print a SKILL.md that teaches an agent this command line"""
    print(Path(__file__).with_name("SKILL.md").read_text(), end="")
    return 0
