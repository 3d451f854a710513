"""Copilot runs this before it asks for a permission. If nothing is printed, it goes on to ask."""

import json
import os
import re
import shlex
import sys

_PLAIN_ARGUMENTS = r"( +[\w@%+=:,./-]+)*( 2>&1)?"


def is_allowed(command: str, allowed: list[str], cwd: str) -> bool:
    """An allowed command may get more arguments, but nothing that a shell would act on."""
    command = command.strip().removeprefix(f"cd {shlex.quote(cwd)} && ")  # as models like to begin
    return any(re.fullmatch(re.escape(each) + _PLAIN_ARGUMENTS, command) for each in allowed)


if __name__ == "__main__":
    match json.load(sys.stdin.buffer):
        case {"toolName": "bash", "toolInput": {"command": str(command)}, "cwd": str(cwd)}:
            if is_allowed(command, json.loads(os.environ["COPILOT_MUXCORE_ALLOW"]), cwd):
                print(json.dumps({"behavior": "allow"}))
