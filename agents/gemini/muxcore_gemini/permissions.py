"""What Gemini CLI may do unasked: its approval mode, the commands it may run, and its trust."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from muxcore import BadInput
from muxcore.agent_protocol import Conversation, Grant, Permissions
from muxcore.agent_toolkit import option
from muxcore_gemini import settings

_MODES = {"read": "default", "edit": "auto_edit", "all": "yolo"}
_NO_PLAN_MODE = Path(__file__).with_name("no_plan_mode.toml")
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_SIMPLE_COMMAND = re.compile(rf"(?:{_QUOTED}|[^;&|\n])+")


def grant(permissions: Permissions, conversation: Conversation) -> Grant:
    level, allow, verify = permissions
    if (
        level
        and option(["gemini", *conversation.args], "-y", "--yolo", "--approval-mode") is not None
    ):
        raise BadInput("Gemini CLI takes one approval mode. Remove --yolo or --approval-mode.")
    args = [f"--approval-mode={_MODES[level]}"] if level else []
    if level == "all":
        return Grant(args)
    if level and not conversation.interactive:
        args += [f"--policy={path}" for path in (*_own_policies(conversation), _NO_PLAN_MODE)]
    # Any such flag replaces the setting `tools.allowed`, which could allow more.
    commands = (part for command in (*allow, verify) if command for part in _parts(command))
    tools = [f"run_shell_command({command})" for command in dict.fromkeys(commands)]
    return Grant([*args, *(f"--allowed-tools={tool}" for tool in tools or ["read_file"])])


def _parts(command: str) -> Iterator[str]:
    """Gemini CLI checks each command of a list or a pipeline by itself."""
    parts = [part.strip() for part in _SIMPLE_COMMAND.findall(command)]
    is_plain = not re.search(r"[<>(`]", re.sub(_QUOTED, "", command))
    if not is_plain or any(re.search(r"[,\n`]|\$\(", part) for part in parts):
        raise BadInput(
            f"Gemini CLI cannot be allowed to run {command!r}, as its flag takes no comma, "
            'redirection or subshell. Put the command in a script, or use permissions "all".'
        )
    return filter(None, parts)


def _own_policies(conversation: Conversation) -> list[object]:
    """The user's policies, which `--policy` would otherwise replace."""
    if option(["gemini", *conversation.args], "--policy") is not None:
        return []
    folder = settings.home(conversation.env)
    return settings.read(folder / "settings.json").get("policyPaths") or [folder / "policies"]


def inherits_trust(cwd: str, env: Mapping[str, str]) -> bool:
    """Is this a worktree of a repository that the user trusts? Gemini CLI goes by path alone."""
    path = Path(
        env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or settings.home(env) / "trustedFolders.json"
    )
    try:
        rules, place = settings.read(path), Path(cwd).resolve()
        original = _in_main_checkout(place)
        return bool(original and _trust(place, rules) is None and _trust(original, rules))
    except (OSError, ValueError, TypeError, RuntimeError):
        return False


def _trust(place: Path, rules: Mapping[str, str]) -> bool | None:
    """The longest rule that covers the place decides."""
    for name in sorted(rules, key=len, reverse=True):
        folder = Path(name).parent if rules[name] == "TRUST_PARENT" else Path(name)
        if place.is_relative_to(folder.resolve()):
            return rules[name] in ("TRUST_FOLDER", "TRUST_PARENT")
    return None


def _in_main_checkout(place: Path) -> Path | None:
    """Any folder can name a repository as its own, so the repository must name the folder too."""
    root = next((each for each in (place, *place.parents) if (each / ".git").exists()), None)
    if root is None or not (link := root / ".git").is_file():
        return None
    record = (root / link.read_text().removeprefix("gitdir:").strip()).resolve()
    named = (record / (record / "gitdir").read_text().strip()).resolve()
    if record.parent.name != "worktrees" or named != link:
        return None
    repository = record.parent.parent
    return (repository.parent if repository.name == ".git" else repository) / place.relative_to(
        root
    )
